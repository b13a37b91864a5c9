package console

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/amend/amend/internal/files/envfile"
	"github.com/amend/amend/internal/workload"
)

// faults says what is wrong with each of some fields. It quotes no value.
type faults map[string]string

// nth names one of the fields that have the same name, as those of new rows do.
func nth(field string, i int) string { return fmt.Sprint(field, "#", i) }

// An entry is an operation with the fields that it came from.
type entry struct {
	workload.Operation
	// fields has them by the last part of the API's pointer, and under "" the one for any other.
	fields map[string]string
}

func entryAt(field string, op workload.Operation) entry {
	return entry{Operation: op, fields: map[string]string{"": field}}
}

// blame puts the API's complaint about a part of the operation at the field that it came from.
func (e entry) blame(f faults, part, detail string) {
	field := cmp.Or(e.fields[part], e.fields[""])
	if s, _ := subjectOf(field); s.group == groupPaste {
		detail = e.Key.Name + ": " + detail
	}
	f[field] = cmp.Or(f[field], inFormsWords(detail))
}

// entries returns what the draft asks for.
func (d draft) entries(f faults) (entries []entry) {
	for _, s := range d.subjects() {
		switch value := s.field("value"); {
		case d.get(s.field("remove")) != "":
			entries = append(entries, entryAt(s.field("remove"), workload.Operation{Key: s.key(s.name)}))
		case s.group == groupProbe:
			entries = append(entries, d.probeEntry(s, f))
		case s.group == groupPaste:
			file, err := envfile.Parse([]byte(d.get(s.field("text"))))
			if err != nil {
				f[s.field("text")] = err.Error()
			}
			for _, op := range file.Operations(s.container) {
				entries = append(entries, entryAt(s.field("text"), op))
			}
		case s.group == groupNew || s.group == groupNewSecret:
			for i, row := range d.newRows(s) {
				e := row.entry(s, nth(value, i), f)
				e.fields["name"], entries = nth(s.field("name"), i), append(entries, e)
			}
		case d.touched(value) || d.get(value) != "":
			entries = append(entries, newRow{s.name, d.get(s.field("kind")), d.get(value)}.entry(s, value, f))
		default: // its value is not in the page
			f[value] = "it is to be of another kind, so type what it should hold"
		}
	}
	return entries
}

func (r newRow) entry(s subject, field string, f faults) entry {
	set, text := &workload.Setting{Name: r.name}, strings.TrimSpace(r.value)
	op := workload.Operation{Key: s.key(r.name), Set: set}
	switch secret, key, keyed := workload.CutKeyRef(text); {
	case r.kind != asReference && op.Key.Kind == workload.KindSecret:
		set.Secret = &workload.Secret{Value: []byte(r.value)}
	case r.kind != asReference:
		set.Value, op.Sensitive = &r.value, r.kind == asMasked
	case op.Key.Kind == workload.KindSecret:
		address, identity, _ := strings.Cut(text, " ")
		if set.Secret = (&workload.Secret{KeyVaultURL: address, Identity: cmp.Or(strings.TrimSpace(identity), "system")}); address == "" {
			f[field] = "give the secret's address in Key Vault"
		}
	case secret == "" || keyed && key == "":
		f[field] = "give the name of a secret, or SECRET/KEY where secrets have keys"
	case keyed:
		ref := &workload.KeyRef{Name: secret, Key: strings.TrimSuffix(key, optionalSuffix)}
		if set.ValueFrom = (&workload.Source{SecretKeyRef: ref}); ref.Key != key {
			ref.Optional = new(true)
		}
	default:
		set.SecretRef = secret
	}
	return entryAt(field, op)
}

// notices returns the warnings about what was pasted.
func (d draft) notices() (notices []workload.Warning) {
	for _, s := range d.subjects() {
		if s.group == groupPaste {
			file, _ := envfile.Parse([]byte(d.get(s.field("text")))) // entries reports any error
			notices = append(notices, file.Warnings...)
		}
	}
	return notices
}

// emptied names the entries that set nothing, which a mask could hide from their author.
func emptied(entries []entry) (names []string) {
	for _, e := range entries {
		if s := e.Set; s != nil && e.Old == nil && (s.Value != nil && *s.Value == "" || s.Secret != nil && len(s.Secret.Value)+len(s.Secret.KeyVaultURL) == 0) {
			names = append(names, keyName(e.Key))
		}
	}
	return names
}
