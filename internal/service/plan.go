package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// planAttempts is how often a plan is worked out when the target changes under its dry run.
const planAttempts = 4

// A Plan is what a change would do to its target as it is now.
type Plan struct {
	// Target's marks include those that the change would add.
	Target change.Target
	remote.Plan
	// Checks would run on it, or on the readers that it restarts.
	Checks []check.Check
	// Digest ties a request to it.
	Digest string
}

// A liveTarget is one read of a target, with what is stored about it.
type liveTarget struct {
	change.Target
	live platform.Snapshot
	// terraform is the resource that is declared to own it, or nil.
	terraform *owner.Resource
}

// readFor reads all that it takes to work operations out.
func (s *Service) readFor(ctx context.Context, t change.Target, ops []workload.Operation) (read liveTarget, err error) {
	if read.Target, read.live, err = s.read(ctx, t); err != nil {
		return read, err
	}
	var problem *Error
	if read.live, problem = withUsers(ctx, read.live, ops); problem != nil {
		return read, problem
	}
	owners, err := s.store.TerraformOwners(ctx, read.live.State())
	if err == nil {
		read.terraform = owners[0]
	}
	return read, err
}

// plainOperations returns what a request comes to on one read, as the engine would find at its turn.
func (s *Service) plainOperations(read liveTarget, req change.Request) ([]workload.Operation, []workload.Warning, *workload.Refusal) {
	read.Sensitive = read.Sensitive.With(req.Operations)
	return req.Resolve(read.live.State().Workload, read.Sensitive, s.keeper.Rules().Forbids(read.Target))
}

// newPlan works operations out on one read of a target.
func (s *Service) newPlan(read liveTarget, req change.Request) (Plan, *workload.Refusal) {
	t := read.Target
	t.Sensitive = t.Sensitive.With(req.Operations)
	input := s.store.ReviewInput(t, read.terraform)
	input.DeactivateReplaced = s.keeper.Rules().DeactivatesReplaced(t.Ref)
	var plan remote.Plan
	ops, warnings, refusal := s.plainOperations(read, req)
	if refusal == nil {
		plan, refusal = remote.NewPlan(read.live, read.live.State().Workload, ops, input, t.Shows)
	}
	if refusal != nil {
		plan = remote.Plan{}
	}
	plan.Warnings = slices.Concat(req.Notices, plan.Warnings, warnings, req.ManagedWarnings(t, plan.Edits))
	checks := s.checksFor(t)
	for _, ref := range plan.Restarts {
		for _, c := range s.keeper.Rules().ChecksFor(ref) {
			if !slices.ContainsFunc(checks, func(listed check.Check) bool { return listed.Name == c.Name }) {
				checks = append(checks, c)
			}
		}
	}
	if !req.Gate.Enabled {
		checks = nil
	} else if read.live.State().InPlace && len(plan.Edits) > 0 && (len(checks) == 0 || req.Gate.Shortens(s.times.Soak)) {
		plan.Warnings = append(plan.Warnings, req.Gate.CutsRestart(s.times.Restart)...)
	}
	return Plan{Target: t, Plan: plan, Checks: checks}, refusal
}

// Plan works a change out against a live read, and writes nothing.
func (s *Service) Plan(ctx context.Context, by *access.Caller, req Request) (plan Plan, _ error) {
	sub, err := s.check(ctx, by, req)
	if err == nil {
		err = cmp.Or(s.checkTiming(req.Timing), s.authorise(ctx, by.As(sub.Request.Actor), &sub))
	}
	if err == nil && sub.Request.Reveals {
		err = s.logSearch(ctx, by, &sub.Target, "for a plan", sub.Request.Searches()...)
	}
	if err != nil {
		return Plan{}, err
	}
	for range planAttempts {
		plan, err = s.planOnce(ctx, sub)
		if e, ok := errors.AsType[*Error](err); !ok || e.Code != remote.CodeBusy {
			break
		}
	}
	if e, ok := errors.AsType[*Error](err); ok {
		if told := by.Told(sub.Target.Ref, e.Code, e.Detail); told != e.Detail {
			err = &Error{Kind: e.Kind, Code: e.Code, Detail: told, RetryAfter: e.RetryAfter}
		}
	}
	plan.Warnings = by.TellWarnings(sub.Target.Ref, plan.Warnings)
	if n := sub.Approval.Required; n > 0 {
		plan.Warnings = append(plan.Warnings, workload.Warning{Code: "approval_required", Detail: fmt.Sprintf("the change would wait for approval by %d other than its author", n)})
	}
	return plan, err
}

func (s *Service) planOnce(ctx context.Context, sub store.Submission) (Plan, error) {
	read, err := s.readFor(ctx, sub.Target, sub.Request.Operations)
	if err != nil {
		return Plan{}, atField("/target", err)
	}
	target, w, req := read.Target, read.live.State().Workload, sub.Request
	if len(req.IfMatch) > 0 && !slices.Contains(req.IfMatch, s.store.ETag(target.ID, w)) {
		return Plan{}, errStale
	}
	plan, refusal := s.newPlan(read, req)
	if refusal != nil {
		return Plan{}, refused(*refusal)
	}
	plan.Digest = s.digestOf(plan, sub.Approval.Required)
	if runner, ok := read.live.(platform.DryRunner); ok {
		if err := dryRun(ctx, runner, &plan, plan.Target.Sensitive.Among(w, req.Operations, nil)); err != nil {
			return Plan{}, err
		}
	}
	if problem := s.unwritable(ctx, target); problem != nil {
		return Plan{}, problem
	}
	if allPaused, err := s.store.Paused(ctx); err != nil {
		return Plan{}, err
	} else if allPaused || target.Paused {
		plan.Warnings = append(plan.Warnings, workload.Warning{Code: "writing_paused", Detail: "the change would wait, because writing is paused"})
	}
	if target.Unfinished > 0 && req.Urgent {
		plan.Warnings = append(plan.Warnings, workload.Warning{Code: "changes_behind",
			Detail: fmt.Sprintf("it would pass %d unfinished changes to %s, which may then set the same things again; cancel any that is no longer wanted", target.Unfinished, target.Name)})
	} else if target.Unfinished > 0 {
		plan.Warnings = append(plan.Warnings, workload.Warning{Code: "changes_ahead",
			Detail: fmt.Sprintf("%d unfinished changes to %s would go first, so the result may differ", target.Unfinished, target.Name)})
	}
	return plan, nil
}

func dryRun(ctx context.Context, runner platform.DryRunner, plan *Plan, secrets []string) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	warnings, err := runner.DryRun(ctx, plan.Workload)
	if err != nil {
		refusal := fromPlatform(err, secrets)
		if remote.AsError(err).Class == remote.Rejected {
			refusal.Kind = Invalid
		}
		return refusal
	}
	for _, warning := range warnings {
		plan.Warnings = append(plan.Warnings, workload.Warning{Code: warning.Code, Detail: secret.Scrub(warning.Detail, secrets)})
	}
	return nil
}
