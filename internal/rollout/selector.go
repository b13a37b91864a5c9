package rollout

import (
	"maps"
	"slices"
	"strings"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A Selector picks the targets that meet all of its conditions, and the Where of the rollout's change.
type Selector struct {
	// Pattern is over references or names, as in the access file.
	Pattern string `json:"pattern,omitzero"`
	// A platform has tags or labels.
	Tags        map[string]string `json:"tags,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	HasVariable string            `json:"hasVariable,omitzero"`
	// UsesSecret is the name of one of an app's own secrets, or of a Kubernetes Secret.
	UsesSecret string `json:"usesSecret,omitzero"`
	// Kinds, if given, are the only ones to select. Without it, those that must be named are left out.
	Kinds []string `json:"kinds,omitempty"`
}

// CodeKindsLeftOut is the warning that targets would have matched, if the selector had named their kinds.
const CodeKindsLeftOut = "kinds_left_out"

// Reaches reports whether any target of a platform, whose key has a prefix, could be selected.
func (s Selector) Reaches(p remote.Description, keyPrefix string) bool {
	takesSome := slices.ContainsFunc(slices.Collect(maps.Keys(p.Kinds)), func(kind string) bool { return s.Takes(p, kind) })
	if !takesSome || len(s.Tags) > 0 && p.HasLabels || len(s.Labels) > 0 && !p.HasLabels {
		return false
	}
	literal, _, _ := strings.Cut(strings.ToLower(s.Pattern), "*")
	keyPrefix = strings.ToLower(keyPrefix)
	return !strings.Contains(literal, "/") || strings.HasPrefix(literal, keyPrefix) || strings.HasPrefix(keyPrefix, literal)
}

// Takes reports whether it can select a kind of target.
func (s Selector) Takes(p remote.Description, kind string) bool {
	return slices.Contains(s.Kinds, kind) || len(s.Kinds) == 0 && p.OptIn[kind] == ""
}

// Describes reports whether a target meets the conditions other than Pattern and Kinds.
func (s Selector) Describes(state remote.State) bool {
	for name, want := range s.Labels {
		if got, ok := state.Labels[name]; !ok || got != want {
			return false
		}
	}
	for name, want := range s.Tags {
		if got, ok := state.Tag(name); !ok || got != want {
			return false
		}
	}
	if s.UsesSecret != "" && !slices.ContainsFunc(state.Uses, func(u remote.Use) bool { return u.Kind == remote.KindSecret && u.Name == s.UsesSecret }) {
		return false
	}
	return s.HasVariable == "" || slices.ContainsFunc(state.Workload.Containers, func(c workload.Container) bool {
		return state.Workload.Get(workload.Key{Container: c.Name, Kind: workload.KindEnv, Name: s.HasVariable}) != nil
	})
}
