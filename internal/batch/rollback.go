package batch

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// maxUndoWrites is how many accepted writes a rollback gets.
const maxUndoWrites = 3

// beginRollback turns the batch round. The decision is committed before any of it is acted on.
func (d *decider) beginRollback(cause change.Failure) Action {
	b := d.Batch
	b.Undo = &Undo{Cause: cause, Since: d.facts.Now, LiveSince: cmp.Or(b.Intent.SentAt, b.Since), OriginalRevision: b.Intent.StaleRevision, WasDown: b.Watch.Troubled && !b.Watch.CameUp && b.Result.Seen}
	b.Intent.StaleRevision, b.Watch, b.CleanupFailures, d.Blocked.Since = "", Watch{SoakMillis: b.Watch.SoakMillis}, 0, time.Time{}
	b.Spread.Restarted = false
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
	case u.Restored && d.live.GoesBack && !d.restored(): // the platform has gone back from the rollback itself
		u.Restored, b.Watch, u.LastFailure = false, Watch{SoakMillis: b.Watch.SoakMillis}, "The platform keeps going back to a revision that has the edit."
	case u.Restored: // whatever has come since is someone else's
		return d.verifyRollback()
	case u.Writes == 0 && u.Carried == "":
		u.Carried = d.carried(d.missing())
	}
	switch {
	case d.restored() && u.Carried != "":
		u.Restored = true
		return d.giveUpRollback(u.Carried + ", and must be undone there.")
	case d.restored():
		if d.editsSecrets() {
			d.Listing = d.listing()
		}
		if !d.live.Shared { // whose members must first see to its readers
			d.dropOverwritten()
		}
		u.Restored, d.Blocked.Since = true, time.Time{}
		return d.verifyRollback()
	case u.Writes >= maxUndoWrites, u.Writes > 0 && d.rollbackOverdue() && d.undone().Identical(d.live.Workload): // a further write would only hide that the edits are gone
		return d.giveUpRollback(fmt.Sprintf("%d writes did not restore the workload. %s", u.Writes, u.LastFailure))
	}
	if next := d.doubtListing(); next != nil {
		return next
	}
	return d.sendUndo()
}

func (d *decider) sendUndo() Action {
	b, u, desired := d.Batch, d.Batch.Undo, d.undone()
	restarts := d.restartsItself() && !u.Sweeping && !workload.Identical(desired.Secrets, d.live.Workload.Secrets)
	if restarts {
		desired.Restarted = d.restartMark()
		d.noteTouchedRevisions()
	}
	// Where the batch made no revision, going back makes none either.
	b.Intent.Version, b.Intent.StaleRevision = d.live.Version, ""
	if restarts || u.OriginalRevision != "" && d.live.Revision != u.OriginalRevision && !d.live.Failed && !desired.SameTemplate(d.live.Workload) {
		b.Intent.StaleRevision = d.live.Revision
	}
	return d.send(desired)
}

// undone returns what the latest read would be without the members' edits.
func (d *decider) undone() workload.Workload {
	var edits [][]workload.Edit
	for _, c := range d.members {
		edits = append(edits, slices.DeleteFunc(slices.Clone(c.Standing()), d.heldBack))
	}
	if d.live.GoesBack {
		dropRetreated(edits, d.live.Workload)
	}
	return workload.Undo(d.live.Workload, edits)
}

// restored reports whether the latest read leaves nothing to undo. After a failed operation a write is needed anyway, to clear the failure.
func (d *decider) restored() bool { return !d.live.Failed && d.undone().Identical(d.live.Workload) }

// dropOverwritten fails the members that would be tried again over a value that
// an outsider set meanwhile. A change that is alone is not tried again.
func (d *decider) dropOverwritten() {
	writers := d.writers()
	moved := slices.DeleteFunc(d.netEdits(), func(e workload.Edit) bool {
		return d.heldBack(e) || workload.Equivalent(d.live.Workload.Get(e.Key), e.Old())
	})
	for _, c := range writers {
		if lost := among(c.Standing(), moved); len(writers) > 1 && len(lost) > 0 && c.CancelledBy == "" {
			c.Applied, d.Batch.Undo.Shared = false, true
			d.fail(c, d.loss(lost))
		}
	}
}

// rollbackBlocked backs off. Time in which Amend cannot see does not count against the rollback, since giving up then would help nobody.
func (d *decider) rollbackBlocked(cause *remote.Error) Action {
	u := d.Batch.Undo
	if !d.wasRead && !u.Restored {
		u.Since = d.facts.Now
	}
	if d.blockedTooLong() || !cause.Retryable() || d.rollbackOverdue() && !u.Restored {
		return d.giveUpRollback(cause.Detail)
	}
	return d.backOff(cause, "it holds up the rollback: "+cause.Detail)
}

