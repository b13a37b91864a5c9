package service

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// ReadAt returns a target as it was last seen at a time, or live if at is nil.
func (s *Service) ReadAt(ctx context.Context, by *access.Caller, target string, at *time.Time) (Reading, error) {
	if at == nil {
		return s.Read(ctx, by, target)
	}
	t, err := s.Target(ctx, by, target)
	if err != nil {
		return Reading{}, err
	}
	t, err = s.store.Target(ctx, t.ID)
	if err == nil && t.Unobserved { // its latest change has only just ended
		_, _, _ = s.read(ctx, t)
	}
	var w workload.Workload
	if err == nil {
		w, err = s.store.StateAt(ctx, t.ID, *at)
	}
	if errors.Is(err, store.ErrNotFound) {
		err = &Error{Kind: NotFound, Code: "not_seen_yet", Detail: "Amend had not seen this target by that time"}
	}
	by.TellTarget(&t)
	return Reading{Target: t, State: remote.State{Workload: by.Visible(t.Ref, w)}, ETag: s.store.ETag(t.ID, w)}, err
}

// A Blamed is a live setting with where it came from.
type Blamed struct {
	Key     workload.Key
	Setting workload.Setting
	store.Origin
}

// Blame returns the origin of each live setting that the caller may see.
func (s *Service) Blame(ctx context.Context, by *access.Caller, target string) (change.Target, []Blamed, error) {
	reading, err := s.Read(ctx, by, target)
	if err != nil {
		return change.Target{}, nil, err
	}
	blamed, err := s.BlameOf(ctx, by, reading)
	return reading.Target, blamed, err
}

// BlameOf is Blame for a read that the caller has just made.
func (s *Service) BlameOf(ctx context.Context, by *access.Caller, reading Reading) ([]Blamed, error) {
	// A read that crossed a write was not recorded, and what it shows has no author yet.
	if t, err := s.store.Target(ctx, reading.Target.ID); err != nil || t.KnownETag != reading.digest {
		if reading, err = s.ReadAt(ctx, by, reading.Target.ID, new(time.Now().Add(time.Minute))); err != nil {
			return nil, err
		}
	}
	edits := workload.Diff(workload.Workload{Secrets: []workload.Setting{}}, reading.State.Workload)
	keys := make([]workload.Key, len(edits))
	for i, e := range edits {
		keys[i] = e.Key
	}
	origins, err := s.store.Origins(ctx, reading.Target.ID, keys)
	blamed := make([]Blamed, len(origins))
	for i, origin := range origins {
		if c := origin.Change; c != nil && !by.Sees(c) { // it also names what the caller may not see
			origin.Change = &change.Change{Request: change.Request{Actor: c.Actor}}
		} else if c != nil {
			by.Tell(c)
		}
		blamed[i] = Blamed{Key: keys[i], Setting: *edits[i].After, Origin: origin}
	}
	return blamed, err
}

// A Side is a target, at a time or live.
type Side struct {
	Target string
	At     *time.Time
}

// Compare returns what differs between two sides, as a plan from one to the other.
func (s *Service) Compare(ctx context.Context, by *access.Caller, from, to Side) (Plan, error) {
	a, err := s.ReadAt(ctx, by, from.Target, from.At)
	if err != nil {
		return Plan{}, err
	}
	b, err := s.ReadAt(ctx, by, to.Target, to.At)
	if err != nil {
		return Plan{}, err
	}
	before, after := a.State.Workload, b.State.Workload
	plan := Plan{Target: b.Target}
	plan.Target.Sensitive = slices.Concat(a.Target.Sensitive, b.Target.Sensitive)
	if a.Target.ID == b.Target.ID {
		plan.Edits = s.differences(b.Target, before, after)
		return plan, nil
	}
	before = workload.Paired(before, after)
	plan.Edits = workload.Diff(before, after)
	// Whoever can set a value on one target could otherwise test guesses at the other's.
	for _, e := range workload.Diff(workload.Workload{}, after) {
		if same := before.Get(e.Key); workload.Equivalent(same, e.After) && plan.Target.Sensitive.Hides(same) &&
			(!by.Has(access.Reveal, a.Target.Ref, e.Key) || !by.Has(access.Reveal, b.Target.Ref, e.Key)) {
			plan.Edits = append(plan.Edits, workload.Edit{Key: e.Key, Before: []workload.Slot{{Setting: *same}}, After: same})
		}
	}
	slices.SortStableFunc(plan.Edits, func(x, y workload.Edit) int { return x.Key.Compare(y.Key) })
	return plan, nil
}

// differences is Diff for two states of one target, in which an erased value is still known by its fingerprint.
func (s *Service) differences(t change.Target, before, after workload.Workload) []workload.Edit {
	return slices.DeleteFunc(workload.Diff(before, after), func(e workload.Edit) bool {
		return e.Old() != nil && e.After != nil && s.store.Fingerprint(t.ID, *e.Old()) == s.store.Fingerprint(t.ID, *e.After)
	})
}

// Timeline returns the steps of a change.
func (s *Service) Timeline(ctx context.Context, by *access.Caller, id string) ([]change.Entry, error) {
	c, err := s.Get(ctx, by, id)
	if err != nil {
		return nil, err
	}
	entries, err := s.store.Timeline(ctx, c)
	for i := range entries {
		entries[i].ChangeIDs = nil
		entries[i].Event = by.TellEvent(entries[i].Event)
	}
	return entries, err
}
