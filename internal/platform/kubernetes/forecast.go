package kubernetes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/workload"
)

// An edit takes a field away from its owner in managedFields, after which
// nothing there says that the owner sets it. The memo keeps such fields, each
// after a stamp. A server-side owner's next apply claims all its fields afresh,
// so its stamp is the time of its last one.
func stamp(e managerEntry) string {
	if e.Operation == "Apply" {
		return e.Time + " "
	}
	return "always "
}

func remembered(memo platform.Memo, stamp string) fieldSet {
	set := fieldSet{}
	for _, entry := range memo {
		if leaf, ok := strings.CutPrefix(entry, stamp); ok {
			set[leaf] = true
		}
	}
	return set
}

// defaults are the probe fields that the API server fills in, with their values.
var defaults = map[string]string{
	fieldPath("periodSeconds"): "10", fieldPath("timeoutSeconds"): "1", fieldPath("successThreshold"): "1", fieldPath("failureThreshold"): "3",
	fieldPath("httpGet", "scheme"): `"HTTP"`, fieldPath("grpc", "service"): `""`,
}

// A claim is what the owner sets of one variable or probe, as paths below it.
type claim struct {
	// now is what it owns at present, and ever includes what Amend has taken from it.
	now, ever fieldSet
	// guessed are fields that it owns but may never have set: a client-side writer is credited with the defaults too.
	guessed fieldSet
}

// The memo also notes the owner's own value of each key, as one more leaf.
const valueLeaf = "="

func valueNote(path string, s *workload.Setting, recall platform.Recall) string {
	if s == nil {
		return valueLeaf + path + "absent"
	}
	return valueLeaf + path + recall.Fingerprint(*s)
}

// isTheirValue reports whether the owner's value at a path is known, and whether s is it.
func isTheirValue(taken fieldSet, path string, s *workload.Setting, recall platform.Recall) (known, theirs bool) {
	if len(taken.under(valueLeaf+path)) == 0 {
		return false, false
	}
	return true, taken[valueNote(path, s, recall)]
}

// ownersFields returns what the owner holds, its stamp, and whether it has an entry at all.
func (l *live) ownersFields() (owned fieldSet, mark string, listed bool) {
	owned, mark = fieldSet{}, stamp(managerEntry{})
	for _, e := range l.object.Metadata.ManagedFields {
		if l.isOwners(e) {
			if listed = true; e.Operation == "Apply" {
				mark = stamp(e)
			}
			e.Fields.addTo(owned, "")
		}
	}
	return owned, mark, listed
}

// forecast says what the owner's next run will do to each step.
func (l *live) forecast(ops []workload.Operation, steps []workload.Edit, recall platform.Recall) (forecast owner.Forecast, memo platform.Memo) {
	o := l.state.Owner
	if o == nil {
		return forecast, nil
	}
	owned, mark, listed := l.ownersFields()
	taken := remembered(recall.Memo, mark)
	forecast.Owner = o
	for i, step := range steps {
		path := l.pathOf(step.Key)
		c := l.claim(step.Key, below(owned, path), below(taken, path))
		for leaf := range c.now {
			taken[path+leaf] = true
		}
		// Only an undo is compared with the owner's value. For any other edit that would test a guess at it.
		known, theirs := isTheirValue(taken, path, step.After, recall)
		if !known && !ops[i].Undoes {
			taken[valueNote(path, l.state.Workload.Get(step.Key), recall)] = true
		}
		fate, why := owner.Reverted, "it is expected to overwrite what it did not write"
		switch {
		case !listed || o.Tool == owner.Operator:
		case ops[i].Undoes && theirs:
			fate, why = owner.Kept, "the edit brings back what it had deployed"
		default:
			fate, why = c.fate(o, step, ops[i].Undoes && !known)
		}
		if known && !o.ServerSide {
			why += " (unless its configuration has been changed since Amend first edited this, which a client-side run leaves no sign of)"
		}
		outlook := o.Outlook(step.Key, fate, why)
		outlook.OwnerSets = len(c.ever) > 0
		forecast.Outlooks = append(forecast.Outlooks, outlook)
	}
	for _, leaf := range slices.Sorted(maps.Keys(taken)) {
		memo = append(memo, mark+leaf)
	}
	return forecast, memo
}

// below returns the leaves under a path, relative to it.
func below(set fieldSet, path string) fieldSet {
	relative := fieldSet{}
	for leaf := range set.under(path) {
		relative[strings.TrimPrefix(leaf, path)] = true
	}
	return relative
}