// verifyRollback waits for the restored workload to be healthy.
func (d *decider) verifyRollback() Action {
	b := d.Batch
	if b.Phase != Verifying {
		d.enter(Verifying)
	}
	if next := d.restartRevisions(); next != nil {
		return next
	}
	switch {
	case d.live.Shared:
		return d.recoverReaders()
	case b.Undo.Cause.Code == codeMadeWay:
		return d.finishUnwatched(nil)
	case !b.Gate.Enabled || b.Intent.WasUnhealthy || b.Undo.Again:
		return d.finishRollback(nil)
	case d.facts.Health == nil:
		return d.look()
	case d.facts.Health.Err != nil && d.inTheWay():
		return d.finishForUrgent()
	case d.facts.Health.Err != nil:
		return d.rollbackBlocked(d.facts.Health.Err)
	}
	found, ask := d.withChecks(d.watch(d.facts.Health.Value))
	if ask != nil {
		return ask
	}
	return d.judgeRollback(found)
}

// judgeRollback acts on one look at the restored workload.
func (d *decider) judgeRollback(found finding) Action {
	switch b := d.Batch; {
	case found.check != "": // on trial the edits are made again, and the check then excuses them
		b.Undo.Again, b.Watch = b.Undo.OnTrial, Watch{}
		return d.finishRollback([]workload.Warning{{Code: "check_still_failing", Detail: "the change may not be the cause, since without it " + found.failure.Detail}})
	case d.facts.Health.Value.Status == remote.Unhealthy && !d.facts.Health.Value.Broken && b.Intent.WasUnready:
		b.Watch = Watch{}
		return d.finishRollback([]workload.Warning{{Code: "unhealthy_as_before", Detail: "it serves, but as before the change not every replica does: " + found.failure.Detail}})
	case found.failure != nil && b.Undo.OnTrial: // the edits are not at fault, so they are made again
		d.BrokenAt, b.Undo.Again, b.Watch = d.live.Version, true, Watch{}
		return d.finishRollback(nil)
	case found.failure != nil:
		return d.giveUpRollback("the edit was undone, but the workload is not healthy: " + found.failure.Detail +
			". If it was failing before, and needs several edits to start, send them together in one change.")
	case found.wait == nil:
		return d.finishRollback(found.warnings)
	case d.inTheWay():
		return d.finishForUrgent()
	case !found.soaking:
		if next, failure := d.unblock(); next != nil {
			return next
		} else if failure != nil {
			return d.giveUpRollback(failure.Detail)
		}
	}
	found.wait.WaitingFor = strings.Replace(found.wait.WaitingFor, ":", " after the rollback:", 1)
	return *found.wait
}

// finishForUrgent ends a rollback without waiting for health. A trial that is cut short gives no verdict.
func (d *decider) finishForUrgent() Action {
	d.Batch.Undo.Again = d.Batch.Undo.Again || d.Batch.Undo.OnTrial
	return d.finishUnwatched([]workload.Warning{{Code: remote.CodeNotObserved, Detail: "an urgent change went ahead before the restored workload was healthy"}})
}

// finishUnwatched ends a rollback while what it has undone may still serve. A metric that then fails may be its doing, unless a check was failing before it.
func (d *decider) finishUnwatched(warnings []workload.Warning) Action {
	if !d.live.InPlace && !slices.ContainsFunc(d.facts.Checks, d.excused) {
		d.MayServeUntil = d.facts.Now.Add(wakePatience)
	}
	return d.finishRollback(warnings)
}

// finishRollback cleans up and says how it ended. A change that was alone has its verdict; otherwise the members go back to the queue.
func (d *decider) finishRollback(warnings []workload.Warning) Action {
	u := d.Batch.Undo
	if next := d.cleanUp(slices.Concat(d.failedRevisions(), d.replacedRevisions())); next != nil {
		return next
	} else if next := d.sweep(); next != nil {
		return next
	}
	if d.live.Shared {
		d.dropOverwritten()
	}
	w, end := d.Batch.Watch, change.RolledBack
	if u.Cause.Code == codeOverwritten {
		end = change.Failed
	}
	recovery := change.Recovery{Healthy: !w.HealthySince.IsZero(), Revision: d.live.Revision,
		LiveSeconds: int(math.Ceil(cmp.Or(w.HealthySince, d.facts.Now).Sub(cmp.Or(u.LiveSince, u.Since)).Seconds()))}
	d.UndoneAt = d.facts.Now
	event := d.log(change.EventRollbackFinished, nil)
	event.Revision, event.Reason = recovery.Revision, recovery.String()
	if !u.Again && !d.anyCancelled() && !d.halve() && !u.Shared {
		for _, c := range d.writers() {
			c.Applied, c.Error, c.Recovery, c.Warnings = false, &u.Cause, &recovery, append(c.Warnings, warnings...)
			d.move(c, end)
		}
	}
	return d.close()
}

// giveUpRollback lets the queue move on, so that a repair can land.
func (d *decider) giveUpRollback(why string) Action {
	return d.leaveInPlace(change.Failure{Code: change.CodeRollbackIncomplete,
		Detail: fmt.Sprintf("the rollback did not finish: %s (It began because: %s)", why, d.Batch.Undo.Cause.Detail)}, d.failedRevisions())
}
