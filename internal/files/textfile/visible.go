package textfile

import (
	"fmt"
	"strings"
	"unicode"
)

var characterNames = map[rune]string{'\t': "<TAB>", '\n': "<LF>", '\r': "<CR>", ' ': "<SPACE>"}

// Visible names the characters of a value that a person would not see, and the spaces at its ends. It uses no backslash, since values have those.
func Visible(text string) string {
	var out strings.Builder
	start, end := len(text)-len(strings.TrimLeft(text, " ")), len(strings.TrimRight(text, " "))
	for i, r := range text {
		if unicode.IsPrint(r) && (r != ' ' || i >= start && i < end) {
			out.WriteRune(r)
		} else if name, ok := characterNames[r]; ok {
			out.WriteString(name)
		} else {
			fmt.Fprintf(&out, "<%U>", r)
		}
	}
	return out.String()
}
