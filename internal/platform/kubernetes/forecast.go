package kubernetes

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// defaults are the probe fields that the API server fills in, with their values.
var defaults = map[string]string{
	"periodSeconds": "10", "timeoutSeconds": "1", "successThreshold": "1", "failureThreshold": "3",
	"httpGet.scheme": `"HTTP"`, "grpc.service": `""`,
}

// A claim is what the owner sets of one variable or probe, as paths below it.
type claim struct {
	// now is what it owns at present, and ever includes what Amend has taken from it.
	now, ever *fieldpath.Set
	// guessed are fields that it owns but may never have set: a client-side writer is credited with the defaults too.
	guessed *fieldpath.Set
}

// ownersFields returns what the owner holds, its stamp, and whether it has an entry at all.
func (l *snapshot) ownersFields() (owned *fieldpath.Set, mark string, listed bool) {
	owned, mark = fieldpath.NewSet(), stamp(managerEntry{})
	for _, e := range l.object.Metadata.ManagedFields {
		if l.isOwners(e) {
			if listed = true; e.Operation == "Apply" {
				mark = stamp(e)
			}
			owned = owned.Union(e.fields())
		}
	}
	return owned, mark, listed
}

// forecast says what the owner's next run will do to each step.
func (l *snapshot) forecast(ops []workload.Operation, steps []workload.Edit, input remote.ReviewInput) (forecast owner.Forecast, _ remote.Notes) {
	o := l.state.Owner
	if o == nil {
		return forecast, nil
	}
	owned, mark, listed := l.ownersFields()
	taken := readNotes(input.Notes, mark)
	forecast.Owner = o
	for i, step := range steps {
		if step.Key == workload.Restart {
			continue
		}
		path := l.pathOf(step.Key)
		c := l.claim(step.Key, below(owned, path), below(taken.fields, path))
		for field := range c.now.All() {
			taken.fields.Insert(slices.Concat(path, field))
		}
		if owned.Has(path) {
			taken.fields.Insert(path)
		}
		// Only an undo is compared with the owner's value. For any other edit that would test a guess at it.
		theirs, known := taken.values[spell(path)]
		if !known && !ops[i].Undoes {
			taken.values[spell(path)] = fingerprint(l.state.Workload.Get(step.Key), input)
		}
		fate, why := owner.Reverted, "it is expected to overwrite what it did not write"
		switch {
		case !listed || o.Tool == owner.Operator:
		case ops[i].Undoes && known && theirs == fingerprint(step.After, input):
			fate, why = owner.Kept, "the edit brings back what it had deployed"
		default:
			fate, why = c.fate(o, step, ops[i].Undoes && !known)
		}
		if known && !o.ServerSide {
			why += " (unless its configuration has been changed since Amend first edited this, which a client-side run leaves no sign of)"
		}
		outlook := o.Outlook(step.Key, fate, why)
		outlook.OwnerSets = !c.ever.Empty()
		forecast.Outlooks = append(forecast.Outlooks, outlook)
	}
	return forecast, taken.notes(mark)
}

func (l *snapshot) claim(key workload.Key, now, taken *fieldpath.Set) claim {
	c := claim{guessed: fieldpath.NewSet()}
	for leaf, value := range leavesOf(l.state.Workload.Get(key)) {
		if !l.state.Owner.ServerSide && now.Has(dotted(leaf)) && defaults[leaf] == value {
			c.guessed.Insert(dotted(leaf))
		}
	}
	c.now = now.Difference(c.guessed)
	// It lists the variable, so it sets a value: an empty one, or one that a third writer has taken from it.
	if ever := taken.Union(c.now); key.Kind == workload.KindEnv && !ever.Empty() && formOf(ever) == "" {
		c.now.Insert(dotted("value"))
	}
	c.ever = taken.Union(c.now)
	return c
}

// leavesOf returns the JSON of each field of a setting, by its dotted path.
func leavesOf(s *workload.Setting) map[string]string {
	leaves := map[string]string{}
	var walk func(path string, value jsontext.Value)
	walk = func(path string, value jsontext.Value) {
		var fields map[string]jsontext.Value
		if value.Kind() != '{' || json.Unmarshal(value, &fields) != nil {
			leaves[path] = string(value)
		}
		for name, field := range fields {
			walk(strings.TrimPrefix(path+"."+name, "."), field)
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
	"exec", "httpGet", "tcpSocket", "grpc", "value",
	"valueFrom.secretKeyRef", "valueFrom.configMapKeyRef", "valueFrom.fieldRef", "valueFrom.resourceFieldRef",
}

func formOf(fields *fieldpath.Set) string {
	for _, form := range forms {
		if !under(fields, dotted(form)).Empty() {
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
	ours := fieldpath.NewSet()
	for leaf := range after {
		ours.Insert(dotted(leaf))
	}
	theirForm, ourForm := formOf(sets), formOf(ours)
	overwrites, drops, guessed := c.effects(sets, old, after, ourForm, step.Key.Kind == workload.KindEnv)
	switch {
	case !sets.Empty() && step.After == nil:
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
func (c claim) effects(sets *fieldpath.Set, old, after map[string]string, ourForm string, isVariable bool) (overwrites, drops, guessed bool) {
	for _, leaf := range slices.Concat(slices.Collect(maps.Keys(old)), slices.Collect(maps.Keys(after))) {
		differs := cmp.Or(old[leaf], defaults[leaf]) != cmp.Or(after[leaf], defaults[leaf])
		if differs || isVariable {
			// A reference to a key is owned whole.
			theirs := sets.Has(dotted(leaf)) || strings.HasPrefix(leaf, ourForm) && sets.Has(dotted(ourForm)) && isVariable
			gone := after[leaf] == "" && defaults[leaf] == ""
			overwrites, drops, guessed = overwrites || theirs && !gone, drops || theirs && gone, guessed || c.guessed.Has(dotted(leaf))
		}
	}
	return overwrites, drops, guessed
}
