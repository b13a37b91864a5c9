package service

import (
	"context"
	"slices"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store"
)

// An Owned is something that a Terraform resource manages: the target with a reference, or a Helm release.
type Owned struct {
	owner.Resource
	Ref                         string
	Cluster, Namespace, Release string
}

// An Ownership is what one Terraform state owns.
type Ownership struct {
	// State, if it is named, replaces what was recorded under that name.
	State string
	Owned []Owned
	// Forget drops the records of Owned instead of making them.
	Forget bool
}

// Declared is the outcome of an Ownership.
type Declared struct {
	// Refs has the reference of each Owned, and Skipped why it was passed over, if it was.
	Refs, Skipped []string
	Forgotten     int
}

// Declare records what Terraform owns. A state often has more than Amend may
// touch, so what is out of scope or not the caller's to edit is skipped.
func (s *Service) Declare(ctx context.Context, by *access.Caller, in Ownership) (out Declared, err error) {
	found := map[string]store.Declaration{}
	for _, owned := range in.Owned {
		d, why := s.declaration(by, owned)
		if earlier, twice := found[d.Key]; twice {
			why = "it is also managed by " + earlier.Address
		} else if why == "" {
			found[d.Key] = d
		}
		out.Refs, out.Skipped = append(out.Refs, d.Ref), append(out.Skipped, why)
	}
	if !by.IsAnywhere(access.Editor) {
		return Declared{}, s.forbid(ctx, by, nil, "%s is not an editor of any target", by.Actor.Name)
	}
	var record, earlier []store.Declaration
	var forget []string
	for key, d := range found {
		if in.Forget {
			forget = append(forget, key)
		} else {
			record = append(record, d)
		}
	}
	if in.State != "" && !in.Forget {
		if earlier, err = s.store.Declarations(ctx, in.State); err != nil {
			return Declared{}, err
		}
	}
	for _, d := range earlier {
		if _, listed := found[d.Key]; !listed && by.IsWhole(access.Editor, d.Ref) {
			forget = append(forget, d.Key)
		}
	}
	slices.Sort(forget)
	out.Forgotten, err = s.store.Declare(ctx, by.Actor, in.State, record, forget)
	return out, err
}

func (s *Service) declaration(by *access.Caller, owned Owned) (_ store.Declaration, skipped string) {
	ref := owned.Ref
	for _, d := range s.platforms.Known {
		if owned.Release != "" && d.ReleaseRef != nil { // a workload of that name is held to the same rules
			ref = d.ReleaseRef(owned.Cluster, owned.Namespace, owned.Release)
		}
	}
	_, t, err := s.platforms.Resolve(ref)
	if err != nil {
		return store.Declaration{}, remote.AsError(err).Detail
	}
	if owned.Release != "" {
		t.Key, t.Ref = owner.Release(t.Key, t.Name), owner.Release(t.Ref, t.Name)
	} else if s.platforms.Describe(t).ReleaseRef != nil {
		return store.Declaration{}, "on its platform only a Helm release can be recorded"
	}
	d := store.Declaration{Key: t.Key, Ref: t.Ref, Resource: owned.Resource}
	if !by.IsWhole(access.Editor, t.Ref) {
		return d, by.Actor.Name + " is not an editor of all of it"
	}
	return d, ""
}
