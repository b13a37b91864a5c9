package service

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// WithDiff gives a change that awaits approval the diff that its approvers will
// all see, if it has none yet and the platform answers.
func (s *Service) WithDiff(ctx context.Context, c store.Change) store.Change {
	if shown, err := s.fixDiff(ctx, c); err == nil {
		return shown
	}
	return c
}

func (s *Service) fixDiff(ctx context.Context, c store.Change) (store.Change, error) {
	if c.State != store.AwaitingApproval || c.Approval.Shown != nil {
		return c, nil
	}
	readCtx, cancel := context.WithTimeout(ctx, earlyReadTimeout)
	defer cancel()
	live, err := s.platforms.For(c.Target.Ref).Read(readCtx, c.Target.Ref)
	if err != nil {
		return c, fromPlatform(err, nil)
	}
	result, refusal := workload.Apply(live.State().Workload, workload.Unconditional(c.Operations))
	if refusal != nil {
		return c, refused(*refusal)
	}
	return s.store.FixDiff(ctx, c.ID, result.Steps)
}

// Approve adds the caller's approval to a change, and queues it if that was the last one needed.
func (s *Service) Approve(ctx context.Context, by *access.Caller, id, reason string) (store.Change, error) {
	c, reason, err := s.toDecide(ctx, by, id, reason)
	if err != nil {
		return c, err
	}
	if by.Actor.Overlaps(c.Actor) {
		return c, s.Refuse(ctx, by, &c.Target, &Error{Kind: Forbidden, Code: "own_change", Detail: "a change is approved by someone other than its author"})
	}
	if c.State == store.AwaitingApproval && time.Now().After(c.Approval.ExpiresAt) {
		return c, &Error{Kind: Conflict, Code: "approval_expired", Detail: "the time to approve this change has passed; its author can send it again"}
	}
	if c.State == store.AwaitingApproval && c.Approval.Shown == nil { // as for a hook's, which is accepted without a read
		if c, err = s.fixDiff(ctx, c); err != nil {
			return c, decided(c, err)
		}
		return c, &Error{Kind: Conflict, Code: "diff_not_seen", Detail: "nobody has seen this change's diff yet; read the change, and then approve it"}
	}
	c, err = s.store.Approve(ctx, id, by.Actor, reason)
	s.wake()
	return c, decided(c, err)
}

// Reject ends a change that awaits approval.
func (s *Service) Reject(ctx context.Context, by *access.Caller, id, reason string) (store.Change, error) {
	c, reason, err := s.toDecide(ctx, by, id, reason)
	if err != nil {
		return c, err
	}
	c, err = s.store.Reject(ctx, id, by.Actor, reason, rejection(by, reason))
	return c, decided(c, err)
}

func rejection(by *access.Caller, reason string) store.Failure {
	why := store.Failure{Code: "rejected", Detail: "rejected by " + by.Actor.Name}
	if reason != "" {
		why.Detail += ": " + reason
	}
	return why
}

// toDecide returns a change that the caller may approve or reject, and the reason made safe to keep.
func (s *Service) toDecide(ctx context.Context, by *access.Caller, id, reason string) (store.Change, string, error) {
	c, err := s.find(ctx, by, id)
	if err != nil {
		return c, "", err
	}
	if !by.CoversAll(access.Approver, c.Target.Ref, c.Operations) {
		return c, "", s.forbid(ctx, by, &c.Target, "%s is not an approver of this change", by.Actor.Name)
	}
	reason, err = s.withoutSecrets(ctx, c.Target, reason, knownTo(by, c.Target.Ref, c.Operations, false))
	return c, reason, err
}

func decided(c store.Change, err error) error {
	if errors.Is(err, store.ErrNotAwaiting) {
		return &Error{Kind: Conflict, Code: "not_awaiting_approval", Detail: fmt.Sprintf("the change is %s", c.State)}
	}
	return queueError(err, c.Target)
}
