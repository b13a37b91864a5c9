package workload

import (
	"fmt"
	"slices"
	"strings"
)

// Fits reports whether text fits a pattern in which * stands for anything.
func Fits(pattern, text string) bool {
	head, pattern, open := strings.Cut(pattern, "*")
	text, starts := strings.CutPrefix(text, head)
	if !starts || !open {
		return starts && text == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(text, part)
		}
		_, after, found := strings.Cut(text, part)
		if !found {
			return false
		}
		pattern, text = rest, after
	}
}

// FitsAnyCase is Fits where letter case does not count.
func FitsAnyCase(pattern, text string) bool {
	return Fits(strings.ToLower(pattern), strings.ToLower(text))
}

// NameFits is Fits for the name of one of the workload's variables.
func (w Workload) NameFits(pattern, name string) bool {
	return Fits(pattern, name) || w.IsSite && FitsAnyCase(pattern, name)
}

// Variables yields the variables that are in effect, each with its key.
func (w Workload) Variables(yield func(Key, *Setting) bool) {
	for _, c := range w.Containers {
		for i, v := range c.Env {
			if lastIndex(c.Env[i:], v.Name) == 0 && !yield(Key{Container: c.Name, Kind: KindEnv, Name: v.Name}, &c.Env[i]) {
				return
			}
		}
	}
}

// A Where is met by a workload with a variable whose name and literal value fit its patterns.
type Where struct {
	Name string `json:"name"`
	// Value is a setting, since its text may be a secret. Nil fits any variable.
	Value *Setting `json:"value,omitzero"`
}

// Search returns the variables that meet it, and counts those whose names fit but whose values it may not look at.
func (q Where) Search(w Workload, hidden func(*Setting) bool) (found []Key, passedOver int) {
	for key, v := range w.Variables {
		switch text, literal := v.Literal(); {
		case !w.NameFits(q.Name, v.Name):
		case q.Value != nil && hidden(v):
			passedOver++
		case q.Value == nil || literal && Fits(or(q.Value.Value, ""), text):
			found = append(found, key)
		}
	}
	return found, passedOver
}

// CodePassedOver is the warning that some values were not looked at.
const CodePassedOver = "masked_passed_over"

// PassedOver returns it.
func PassedOver(count int) Warning {
	return Warning{Code: CodePassedOver, Detail: fmt.Sprintf("masked values were passed over, %d in all, since looking inside one needs the right to reveal it", count)}
}

// A Guard holds a replacement to what its caller may do, since which variables it edits is not known beforehand.
type Guard struct {
	Masked  func(*Setting) bool
	Reveals bool
	// Forbids returns why a variable may not be set so, or nil.
	Forbids func(Operation) *Refusal
}

// Hides reports whether a value may not be looked at.
func (g Guard) Hides(s *Setting) bool { return !g.Reveals && g.Masked(s) }

// Expand turns the operations that replace text into ones that set each variable of w that has it. Those come last.
// A variable that another operation names is left to that one.
func Expand(w Workload, ops []Operation, g Guard) (plain []Operation, warnings []Warning, _ *Refusal) {
	if !Involves(ops, KindReplace) {
		return ops, nil, nil
	}
	named, passedOver := map[Key]bool{}, 0
	for i, op := range ops {
		if op.Key.Kind != KindReplace {
			key, _ := w.resolve(op.Key) // Apply meets any refusal again
			plain, named[w.Spelled(key)] = append(plain, op), true
		} else if _, refusal := w.choose(op.Key.Container); refusal != nil && op.Key.Container != "" {
			refusal.Operation = i
			return nil, nil, refusal
		}
	}
	for key, v := range w.Variables {
		if _, literal := v.Literal(); named[key] || !literal {
			continue
		}
		op, hidden, refusal := g.rewrite(w, key, v, ops)
		if refusal != nil {
			return nil, nil, refusal
		} else if hidden {
			passedOver++
		} else if !Equivalent(v, op.Set) {
			plain = append(plain, op)
		}
	}
	if passedOver > 0 {
		warnings = []Warning{PassedOver(passedOver)}
	}
	return plain, warnings, nil
}

// rewrite applies each replacement that fits one variable, in turn.
func (g Guard) rewrite(w Workload, key Key, v *Setting, ops []Operation) (set Operation, hidden bool, _ *Refusal) {
	set = Operation{Key: key, Set: v}
	for i, op := range ops {
		if op.Key.Kind != KindReplace || op.Key.Container != "" && op.Key.Container != key.Container || !w.NameFits(op.Key.Name, key.Name) {
			continue
		}
		refuse := func(code, why string) *Refusal {
			return &Refusal{Operation: i, Field: "name", Code: code, Detail: key.String() + " " + why}
		}
		if g.Hides(v) && !strings.Contains(op.Key.Name, "*") {
			return set, true, refuse("forbidden", "is masked, so replacing text in it needs the right to reveal it")
		} else if g.Hides(v) {
			return set, true, nil
		}
		was, old, replacement := or(set.Set.Value, ""), or(op.Old.Value, ""), or(op.Set.Value, "")
		if count := strings.Count(was, old); count == 0 {
			continue
		} else if len(was)+count*(len(replacement)-len(old)) > MaxValueBytes {
			return set, false, refuse("invalid_operation", fmt.Sprintf("would grow past the limit of %d bytes", MaxValueBytes))
		}
		set.Set = &Setting{Name: key.Name, Value: new(strings.ReplaceAll(was, old, replacement))}
		if !slices.Equal(references(*v), references(*set.Set)) || SiteReference(was)+SiteReference(*set.Set.Value) != "" {
			return set, false, refuse("invalid_operation", "would then refer to something else; set it whole instead")
		} else if g.Masked(v) && !g.Masked(set.Set) {
			return set, false, refuse("invalid_operation", `would no longer be masked; set it whole instead, with "sensitive"`)
		} else if refusal := g.Forbids(set); refusal != nil {
			refusal.Operation = i
			return set, false, refusal
		}
	}
	return set, false, nil
}