func (l *live) claim(key workload.Key, now, taken fieldSet) claim {
	c := claim{now: now, ever: taken, guessed: fieldSet{}}
	if !l.state.Owner.ServerSide {
		for leaf, value := range leavesOf(l.state.Workload.Get(key)) {
			if now[leaf] && defaults[leaf] == value {
				c.guessed[leaf] = true
				delete(now, leaf)
			}
		}
	}
	maps.Copy(c.ever, now)
	// It lists the variable, so it sets a value: an empty one, or one that a third writer has taken from it.
	if key.Kind == workload.KindEnv && len(c.ever) > 0 && formOf(slices.Collect(maps.Keys(c.ever))) == "" {
		c.now[fieldPath("value")], c.ever[fieldPath("value")] = true, true
	}
	return c
}

// leavesOf returns the JSON of each field of a setting, by its path.
func leavesOf(s *workload.Setting) map[string]string {
	leaves := map[string]string{}
	var walk func(path string, value jsontext.Value)
	walk = func(path string, value jsontext.Value) {
		var fields map[string]jsontext.Value
		if value.Kind() != '{' || json.Unmarshal(value, &fields) != nil {
			leaves[path] = string(value)
		}
		for name, field := range fields {
			walk(path+fieldPath(name), field)
		}
	}
	switch {
	case s == nil:
	case s.Probe != nil:
		data, _ := json.Marshal(s.Probe) // it came from JSON
		walk("", data)
	default:
		data, _ := json.Marshal(variable{Value: s.Value, ValueFrom: s.ValueFrom})
		walk("", data)
		maps.DeleteFunc(leaves, func(_, value string) bool { return value == `""` }) // the API server drops an empty value
	}
	return leaves
}

// forms are the fields of which a probe or a variable can have only one.
var forms = []string{
	fieldPath("exec"), fieldPath("httpGet"), fieldPath("tcpSocket"), fieldPath("grpc"), fieldPath("value"),
	fieldPath("valueFrom", "secretKeyRef"), fieldPath("valueFrom", "configMapKeyRef"), fieldPath("valueFrom", "fieldRef"), fieldPath("valueFrom", "resourceFieldRef"),
}

func formOf(leaves []string) string {
	for _, form := range forms {
		if slices.ContainsFunc(leaves, func(leaf string) bool { return strings.HasPrefix(leaf, form) }) {
			return form
		}
	}
	return ""
}

// fate treats a variable as edited even if it would stay the same, so that a
// plan cannot confirm a guess at it. An undoing edit is judged by what the owner
// holds now, since Amend gives up what it had taken.
func (c claim) fate(o *owner.Owner, step workload.Edit, undoes bool) (owner.Fate, string) {
	sets := c.ever
	if undoes {
		sets = c.now
	}
	old, after := leavesOf(step.Old()), leavesOf(step.After)
	theirForm, ourForm := formOf(slices.Collect(maps.Keys(sets))), formOf(slices.Collect(maps.Keys(after)))
	overwrites, drops, guessed := c.effects(sets, old, after, step.Key.Kind == workload.KindEnv)
	switch {
	case len(sets) > 0 && step.After == nil:
		return owner.Reverted, "it will put it back"
	case theirForm != "" && ourForm != "" && theirForm != ourForm:
		return owner.Blocks, "it would add its own kind of handler or source beside this one, which is invalid, even with --force-conflicts"
	case overwrites && o.Tool == owner.Helm && o.ServerSide && !undoes:
		return owner.Blocks, "it applies server-side and sets this field, so it will report a conflict with Amend"
	case overwrites || drops:
		return owner.Reverted, "it sets this field"
	case undoes:
		return owner.Kept, "the edit takes back an earlier one"
	case guessed:
		return owner.Kept, "the field has Kubernetes' default, so it is probably not in the manifest; if it is spelled out there, it will be put back"
	case o.Tool == owner.Helm && o.ServerSide:
		return owner.Kept, "the chart does not set this field; if it ever sets another value, that upgrade will fail"
	}
	return owner.Kept, "it does not set this field"
}

// effects reports whether an edit changes or removes a field that the owner sets, or touches one that it may.
func (c claim) effects(sets fieldSet, old, after map[string]string, isVariable bool) (overwrites, drops, guessed bool) {
	ourForm := formOf(slices.Collect(maps.Keys(after)))
	for _, leaf := range slices.Concat(slices.Collect(maps.Keys(old)), slices.Collect(maps.Keys(after))) {
		differs := cmp.Or(old[leaf], defaults[leaf]) != cmp.Or(after[leaf], defaults[leaf])
		if differs || isVariable {
			// A reference to a key is owned whole.
			theirs := sets[leaf] || strings.HasPrefix(leaf, ourForm) && sets[ourForm] && isVariable
			gone := after[leaf] == "" && defaults[leaf] == ""
			overwrites, drops, guessed = overwrites || theirs && !gone, drops || theirs && gone, guessed || c.guessed[leaf]
		}
	}
	return overwrites, drops, guessed
}
