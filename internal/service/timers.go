package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// RunTimers releases what was scheduled, and reverts what has expired, until ctx ends. Every replica does, and the first to decide wins.
func (s *Service) RunTimers(ctx context.Context) {
	for pulse := range s.pulse.Pulses(ctx) {
		if !pulse.TimersDue {
			continue
		}
		ids, err := s.store.Due(ctx)
		for _, id := range ids {
			if fault := s.fire(ctx, id); !errors.Is(fault, change.ErrWrongState) {
				err = errors.Join(err, fault)
			}
		}
		if s.wake(); err != nil && ctx.Err() == nil {
			s.log.Error("cannot start something whose time has come; trying until it is possible", "error", err)
			repeat.Sleep(ctx, 5*time.Second)
		}
	}
}

func (s *Service) fire(ctx context.Context, id string) error {
	if strings.HasPrefix(id, store.RolloutIDPrefix) {
		return s.releaseRollout(ctx, id)
	}
	c, err := s.store.Change(ctx, id)
	if err != nil {
		return err
	} else if c.State != change.Scheduled {
		return s.store.Expire(ctx, id)
	}
	d, err := s.release(c.Request, c.Approval, func(by *access.Caller) (change.Request, change.Approval, error) {
		sub := store.Submission{Target: c.Target, Request: c.Request}
		err := s.authorise(ctx, by, &sub)
		return sub.Request, sub.Approval, err
	})
	if err == nil {
		_, err = s.store.DecideChange(ctx, id, d)
	}
	return err
}

func (s *Service) releaseRollout(ctx context.Context, id string) error {
	r, err := s.store.Rollout(ctx, id)
	if err != nil {
		return err
	}
	d, err := s.release(r.Change, r.Approval, func(by *access.Caller) (_ change.Request, _ change.Approval, err error) {
		again := &draft{Rollout: rollout.Rollout{Request: r.Request}}
		again.Blind = nil
		if again.members, err = s.store.RolloutTargets(ctx, id, store.RolloutTargetQuery{}); err == nil {
			err = s.authoriseEach(ctx, by, again)
		}
		again.Change.Reveals = !slices.ContainsFunc(again.Blind, func(id string) bool { return !slices.Contains(r.Blind, id) })
		return again.Change, again.Approval, err
	})
	if err == nil {
		_, err = s.store.DecideRollout(ctx, id, d)
	}
	return err
}

// release decides on a request whose time has come. It goes ahead only if its author could send it now, with the approvals that it has.
func (s *Service) release(req change.Request, had change.Approval, authorise func(*access.Caller) (change.Request, change.Approval, error)) (change.Decision, error) {
	d := change.Decision{Action: change.Release, By: change.System, At: time.Now()}
	if d.Cause = req.Overdue(d.At, s.times.ScheduleGrace); d.Cause != nil {
		return d, nil
	}
	now, needs, err := authorise(s.keeper.Recall(req))
	switch refusal, refused := errors.AsType[*Error](err); {
	case refused && refusal.Kind != Unavailable && refusal.Kind != Overloaded:
		d.Cause = &change.Failure{Code: refusal.Code, Detail: "when its time came it was no longer allowed: " + refusal.Detail}
	case err != nil:
		return d, err
	case req.Reveals && !now.Reveals:
		d.Cause = &change.Failure{Code: "forbidden", Detail: "when its time came, its author no longer had the right to reveal"}
	case needs.Required > len(had.By):
		d.Cause = &change.Failure{Code: "approval_required", Detail: fmt.Sprintf("when its time came it needed approval by %d, and had %d; send it again", needs.Required, len(had.By))}
	}
	return d, nil
}

// A Retiming keeps what was to expire or, with After, has it expire that long from now.
type Retiming struct {
	After  time.Duration
	Reason string
}

func (r Retiming) decision(by *access.Caller, secrets []string) change.Decision {
	d := newDecision(change.Keep, by.Actor, r.Reason, secrets)
	if r.After > 0 {
		d.Action, d.Until = change.Extend, d.At.Add(r.After).UTC().Truncate(time.Microsecond)
	}
	return d
}

var errNoExpiry = &Error{Kind: Conflict, Code: "no_expiry", Detail: "nothing of it is waiting to expire: it was not for a while, has not ended yet, or has been reverted or kept already"}

// whyNotRetime returns why the caller may not make a change last longer than it was approved or overridden for, or nil.
func whyNotRetime(by *access.Caller, c *change.Change) *Error {
	forbid := func(detail string) *Error { return &Error{Kind: Forbidden, Code: "forbidden", Detail: detail} }
	switch {
	case c.Approval.Required > 1:
		return forbid("it was approved by several for a while only; to make it last, send it again without an expiry")
	case c.Approval.Required == 1 && whyNotOnChange(by, change.Approve, c) != nil:
		return forbid("it was approved for a while only, so this takes an approver other than its author")
	case c.Approval.Required == 1:
		return nil
	case c.Override && !by.Has(access.Override, c.Target.Ref, access.WholeTarget) && by.Actor.ID != c.Actor.ID:
		return forbid("it used the emergency override, so this takes its author or that right")
	}
	return whyNotOnChange(by, change.Keep, c)
}

// RetimeChange extends or keeps a change that is yet to expire.
func (s *Service) RetimeChange(ctx context.Context, by *access.Caller, id string, r Retiming) (change.Change, error) {
	c, err := s.Get(ctx, by, id)
	if err != nil {
		return c, err
	} else if refusal := whyNotRetime(by, &c); refusal != nil {
		return c, s.Refuse(ctx, by, &c.Target, refusal)
	}
	secrets, err := s.secretsIn(ctx, c.Target, knownTo(by, c.Target.Ref, c.Operations, by.Actor.ID == c.Actor.ID), r.Reason, by.Actor.OnBehalfOf)
	if err != nil {
		return c, err
	}
	c, err = s.store.DecideChange(ctx, id, r.decision(by, secrets))
	if by.Tell(&c); errors.Is(err, change.ErrWrongState) {
		return c, errNoExpiry
	}
	return c, err
}

// RetimeRollout does that to each such change of a rollout that has ended. Those are all held to what the rollout as a whole needed.
func (s *Service) RetimeRollout(ctx context.Context, by *access.Caller, id string, retiming Retiming) (rollout.Rollout, error) {
	r, err := s.Rollout(ctx, by, id)
	if err != nil {
		return r, err
	} else if !r.Done() {
		return r, errNoExpiry
	}
	members, err := s.store.RolloutTargets(ctx, id, store.RolloutTargetQuery{})
	if err != nil {
		return r, err
	}
	for _, m := range members {
		asked := change.Change{Target: m.Target, Request: r.Change, Approval: r.Approval}
		if refusal := whyNotRetime(by, &asked); refusal != nil && (m.NeedsApproval || r.Approval.Required == 0) {
			return r, s.Refuse(ctx, by, nil, refusal)
		}
	}
	ids, err := s.store.Expiring(ctx, id)
	if err == nil && len(ids) == 0 {
		return r, errNoExpiry
	}
	var secrets []string
	if by.Actor.ID == r.Change.Actor.ID {
		secrets = r.Sensitive.Among(workload.Workload{}, r.Change.Operations, nil)
	}
	d := retiming.decision(by, secrets)
	for i := 0; i < len(ids) && (err == nil || errors.Is(err, change.ErrWrongState)); i++ {
		_, err = s.store.DecideChange(ctx, ids[i], d)
	}
	if errors.Is(err, change.ErrWrongState) { // that one has just expired
		return r, nil
	}
	return r, err
}
