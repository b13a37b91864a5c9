package console

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
)

func (v *visit) rollouts() error {
	page, next, err := v.Service.Rollouts(v.ctx, v.by, "", v.field("before"), 20)
	if err != nil {
		return err
	}
	return v.show(rolloutsPage(v, page, next))
}

// A progress is a rollout's page.
type progress struct {
	rollout.Rollout
	actions   []change.Action
	mayRevert bool
	// trouble has the first targets that failed, and page those that are being looked at.
	trouble, page []rollout.Member
	next          string
	// plan has the first diffs of one that awaits approval, or unplanned says why not.
	plan      service.RolloutPlan
	unplanned string
}

// live reports whether the page follows the rollout. One that awaits approval stands still, since each look at it lists the fleet.
func (p progress) live() bool { return !p.Done() && p.State != change.AwaitingApproval }

func (v *visit) rollout() (err error) {
	var p progress
	if p.Rollout, err = v.Service.Rollout(v.ctx, v.by, v.id()); err != nil {
		return err
	}
	after, _ := strconv.ParseInt(v.field("after"), 10, 32) // without one it starts at the first
	var errs [4]error
	p.actions, errs[0] = v.Service.RolloutActions(v.ctx, v.by, p.Rollout)
	p.mayRevert, errs[1] = v.Service.MayRevert(v.ctx, v.by, p.Rollout)
	p.page, errs[2] = v.Service.RolloutTargets(v.ctx, v.by, p.ID, store.RolloutTargetQuery{After: int32(after), Limit: pageSize})
	if p.Total().Failed > 0 && p.Total().Size > pageSize {
		failed := []string{string(change.Failed), string(change.RolledBack), string(change.Conflict), string(change.Cancelled)}
		p.trouble, errs[3] = v.Service.RolloutTargets(v.ctx, v.by, p.ID, store.RolloutTargetQuery{States: failed, Limit: pageSize})
	}
	if int(after)+pageSize < p.Total().Size {
		p.next = link("/rollouts/"+p.ID, "after", strconv.Itoa(int(after)+pageSize))
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if p.State == change.AwaitingApproval {
		if p.plan, err = v.Service.PlanRemainder(v.ctx, v.by, p.ID); err != nil {
			p.plan, p.unplanned = service.RolloutPlan{}, v.Explain(v.ctx, err).Detail
		}
		slices.SortStableFunc(p.plan.Targets, func(a, b service.TargetPlan) int { return len(b.Warnings) - len(a.Warnings) })
		p.plan.Targets = p.plan.Targets[:min(len(p.plan.Targets), pageSize)]
	}
	return v.show(rolloutPage(v, p))
}

// shownWaves returns the range of waves to draw, which is round the current one if there are many.
func shownWaves(r rollout.Rollout) (from, to int) {
	const most = 12
	from = max(min(r.Current()-most/2, len(r.Waves)-most), 0)
	return from, min(from+most, len(r.Waves))
}

func (v *visit) rolloutPlan() error {
	plan, err := v.Service.PlanRemainder(v.ctx, v.by, v.id())
	if err != nil {
		return err
	}
	return v.show(rolloutPlanPage(v, plan))
}

func (v *visit) steer() error {
	action := change.Action(v.field("do"))
	reason, err := v.reason()
	if !slices.Contains([]change.Action{change.Approve, change.Reject, change.Cancel, change.Pause, change.Resume}, action) {
		err = invalid("the form does not say what to do")
	}
	if err == nil {
		_, err = v.Service.DecideRollout(v.ctx, v.by, v.id(), action, reason)
	}
	if err != nil {
		return err
	}
	return v.redirect("/rollouts/" + v.id())
}

func (v *visit) revertRollout() error {
	reason, err := v.reason()
	if err != nil {
		return err
	}
	req := service.RolloutRequest{Reverts: v.id(), Force: v.field("force") != "", Request: service.Request{Gate: change.DefaultGate, Reason: reason, Override: v.field("override") != ""}}
	// It is submitted only with the choices that its plan was shown for.
	if key := v.field("key"); len(key) == len(rand.Text()) && v.field("planned") == choicesOf(req) {
		var r rollout.Rollout
		req.IdempotencyKey = key
		if r, err = v.Service.SubmitRollout(v.ctx, v.by, req); err == nil {
			return v.redirect("/rollouts/" + r.ID)
		}
	}
	req.Reason = "to be given"
	plan, planErr := v.Service.PlanRollout(v.ctx, v.by, req)
	status, problem := http.StatusOK, ""
	if err = cmp.Or(planErr, err); err != nil {
		refusal := v.Explain(v.ctx, err)
		status, problem = refusal.Status, refusal.Detail
	}
	return v.render(status, revertRolloutPage(v, req, plan, problem, rand.Text()))
}

func choicesOf(req service.RolloutRequest) string { return fmt.Sprint(req.Force, req.Override) }
