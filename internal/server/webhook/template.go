package webhook

import (
	"regexp"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/files/yamlfile"
)

var placeholder = regexp.MustCompile(`\{\{\s*([\w.-]+)\s*\}\}`)

// fill returns the hook's change with each {{ path }} replaced by the event's
// field. That happens inside strings, after parsing, so a field stays text.
func (e event) fill(hook access.Hook) (change []byte, ignored string) {
	change, _ = yamlfile.Change(&hook.Change, func(text string) string { // loading the file has tried this
		return placeholder.ReplaceAllStringFunc(text, func(match string) string {
			path := placeholder.FindStringSubmatch(match)[1]
			value := e.text(path)
			if value == "" {
				ignored = "it has no " + path
			}
			return value
		})
	})
	return change, ignored
}
