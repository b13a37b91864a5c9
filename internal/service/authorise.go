package service

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// authorise holds a submission to the caller's grants and then to the policies,
// and notes the approvals that it needs. Every change and plan passes here.
func (s *Service) authorise(ctx context.Context, by *access.Caller, sub *store.Submission) error {
	t, req, rules := &sub.Target, sub.Request, s.keeper.Rules()
	// Expecting a literal tests a guess at it, unless Amend itself supplies the value.
	guesses := func(op workload.Operation) bool {
		return op.Expect != nil && !op.Undoes && !by.Has(access.Reveal, t.Ref, op.Key)
	}
	needsMarks := len(rules.Policies) > 0
	weakens := s.weakensChecks(*t, req.Gate)
	for _, op := range req.Operations {
		if why := by.WhyNotEdit(t.Ref, op); why != "" {
			return s.forbid(ctx, by, t, "%s", why)
		}
		if (req.Override || req.Urgent) && !by.Has(access.Override, t.Ref, op.Key) {
			return s.forbid(ctx, by, t, "%s does not have the right to override policies, or to pass the queue, here", by.Actor.Name)
		}
		if weakens && !by.Has(access.Override, t.Ref, op.Key) {
			return s.forbid(ctx, by, t, "this target has checks, so switching off its health gate or its rollback, or a soak under %s, needs the right to override", s.times.Soak)
		}
		needsMarks = needsMarks || guesses(op)
	}
	if noteRights(by, sub); req.Where != nil && !by.Covers(access.Viewer, t.Ref, workload.Key{Kind: workload.KindReplace, Name: req.Where.Name}) {
		return s.forbid(ctx, by, t, `%s may see only certain variables of this target, so "where" must name those`, by.Actor.Name)
	}
	if needsMarks {
		stored, err := s.store.Target(ctx, t.ID)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		t.Sensitive = stored.Sensitive
	}
	for _, op := range req.Operations {
		if guesses(op) && t.Sensitive.With(req.Operations).Hides(op.Expect.Setting) {
			return s.forbid(ctx, by, t, "%q is masked, so expecting its value needs the right to reveal it; use If-Match instead", op.Key.Name)
		}
	}
	if err := s.holdToPolicies(ctx, by, rules, sub); err != nil {
		return err
	}
	return s.authoriseReaders(ctx, by, sub)
}

func (s *Service) weakensChecks(t change.Target, g change.Gate) bool {
	return (!g.Enabled || !g.Rollback || g.Shortens(s.times.Soak)) && len(s.checksFor(t)) > 0
}

// noteRights keeps with a request what will have to be known of its caller later.
func noteRights(by *access.Caller, sub *store.Submission) {
	searches := sub.Request.Searches()
	sub.Request.Reveals = searches != nil && !slices.ContainsFunc(searches, func(key workload.Key) bool { return !by.Has(access.Reveal, sub.Target.Ref, key) })
	sub.Request.HidesText = sub.Request.HidesText || sub.Request.Reveals
	sub.Request.NoExpansion = sub.Request.NoExpansion || slices.ContainsFunc(sub.Request.Operations, func(op workload.Operation) bool {
		return op.Key.Kind == workload.KindReplace && by.WhyNotEdit(sub.Target.Ref, workload.Operation{Key: op.Key, Set: &workload.Setting{Value: new("$(NAME)")}}) != ""
	})
	if !sub.Request.NotBefore.IsZero() {
		sub.Request.Proof = by.Proof
	}
}

// checksFor returns the checks that a target is held to. A shared one has none of its own, since its readers are held to theirs.
func (s *Service) checksFor(t change.Target) []check.Check {
	if slices.Contains(s.Describe(t).Shared, t.Kind) {
		return nil
	}
	return s.keeper.Rules().ChecksFor(t.Ref)
}

func (s *Service) holdToPolicies(ctx context.Context, by *access.Caller, rules *access.Rules, sub *store.Submission) error {
	t, req := &sub.Target, sub.Request
	var failure *change.Failure
	if (req.Override || req.Urgent) && strings.TrimSpace(req.Reason) == "" {
		failure = &change.Failure{Code: access.CodeReasonRequired, Detail: "an emergency override needs a reason, and so does an urgent change"}
	} else if !req.Override {
		sub.Approval, failure = rules.Judge(*t, req, time.Now())
	}
	switch {
	case failure == nil:
		return nil
	case failure.Code == access.CodeReasonRequired:
		return s.Refuse(ctx, by, t, InvalidFields(failure.Code, FieldError{Pointer: "/reason", Detail: failure.Detail}))
	}
	return s.Refuse(ctx, by, t, &Error{Kind: Forbidden, Code: failure.Code, Detail: failure.Detail})
}
