package workload

import "slices"

// An Edit records what an operation did to one key, fully enough to undo it.
type Edit struct {
	Key Key `json:"key"`
	// Before lists every occurrence of the name, and is empty if there was none.
	Before []Slot `json:"before,omitempty"`
	// After is nil for a removal.
	After *Setting `json:"after,omitzero"`
}

// A Slot is a setting with its place in a list. The neighbours' names find that
// place again after others have edited the list.
type Slot struct {
	Setting  Setting `json:"setting"`
	Index    int     `json:"index"`
	Follows  string  `json:"follows,omitzero"`
	Precedes string  `json:"precedes,omitzero"`
}

// Old returns the setting that was in effect before the edit, or nil.
func (e Edit) Old() *Setting {
	if len(e.Before) == 0 {
		return nil
	}
	return &e.Before[len(e.Before)-1].Setting
}

// Changed reports whether the edit made a difference. Spelling out a probe's
// default counts as one, because the caller asked for that field. So does setting a
// secret to what it was, since that may not be what runs, and saying so would confirm a guess.
func (e Edit) Changed() bool {
	old := e.Old()
	if e.Key == Restart || e.Key.Kind == KindSecret && e.After != nil {
		return true
	} else if old != nil && e.After != nil && e.Key.Kind == KindProbe {
		return !Identical([]Setting{*old}, []Setting{*e.After})
	}
	return !Equivalent(old, e.After)
}

// Holds reports whether the edit is in effect in w.
func (w Workload) Holds(e Edit) bool {
	return (e.Key.Container == "" || w.Container(e.Key.Container) != nil) && Equivalent(w.Get(e.Key), e.After)
}

// Invert returns the operations that undo the edits of one change. Each expects
// its key to still hold what the edit left there. Applied to the result of the
// change they give back the original, order included.
func Invert(edits []Edit) []Operation {
	// Additions were placed last, so they go first; the places that the other
	// edits recorded are then right again, newest first.
	var additions, rest []Operation
	for _, e := range slices.Backward(edits) {
		op := Operation{Key: e.Key, Set: e.Old(), Undoes: true, Restore: e.Before, Expect: &Expect{Setting: e.After}}
		if e.Key == Restart {
			continue
		} else if op.Set == nil {
			additions = append(additions, op)
			continue
		}
		op.Replace = e.Key.Kind == KindProbe
		rest = append(rest, op)
	}
	return append(additions, rest...)
}

// Undo takes back a run of changes, given oldest first, and leaves alone each
// key that no longer holds what they left there. Undoing twice is harmless.
func Undo(w Workload, changes [][]Edit) Workload {
	moved := map[Key]bool{}
	for _, edits := range slices.Backward(changes) {
		var ours []Edit
		for _, e := range edits {
			moved[e.Key] = moved[e.Key] || !w.Holds(e)
			if !moved[e.Key] {
				ours = append(ours, e)
			}
		}
		if result, refusal := Apply(w, Invert(ours)); refusal == nil { // Holds has checked all that Apply does
			w = result.Workload
		}
	}
	return w
}

// Diff compares two workloads by name: order, and spelling that does not change
// behaviour, are not differences. Secrets are compared if both sides have a list of them.
func Diff(before, after Workload) []Edit {
	var edits []Edit
	seen := map[Key]bool{}
	if before.IsSite || after.IsSite { // a stored one does not say
		before.IsSite, after.IsSite = true, true
	}
	compare := func(container string, settings []Setting) {
		for _, s := range settings {
			key := before.Spelled(Key{Container: container, Kind: s.Kind(), Name: s.Name})
			if seen[key] {
				continue
			}
			seen[key] = true
			if edit := (Edit{Key: key, Before: slots(*before.list(key), key.Name), After: after.Get(key)}); !Equivalent(edit.Old(), edit.After) {
				edits = append(edits, edit)
			}
		}
	}
	for _, c := range slices.Concat(before.Containers, after.Containers) {
		compare(c.Name, slices.Concat(c.Env, c.Probes))
	}
	if before.Secrets != nil && after.Secrets != nil {
		compare("", slices.Concat(before.Secrets, after.Secrets))
	}
	return edits
}

func slots(list []Setting, name string) []Slot {
	var found []Slot
	for i, s := range list {
		if s.Name != name {
			continue
		}
		slot := Slot{Setting: s, Index: i}
		if i > 0 {
			slot.Follows = list[i-1].Name
		}
		if i+1 < len(list) {
			slot.Precedes = list[i+1].Name
		}
		found = append(found, slot)
	}
	return found
}

// restore makes the occurrences of one name in list those of saved.
func restore(list []Setting, saved []Slot) []Setting {
	name := saved[0].Setting.Name
	if current := slots(list, name); len(current) == len(saved) {
		for i, slot := range current {
			list[slot.Index] = saved[i].Setting
		}
		return list
	}
	list = without(list, name)
	floor := 0 // keeps the occurrences in their own order, as the last one wins
	for _, slot := range saved {
		at := max(slot.place(list), floor)
		list = slices.Insert(list, at, slot.Setting)
		floor = at + 1
	}
	return list
}

func (s Slot) place(list []Setting) int {
	if s.Index == 0 || s.Index <= len(list) && list[s.Index-1].Name == s.Follows {
		return s.Index
	}
	if i := lastIndex(list, s.Follows); i >= 0 {
		return i + 1
	}
	if i := lastIndex(list, s.Precedes); i >= 0 {
		return i
	}
	return min(s.Index, len(list))
}
