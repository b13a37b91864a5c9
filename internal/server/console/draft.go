package console

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/workload"
)

// The editor's fields are named GROUP|PART|CONTAINER|NAME. Beside each one that
// starts filled in, "was|" and its name has a digest of what it held.
const (
	groupVariable  = "env"
	groupSecret    = "secret"
	groupNew       = "new"
	groupNewSecret = "new-secret"
	groupPaste     = "paste"
	groupProbe     = "probe"
	wasPrefix      = "was|"
)

// The kinds of content that a variable can be given.
const (
	asText      = "text"
	asMasked    = "masked"
	asReference = "reference"
)

// A subject is what some fields are about: a variable, a secret, a probe, or what is added.
type subject struct{ group, container, name string }

func (s subject) field(part string) string {
	return strings.Join([]string{s.group, part, s.container, s.name}, "|")
}

func subjectOf(field string) (subject, bool) {
	parts := strings.SplitN(field, "|", 4)
	if len(parts) < 4 || !slices.Contains([]string{groupVariable, groupSecret, groupNew, groupNewSecret, groupPaste, groupProbe}, parts[0]) {
		return subject{}, false
	}
	return subject{group: parts[0], container: parts[2], name: parts[3]}, true
}

// lines undoes what a browser does to line breaks.
func lines(text string) string { return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text) }

func digest(text string) string { return access.Hash(lines(text))[:16] }

// A draft is what has been typed: every field of each subject that was touched.
// Under "was|" it names the fields of those that were not themselves.
type draft url.Values

func (d draft) get(field string) string { return url.Values(d).Get(field) }

// touched reports whether a field was changed from what the page gave it.
func (d draft) touched(field string) bool { return d[field] != nil && d[wasPrefix+field] == nil }

func draftOf(form url.Values) draft {
	d, touched := draft{}, map[subject]bool{}
	for field, values := range form {
		if s, ok := subjectOf(field); ok {
			for _, value := range values {
				d[field] = append(d[field], lines(value))
			}
			if was := form.Get(wasPrefix + field); digest(strings.Join(values, "")) == cmp.Or(was, digest("")) {
				d[wasPrefix+field] = []string{}
			} else {
				touched[s] = true
			}
		}
	}
	maps.DeleteFunc(d, func(field string, _ []string) bool {
		s, _ := subjectOf(strings.TrimPrefix(field, wasPrefix))
		return !touched[s]
	})
	return d
}

// subjects returns what was touched, in a fixed order.
func (d draft) subjects() (subjects []subject) {
	for _, field := range slices.Sorted(maps.Keys(d)) {
		if s, ok := subjectOf(field); ok && !slices.Contains(subjects, s) {
			subjects = append(subjects, s)
		}
	}
	return subjects
}

// A newRow is a variable or a secret to add.
type newRow struct{ name, kind, value string }

func (d draft) newRows(s subject) (rows []newRow) {
	names, kinds, values := d[s.field("name")], d[s.field("kind")], d[s.field("value")]
	for i := range min(len(names), len(kinds), len(values)) {
		if row := (newRow{strings.TrimSpace(names[i]), kinds[i], values[i]}); row.name != "" || row.value != "" {
			rows = append(rows, row)
		}
	}
	return rows
}

func (s subject) key(name string) workload.Key {
	switch s.group {
	case groupSecret, groupNewSecret:
		return workload.Key{Kind: workload.KindSecret, Name: name}
	case groupProbe:
		return workload.Key{Container: s.container, Kind: workload.KindProbe, Name: name}
	}
	return workload.Key{Container: s.container, Kind: workload.KindEnv, Name: name}
}
