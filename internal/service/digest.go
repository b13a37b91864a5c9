package service

import (
	"context"
	"fmt"
	"strings"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// A plan's digest stands for what it shows. A request that comes with one is refused if it would now do anything else.
// Otherwise it gets a preview, as one that awaits approval does, and so ends in conflict if that no longer holds at its turn.

// CodePlanChanged is that refusal.
const CodePlanChanged = "plan_changed"

func errPlanChanged() error {
	return &Error{Kind: Stale, Code: CodePlanChanged, Detail: "it would no longer do what its plan showed; plan it again"}
}

func (s *Service) digestOf(plan Plan, approvals int) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s %d %q", plan.Target.ID, approvals, plan.Restarts)
	for _, step := range plan.Steps {
		fmt.Fprintf(&text, "\n%q", step.Key.Path())
		for _, setting := range []*workload.Setting{step.Old(), step.After} {
			if text.WriteByte(' '); setting != nil {
				fmt.Fprintf(&text, "%q", setting.Canonical())
			}
		}
	}
	return s.store.HashOfKey(text.String())
}

func (s *Service) digestOfRollout(plan RolloutPlan) string {
	var text strings.Builder
	for _, t := range plan.Targets {
		fmt.Fprintln(&text, plan.Approvals, t.Target.ID, t.Wave, t.Problem != nil, t.digest)
	}
	return s.store.HashOfKey(text.String())
}

// holdToPlan does nothing without a digest.
func (s *Service) holdToPlan(ctx context.Context, sub *store.Submission, digest string) error {
	if digest == "" {
		return nil
	}
	read, err := s.readFor(ctx, sub.Target, sub.Request.Operations)
	if err != nil {
		return err
	} else if plan, refusal := s.newPlan(read, sub.Request); refusal != nil || s.digestOf(plan, sub.Approval.Required) != digest {
		return errPlanChanged()
	}
	sub.Approval.Preview, _ = s.preview(read, sub.Request, sub.Request.Operations) // the plan would have met any refusal
	return nil
}

// holdRolloutToPlan is holdToPlan for each member. One whose plan had no diff gets a preview that covers nothing.
func (s *Service) holdRolloutToPlan(ctx context.Context, by *access.Caller, d *draft, digest string) error {
	plan, err := s.planDraft(ctx, by, d, true)
	if err != nil {
		return err
	} else if plan.Digest != digest {
		return errPlanChanged()
	}
	for i, t := range plan.Targets {
		d.members[i].Preview = t.preview
		d.members[i].Preview.Made = true
	}
	d.Approval.Made = d.Approval.Granted() // otherwise its approvers' warnings are still to be summed up
	return nil
}
