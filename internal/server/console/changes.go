package console

import (
	"errors"
	"slices"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/workload"
)

// A report is a change's page.
type report struct {
	*change.Change
	timeline []change.Entry
	evidence []remote.Evidence
	// revert has undone it, or is about to.
	revert *change.Change
	// now is read only if it went wrong.
	now *vitals
}

func (v *visit) change() error {
	c, err := v.Service.Get(v.ctx, v.by, v.id())
	if err != nil {
		return err
	}
	r := report{Change: new(v.Service.Await(v.ctx, v.by, c, 0))}
	var errs [4]error
	r.timeline, errs[0] = v.Service.Timeline(v.ctx, v.by, r.ID)
	r.evidence, errs[1] = v.Service.Evidence(v.ctx, v.by, r.Change)
	r.revert, errs[2] = v.Service.RevertOf(v.ctx, r.Change)
	if r.State.Done() && r.State != change.Succeeded && (len(r.Edits) > 0 || r.State == change.Conflict) {
		r.now = &vitals{}
		*r.now, errs[3] = v.vitals(r.Target.ID)
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	return v.show(changePage(v, r))
}

func (r report) pace() int {
	switch {
	case r.now != nil:
		return pace(r.now.State, false)
	case r.State == change.Queued || r.State.Running():
		return 1
	}
	return 3
}

// diffOf returns what to show of a change, and under which heading.
func (v *visit) diffOf(c *change.Change) (string, []workload.Edit) {
	switch {
	case len(c.Edits) == 0 && c.Approval.Exists() && !c.State.Done():
		return "What would change", c.Approval.Edits(c.Target)
	case len(c.Edits) == 0:
		return "What was asked", v.asked(c.Target, c.Request)
	case !c.State.Done():
		return "What is being changed", c.Edits
	case c.Unverified:
		return "What may have changed", c.Edits
	case c.Applied:
		return "What changed", c.Edits
	case c.State == change.RolledBack || c.State == change.Cancelled:
		return "What was tried and undone", c.Edits
	}
	return "What was tried, and did not stay", c.Edits
}

// keys returns what a change has edited, or asked to, in the containers that the target has now.
func (r report) keys() (keys []workload.Key) {
	for _, e := range slices.Concat(r.Edits, r.Approval.Shown) {
		if e.Key != workload.Restart && e.Key.Kind != workload.KindSecret && !slices.Contains(keys, e.Key) {
			keys = append(keys, e.Key)
		}
	}
	return keys
}

// A reading is what a check said in one stage of a change.
type reading struct {
	change.Entry
	stage string
}

// readings returns the latest of each check in each stage.
func (r report) readings() (latest []reading) {
	stage := "With the change"
	for _, e := range r.timeline {
		if e.Type == change.EventRollbackStarted {
			stage = "After the rollback"
		} else if e.Type == change.EventRollbackFinished {
			stage = "With the change"
		} else if e.Check != nil {
			next := reading{e, stage}
			if e.Check.Before {
				next.stage = "Before the write"
			}
			latest = append(slices.DeleteFunc(latest, func(o reading) bool { return o.Check.Name == e.Check.Name && o.stage == next.stage }), next)
		}
	}
	return latest
}

func (v *visit) mayRepeat(c *change.Change) bool {
	return v.by.CoversAll(access.Editor, c.Target.Ref, c.Operations)
}

// decision reads the form of a change or a rollout. It has a retiming if it is to extend or keep.
func (v *visit) decision() (action change.Action, note string, _ *service.Retiming, err error) {
	action = change.Action(v.field("do"))
	note, err = v.note()
	switch action {
	case change.Approve, change.Reject, change.Cancel, change.Pause, change.Resume:
		return action, note, nil, err
	case change.Keep:
		return action, note, &service.Retiming{Reason: note}, err
	case change.Extend:
		if seconds := (reader{v.r.PostForm, faults{}}).seconds("for"); seconds > 0 {
			return action, note, &service.Retiming{Reason: note, After: time.Duration(seconds) * time.Second}, err
		}
		return action, note, nil, invalid("give the time to extend it by as a whole number, up to a year")
	}
	return action, note, nil, invalid("the form does not say what to do")
}

func (v *visit) decide() error {
	action, note, retiming, err := v.decision()
	if err == nil && retiming != nil {
		_, err = v.Service.RetimeChange(v.ctx, v.by, v.id(), *retiming)
	} else if err == nil {
		_, err = v.Service.DecideChange(v.ctx, v.by, v.id(), action, note)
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
