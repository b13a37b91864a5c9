package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// roleFor returns the role that an action needs, on all that the change or the rollout does.
func roleFor(action change.Action) access.Role {
	if action == change.Approve || action == change.Reject {
		return access.Approver
	}
	return access.Editor
}

// whyNot returns why the caller may not take an action on a change or a rollout, whatever its state, or nil.
func whyNot(by *access.Caller, action change.Action, hasRole bool, what string, author change.Actor) *Error {
	if !hasRole {
		return &Error{Kind: Forbidden, Code: "forbidden", Detail: fmt.Sprintf("%s is not an %s of all of this %s", by.Actor.Name, roleFor(action), what)}
	} else if action == change.Approve && by.Actor.Overlaps(author) {
		return &Error{Kind: Forbidden, Code: "own_change", Detail: "a " + what + " is approved by someone other than its author"}
	}
	return nil
}

func whyNotOnChange(by *access.Caller, action change.Action, c *change.Change) *Error {
	return whyNot(by, action, by.CoversAll(roleFor(action), c.Target.Ref, c.Operations) && holdsReaders(by, roleFor(action), c.Approval), "change", c.Actor)
}

func (s *Service) whyNotOnRollout(ctx context.Context, by *access.Caller, action change.Action, r rollout.Rollout) (*Error, error) {
	holds, err := s.holds(ctx, by, roleFor(action), r)
	return whyNot(by, action, holds && by.IsAnywhere(roleFor(action)) && holdsReaders(by, roleFor(action), r.Approval), "rollout", r.Change.Actor), err
}

func newDecision(action change.Action, by change.Actor, reason string, secrets []string) change.Decision {
	by.OnBehalfOf = secret.ScrubNote(by.OnBehalfOf, secrets)
	return change.Decision{Action: action, By: by, Reason: secret.ScrubNote(reason, secrets), At: time.Now()}
}

// DecideChange approves, rejects or cancels a change. One that is running is rolled back, and is not done until then.
func (s *Service) DecideChange(ctx context.Context, by *access.Caller, id string, action change.Action, reason string) (change.Change, error) {
	c, err := s.Get(ctx, by, id)
	if err != nil {
		return c, err
	} else if refusal := whyNotOnChange(by, action, &c); refusal != nil {
		return c, s.Refuse(ctx, by, &c.Target, refusal)
	} else if c.Expires { // to cancel it is to keep the original
		original, err := s.store.Change(ctx, c.Reverts)
		if err != nil {
			return c, err
		} else if refusal := whyNotRetime(by, &original); refusal != nil {
			return c, s.Refuse(ctx, by, &c.Target, refusal)
		}
	}
	secrets, err := s.secretsIn(ctx, c.Target, knownTo(by, c.Target.Ref, c.Operations, by.Actor.ID == c.Actor.ID && c.Reapplies == ""), reason, by.Actor.OnBehalfOf)
	if err != nil {
		return c, err
	}
	d := newDecision(action, by.Actor, reason, secrets)
	// A hook's change is accepted without a read, and so without a diff.
	if action == change.Approve && c.State == change.AwaitingApproval && !c.Approval.Exists() && !d.At.After(c.Approval.ExpiresAt) {
		c, err = s.previewChange(ctx, c)
		return c, cmp.Or[error](err, &Error{Kind: Conflict, Code: "diff_not_seen", Detail: "nobody has seen this change's diff yet; read the change, and then approve it"})
	}
	c, err = s.store.DecideChange(ctx, id, d)
	by.Tell(&c)
	switch s.wake(); {
	case !errors.Is(err, change.ErrWrongState):
		return c, queueError(err, c.Target)
	case action == change.Cancel:
		return c, &Error{Kind: Conflict, Code: "not_cancellable", Detail: fmt.Sprintf("the change has already ended %s; revert it instead", c.State)}
	case c.State == change.AwaitingApproval:
		return c, &Error{Kind: Conflict, Code: change.ApprovalExpired.Code, Detail: "the time to approve this change has passed; its author can send it again"}
	}
	return c, &Error{Kind: Conflict, Code: "not_awaiting_approval", Detail: fmt.Sprintf("the change is %s", c.State)}
}

// DecideRollout takes any action on a rollout.
func (s *Service) DecideRollout(ctx context.Context, by *access.Caller, id string, action change.Action, reason string) (rollout.Rollout, error) {
	r, err := s.Rollout(ctx, by, id)
	if err != nil {
		return r, err
	}
	if refusal, err := s.whyNotOnRollout(ctx, by, action, r); err != nil {
		return r, err
	} else if refusal != nil {
		return r, s.Refuse(ctx, by, nil, refusal)
	}
	if action == change.Approve && r.State == change.AwaitingApproval && !r.Approval.Made && time.Now().Before(r.Approval.ExpiresAt) {
		r, err = s.previewRollout(ctx, r)
		return r, cmp.Or[error](err, &Error{Kind: Conflict, Code: "diff_not_seen", Detail: "nobody has seen this rollout's diffs yet; read its plan, and then approve it"})
	}
	members, err := s.store.RolloutTargets(ctx, id, store.RolloutTargetQuery{})
	if err != nil {
		return r, err
	}
	var known []workload.Operation
	for _, m := range members {
		if ops := knownTo(by, m.Target.Ref, r.Change.Operations, by.Actor.ID == r.Change.Actor.ID); len(ops) > len(known) {
			known = ops
		}
	}
	r, err = s.store.DecideRollout(ctx, id, newDecision(action, by.Actor, reason, r.Sensitive.Among(workload.Workload{}, known, nil)))
	by.TellRollout(&r)
	if s.wake(); errors.Is(err, change.ErrWrongState) {
		return r, &Error{Kind: Conflict, Code: "wrong_rollout_state", Detail: fmt.Sprintf("the rollout is %s, so there is nothing to %s", strings.ReplaceAll(string(r.State), "_", " "), action)}
	}
	return r, err
}

// ChangeActions returns what the caller can do to a change as it is.
func ChangeActions(by *access.Caller, c *change.Change) (actions []change.Action) {
	if c.State == change.AwaitingApproval && whyNotOnChange(by, change.Approve, c) == nil && !c.Approval.Has(by.Actor) {
		actions = append(actions, change.Approve, change.Reject)
	}
	if !c.State.Done() && c.CancelledBy == "" && whyNotOnChange(by, change.Cancel, c) == nil {
		actions = append(actions, change.Cancel)
	}
	if c.ExpiresAt != nil && whyNotRetime(by, c) == nil {
		actions = append(actions, change.Extend, change.Keep)
	}
	return actions
}

// RolloutActions returns what the caller can do to a rollout as it is.
func (s *Service) RolloutActions(ctx context.Context, by *access.Caller, r rollout.Rollout) (actions []change.Action, _ error) {
	for _, action := range map[change.State][]change.Action{change.AwaitingApproval: {change.Approve, change.Reject, change.Cancel},
		change.Scheduled: {change.Cancel}, rollout.Running: {change.Pause, change.Cancel}, rollout.Paused: {change.Resume, change.Cancel}}[r.State] {
		if refusal, err := s.whyNotOnRollout(ctx, by, action, r); err != nil {
			return nil, err
		} else if refusal == nil && (action != change.Approve || !r.Approval.Has(by.Actor)) {
			actions = append(actions, action)
		}
	}
	if may, err := s.MayRevert(ctx, by, r); !may || r.Change.ExpiresAfterSeconds == 0 {
		return actions, err
	} else if ids, err := s.store.Expiring(ctx, r.ID); len(ids) == 0 {
		return actions, err
	}
	return append(actions, change.Extend, change.Keep), nil
}
