package service

import (
	"context"
	"slices"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// Summaries is Targets, with what the caller may see of what last happened to each.
func (s *Service) Summaries(ctx context.Context, by *access.Caller, query store.TargetQuery) ([]store.Summary, bool, error) {
	targets, more, err := s.Targets(ctx, by, query)
	if err != nil {
		return nil, false, err
	}
	summaries, err := s.store.Summaries(ctx, targets)
	for i, g := range summaries {
		if g.LastChange != nil && !by.Sees(g.LastChange) {
			summaries[i].LastChange = nil
		} else if g.LastChange != nil {
			by.Tell(g.LastChange)
		}
		if !by.IsWhole(access.Viewer, g.Ref) {
			summaries[i].DriftedAt = time.Time{}
		}
	}
	return summaries, more, err
}

// Outside is the state by which a Search selects outside edits alone.
const Outside change.State = "outside"

// A HistoryItem is a change or an outside edit.
type HistoryItem struct {
	At     time.Time
	Change *change.Change
	Drift  *change.Drift
}

// A Bookmark is a place in both histories. The zero Bookmark is their start.
type Bookmark struct {
	Change string
	Drift  int64
}

// History returns a page of changes and outside edits together, newest first, and where to go on if there may be more.
func (s *Service) History(ctx context.Context, by *access.Caller, search Search, from Bookmark) (page []HistoryItem, next *Bookmark, err error) {
	var changes []*change.Change
	var drifts store.DriftPage
	var reached Bookmark
	if search.BeforeID = from.Change; search.State != Outside {
		changes, reached.Change, err = s.List(ctx, by, search)
	}
	if err == nil && (search.State == "" || search.State == Outside) && search.Text == "" && len(search.Labels) == 0 { // they have no reason and no label
		drifts, err = s.outsideEdits(ctx, by, search, from.Drift)
	}
	if err != nil {
		return nil, nil, err
	}
	// Nothing older than the horizon can be placed yet, since one history has not been read that far.
	horizon := drifts.Reached
	if reached.Change != "" && store.CreatedAt(reached.Change).After(horizon) {
		horizon = store.CreatedAt(reached.Change)
	}
	for _, c := range changes {
		if !c.CreatedAt.Before(horizon) {
			page, from.Change = append(page, HistoryItem{At: c.CreatedAt, Change: c}), c.ID
		}
	}
	for _, d := range drifts.Drifts {
		if !d.SeenAt.Before(horizon) {
			page, from.Drift = append(page, HistoryItem{At: d.SeenAt, Drift: &d}), d.ID
		}
	}
	if drifts.Next != 0 && horizon.Equal(drifts.Reached) {
		from.Drift, next = drifts.Next, &from
	} else if reached.Change != "" {
		from.Change, next = reached.Change, &from
	}
	slices.SortStableFunc(page, func(a, b HistoryItem) int { return b.At.Compare(a.At) })
	return page, next, nil
}

// outsideEdits returns them with only the edits that the caller may see, and that the search wants.
func (s *Service) outsideEdits(ctx context.Context, by *access.Caller, search Search, beforeID int64) (store.DriftPage, error) {
	scope, err := s.scope(ctx, by, search.Target)
	if err != nil {
		return store.DriftPage{}, err
	}
	page, err := s.store.Drifts(ctx, store.DriftQuery{Scope: scope, Since: search.Since, Until: search.Until, By: search.Actor, Name: search.Name, BeforeID: beforeID, Limit: search.Limit})
	for i, d := range page.Drifts {
		page.Drifts[i].Edits = slices.DeleteFunc(d.Edits, func(e workload.Edit) bool {
			return !by.Covers(access.Viewer, d.Target.Ref, e.Key) || search.Name != "" && e.Key.Name != search.Name
		})
	}
	page.Drifts = slices.DeleteFunc(page.Drifts, func(d change.Drift) bool { return len(d.Edits) == 0 })
	return page, err
}

// MayRevert reports whether a rollout has ended having done something, and is the caller's to undo.
func (s *Service) MayRevert(ctx context.Context, by *access.Caller, r rollout.Rollout) (bool, error) {
	if !r.Done() || !r.Wrote {
		return false, nil
	}
	return s.holds(ctx, by, access.Editor, r)
}

// Awaiting returns the changes and rollouts that wait for the caller's approval, oldest first, from the newest thousand of each.
func (s *Service) Awaiting(ctx context.Context, by *access.Caller) (changes []*change.Change, rollouts []rollout.Rollout, err error) {
	const most = 1000
	if changes, _, err = s.List(ctx, by, Search{ChangeQuery: store.ChangeQuery{State: change.AwaitingApproval, Limit: most}}); err != nil {
		return nil, nil, err
	}
	changes = slices.DeleteFunc(changes, func(c *change.Change) bool { return !slices.Contains(ChangeActions(by, c), change.Approve) })
	slices.Reverse(changes)
	waiting, _, err := s.Rollouts(ctx, by, change.AwaitingApproval, "", most)
	for _, r := range slices.Backward(waiting) {
		if actions, err := s.RolloutActions(ctx, by, r); err != nil {
			return nil, nil, err
		} else if slices.Contains(actions, change.Approve) {
			rollouts = append(rollouts, r)
		}
	}
	return changes, rollouts, err
}
