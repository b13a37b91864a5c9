package service

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// preview works out what approvers are to see of operations on a target as it is now. A change that
// would fail has its diff too, since what stands in its way may have gone by its turn.
func (s *Service) preview(read liveTarget, req change.Request, ops []workload.Operation) (_ change.Preview, noDiff *workload.Refusal) {
	req.Operations = ops
	ops, passedOver, noDiff := s.plainOperations(read, req)
	if noDiff != nil {
		return change.Preview{Warnings: []workload.Warning{wouldFail(noDiff.Detail)}, Made: true}, noDiff
	}
	plan, refusal := s.newPlan(read, change.Request{Operations: workload.Unconditional(ops), Notices: passedOver, Labels: req.Labels, Reverts: req.Reverts})
	result, unmet := workload.Apply(read.live.State().Workload, ops)
	if refusal != nil {
		result, noDiff = workload.Apply(read.live.State().Workload, workload.Unconditional(ops)) // without steps, the approval covers nothing
		plan.Steps, plan.Warnings = result.Steps, slices.Concat(result.Warnings, passedOver)
	}
	if refusal = cmp.Or(refusal, unmet); refusal != nil {
		plan.Warnings = append(plan.Warnings, wouldFail(refusal.Detail))
	}
	return change.Preview{Shown: plan.Steps, Warnings: plan.Warnings, Made: true}, noDiff
}

const codeWouldFail = "would_fail"

func wouldFail(detail string) workload.Warning {
	return workload.Warning{Code: codeWouldFail, Detail: "it would have failed when it was sent: " + detail}
}

// outdated warns if a preview no longer covers what operations would do.
func (s *Service) outdated(shown change.Preview, read liveTarget, req change.Request, ops []workload.Operation) []workload.Warning {
	now, _ := s.preview(read, req, ops)
	missed := shown.Misses(now.Shown, slices.DeleteFunc(now.Warnings, func(w workload.Warning) bool { return w.Code == codeWouldFail }))
	if missed == "" {
		return nil
	}
	return []workload.Warning{{Code: "approval_outdated", Detail: "as it stands, it would end in conflict: " + missed}}
}

func (s *Service) readForApprovers(ctx context.Context, c change.Change) (liveTarget, error) {
	ctx, cancel := context.WithTimeout(ctx, earlyReadTimeout)
	defer cancel()
	return s.readFor(ctx, c.Target, c.Operations)
}

// previewChange gives a change that awaits approval the preview that its approvers will all see.
func (s *Service) previewChange(ctx context.Context, c change.Change) (change.Change, error) {
	read, err := s.readForApprovers(ctx, c)
	if err != nil {
		return c, err
	}
	preview, refusal := s.preview(read, c.Request, c.Operations)
	if refusal != nil { // perhaps for now only, so nothing is kept
		return c, refused(*refusal)
	}
	return s.store.KeepPreview(ctx, c.ID, preview)
}

// Await returns a change once it is done, or as it is when the time is up. One that awaits
// approval has its preview, if the platform answers, and its approvers are told if that is out of date.
func (s *Service) Await(ctx context.Context, by *access.Caller, c change.Change, limit time.Duration) change.Change {
	if c.State == change.AwaitingApproval && !c.Approval.Exists() {
		if previewed, err := s.previewChange(ctx, c); err == nil {
			c = previewed
		}
	}
	if !c.State.Done() {
		c = awaitEnd(ctx, s, c.ID, c, limit, s.store.Change)
	}
	if c.Approval.Exists() && slices.Contains(ChangeActions(by, &c), change.Approve) {
		if read, err := s.readForApprovers(ctx, c); err == nil {
			c.Warnings = s.outdated(c.Approval.Preview, read, c.Request, c.Operations)
		}
	}
	by.Tell(&c)
	return c
}

// previewRollout gives each member of a rollout that awaits approval its preview. It goes on from where an earlier try failed.
func (s *Service) previewRollout(ctx context.Context, r rollout.Rollout) (rollout.Rollout, error) {
	members, err := s.store.RolloutTargets(ctx, r.ID, store.RolloutTargetQuery{})
	if err != nil {
		return r, err
	}
	err = s.readMembers(ctx, r.Request, members, func(page []memberRead) error {
		var previewed []rollout.Member
		for _, m := range page {
			if m.problem != nil && m.problem.Kind == Unavailable {
				return m.problem
			} else if m.problem != nil {
				m.Preview = change.Preview{Warnings: []workload.Warning{wouldFail(m.problem.Detail)}, Made: true}
			} else {
				m.Preview, _ = s.preview(m.read, r.For(m.Target), m.operations)
			}
			previewed = append(previewed, m.Member)
		}
		return s.store.KeepPreviews(ctx, r.ID, previewed)
	})
	if err != nil {
		return r, err
	}
	return s.store.FinishPreviews(ctx, r.ID)
}

// proposed returns the steps that a change or a rollout which awaits approval would make on a target.
func (s *Service) proposed(ctx context.Context, by *access.Caller, t change.Target, id string) (steps []workload.Edit, err error) {
	if !strings.HasPrefix(id, store.RolloutIDPrefix) {
		c, err := s.Get(ctx, by, id)
		if c.State == change.AwaitingApproval && c.Target.ID == t.ID {
			steps = c.Approval.Shown
		}
		return steps, err
	}
	r, err := s.Rollout(ctx, by, id)
	if err != nil || r.State != change.AwaitingApproval {
		return nil, err
	}
	members, err := s.store.RolloutTargets(ctx, id, store.RolloutTargetQuery{})
	if err != nil {
		return nil, err
	}
	previews, err := s.store.Previews(ctx, id, slices.DeleteFunc(members, func(m rollout.Member) bool { return m.Target.ID != t.ID }))
	for _, preview := range previews {
		steps = preview.Shown
	}
	return steps, err
}
