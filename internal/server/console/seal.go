package console

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/workload"
)

// A form that is opened again does not show a masked value that was typed into it. A checkbox,
// named "sealed|" and the field's name, carries it encrypted.
const sealedPrefix = "sealed|"

// hides reports whether a row's value is one that no page would show.
func (v *visit) hides(t change.Target, row newRow) bool {
	return row.value != "" && (row.kind == asMasked ||
		row.kind == asText && v.Service.Show(t, workload.Setting{Name: row.name, Value: &row.value}).Masked)
}

func (v *visit) sealPurpose(field string) string { return "typed by " + v.by.Actor.ID + " in " + field }

// seal encrypts the value of one of the rows that have a field of that name.
func (v *visit) seal(field string, row int, value string) string {
	return v.Store.Wrap(v.sealPurpose(field), []byte(strconv.Itoa(row)+" "+value))
}

// unsealed returns a form with each sealed value back in its field, unless another has been typed there.
func (v *visit) unsealed(posted url.Values) (url.Values, error) {
	form := maps.Clone(posted)
	for name, seals := range posted {
		field, sealed := strings.CutPrefix(name, sealedPrefix)
		if !sealed {
			continue
		}
		delete(form, name)
		s, _ := subjectOf(field)
		values, kinds := slices.Clone(form[field]), form[s.field("kind")]
		for _, seal := range seals {
			plain, err := v.Store.Unwrap(v.sealPurpose(field), seal)
			if err != nil {
				return nil, invalid("this form holds a hidden value that you did not type, or whose encryption key has been removed")
			}
			number, value, _ := strings.Cut(string(plain), " ")
			if row, _ := strconv.Atoi(number); row < min(len(values), len(kinds)) && values[row] == "" && kinds[row] != asReference {
				values[row] = value
			}
		}
		form[field] = values
	}
	return form, nil
}
