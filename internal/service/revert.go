package service

import (
	"context"
	"fmt"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/store"
)

// A Revert asks for an earlier change to be undone by a new one.
type Revert struct {
	ChangeID string
	Reason   string
	// Force restores the old values even where they have been changed again since.
	Force          bool
	Gate           store.Gate
	MayBlockOwner  bool
	Override       bool
	IdempotencyKey string
}

// Revert commits the change that undoes another.
func (s *Service) Revert(ctx context.Context, by *access.Caller, req Revert) (store.Change, error) {
	sub, err := s.inverse(ctx, by, req)
	if err != nil {
		return store.Change{}, err
	}
	return s.accept(ctx, by, sub, false)
}

// PlanRevert shows what Revert would do.
func (s *Service) PlanRevert(ctx context.Context, by *access.Caller, req Revert) (Plan, error) {
	sub, err := s.inverse(ctx, by, req)
	if err != nil {
		return Plan{}, err
	}
	return s.plan(ctx, by, sub)
}

// inverse skips the platform's static rules: what it restores was live, whatever rule it breaks.
func (s *Service) inverse(ctx context.Context, by *access.Caller, req Revert) (store.Submission, error) {
	c, err := s.find(ctx, by, req.ChangeID)
	switch {
	case err != nil:
		return store.Submission{}, err
	case !c.State.Done():
		return store.Submission{}, &Error{Kind: Conflict, Code: "change_not_done", Detail: fmt.Sprintf("the change is still %s; cancel it instead", c.State)}
	case !c.Revertible():
		return store.Submission{}, &Error{Kind: Conflict, Code: "nothing_to_revert", Detail: fmt.Sprintf("the change ended %s and left no edit in place", c.State)}
	}
	if _, err := s.platforms.For(c.Target.Ref).Resolve(c.Target.Ref); err != nil {
		return store.Submission{}, fromPlatform(err, nil)
	}
	ops := c.Inverse(req.Force)
	if err := needsErased(ops); err != nil {
		return store.Submission{}, err
	}
	reason, err := s.withoutSecrets(ctx, c.Target, req.Reason, knownTo(by, c.Target.Ref, ops, false))
	return store.Submission{Target: c.Target, IdempotencyKey: req.IdempotencyKey, Request: store.Request{
		Actor: by.Actor, Override: req.Override, Reason: reason, Operations: ops, Gate: req.Gate, MayBlockOwner: req.MayBlockOwner, Reverts: c.ID}}, err
}
