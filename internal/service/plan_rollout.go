package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// A RolloutPlan is what a rollout would do.
type RolloutPlan struct {
	Waves     []int
	Approvals int
	// MaxFailures is how many targets may fail without stopping it.
	MaxFailures int
	Targets     []TargetPlan
	// Digest ties a request to it.
	Digest string
}

// A TargetPlan is what a rollout would do to one target.
type TargetPlan struct {
	Target   change.Target
	Wave     int
	Group    string
	Edits    []workload.Edit
	Warnings []workload.Warning
	Forecast owner.Forecast
	Checks   []check.Check
	// Problem is what its change would meet.
	Problem *change.Failure
	digest  string
	preview change.Preview
}

// PlanRollout shows what SubmitRollout would do. Unlike the plan of one change, it asks for no dry run.
func (s *Service) PlanRollout(ctx context.Context, by *access.Caller, req RolloutRequest) (RolloutPlan, error) {
	d, err := s.draft(ctx, by, req)
	if err != nil {
		return RolloutPlan{}, err
	}
	if d.Change.Reveals {
		if err := s.logSearch(ctx, by, nil, "for a rollout's plan", d.Change.Searches()...); err != nil {
			return RolloutPlan{}, err
		}
	}
	return s.planDraft(ctx, by, d, false)
}

func (s *Service) planDraft(ctx context.Context, by *access.Caller, d *draft, withPreviews bool) (RolloutPlan, error) {
	plan, err := s.planMembers(ctx, by, d.Rollout, d.members, func(m memberRead, _ *change.Preview) TargetPlan {
		req := d.For(m.Target)
		req.Operations = m.operations
		one := s.planMember(m, req)
		if withPreviews && one.Problem == nil {
			one.preview, _ = s.preview(m.read, req, m.operations)
		}
		return one
	})
	plan.MaxFailures, plan.Digest = d.MaxFailures, s.digestOfRollout(plan)
	return plan, err
}

// PlanRemainder shows what a rollout would now do to the targets that it has not reached.
// If it needed approval, that is what its approvers are shown, with a warning wherever that is out of date.
func (s *Service) PlanRemainder(ctx context.Context, by *access.Caller, id string) (plan RolloutPlan, err error) {
	r, err := s.Rollout(ctx, by, id)
	if err == nil && r.State == change.AwaitingApproval && !r.Approval.Made {
		r, err = s.previewRollout(ctx, r)
	}
	if err != nil {
		return plan, err
	} else if r.Done() {
		return plan, &Error{Kind: Conflict, Code: "rollout_done", Detail: fmt.Sprintf("the rollout has ended %s, and will do nothing more", r.State)}
	}
	members, err := s.store.RolloutTargets(ctx, id, store.RolloutTargetQuery{States: []string{string(rollout.Pending)}})
	if err != nil {
		return plan, err
	}
	return s.planMembers(ctx, by, r, members, func(m memberRead, shown *change.Preview) TargetPlan {
		ops := workload.Unconditional(m.operations) // what is expected would test a guess for whoever may only look
		req := r.For(m.Target)
		req.Operations, req.Notices = ops, nil
		plan := s.planMember(m, req)
		if shown != nil {
			if plan.Edits, plan.Warnings = shown.Edits(plan.Target), shown.Warnings; m.problem == nil {
				plan.Warnings = append(s.outdated(*shown, m.read, req, ops), plan.Warnings...)
			}
		}
		return plan
	})
}

func (s *Service) planMember(m memberRead, req change.Request) TargetPlan {
	if m.problem != nil {
		m.read.Sensitive = m.read.Sensitive.With(req.Operations)
		return TargetPlan{Target: m.read.Target, Wave: m.Wave, Problem: &change.Failure{Code: m.problem.Code, Detail: m.problem.Detail}}
	}
	plan, refusal := s.newPlan(m.read, req)
	result := TargetPlan{Target: plan.Target, Wave: m.Wave, Edits: plan.Edits, Warnings: plan.Warnings, Forecast: plan.Forecast, Checks: plan.Checks, digest: s.digestOf(plan, 0)}
	if refusal != nil {
		result.Problem = &change.Failure{Code: refusal.Code, Detail: refusal.Detail}
	}
	return result
}

func (s *Service) planMembers(ctx context.Context, by *access.Caller, r rollout.Rollout, members []rollout.Member, planOne func(memberRead, *change.Preview) TargetPlan) (RolloutPlan, error) {
	plan, places, values := RolloutPlan{Approvals: r.Approval.Required, Targets: make([]TargetPlan, len(members))}, map[string]int{}, sharedValues{}
	for _, wave := range r.Waves {
		plan.Waves = append(plan.Waves, wave.Size)
	}
	for i, m := range members {
		places[m.Target.ID] = i
	}
	unwritable := map[string]*Error{} // by place and kind, as one target of each shows
	return plan, s.readMembers(ctx, r.Request, members, func(page []memberRead) (err error) {
		var previews map[int]*change.Preview
		if r.Approval.Made {
			var previewed []rollout.Member
			for _, m := range page {
				previewed = append(previewed, m.Member)
			}
			if previews, err = s.store.Previews(ctx, r.ID, previewed); err != nil {
				return err
			}
		}
		for _, m := range page {
			one := planOne(m, previews[m.Position])
			place := s.Describe(m.Target).Place(m.Target.Ref) + " " + m.Target.Kind
			if _, asked := unwritable[place]; !asked && len(unwritable) < sampledPlaces {
				unwritable[place] = s.unwritable(ctx, m.Target)
			}
			if problem := unwritable[place]; problem != nil && one.Problem == nil {
				one.Problem = &change.Failure{Code: problem.Code, Detail: problem.Detail}
			}
			one.Problem, one.Warnings = by.TellFailure(m.Target.Ref, one.Problem), by.TellWarnings(m.Target.Ref, one.Warnings)
			one.Group = r.Waves[m.Wave-1].Group
			plan.Targets[places[m.Target.ID]], err = one, cmp.Or(err, memory.Keep(ctx, values.share(slices.Concat(one.Edits, one.preview.Shown))))
		}
		return err
	})
}

// sharedValues keeps one copy of each value, since a fleet's targets mostly have the same.
type sharedValues map[string]*string

// share makes edits use the kept copies, and returns about how many more bytes are held for them.
func (kept sharedValues) share(edits []workload.Edit) (bytes int) {
	const overhead = 500
	use := func(s *workload.Setting) {
		if bytes += overhead; s == nil || s.Value == nil {
			return
		} else if kept[*s.Value] == nil {
			kept[*s.Value], bytes = s.Value, bytes+len(*s.Value)
		}
		s.Value = kept[*s.Value]
	}
	for _, e := range edits {
		use(e.After)
		for i := range e.Before {
			use(&e.Before[i].Setting)
		}
	}
	return bytes
}
