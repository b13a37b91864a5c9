package remote

import (
	"slices"
	"strings"

	"github.com/amend/amend/internal/workload"
)

// A Description is all that code outside an adapter knows of its platform.
type Description struct {
	// Name is the Platform of its targets.
	Name string
	// KeyPrefix starts the Key of each of its targets.
	KeyPrefix string
	// Form says in words how a reference is written.
	Form string
	// Shape is a reference in lower case, with * for each name and | between alternatives.
	// One that starts with SlashedPrefix, if there is one, has a name with slashes in it.
	Shape, SlashedPrefix string
	// Nested, if set, follows Shape in the reference of a target that belongs to another.
	Nested string
	// ListsOnlyNames is true where no list gives a target's settings, and IgnoresCase where their names do.
	ListsOnlyNames, IgnoresCase bool
	// Kinds has the title of each kind of target.
	Kinds map[string]string
	// Unwatched are the kinds that run nothing for a gate to watch.
	Unwatched []string
	// OptIn has a pattern for each kind that a grant or a selector covers only if it names that kind.
	OptIn map[string]string
	// Shared are the kinds whose State is Shared. SecretKind is the one among them whose keys are secrets.
	Shared     []string
	SecretKind string
	// Home names the cloud or the cluster, and SignIn says how to give Amend an identity there.
	Home, SignIn string
	// ProbeHandlers are those that it can run.
	ProbeHandlers []string
	// HasLabels is true where targets have labels rather than tags.
	HasLabels bool
	Guard     Guard
	// Check judges operations on a kind of target by the platform's own rules.
	Check func(kind string, ops []workload.Operation) ([]workload.Warning, []workload.Refusal)
	// Setting, if there is one, is what turns the platform on.
	Setting string
	// Respell, if set, returns a setting as a read would give it back.
	Respell func(workload.Setting) workload.Setting
	// Place returns the part of a reference that tells a person where its target is.
	Place func(ref string) string
	// Parts returns those of a reference that a check can name, by their placeholders.
	Parts func(ref string) map[string]string
	// ReleaseRef returns a reference beside a Helm release. It is nil where Helm does not deploy.
	ReleaseRef func(cluster, namespace, release string) string
}

// Adapt returns operations as a kind of target takes them.
func (d Description) Adapt(kind string, ops []workload.Operation) []workload.Operation {
	if kind == d.SecretKind {
		return workload.AsSecrets(ops)
	} else if d.Respell == nil {
		return ops
	}
	ops = slices.Clone(ops)
	for i, op := range ops {
		if op.Set != nil {
			ops[i].Set = new(d.Respell(*op.Set))
		}
		if op.Expect != nil && op.Expect.Setting != nil {
			ops[i].Expect = &workload.Expect{Setting: new(d.Respell(*op.Expect.Setting))}
		}
	}
	return ops
}

// Judge is Check for operations of any kind. One that replaces text keeps its variables' names, so the platform has nothing to say of it.
func (d Description) Judge(kind string, ops []workload.Operation) (warnings []workload.Warning, refusals []workload.Refusal) {
	var plain []workload.Operation
	var places []int
	for i, op := range ops {
		refuse := func(field, detail string) {
			refusals = append(refusals, workload.Refusal{Operation: i, Field: field, Code: "invalid_operation", Detail: detail})
		}
		switch {
		case op.Key.Kind != workload.KindReplace:
			plain, places = append(plain, op), append(places, i)
		case kind == d.SecretKind:
			refuse("op", "Amend does not look inside a secret; set it whole")
		case slices.Contains(d.Shared, kind) && strings.Contains(op.Key.Name, "*"):
			refuse("name", "in a ConfigMap, name the key in full, since that decides what restarts")
		}
	}
	warnings, own := d.Check(kind, plain)
	for _, refusal := range own {
		refusal.Operation = places[refusal.Operation]
		refusals = append(refusals, refusal)
	}
	return warnings, refusals
}

// A Guard is what keeps a write from overwriting another that came after its read.
type Guard int

const (
	// OneAtATime refuses a write only while the other is in progress.
	OneAtATime Guard = iota + 1
	// Conditional refuses it for good.
	Conditional
	// ReadAgain is the adapter's own look just before the write, which leaves a moment open.
	ReadAgain
)

// Fits reports whether a pattern in lower case has as many parts as a reference, or ends in **.
// If it has another word where references have a fixed one, it also returns the words that belong there.
func (d Description) Fits(pattern string) (whole bool, want []string) {
	head, _, open := strings.Cut(pattern, "**")
	parts, shape := strings.Split(head, "/"), strings.Split(d.Shape+d.Nested, "/")
	whole = open || len(parts) == len(shape) || len(parts) == strings.Count(d.Shape, "/")+1 || d.SlashedPrefix != "" && len(parts) > len(shape)
	if d.SlashedPrefix != "" && strings.HasPrefix(pattern, d.SlashedPrefix) {
		return whole, nil
	}
	for i, part := range parts[:min(len(parts), len(shape))] {
		words := strings.Split(shape[i], "|")
		if part != "" && !strings.Contains(part, "*") && !slices.ContainsFunc(words, func(word string) bool { return workload.Fits(word, part) }) {
			return whole, words
		}
	}
	return whole, nil
}
