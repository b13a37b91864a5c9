package envfile

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"
)

// No library is used for this format, since each silently takes its own side where they disagree.

// What a .env file cannot say is in comments, which other readers pass over.
const (
	directive     = "# amend: "
	sensitiveMark = directive + "sensitive"
)

var (
	assignment = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([^\s=#"']+)[ \t]*=`)
	ignorable  = regexp.MustCompile(`^[ \t]*(#.*)?$`)
	comment    = regexp.MustCompile(`[ \t]#.*|^#.*[ \t]\S.*`)
	expansion  = regexp.MustCompile(`(^|[^\\])\$[\w{($!@*?#-]`)
)

func (f *File) readDotenv(rest string) error {
	for number := 1; rest != ""; {
		line, after, _ := strings.Cut(rest, "\n")
		e := Entry{Line: number}
		if item, ok := strings.CutPrefix(strings.TrimSpace(line), directive+"{"); ok {
			if json.Unmarshal([]byte("{"+item), &e, json.RejectUnknownMembers(true)) != nil || !e.tidy() {
				return fmt.Errorf(`line %d is not as amend env export writes it, such as %s{"name":"DB","secretRef":"db"}`, number, directive)
			}
			f.add(e)
		} else if match := assignment.FindStringSubmatch(line); match != nil {
			v, err := readValue(rest[len(match[0]):])
			if err != nil {
				return fmt.Errorf("line %d: %w", number, err)
			}
			e.Name, e.Value, e.Sensitive, after = match[1], &v.text, strings.HasSuffix(strings.TrimSpace(v.tail), sensitiveMark), v.after
			for _, doubt := range v.doubts() {
				f.warn(e, doubt)
			}
			f.add(e)
		} else if !ignorable.MatchString(line) {
			return fmt.Errorf("line %d is not NAME=VALUE; put quotes round a value that spans lines", number)
		}
		number += strings.Count(rest[:len(rest)-len(after)], "\n")
		rest = after
	}
	return nil
}

// A value is what follows an "=".
type value struct {
	// text is what it is taken to mean, and raw how it was written, without any quote.
	text, raw string
	quote     byte
	// tail is the rest of the line on which it ends, and after the rest of the file.
	tail, after string
}

// In double quotes these are escapes, as godotenv and azd write them. Any other backslash is itself, as in a Windows path.
var escapes = map[byte]byte{'n': '\n', 'r': '\r', 't': '\t', '"': '"', '\\': '\\', '$': '$', '!': '!', '`': '`'}

func readValue(text string) (v value, _ error) {
	quoted := strings.TrimLeft(text, " \t")
	if quoted == "" || quoted[0] != '"' && quoted[0] != '\'' {
		line, after, _ := strings.Cut(text, "\n")
		raw := strings.Trim(comment.ReplaceAllString(line, ""), " \t")
		return value{text: raw, raw: raw, tail: comment.FindString(line), after: after}, nil
	}
	var out []byte
	for i, quote := 1, quoted[0]; i < len(quoted); i++ {
		switch c := quoted[i]; {
		case c == quote:
			tail, after, _ := strings.Cut(quoted[i+1:], "\n")
			if !ignorable.MatchString(tail) {
				return v, fmt.Errorf("there is text after the closing %c; put the whole value in the other kind of quotes", quote)
			}
			return value{text: string(out), raw: quoted[1:i], quote: quote, tail: tail, after: after}, nil
		case c == '\\' && quote == '"' && i+1 < len(quoted) && escapes[quoted[i+1]] != 0:
			i++
			out = append(out, escapes[quoted[i]])
		default:
			out = append(out, c)
		}
	}
	return v, fmt.Errorf("the opening %c is never closed", quoted[0])
}

// doubts says where node, Python, Go, Compose and a shell would not all read the value as it has been.
func (v value) doubts() (doubts []string) {
	doubt := func(applies bool, what string) {
		if applies {
			doubts = append(doubts, what)
		}
	}
	const advice = "; put the value in single quotes to say that it is text"
	if v.quote == '\'' {
		doubt(strings.Contains(v.raw, `\\`), "both backslashes are kept, though some readers would make one of them")
		return doubts
	}
	doubt(expansion.MatchString(v.raw), "the $ is kept as text, though some readers would put in a variable"+advice)
	if v.quote == '"' {
		doubt(v.raw != v.text, `a backslash is read as an escape, so that \t is a tab and \n a line break, though some readers would keep it`+advice)
		doubt(v.raw == v.text && strings.Contains(v.raw, `\`), "the backslash is kept, though some readers would drop it"+advice)
		return doubts
	}
	doubt(strings.HasPrefix(v.tail, "#"), "what follows the = is taken for a comment, so the value is empty"+advice)
	doubt(strings.HasPrefix(v.raw+"/", "~/"), "the ~ is kept, though a shell would put in a folder"+advice)
	doubt(strings.Contains(v.raw, "#"), "the # is kept, though some readers would start a comment there"+advice)
	doubt(strings.ContainsAny(v.raw, "\\\"'`“‘"), "its quotes and backslashes are kept, though some readers would drop them"+advice)
	return doubts
}

var (
	plainName  = regexp.MustCompile(`^[A-Za-z_][\w.]*$`)
	plainValue = regexp.MustCompile(`^[\w@%+=:,./-]*$`)
	escaper    = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`", "\r", `\r`, "\n", `\n`)
)

// Dotenv writes entries as a .env file that Parse reads back unchanged, in the form that most other readers agree on.
func Dotenv(entries []Entry) string {
	var out strings.Builder
	for _, e := range entries {
		if e.Value == nil || !plainName.MatchString(e.Name) || e.Exact || strings.Contains(*e.Value, "\x00") {
			item, _ := json.Marshal(e) // it was decoded from JSON
			fmt.Fprintf(&out, "%s%s\n", directive, item)
			continue
		}
		text := *e.Value
		if strings.ContainsAny(text, "'\r") || strings.Contains(text, `\\`) {
			text = `"` + escaper.Replace(text) + `"`
		} else if !plainValue.MatchString(text) || e.Sensitive {
			text = "'" + text + "'"
		}
		if e.Sensitive {
			text += " " + sensitiveMark
		}
		fmt.Fprintf(&out, "%s=%s\n", e.Name, text)
	}
	return out.String()
}
