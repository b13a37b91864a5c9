package service

import (
	"context"
	"errors"
	"slices"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store"
)

// Rollout returns a rollout. To a caller who may not see all of it, it does not exist.
func (s *Service) Rollout(ctx context.Context, by *access.Caller, id string) (rollout.Rollout, error) {
	absent := &Error{Kind: NotFound, Code: "rollout_not_found", Detail: "there is no rollout with this id"}
	r, err := s.store.Rollout(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return r, absent
	} else if err != nil {
		return r, err
	}
	if sees, err := s.holds(ctx, by, access.Viewer, r); err != nil {
		return rollout.Rollout{}, err
	} else if !sees {
		return rollout.Rollout{}, s.Refuse(ctx, by, nil, absent)
	}
	by.TellRollout(&r)
	return r, nil
}

// Rollouts returns what the caller may see of a page of rollouts, newest first, and the id to go on from.
func (s *Service) Rollouts(ctx context.Context, by *access.Caller, state change.State, beforeID string, limit int32) (page []rollout.Rollout, next string, _ error) {
	all, next, err := s.store.Rollouts(ctx, store.RolloutQuery{Reach: by.Reach(), State: state, BeforeID: beforeID, Limit: limit})
	for _, r := range all {
		if sees, err := s.holds(ctx, by, access.Viewer, r); err != nil {
			return nil, "", err
		} else if sees {
			by.TellRollout(&r)
			page = append(page, r)
		}
	}
	return page, next, err
}

// RolloutTargets lists a rollout's targets, each with its change if it has one.
func (s *Service) RolloutTargets(ctx context.Context, by *access.Caller, id string, query store.RolloutTargetQuery) ([]rollout.Member, error) {
	r, err := s.Rollout(ctx, by, id)
	if err != nil {
		return nil, err
	}
	members, err := s.store.RolloutTargets(ctx, id, query)
	for i, m := range members {
		members[i].Error, members[i].NotReached = by.TellFailure(m.Target.Ref, m.Error), r.Done() && m.State == rollout.Pending
	}
	return members, err
}

// holds reports whether the caller has a role on all that a rollout does, or only on what needed approval.
func (s *Service) holds(ctx context.Context, by *access.Caller, role access.Role, r rollout.Rollout) (bool, error) {
	if by.IsUnbounded(role) {
		return true, nil
	}
	defer memory.Mark(ctx)()
	members, err := s.store.RolloutTargets(ctx, r.ID, store.RolloutTargetQuery{})
	return err == nil && !slices.ContainsFunc(members, func(p rollout.Member) bool {
		return (role != access.Approver || p.NeedsApproval) && !by.CoversAll(role, p.Target.Ref, r.Names())
	}), err
}
