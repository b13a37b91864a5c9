package console

import (
	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/workload"
)

func (v *visit) change() error {
	c, err := v.Service.Get(v.ctx, v.by, v.id())
	if err != nil {
		return err
	}
	c = v.Service.Await(v.ctx, v.by, c, 0)
	timeline, err := v.Service.Timeline(v.ctx, v.by, c.ID)
	if err != nil {
		return err
	}
	return v.show(changePage(v, &c, timeline))
}

// diffOf returns what to show of a change, and under which heading.
func (v *visit) diffOf(c *change.Change) (string, []workload.Edit) {
	switch {
	case c.State == change.AwaitingApproval && c.Approval.Exists():
		return "What would change", c.Approval.Edits(c.Target)
	case len(c.Edits) == 0:
		return "What was asked", v.asked(c.Target, c.Request)
	case c.State == change.RolledBack:
		return "What was tried and undone", c.Edits
	}
	return "What changed", c.Edits
}

func (v *visit) mayRepeat(c *change.Change) bool {
	return v.by.CoversAll(access.Editor, c.Target.Ref, c.Operations)
}

func (v *visit) decide() error {
	reason, err := v.reason()
	if err != nil {
		return err
	}
	if _, err := v.Service.DecideChange(v.ctx, v.by, v.id(), change.Action(v.field("do")), reason); err != nil {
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
