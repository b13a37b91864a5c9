package access

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A Caller is someone who has proved who they are, with the grants that apply to them.
type Caller struct {
	Actor change.Actor
	// Overage is true when the caller's token should list groups for some grant, and has too many to.
	Overage bool
	// Proof is set if the caller had an OIDC token.
	Proof  *change.Proof
	grants []Grant
}

// granted reports whether a grant on the target gives at least the role and passes the test.
func (c *Caller) granted(role Role, ref string, test func(Grant) bool) bool {
	return slices.ContainsFunc(c.grants, func(g Grant) bool {
		return g.Role.includes(role) && g.Targets.Match(ref) && !g.spared.Match(ref) && test(g)
	})
}

// Is reports whether the caller has a role on a target, for some names at least.
func (c *Caller) Is(role Role, ref string) bool {
	return c.granted(role, ref, func(Grant) bool { return true })
}

// IsWhole reports whether the caller has a role on all of a target.
func (c *Caller) IsWhole(role Role, ref string) bool {
	return c.granted(role, ref, func(g Grant) bool { return g.Names == nil })
}

// IsEverywhere reports whether the caller has a role on all of every target, but perhaps for the kinds that a grant must name.
func (c *Caller) IsEverywhere(role Role) bool { return c.IsWhole(role, "") } // only "**" matches an empty reference

// IsUnbounded is IsEverywhere for every kind.
func (c *Caller) IsUnbounded(role Role) bool {
	return c.granted(role, "", func(g Grant) bool { return g.Names == nil && g.spared == nil })
}

// IsAnywhere reports whether the caller has a role on any target.
func (c *Caller) IsAnywhere(role Role) bool {
	return slices.ContainsFunc(c.grants, func(g Grant) bool { return g.Role.includes(role) })
}

// HasAnywhere reports whether the caller has a right on any target.
func (c *Caller) HasAnywhere(right Right) bool {
	return slices.ContainsFunc(c.grants, func(g Grant) bool { return g.allows(right) })
}

func (g Grant) allows(right Right) bool { return g.Role == Admin || slices.Contains(g.Allow, right) }

func (r Role) includes(other Role) bool { return slices.Index(roles, r) >= slices.Index(roles, other) }

// HasGrants reports whether the caller may do anything at all.
func (c *Caller) HasGrants() bool { return len(c.grants) > 0 }

// covers takes a replacement's pattern for a name. Only a * of the grant's fits a *, so all that the pattern fits is covered too.
func (g Grant) covers(key workload.Key) bool {
	return g.Names == nil || (key.Kind == workload.KindEnv || key.Kind == workload.KindReplace || key.Kind == workload.KindSecret && g.allows(Secrets)) && g.Names.Match(key.Name)
}

// Covers reports whether the caller has a role on one variable or probe.
func (c *Caller) Covers(role Role, ref string, key workload.Key) bool {
	return c.granted(role, ref, func(g Grant) bool { return g.covers(key) })
}

// CoversAll reports whether the caller has a role on everything that ops name.
func (c *Caller) CoversAll(role Role, ref string, ops []workload.Operation) bool {
	return c.Is(role, ref) && !slices.ContainsFunc(ops, func(op workload.Operation) bool { return !c.Covers(role, ref, op.Key) })
}

// Has reports whether the caller has a right over one variable or probe.
func (c *Caller) Has(right Right, ref string, key workload.Key) bool {
	return c.granted(Viewer, ref, func(g Grant) bool { return g.covers(key) && g.allows(right) })
}

// WhyNotEdit returns why the caller may not make an operation, or "".
func (c *Caller) WhyNotEdit(ref string, op workload.Operation) string {
	if !c.Is(Editor, ref) {
		return c.Actor.Name + " is not an editor of this target"
	}
	if op.Key.Kind == workload.KindSecret && !c.granted(Editor, ref, func(g Grant) bool { return g.covers(op.Key) && g.allows(Secrets) }) {
		return fmt.Sprintf("writing %s needs a grant with allow: [secrets], which %s does not have here", op.Key, c.Actor.Name)
	} else if op.Key == workload.Restart && !c.IsWhole(Editor, ref) {
		return c.Actor.Name + " may edit only certain variables of this target, and so may not restart it"
	} else if !c.Covers(Editor, ref, op.Key) {
		return fmt.Sprintf("%s may edit only certain variables of this target, and no probe; %q is not among them", c.Actor.Name, op.Key.Name)
	}
	power, what := powerOf(op.Set)
	if !c.granted(Editor, ref, func(g Grant) bool { return g.covers(op.Key) && !slices.Contains(g.Withhold, power) }) {
		return fmt.Sprintf("the grant of %s withholds %s", c.Actor.Name, what)
	}
	return ""
}

