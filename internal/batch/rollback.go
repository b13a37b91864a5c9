package batch

import (
	"fmt"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

const (
	// maxUndoWrites is how many accepted writes a rollback gets.
	maxUndoWrites = 3
	// unblockAfter is the moment that a workload gets to recover by itself.
	unblockAfter = 3 * time.Second
)

// beginRollback turns the batch round. The decision is committed before any of it is acted on.
func (d *decider) beginRollback(cause change.Failure) Action {
	b := d.Batch
	b.Undo, b.Intent.StaleRevision = &Undo{Cause: cause, Since: d.facts.Now, OriginalRevision: b.Intent.StaleRevision}, ""
	d.identifyRevision()
	d.enter(Sending)
	d.log(change.EventRollbackStarted, &cause)
	return Wait{WaitingFor: "the rollback to begin"}
}

// rollBack takes the next step of a rollback, whichever that is. It needs no
// intent of its own: whatever still holds the batch's values on a fresh read is
// undone, so a write with an unknown outcome can simply be worked out again.
func (d *decider) rollBack() Action {
	b, u := d.Batch, d.Batch.Undo
	switch {
	case d.facts.Read == nil:
		return Read{}
	case d.unsettled() != nil:
		return d.rollbackBlocked(d.unsettled())
	case u.Restored: // whatever has come since is someone else's
		return d.verifyRollback()
	}
	var edits [][]workload.Edit
	for _, c := range d.members {
		edits = append(edits, c.Edits)
	}
	desired := workload.Undo(d.live.Workload, edits)
	switch {
	case desired.Identical(d.live.Workload) && !d.live.Failed: // after a failed operation a write is needed anyway, to clear the failure
		d.dropOverwritten()
		u.Restored = true
		return d.verifyRollback()
	case b.Phase == Verifying && d.mayBeStale():
		return d.lookAgain(0, "the platform to show the rollback")
	case u.Writes >= maxUndoWrites:
		return d.giveUpRollback(fmt.Sprintf("%d writes did not restore the workload. %s", u.Writes, u.LastFailure))
	}
	// Where the batch made no revision, going back makes none either.
	b.Intent.Version, b.Intent.StaleRevision = d.live.Version, ""
	if u.OriginalRevision != "" && d.live.Revision != u.OriginalRevision && !d.live.Failed {
		b.Intent.StaleRevision = d.live.Revision
	}
	return d.send(desired)
}

// dropOverwritten fails the members that would be tried again over a value that
// an outsider set meanwhile. A change that is alone is not tried again.
func (d *decider) dropOverwritten() {
	writers := d.writers()
	moved := slices.DeleteFunc(d.netEdits(), func(e workload.Edit) bool { return workload.Equivalent(d.live.Workload.Get(e.Key), e.Old()) })
	for _, c := range writers {
		if lost := among(c.Edits, moved); len(writers) > 1 && len(lost) > 0 && c.CancelledBy == "" {
			c.Applied, d.Batch.Undo.Shared = false, true
			d.fail(c, d.loss(lost))
		}
	}
}

func (d *decider) rollbackBlocked(cause *remote.Error) Action {
	if d.blockedTooLong(); !cause.Retryable() || d.rollbackOverdue() {
		return d.giveUpRollback(cause.Detail)
	}
	return d.backOff(cause, "it holds up the rollback: "+cause.Detail)
}

// verifyRollback waits for the restored workload to be healthy, and cleans up.
func (d *decider) verifyRollback() Action {
	b := d.Batch
	if b.Phase != Verifying {
		d.enter(Verifying)
	}
	if next := d.orBlocked(d.releaseFields()); next != nil {
		return next
	}
	if b.Gate.Enabled && !b.Intent.WasUnhealthy {
		if next := d.awaitRecovery(); next != nil {
			return next
		}
	}
	ask, failure := d.deactivate()
	if ask != nil || failure != nil && failure.Retryable() && !d.rollbackOverdue() {
		return d.orBlocked(ask, failure)
	}
	// A change that was alone has its verdict. Otherwise the members go back to the queue.
	if !d.anyCancelled() && !d.halve() && !b.Undo.Shared {
		for _, c := range d.writers() {
			c.Applied, c.Error = false, &b.Undo.Cause
			d.move(c, change.RolledBack)
		}
	}
	return d.close()
}

// orBlocked returns what a clean-up leaves the rollback to do, or nil.
func (d *decider) orBlocked(ask Action, failure *remote.Error) Action {
	if failure != nil {
		return d.rollbackBlocked(failure)
	}
	return ask
}

// awaitRecovery returns nil once the restored workload is healthy.
func (d *decider) awaitRecovery() Action {
	if d.facts.Health == nil {
		return ReadHealth{}
	}
	switch health, failure := d.health(); {
	case failure != nil:
		return d.rollbackBlocked(failure)
	case health.Status == remote.Healthy || health.Status == remote.Unobservable:
		d.warnWriters(health.Warnings...)
		return nil
	case health.Status == remote.Unhealthy || d.rollbackOverdue():
		return d.giveUpRollback("the edit was undone, but the workload is not healthy: " + health.Detail)
	default:
		if next := d.orBlocked(d.unblock()); next != nil {
			return next
		}
		return d.lookAgain(0, "health after the rollback: "+health.Detail)
	}
}

func (d *decider) unblock() (ask Action, _ *remote.Error) {
	if d.since(d.Batch.Since) < unblockAfter {
		return nil, nil
	}
	return d.clean(remote.Cleanup{Kind: remote.Unblock})
}

// deactivate switches off the revision that the batch made, where the platform does not, and warns if it cannot.
func (d *decider) deactivate() (ask Action, failure *remote.Error) {
	if made := d.Batch.Result.Revision; made != d.Batch.Intent.PreviousRevision {
		ask, failure = d.clean(remote.Cleanup{Kind: remote.Deactivate, Revision: made})
	}
	if failure != nil {
		d.warnWriters(workload.Warning{Code: "revision_left_active", Detail: "the revision with this change was not deactivated: " + failure.Detail})
	}
	return ask, failure
}

// warnWriters adds warnings, which are kept only by those that move in this decision.
func (d *decider) warnWriters(warnings ...workload.Warning) {
	for _, c := range d.writers() {
		c.Warnings = append(c.Warnings, warnings...)
	}
}

// giveUpRollback lets the queue move on, so that a repair can land.
func (d *decider) giveUpRollback(why string) Action {
	if ask, _ := d.deactivate(); ask != nil {
		return ask
	}
	failure := change.Failure{Code: change.CodeRollbackIncomplete, Detail: fmt.Sprintf("the rollback did not finish: %s (It began because: %s)", why, d.Batch.Undo.Cause.Detail)}
	d.log(change.EventRollbackIncomplete, &failure)
	return d.leaveInPlace(failure)
}
