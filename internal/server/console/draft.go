package console

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/files/envfile"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/workload"
)

// The editor's fields are named GROUP|PART|CONTAINER|NAME. Beside each one that
// starts filled in, "was|" and its name has a digest of what it held.
const (
	groupVariable = "env"
	groupNew      = "new"
	groupPaste    = "paste"
	groupProbe    = "probe"
	wasPrefix     = "was|"
)

// The kinds of content that a variable can be given.
const (
	asText      = "text"
	asMasked    = "masked"
	asReference = "reference"
)

// A subject is what some fields are about: a variable, a probe, or what is added to a container.
type subject struct{ group, container, name string }

func (s subject) field(part string) string {
	return strings.Join([]string{s.group, part, s.container, s.name}, "|")
}

func subjectOf(field string) (subject, bool) {
	parts := strings.SplitN(field, "|", 4)
	if len(parts) < 4 || !slices.Contains([]string{groupVariable, groupNew, groupPaste, groupProbe}, parts[0]) {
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

// A newRow is a variable to add.
type newRow struct{ name, kind, value string }

func (d draft) newRows(container string) (rows []newRow) {
	s := subject{group: groupNew, container: container}
	names, kinds, values := d[s.field("name")], d[s.field("kind")], d[s.field("value")]
	for i := range min(len(names), len(kinds), len(values)) {
		if row := (newRow{strings.TrimSpace(names[i]), kinds[i], values[i]}); row.name != "" || row.value != "" {
			rows = append(rows, row)
		}
	}
	return rows
}

func (r newRow) operation(container string) workload.Operation {
	op := workload.Operation{Key: workload.Key{Container: container, Kind: workload.KindEnv, Name: r.name}, Set: &workload.Setting{Name: r.name}, Sensitive: r.kind == asMasked}
	switch secret, key, keyed := workload.CutKeyRef(strings.TrimSpace(r.value)); {
	case r.kind != asReference:
		op.Set.Value = &r.value
	case keyed:
		ref := &workload.KeyRef{Name: secret, Key: strings.TrimSuffix(key, optionalSuffix)}
		if op.Set.ValueFrom = (&workload.Source{SecretKeyRef: ref}); ref.Key != key {
			ref.Optional = new(true)
		}
	default:
		op.Set.SecretRef = secret
	}
	return op
}

// operations returns what the draft asks for. Its errors quote no value.
func (d draft) operations() (ops []workload.Operation, _ error) {
	for _, s := range d.subjects() {
		var rows []newRow
		switch {
		case d.get(s.field("remove")) != "":
			ops = append(ops, workload.Operation{Key: workload.Key{Container: s.container, Kind: workload.Kind(s.group), Name: s.name}})
		case s.group == groupProbe:
			op, err := d.probeOperation(s)
			if err != nil {
				return nil, invalid(fmt.Sprintf("the %s probe of %s: %v", s.name, s.container, err))
			}
			ops = append(ops, op)
		case s.group == groupPaste:
			file, err := envfile.Parse([]byte(d.get(s.field("text"))))
			if err != nil {
				return nil, invalid("the pasted .env: " + err.Error())
			}
			ops = append(ops, file.Operations(s.container)...)
		case s.group == groupNew:
			rows = d.newRows(s.container)
		case d.touched(s.field("value")) || d.get(s.field("value")) != "":
			rows = []newRow{{s.name, d.get(s.field("kind")), d.get(s.field("value"))}}
		default: // its value is not in the page
			return nil, invalid(fmt.Sprintf("%s is to be of another kind, so type what it should hold", s.name))
		}
		for _, row := range rows {
			if row.kind == asReference && slices.Contains(strings.Split(strings.TrimSpace(row.value), "/"), "") {
				return nil, invalid(fmt.Sprintf("%s needs the name of a secret, or SECRET/KEY where secrets have keys", row.name))
			}
			ops = append(ops, row.operation(s.container))
		}
	}
	return ops, checkTogether(ops)
}

// notices returns the warnings about what was pasted.
func (d draft) notices() (notices []workload.Warning) {
	for _, s := range d.subjects() {
		if s.group == groupPaste {
			file, _ := envfile.Parse([]byte(d.get(s.field("text")))) // operations reports any error
			notices = append(notices, file.Warnings...)
		}
	}
	return notices
}

func checkTogether(ops []workload.Operation) error {
	seen := map[workload.Key]bool{}
	for _, op := range ops {
		if seen[op.Key] {
			return invalid(fmt.Sprintf("%s is edited twice; keep one of the two", op.Key))
		}
		seen[op.Key] = true
	}
	if len(ops) == 0 {
		return invalid("nothing has been edited yet")
	} else if len(ops) > service.MaxOperations {
		return invalid(fmt.Sprintf("these are %d edits and the limit is %d; make them in parts", len(ops), service.MaxOperations))
	}
	return nil
}
