package service

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// planAttempts is how often a plan is worked out when the target changes under its dry run.
const planAttempts = 4

// A Plan is what a change would do to its target as it is now.
type Plan struct {
	// Target's marks include those that the change would add.
	Target   store.Target
	Edits    []workload.Edit
	Warnings []workload.Warning
	Forecast owner.Forecast
}

// Plan works a change out against a live read, and writes nothing.
func (s *Service) Plan(ctx context.Context, by *access.Caller, req Request) (Plan, error) {
	sub, err := s.check(ctx, by, req)
	if err != nil {
		return Plan{}, err
	}
	return s.plan(ctx, by, sub)
}

func (s *Service) plan(ctx context.Context, by *access.Caller, sub store.Submission) (plan Plan, err error) {
	if err := s.authorise(ctx, by, &sub); err != nil {
		return Plan{}, err
	}
	for range planAttempts {
		plan, err = s.planOnce(ctx, sub)
		if e, ok := errors.AsType[*Error](err); !ok || e.Code != platform.CodeBusy {
			break
		}
	}
	if n := sub.Approval.Required; n > 0 {
		plan.Warnings = append(plan.Warnings, workload.Warning{Code: "approval_required", Detail: fmt.Sprintf("the change would wait for approval by %d other than its author", n)})
	}
	return plan, err
}

func (s *Service) planOnce(ctx context.Context, sub store.Submission) (Plan, error) {
	target, live, err := s.read(ctx, sub.Target)
	if err != nil {
		return Plan{}, atTargetField(err)
	}
	w, req := live.State().Workload, sub.Request
	if !s.store.Matches(req.IfMatch, target.ID, w) {
		return Plan{}, errStale
	}
	recall := s.store.Recall(target.ID, target.Memo)
	if recall.Terraform, err = s.store.Terraform(ctx, live.State()); err != nil {
		return Plan{}, err
	}
	trial, refusal := platform.Try(live, w, req.Operations, recall)
	if refusal != nil {
		return Plan{}, refused(*refusal)
	}
	target.Marks = target.Marks.With(req.Operations)
	edits := Foreseen(target, trial.Steps)
	trial.Keep(edits)
	plan := Plan{Target: target, Edits: edits, Warnings: slices.Concat(req.Notices, trial.Warnings), Forecast: trial.Forecast}

	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	secrets := target.Marks.Among(w, req.Operations, nil)
	warnings, err := live.Rehearse(ctx, trial.Workload)
	if err != nil {
		refusal := fromPlatform(err, secrets)
		if platform.AsError(err).Class == platform.Rejected {
			refusal.Kind = Invalid
		}
		return Plan{}, refusal
	}
	for _, warning := range warnings {
		plan.Warnings = append(plan.Warnings, workload.Warning{Code: warning.Code, Detail: secret.Scrub(warning.Detail, secrets)})
	}
	if allPaused, err := s.store.Paused(ctx); err != nil {
		return Plan{}, err
	} else if allPaused || target.Paused {
		plan.Warnings = append(plan.Warnings, workload.Warning{Code: "writing_paused", Detail: "the change would wait, because writing is paused"})
	}
	if target.Unfinished > 0 {
		plan.Warnings = append(plan.Warnings, workload.Warning{Code: "changes_ahead",
			Detail: fmt.Sprintf("%d unfinished changes to %s would go first, so the result may differ", target.Unfinished, target.Name)})
	}
	return plan, nil
}

// Foreseen returns the steps to show of a change that has not been made. Leaving
// out a masked value that would stay the same would confirm a guess.
func Foreseen(t store.Target, steps []workload.Edit) []workload.Edit {
	return slices.DeleteFunc(slices.Clone(steps), func(step workload.Edit) bool { return !step.Changed() && !t.Marks.Hides(step.After) })
}
