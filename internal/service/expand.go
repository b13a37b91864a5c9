package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/workload"
)

// Expand gives a revert, a reapply, a restore or a promotion its target and operations, after which it is an
// ordinary request. It leaves any other as it is. Submit and Plan call it themselves.
func (s *Service) Expand(ctx context.Context, by *access.Caller, req Request) (_ Request, err error) {
	if len(req.Operations) > 0 {
		return req, nil
	} else if req.Promotes != nil {
		promoted, err := s.promoting(ctx, by, req)
		return promoted.Request, cmp.Or(err, promoted.whyNot())
	} else if req.RestoreTo != nil {
		req.Operations, err = s.restoring(ctx, by, req.Target, req.RestoreTo)
		return req, cmp.Or(err, needsErased(req.Operations))
	}
	c, err := s.Get(ctx, by, cmp.Or(req.Reverts, req.Reapplies))
	switch {
	case err != nil:
		return req, err
	case !c.State.Done():
		return req, &Error{Kind: Conflict, Code: "change_not_done", Detail: fmt.Sprintf("the change is still %s; wait for it, or cancel it", c.State)}
	case req.Reverts == "" && c.HidesText && slices.ContainsFunc(c.Searches(), func(key workload.Key) bool { return !by.Has(access.Reveal, c.Target.Ref, key) }):
		return req, s.forbid(ctx, by, &c.Target, "its text may be a part of a secret, so making it again needs the right to reveal")
	case req.Reverts == "":
		req.Operations, req.Labels, req.ExpiresAfterSeconds = workload.Unconditional(c.Operations), c.Labels, c.ExpiresAfterSeconds
	case workload.OnlyRestarts(c.Edits):
		return req, &Error{Kind: Conflict, Code: "nothing_to_revert", Detail: "a restart changes no setting, so there is nothing to revert"}
	case !c.Revertible():
		return req, &Error{Kind: Conflict, Code: "nothing_to_revert", Detail: fmt.Sprintf("the change ended %s and left no edit in place", c.State)}
	default:
		req.Operations = c.Inverse(req.Force)
	}
	req.Target = c.Target.Ref
	return req, needsErased(req.Operations)
}

// restoring returns the operations that bring a target back to how it was at a time.
func (s *Service) restoring(ctx context.Context, by *access.Caller, target string, at *time.Time) ([]workload.Operation, error) {
	past, err := s.ReadAt(ctx, by, target, at)
	if err != nil {
		return nil, err
	}
	live, err := s.Read(ctx, by, target)
	if err != nil {
		return nil, err
	}
	was, now := past.State.Workload, live.State.Workload
	edits := slices.DeleteFunc(s.differences(live.Target, was, now), func(e workload.Edit) bool {
		return was.Container(e.Key.Container) == nil || now.Container(e.Key.Container) == nil // Amend makes and removes no container
	})
	if len(edits) == 0 {
		return nil, &Error{Kind: Conflict, Code: "nothing_to_restore", Detail: "the target's variables and probes are as they were then"}
	}
	slices.Reverse(edits) // so that Invert puts them back front to back
	return workload.Invert(edits), nil
}

// needsErased refuses operations that set or expect a value which is no longer stored.
func needsErased(ops []workload.Operation) error {
	for _, op := range ops {
		advice := "it cannot be set again"
		erased := op.SetsErased()
		if !erased && op.Expect != nil && op.Expect.Setting != nil && op.Expect.Setting.Erased != nil {
			erased, advice = true, "Amend cannot check that it is still in place; force the revert to go ahead"
		}
		if erased {
			return &Error{Kind: Conflict, Code: "value_erased", Detail: fmt.Sprintf("a value of %q has been erased, so %s", op.Key.Name, advice)}
		}
	}
	return nil
}
