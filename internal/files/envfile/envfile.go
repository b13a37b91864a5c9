// Package envfile reads .env files. It never expands $NAME, and where a line
// could mean two things it reports the line rather than guess.
package envfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/amend/amend/internal/files/textfile"
)

// An Entry is one variable, with the line on which it starts.
type Entry struct {
	Name, Value string
	Line        int
}

var (
	assignment = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([^\s=#"']+)[ \t]*=`)
	ignorable  = regexp.MustCompile(`^[ \t]*(#.*)?$`)
	comment    = regexp.MustCompile(`[ \t]#.*`)
)

// Parse returns the entries in order. Its errors quote no value.
func Parse(data []byte) ([]Entry, error) {
	data, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	rest := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	var entries []Entry
	firstLine := map[string]int{}
	for number := 1; rest != ""; {
		line, after, _ := strings.Cut(rest, "\n")
		if !ignorable.MatchString(line) {
			match := assignment.FindStringSubmatch(line)
			if match == nil {
				return nil, fmt.Errorf("line %d is not NAME=VALUE; put quotes round a value that spans lines", number)
			}
			entry := Entry{Name: match[1], Line: number}
			if first := firstLine[entry.Name]; first > 0 {
				return nil, fmt.Errorf("line %d sets %s, as line %d does; keep one", number, entry.Name, first)
			}
			if entry.Value, after, err = value(rest[len(match[0]):]); err != nil {
				return nil, fmt.Errorf("line %d: %w", number, err)
			}
			firstLine[entry.Name], entries = number, append(entries, entry)
		}
		number += strings.Count(rest[:len(rest)-len(after)], "\n")
		rest = after
	}
	return entries, nil
}

// In double quotes these are escapes. Any other backslash is itself, as in a Windows path.
var escapes = map[byte]byte{'n': '\n', 'r': '\r', 't': '\t', '"': '"', '\\': '\\', '$': '$'}

// value reads what follows "=", and returns the text after the line on which it ends.
func value(text string) (value, after string, _ error) {
	quoted := strings.TrimLeft(text, " \t")
	if quoted == "" || quoted[0] != '"' && quoted[0] != '\'' {
		line, after, _ := strings.Cut(text, "\n")
		return strings.Trim(comment.ReplaceAllString(line, ""), " \t"), after, nil
	}
	var out []byte
	for i, quote := 1, quoted[0]; i < len(quoted); i++ {
		switch c := quoted[i]; {
		case c == quote:
			tail, after, _ := strings.Cut(quoted[i+1:], "\n")
			if !ignorable.MatchString(tail) {
				return "", "", fmt.Errorf("there is text after the closing %c; put the whole value in the other kind of quotes", quote)
			}
			return string(out), after, nil
		case c == '\\' && quote == '"' && i+1 < len(quoted) && escapes[quoted[i+1]] != 0:
			i++
			out = append(out, escapes[quoted[i]])
		default:
			out = append(out, c)
		}
	}
	return "", "", fmt.Errorf("the opening %c is never closed", quoted[0])
}

// Lacks returns, once each, the names of those of a container's variables that the entries do not set. Pruning removes them.
func Lacks[V any](entries []Entry, variables []V, name func(V) string) (names []string) {
	for _, v := range variables {
		if n := name(v); !slices.Contains(names, n) && !slices.ContainsFunc(entries, func(e Entry) bool { return e.Name == n }) {
			names = append(names, n)
		}
	}
	return names
}

// LineOf returns the line behind a JSON pointer into a change that was made from the entries, or 0.
func LineOf(entries []Entry, pointer string) int {
	var i int
	if _, err := fmt.Sscanf(pointer, "/operations/%d/", &i); err != nil || i >= len(entries) {
		return 0
	}
	return entries[i].Line
}
