package console

import (
	"slices"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

func (v *visit) change() error {
	c, err := v.Service.Get(v.ctx, v.by, v.id())
	if err != nil {
		return err
	}
	c = v.Service.WithDiff(v.ctx, c)
	timeline, err := v.Service.Timeline(v.ctx, v.by, c.ID)
	if err != nil {
		return err
	}
	return v.show(changePage(v, &c, timeline))
}

// diffOf returns what to show of a change, and under which heading.
func diffOf(c *store.Change) (string, []workload.Edit) {
	switch {
	case c.State == store.AwaitingApproval && c.Approval.Shown != nil:
		return "What would change", service.Foreseen(c.Target, c.Approval.Shown)
	case len(c.Edits) == 0:
		return "What was asked", asked(c.Operations)
	case c.State == store.RolledBack:
		return "What was tried and undone", c.Edits
	}
	return "What changed", c.Edits
}

// decisions returns what the caller can do to a change that has not ended.
func (v *visit) decisions(c *store.Change) (actions []service.Action) {
	if service.MayApprove(v.by, c) {
		actions = append(actions, service.Approve, service.Reject)
	}
	if !c.State.Done() && c.CancelledBy == "" && v.mayRepeat(c) {
		actions = append(actions, service.Cancel)
	}
	return actions
}

func (v *visit) mayRepeat(c *store.Change) bool {
	return v.by.CoversAll(access.Editor, c.Target.Ref, c.Operations)
}

func warningsOf(c *store.Change) []workload.Warning { return slices.Concat(c.Notices, c.Warnings) }

func (v *visit) decide() error {
	reason, err := v.reason()
	if err != nil {
		return err
	}
	switch service.Action(v.field("do")) {
	case service.Approve:
		_, err = v.Service.Approve(v.ctx, v.by, v.id(), reason)
	case service.Reject:
		_, err = v.Service.Reject(v.ctx, v.by, v.id(), reason)
	case service.Cancel:
		_, err = v.Service.Cancel(v.ctx, v.by, v.id(), reason)
	default:
		err = invalid("the form does not say what to do")
	}
	if err != nil {
		return err
	}
	return v.redirect("/changes/" + v.id())
}

func (v *visit) approvals() error {
	changes, rollouts, err := v.Service.Awaiting(v.ctx, v.by)
	if err != nil {
		return err
	}
	return v.show(approvalsPage(v, changes, rollouts))
}
