package check

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A Template is an address or a query with placeholders, such as {{ host }}.
type Template string

// Names has what the platform says for each placeholder. One that it has nothing for is empty.
type Names map[string]string

// Placeholders lists them all.
var Placeholders = []string{"host", "revisionHost", "name", "revision", "resourceGroup", "cluster", "namespace"}

var (
	placeholder = regexp.MustCompile(`\{\{\s*(\w*)\s*\}\}`)
	hostName    = regexp.MustCompile(`^([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?$`)
	// queryPart is a string, with the matcher before it if that takes an expression, or a comment.
	queryPart = regexp.MustCompile(`([=!]~\s*)?("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|` + "`[^`]*`" + `|#.*`)
)

// Example has a name for every placeholder, to try a template with.
func Example() Names {
	names := Names{}
	for _, p := range Placeholders {
		names[p] = "example"
	}
	return names
}

// fill replaces the placeholders of some text.
func (n Names) fill(text string, escape func(string) string) (filled string, err error) {
	if strings.Contains(placeholder.ReplaceAllString(text, ""), "{{") {
		return "", errors.New("write a placeholder as {{ name }}")
	}
	return placeholder.ReplaceAllStringFunc(text, func(match string) string {
		name := placeholder.FindStringSubmatch(match)[1]
		if !slices.Contains(Placeholders, name) {
			err = cmp.Or(err, fmt.Errorf("there is no %s; the placeholders are %s", match, strings.Join(Placeholders, ", ")))
		} else if n[name] == "" {
			err = cmp.Or(err, fmt.Errorf("this target has no {{ %s }}", name))
		}
		return escape(n[name])
	}), err
}

// Address fills the template in as a URL. No name can add to its structure.
func (t Template) Address(names Names) (*url.URL, error) {
	text, err := names.fill(string(t), func(name string) string {
		if hostName.MatchString(name) {
			return name
		}
		return strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
	})
	if err != nil {
		return nil, err
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || !hostName.MatchString(u.Host) {
		return nil, errors.New("give an address that starts with https:// or http://, and then has a host")
	} else if u.User != nil {
		return nil, errors.New("the address cannot hold a user or a password")
	}
	return u, nil
}

var quoted = map[byte]*strings.Replacer{
	'"':  strings.NewReplacer(`\`, `\\`, "\n", `\n`, `"`, `\"`),
	'\'': strings.NewReplacer(`\`, `\\`, "\n", `\n`, `'`, `\'`),
}

// Query fills the template in as PromQL. A placeholder must stand within quotes, where its name stays text, even in a regular expression.
func (t Template) Query(names Names) (query string, err error) {
	bare := queryPart.ReplaceAllStringFunc(string(t), func(part string) string {
		if part[0] == '`' {
			return part
		}
		return ""
	})
	if strings.Contains(bare, "{{") {
		return "", errors.New(`put each placeholder within quotes, as in {app="{{ name }}"}`)
	}
	return queryPart.ReplaceAllStringFunc(string(t), func(part string) string {
		match := queryPart.FindStringSubmatch(part)
		if match[2] == "" {
			return part
		}
		filled, fault := names.fill(part, func(name string) string {
			if match[1] != "" {
				name = regexp.QuoteMeta(name)
			}
			return quoted[match[2][0]].Replace(name)
		})
		err = cmp.Or(err, fault)
		return filled
	}), err
}
