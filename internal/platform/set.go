package platform

import (
	"context"
	"slices"
	"strings"

	"github.com/amend/amend/internal/remote"
)

// A Set routes each reference to its platform.
type Set struct {
	// Known describes every sort of platform, since the history can name one that is no longer set up.
	Known     []remote.Description
	Platforms []Platform
	// Unasked has the key prefixes of those that are tried although no setting names them.
	Unasked map[string]bool
}

// Describe returns the description of a target's platform, which is empty if only a later release knows that.
func (s Set) Describe(t remote.Target) remote.Description {
	if i := slices.IndexFunc(s.Known, func(d remote.Description) bool { return d.Name == t.Platform }); i >= 0 {
		return s.Known[i]
	}
	return remote.Description{}
}

// Resolve finds the platform that takes ref. If none does, the error is that of the one that came nearest.
func (s Set) Resolve(ref string) (Platform, remote.Target, error) {
	var nearest *remote.Error
	bare := func(text string) string { return strings.ToLower(strings.TrimPrefix(text, "/")) }
	for _, p := range s.Platforms {
		t, err := p.Resolve(ref)
		if err == nil {
			return p, t, nil
		}
		switch failure := remote.AsError(err); {
		case failure.Code != remote.CodeMalformed:
			nearest = failure
		case !strings.HasPrefix(bare(ref), bare(p.Describe().KeyPrefix)):
		case nearest == nil:
			nearest = failure
		case nearest.Code == remote.CodeMalformed && !strings.Contains(nearest.Detail, failure.Detail):
			nearest.Detail += "; " + failure.Detail
		}
	}
	if i := slices.IndexFunc(s.Known, func(d remote.Description) bool { return d.Setting != "" && strings.HasPrefix(ref, d.KeyPrefix) }); nearest == nil && i >= 0 {
		nearest = &remote.Error{Class: remote.Denied, Code: remote.CodeMalformed, Detail: "this server does not use " + s.Known[i].Home + ", since " + s.Known[i].Setting + " is not set"}
	} else if nearest == nil {
		nearest = &remote.Error{Class: remote.Denied, Code: remote.CodeMalformed, Detail: "a target is "}
		for _, d := range s.Known {
			nearest.Detail += d.Form + ", "
		}
		nearest.Detail += "a target's id, or the name of a known target"
	}
	return nil, remote.Target{}, nearest
}

// Read fetches a workload from its platform.
func (s Set) Read(ctx context.Context, ref string) (Snapshot, error) {
	p, _, err := s.Resolve(ref)
	if err != nil {
		return nil, err
	}
	return p.Read(ctx, ref)
}

// Lane returns a name that targets share if they share a request limit, or a platform that has none.
func (s Set) Lane(ref string) string {
	p, _, err := s.Resolve(ref)
	if limiter, ok := p.(Limiter); ok {
		return limiter.Budget(ref).Name()
	} else if err != nil {
		return ""
	}
	return p.Describe().KeyPrefix
}
