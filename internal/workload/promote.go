package workload

import (
	"fmt"
	"slices"
	"strings"
)

// Paired returns from with the name that to has for its first container, if neither has the other's. Staging and production often differ so.
func Paired(from, to Workload) Workload {
	if len(from.Containers) > 0 && len(to.Containers) > 0 && to.Container(from.Containers[0].Name) == nil && from.Container(to.Containers[0].Name) == nil {
		from.Containers = slices.Clone(from.Containers)
		from.Containers[0].Name = to.Containers[0].Name
	}
	return from
}

// A Promotion makes one workload's variables and probes like another's.
type Promotion struct {
	// Except has patterns of names to leave alone, and Include the names of masked values and references to take.
	Except, Include []string
	// Sticky are the names that belong to one slot.
	Sticky []string
	// Prune also removes what the source lacks.
	Prune  bool
	Masked func(*Setting) bool
	// Barred returns why an operation may not be part of it, or "".
	Barred func(Operation) string
}

// An Omission is a difference that a promotion leaves. Of a masked value it does not say that there is one.
type Omission struct {
	Key Key
	Why string
}

// Operations returns those that do it, each of which expects what to has now. If the two are alike
// already, it returns one that changes nothing, so that there is a change to say so.
func (p Promotion) Operations(from, to Workload) (ops []Operation, left []Omission) {
	from, seen := Paired(from, to), map[Key]bool{}
	from.Secrets, to.Secrets = nil, nil
	var alike []Operation
	for _, e := range slices.Concat(Diff(Workload{}, from), Diff(Workload{}, to)) {
		key := to.Spelled(e.Key)
		source, old := from.Get(key), to.Get(key)
		if source == nil && e.Key != key { // the two spell it differently
			source = e.After.named(key.Name)
		}
		masked := p.Masked(source) || p.Masked(old)
		if seen[key] || source == nil && !p.Prune {
			continue
		}
		seen[key] = true
		op := Operation{Key: key, Expect: &Expect{Setting: old}, Sensitive: p.Masked(source)}
		if source != nil {
			op.Set, op.Replace = &Setting{Name: key.Name, SecretRef: source.SecretRef, ValueFrom: source.ValueFrom, Probe: source.Probe}, source.Probe != nil
			if text, literal := source.Literal(); literal {
				op.Set.Value = &text
			}
		}
		switch why, same := p.whyNot(op, from, to, masked), !masked && Equivalent(source, old); {
		case same && why == "":
			alike = []Operation{op}
		case same:
		case why != "":
			left = append(left, Omission{Key: key, Why: why})
		default:
			ops = append(ops, op)
		}
	}
	if ops == nil {
		return alike, left
	}
	return ops, left
}

func (s *Setting) isReference() bool {
	if s == nil || s.Kind() != KindEnv {
		return false
	}
	text, literal := s.Literal()
	return !literal || SiteReference(text) != ""
}

func (p Promotion) whyNot(op Operation, from, to Workload, masked bool) string {
	key, reference := op.Key, op.Set.isReference() || op.Expect.Setting.isReference()
	switch named := p.Names(to, key); {
	case slices.ContainsFunc(p.Except, func(pattern string) bool { return to.NameFits(pattern, key.Name) }):
		return "it is excepted"
	case to.Container(key.Container) == nil || from.Container(key.Container) == nil:
		return fmt.Sprintf("only one of the two has a container %q", key.Container)
	case p.Barred(op) != "":
		return p.Barred(op)
	case masked && !named:
		return "it is masked"
	case !named && slices.ContainsFunc(p.Sticky, func(name string) bool { return strings.EqualFold(name, key.Name) }):
		return "it is sticky"
	case reference && !named:
		return "it is a reference"
	}
	return ""
}

// Names reports whether Include has a key's name.
func (p Promotion) Names(to Workload, key Key) bool {
	return slices.ContainsFunc(p.Include, func(name string) bool {
		return to.Spelled(Key{Container: key.Container, Kind: key.Kind, Name: name}) == key
	})
}
