package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store"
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
			seen, _, listErr := s.List(ctx, by, Search{Target: g.ID, ChangeQuery: store.ChangeQuery{Limit: 1}})
			summaries[i].LastChange, err = cmp.Or(seen...), cmp.Or(err, listErr)
		} else if g.LastChange != nil {
			by.Tell(g.LastChange)
		}
		if !by.IsWhole(access.Viewer, g.Ref) {
			summaries[i].DriftedAt = time.Time{}
		}
	}
	return summaries, more, err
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

// MaySee reports whether the caller may see the change or the rollout with an id. Unlike asking for it, that is no event.
func (s *Service) MaySee(ctx context.Context, by *access.Caller, id string) bool {
	if !strings.HasPrefix(id, store.RolloutIDPrefix) {
		c, err := s.store.Change(ctx, id)
		return err == nil && by.Sees(&c)
	}
	r, err := s.store.Rollout(ctx, id)
	if err != nil {
		return false
	}
	sees, _ := s.holds(ctx, by, access.Viewer, r)
	return sees
}
