package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// holds reports whether the caller has a role on all that a rollout does, or only on what needed approval.
func (s *Service) holds(ctx context.Context, by *access.Caller, role access.Role, r store.Rollout) (bool, error) {
	if by.IsEverywhere(role) {
		return true, nil
	}
	places, err := s.store.RolloutTargets(ctx, r.ID, store.RolloutTargetQuery{})
	return err == nil && !slices.ContainsFunc(places, func(p store.RolloutTarget) bool {
		return (role != access.Approver || p.NeedsApproval) && !by.CoversAll(role, p.Target.Ref, r.Names())
	}), err
}

// Rollout returns a rollout. To a caller who may not see all of it, it does not exist.
func (s *Service) Rollout(ctx context.Context, by *access.Caller, id string) (store.Rollout, error) {
	absent := &Error{Kind: NotFound, Code: "rollout_not_found", Detail: "there is no rollout with this id"}
	r, err := s.store.Rollout(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return r, absent
	} else if err != nil {
		return r, err
	}
	if sees, err := s.holds(ctx, by, access.Viewer, r); err != nil {
		return store.Rollout{}, err
	} else if !sees {
		return store.Rollout{}, s.Refuse(ctx, by, nil, absent)
	}
	return r, nil
}

// Rollouts returns what the caller may see of a page of rollouts, newest first, and the id to go on from.
func (s *Service) Rollouts(ctx context.Context, by *access.Caller, state store.State, beforeID string, limit int32) (page []store.Rollout, next string, _ error) {
	all, err := s.store.Rollouts(ctx, state, beforeID, limit+1)
	if len(all) > int(limit) {
		all, next = all[:limit], all[limit-1].ID
	}
	for _, r := range all {
		if sees, err := s.holds(ctx, by, access.Viewer, r); err != nil {
			return nil, "", err
		} else if sees {
			page = append(page, r)
		}
	}
	return page, next, err
}

// RolloutTargets lists a rollout's targets, each with its change if it has one.
func (s *Service) RolloutTargets(ctx context.Context, by *access.Caller, id string, query store.RolloutTargetQuery) ([]store.RolloutTarget, error) {
	if _, err := s.Rollout(ctx, by, id); err != nil {
		return nil, err
	}
	return s.store.RolloutTargets(ctx, id, query)
}

// WaitForRollout returns r once it is done, or as it is when the time is up. Like Wait, it cannot fail.
func (s *Service) WaitForRollout(ctx context.Context, r store.Rollout, limit time.Duration) store.Rollout {
	if limit <= 0 {
		return r
	}
	for deadline, done := time.Now().Add(limit), r.Done(); !done && time.Now().Before(deadline) && s.Pause(ctx, 100*time.Millisecond); {
		done, _ = s.store.RolloutDone(ctx, r.ID)
	}
	if now, err := s.store.Rollout(ctx, r.ID); err == nil {
		return now
	}
	return r
}

// An Action is what can be done to a rollout, or in part to a change, that has not ended.
type Action string

// The actions.
const (
	Pause   Action = "pause"
	Resume  Action = "resume"
	Cancel  Action = "cancel"
	Approve Action = "approve"
	Reject  Action = "reject"
)

// whyNotSteer returns why the caller may not take an action on a rollout, whatever its state, or nil.
func (s *Service) whyNotSteer(ctx context.Context, by *access.Caller, r store.Rollout, action Action) (*Error, error) {
	role := access.Editor
	if action == Approve || action == Reject {
		role = access.Approver
	}
	switch may, err := s.holds(ctx, by, role, r); {
	case err != nil:
		return nil, err
	case !may || !by.IsAnywhere(role):
		return &Error{Kind: Forbidden, Code: "forbidden", Detail: fmt.Sprintf("%s is not an %s of all of this rollout", by.Actor.Name, role)}, nil
	case action == Approve && by.Actor.Overlaps(r.Change.Actor):
		return &Error{Kind: Forbidden, Code: "own_change", Detail: "a rollout is approved by someone other than its author"}, nil
	}
	return nil, nil
}

// Steer takes an action on a rollout.
func (s *Service) Steer(ctx context.Context, by *access.Caller, id string, action Action, reason string) (store.Rollout, error) {
	r, err := s.Rollout(ctx, by, id)
	if err != nil {
		return r, err
	}
	if refusal, err := s.whyNotSteer(ctx, by, r, action); err != nil {
		return r, err
	} else if refusal != nil {
		return r, s.Refuse(ctx, by, nil, refusal)
	}
	// Masking a value that the caller does not know would confirm a guess at it.
	known := knownTo(by, "", r.Change.Operations, by.Actor.ID == r.Change.Actor.ID)
	switch reason = secret.ScrubNote(reason, r.Marks.Among(workload.Workload{}, known, nil)); action {
	case Pause, Resume:
		r, err = s.store.SetRolloutPaused(ctx, id, action == Pause, by.Actor, reason)
	case Cancel:
		r, err = s.store.CancelRollout(ctx, id, by.Actor, reason)
	case Approve:
		r, err = s.store.ApproveRollout(ctx, id, by.Actor, reason)
	case Reject:
		r, err = s.store.RejectRollout(ctx, id, by.Actor, reason, rejection(by, reason))
	}
	if s.wake(); errors.Is(err, store.ErrWrongState) {
		return r, &Error{Kind: Conflict, Code: "wrong_rollout_state", Detail: fmt.Sprintf("the rollout is %s, so there is nothing to %s", strings.ReplaceAll(string(r.State), "_", " "), action)}
	}
	return r, err
}