// powerOf returns which of the things that a grant can withhold a setting uses, if any.
func powerOf(s *workload.Setting) (power, what string) {
	if s == nil {
		return "", ""
	}
	switch text, literal := s.Literal(); {
	case s.Probe != nil && s.Probe.Exec != nil:
		return withholdExec, "exec probes"
	case s.Kind() == workload.KindEnv && !literal, s.Secret != nil && s.Secret.KeyVaultURL != "", workload.SiteReference(text) != "":
		return withholdReferences, "references"
	case strings.Contains(text, "$("):
		return withholdExpansion, "$(NAME) in a value"
	}
	return "", ""
}

// Sees reports whether the caller may see a change: its own, or one of which it may see every part.
func (c *Caller) Sees(change *change.Change) bool {
	ref := change.Target.Ref
	return c.CoversAll(Viewer, ref, change.Operations) || change.Actor.ID == c.Actor.ID && c.Is(Viewer, ref)
}

// SeesEvent reports whether the caller may see an event.
func (c *Caller) SeesEvent(e change.Event) bool {
	if e.Target == nil {
		return c.IsEverywhere(Viewer)
	}
	edits := slices.Concat(e.Operations, e.Diff)
	return c.IsWhole(Viewer, e.Target.Ref) || c.Is(Viewer, e.Target.Ref) && (e.Actor != nil && e.Actor.ID == c.Actor.ID ||
		len(edits) > 0 && !slices.ContainsFunc(edits, func(edit change.EventEdit) bool { return !c.Covers(Viewer, e.Target.Ref, edit.Key) }))
}

// Visible returns the part of a workload that the caller may see.
func (c *Caller) Visible(ref string, w workload.Workload) workload.Workload {
	w.Containers = slices.Clone(w.Containers)
	hidden := func(s workload.Setting) bool {
		return !c.Covers(Viewer, ref, workload.Key{Kind: s.Kind(), Name: s.Name})
	}
	for i := range w.Containers {
		container := &w.Containers[i]
		container.Env, container.Probes = slices.DeleteFunc(slices.Clone(container.Env), hidden), slices.DeleteFunc(slices.Clone(container.Probes), hidden)
	}
	w.Secrets = slices.DeleteFunc(slices.Clone(w.Secrets), hidden)
	return w
}

// VisibleState is Visible for all of a read.
func (c *Caller) VisibleState(s remote.State) remote.State {
	ref := s.Target.Ref
	s.Workload = c.Visible(ref, s.Workload)
	s.Uses = slices.DeleteFunc(slices.Clone(s.Uses), func(u remote.Use) bool {
		return !c.IsWhole(Viewer, ref) && !c.Covers(Viewer, ref, workload.Key{Kind: workload.KindSecret, Name: u.Name})
	})
	s.Sticky = slices.DeleteFunc(slices.Clone(s.Sticky), func(name string) bool {
		return !c.Covers(Viewer, ref, workload.Key{Kind: workload.KindEnv, Name: name})
	})
	s.Readers = slices.DeleteFunc(slices.Clone(s.Readers), func(r remote.Reader) bool { return !c.IsWhole(Viewer, r.Target.Ref) })
	return s
}

// WhyNoGrants explains a caller who may do nothing.
func (c *Caller) WhyNoGrants() string {
	why := "the token is valid, but no grant applies to " + c.Actor.ID
	if c.Overage {
		why += "; " + overageAdvice
	}
	return why
}

// As returns the caller with another description of who they are, such as one without a secret that it quoted.
func (c *Caller) As(actor change.Actor) *Caller {
	return &Caller{Actor: actor, Overage: c.Overage, Proof: c.Proof, grants: c.grants}
}

// Reach returns the caller's grants for a query. It can let through a little more than Sees does.
func (c *Caller) Reach() change.Reach {
	if c.IsUnbounded(Viewer) {
		return change.Reach{}
	}
	var targets, whole, names, namesOn []string
	for _, g := range c.grants {
		for _, p := range g.Targets {
			keys := p.KeyRegexp()
			for _, spared := range g.spared {
				keys = "^(?!" + spared.KeyRegexp()[1:] + ")" + keys[1:]
			}
			if targets = append(targets, keys); g.Names == nil {
				whole = append(whole, keys)
			}
			for _, name := range g.Names {
				names, namesOn = append(names, name.expression), append(namesOn, keys)
			}
		}
	}
	anyOf := func(expressions []string) string { return cmp.Or(strings.Join(expressions, "|"), "(?!)") }
	reach := change.Reach{Targets: anyOf(targets)}
	if len(whole) < len(targets) {
		reach.Whole, reach.Names, reach.NamesOn, reach.ActorID = anyOf(whole), names, namesOn, c.Actor.ID
	}
	return reach
}
