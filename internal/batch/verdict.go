package batch

import (
	"slices"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/workload"
)

// pass ends a batch that is in place and healthy.
func (d *decider) pass(warnings []workload.Warning) Action {
	if next := d.restartRevisions(); next != nil {
		return next
	} else if next := d.cleanUp(d.replacedRevisions()); next != nil {
		return next
	}
	net, missing := d.netEdits(), d.missing()
	for _, c := range d.members {
		if c.Recovers {
			d.UndoneAt = d.facts.Now
		}
		if c.Error != nil {
			d.settleHeldVerdict(c)
			continue
		}
		lost := among(c.Standing(), missing)
		if len(c.Edits) == 0 {
			lost = d.noLongerSo(c, net, missing)
		}
		c.Applied, c.Revision, c.Warnings = len(lost) == 0 || d.showsPartOf(c, net), d.live.Revision, append(c.Warnings, warnings...)
		if len(lost) > 0 {
			d.fail(c, d.loss(lost))
		} else {
			d.move(c, change.Succeeded)
		}
	}
	d.shareSoak()
	return d.close()
}

// settleHeldVerdict makes a refusal final, unless what it rested on may have been lost. Then the
// change is folded again, if that would not put it after a later member that edits the same.
func (d *decider) settleHeldVerdict(c *change.Change) {
	later := map[workload.Key]*change.Change{}
	for _, m := range d.members[slices.Index(d.members, c):] {
		for _, e := range m.Edits {
			later[e.Key] = m
		}
	}
	if (d.Batch.Result.Lost || len(d.missing()) > 0) && !namesAny(c, later) {
		d.queueAgain(c)
	} else {
		d.refuse(c)
	}
}

// noLongerSo returns what a change that had nothing to do would have to do now,
// leaving aside what other changes have rightly changed since.
func (d *decider) noLongerSo(c *change.Change, net, missing []workload.Edit) []workload.Edit {
	ops := c.Operations
	if !c.Expires {
		ops, _, _ = c.Resolve(d.live.Workload, c.Target.Sensitive, d.facts.Forbids)
	}
	result, _ := workload.Apply(d.live.Workload, workload.Unconditional(ops))
	return slices.DeleteFunc(result.Edits(), func(e workload.Edit) bool {
		one := []workload.Edit{e}
		return e.Key == workload.Restart || len(among(one, net)) > 0 && len(among(one, missing)) == 0 || slices.Contains(c.Superseded, e.Key)
	})
}

// failOrRollBack deals with a batch that did not come good: it is undone, unless that
// is not wanted or would not help.
func (d *decider) failOrRollBack(failure change.Failure) Action {
	if next := d.openToScrub(); next != nil {
		return next
	} else if d.dropCancelled() {
		return d.beginRollback(failure)
	}
	kept := d.whyKept(failure)
	var joined []string
	var unexplained string
	if gated := d.Batch.Result.Seen || d.wentBack(); gated {
		if kept == nil && !d.wentBack() { // the platform has picked out what it failed
			joined = d.joinAside()
		}
		var next Action
		if next, unexplained = d.gather(kept != nil); next != nil {
			return next
		}
	}
	if kept != nil {
		return d.leaveInPlace(*kept, nil)
	}
	onTrial := d.Batch.Result.Seen && (d.Batch.Watch.CameUpBefore || len(d.Aside) > 0 || joined != nil)
	next := d.beginRollback(failure)
	d.Batch.Undo.OnTrial, d.Batch.Undo.JoinedRevisions, d.Batch.Undo.Unexplained = onTrial, joined, unexplained
	return next
}

// whyKept returns the error of a failed batch that stays in place, or nil if it is to be undone.
func (d *decider) whyKept(failure change.Failure) *change.Failure {
	switch b := d.Batch; {
	case d.wentBack():
		return nil
	case !b.Intent.Writes:
		failure.Code, failure.Detail = codeUnhealthy, "nothing had to be written, but the workload is not healthy: "+failure.Detail
	case b.Watch.CameUpBefore && failure.Code != codeCheckFailed && (!b.Watch.CameUp || failure.Code == codeTimeout):
		failure.Code, failure.Detail = "later_deploy_unhealthy", "the workload was healthy with this change, so the edit was kept. A later deploy then failed: "+failure.Detail
	case b.Intent.WasUnhealthy, b.Intent.WasFailed && failure.Code == codeOperationFailed:
		failure.Detail += " (The workload was unhealthy before this change, so the edit was kept: it may be half of a repair.)"
	case workload.OnlyRestarts(d.netEdits()) && d.asideKeptAnyway() && failure.Code != codeOperationFailed:
		failure.Detail += " (A restart changes no setting, so there was nothing to undo.)"
	case !b.Gate.Rollback:
		failure.Detail += " (Rollback is off, so the edit was kept.)"
	default:
		return nil
	}
	return &failure
}

// leaveInPlace cleans up, fails the members, and records which of their edits the target holds.
func (d *decider) leaveInPlace(failure change.Failure, deactivate []string) Action {
	if next := d.cleanUp(deactivate); next != nil {
		return next
	}
	if d.Undoing() {
		d.UndoneAt = d.facts.Now
		d.log(change.EventRollbackIncomplete, &failure)
	}
	net := d.netEdits()
	// Unread, the platform is taken to hold what it accepted and has not been seen to give back.
	restored := d.Undoing() && d.Batch.Undo.Restored
	for _, c := range d.members {
		switch {
		case len(c.Edits) == 0 && d.Undoing(): // its verdict is worked out again
		case c.Error != nil:
			d.settleHeldVerdict(c)
		default:
			c.Applied = len(c.Edits) == 0 || !restored && (!d.wasRead || d.showsPartOf(c, net))
			d.fail(c, failure)
		}
	}
	return d.close()
}
