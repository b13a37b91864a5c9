package kubernetes

import (
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// An edit takes a field away from its owner in managedFields, after which nothing there says that
// the owner sets it. So the target's notes keep what was taken. Each is a stamp and then a field's
// path, or a stamp, "=", the path of a variable or a probe, and a fingerprint of the owner's own value.
type taken struct {
	fields *fieldpath.Set
	// values are the fingerprints, by the spelling of their paths.
	values map[string]string
}

// stamp says how long a note holds. A server-side owner's next apply claims all its fields afresh.
func stamp(e managerEntry) string {
	if e.Operation == "Apply" {
		return e.Time + " "
	}
	return "always "
}

// spell returns a path's keys as managedFields has them, each on a line.
func spell(path fieldpath.Path) string {
	var text strings.Builder
	for _, element := range path {
		key, _ := fieldpath.SerializePathElement(element) // it came from JSON
		text.WriteString(key + "\n")
	}
	return text.String()
}

func fingerprint(s *workload.Setting, input remote.ReviewInput) string {
	if s == nil {
		return "absent"
	}
	return input.Fingerprint(*s)
}

func readNotes(notes remote.Notes, stamp string) taken {
	t := taken{fields: fieldpath.NewSet(), values: map[string]string{}}
	for _, note := range notes {
		if value, ok := strings.CutPrefix(note, stamp+"="); ok {
			end := strings.LastIndex(value, "\n") + 1
			t.values[value[:end]] = value[end:]
		} else if keys, ok := strings.CutPrefix(note, stamp); ok {
			var path fieldpath.Path
			for key := range strings.SplitSeq(keys, "\n") {
				if element, err := fieldpath.DeserializePathElement(key); err == nil { // "." is the field itself
					path = append(path, element)
				}
			}
			t.fields.Insert(path)
		}
	}
	return t
}

func (t taken) notes(stamp string) (notes remote.Notes) {
	for path := range t.fields.All() {
		notes = append(notes, stamp+spell(path))
	}
	for path, value := range t.values {
		notes = append(notes, stamp+"="+path+value)
	}
	slices.Sort(notes)
	return notes
}
