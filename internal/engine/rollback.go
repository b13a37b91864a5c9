package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

const (
	// maxUndoWrites is how many accepted writes a rollback gets.
	maxUndoWrites = 3
	unstickAfter  = 3 * time.Second
)

// beginRollback turns the batch round. The decision is committed before any of it is acted on.
func (v *visit) beginRollback(ctx context.Context, cause store.Failure) error {
	b := v.Batch
	b.Undo = &undo{Cause: cause, Since: v.lease.Now(), OriginalRevision: b.StaleRevision}
	if v.live != nil {
		v.identifyRevision()
	}
	b.StaleRevision = ""
	b.enter(sending, v.lease.Now())
	v.note(store.EventRollbackStarted, &cause)
	return v.release(ctx, 0, "the rollback to begin")
}

// rollBack takes the next step of a rollback, whichever that is. It needs no
// intent of its own: whatever still holds the batch's values on a fresh read is
// undone, so a write with an unknown outcome can simply be worked out again.
func (v *visit) rollBack(ctx context.Context) error {
	b, u := v.Batch, v.Batch.Undo
	if err := v.loadMembers(ctx); err != nil {
		return err
	}
	if failure := v.readSettled(ctx); failure != nil {
		return v.rollbackBlocked(ctx, failure)
	}
	var edits [][]workload.Edit
	for _, c := range v.members {
		edits = append(edits, c.Edits)
	}
	desired := workload.Undo(v.state.Workload, edits)
	// After a failed operation a write is needed even if the values are right, to
	// clear the failure. Once they have been restored, whatever comes is someone else's.
	if u.Restored || desired.Identical(v.state.Workload) && !v.state.Failed {
		if !u.Restored {
			v.dropOverwritten()
		}
		u.Restored = true
		return v.verifyRollback(ctx)
	}
	switch {
	case b.Phase == verifying && v.state.Version == b.Version && v.elapsed(b.Since) < staleReadTime:
		return v.release(ctx, v.pollDelay(0), "the platform to show the rollback")
	case u.Writes >= maxUndoWrites:
		return v.rollbackIncomplete(ctx, fmt.Sprintf("%d writes did not restore the workload. %s", u.Writes, u.LastFailure))
	case v.lease.Target.Held():
		u.Since = v.lease.Now()
		return v.release(ctx, maxPollDelay, store.WaitingForResume)
	}
	// Where the batch made no revision, going back makes none either.
	b.Version, b.StaleRevision = v.state.Version, ""
	if u.OriginalRevision != "" && v.state.Revision != u.OriginalRevision && !v.state.Failed {
		b.StaleRevision = v.state.Revision
	}
	failure, err := v.send(ctx, desired)
	if failure != nil {
		return v.rollbackBlocked(ctx, failure)
	}
	return err
}

// dropOverwritten fails the members that would be tried again over a value that
// an outsider set meanwhile. A change that is alone is not tried again.
func (v *visit) dropOverwritten() {
	writers := v.writers()
	moved := slices.DeleteFunc(v.netEdits(), func(e workload.Edit) bool { return workload.Equivalent(v.state.Workload.Get(e.Key), e.Old()) })
	for _, c := range writers {
		if lost := among(c.Edits, moved); len(writers) > 1 && len(lost) > 0 && c.CancelledBy == "" {
			c.Applied, v.Batch.Undo.Shared = false, true
			v.fail(c, v.loss(lost))
		}
	}
}

func (v *visit) rollbackOverdue() bool {
	return v.elapsed(v.Batch.Undo.Since) > v.Batch.timeout()+v.opts.RollbackGrace
}

func (v *visit) rollbackBlocked(ctx context.Context, cause *platform.Error) error {
	if !cause.Retryable() || v.rollbackOverdue() {
		return v.rollbackIncomplete(ctx, cause.Detail)
	}
	v.startBlock()
	return v.backOff(ctx, cause, "it holds up the rollback: "+v.explain("", cause.Detail).Detail)
}

// verifyRollback waits for the restored workload to be healthy.
func (v *visit) verifyRollback(ctx context.Context) error {
	b := v.Batch
	var warnings []workload.Warning
	if b.Phase != verifying {
		b.enter(verifying, v.lease.Now())
	}
	if failure := v.disown(ctx); failure != nil {
		return v.rollbackBlocked(ctx, failure)
	}
	if b.Gate.Enabled && !b.WasUnhealthy {
		health, failure := v.look(ctx, false)
		switch {
		case failure != nil:
			return v.rollbackBlocked(ctx, failure)
		case health.Status == platform.Healthy || health.Status == platform.Unobservable:
			warnings = health.Warnings
		case health.Status == platform.Unhealthy || v.rollbackOverdue():
			return v.rollbackIncomplete(ctx, "the edit was undone, but the workload is not healthy: "+health.Detail)
		default:
			if failure := v.unstick(ctx); failure != nil {
				return v.rollbackBlocked(ctx, failure)
			}
			return v.release(ctx, v.pollDelay(0), "health after the rollback: "+v.explain("", health.Detail).Detail)
		}
	}
	failure := v.retire(ctx)
	if failure != nil && failure.Retryable() && !v.rollbackOverdue() {
		return v.rollbackBlocked(ctx, failure)
	}
	v.warnOfRevision(failure)
	for _, c := range v.writers() {
		c.Warnings = append(c.Warnings, warnings...)
	}
	return v.rolledBack(ctx)
}

func (v *visit) warnOfRevision(failure *platform.Error) {
	for _, c := range v.writers() {
		if failure != nil {
			c.Warnings = append(c.Warnings, workload.Warning{Code: "revision_left_active",
				Detail: "the revision with this change was not deactivated: " + v.explain("", failure.Detail).Detail})
		}
	}
}

// unstick helps a workload that has had a moment to recover by itself.
func (v *visit) unstick(ctx context.Context) *platform.Error {
	if v.elapsed(v.Batch.Since) < unstickAfter || v.lease.Target.Held() {
		return nil
	}
	did, err := v.live.Unstick(ctx)
	if did != "" {
		v.note(store.EventRollbackUnstuck, nil)
		v.events[len(v.events)-1].Reason = did
	}
	return platform.AsError(err)
}

// retire switches off the revision that the batch made, where the platform does not.
func (v *visit) retire(ctx context.Context) *platform.Error {
	b := v.Batch
	if v.live == nil || b.Revision == b.PreviousRevision {
		return nil
	}
	if v.lease.Target.Held() {
		return &platform.Error{Class: platform.Denied, Detail: "writing is paused"}
	}
	retired, err := v.live.Retire(ctx, b.Revision)
	if retired {
		v.note(store.EventRevisionRetired, nil)
		v.events[len(v.events)-1].Revision = b.Revision
	}
	return platform.AsError(err)
}

// rolledBack gives the verdict to a change that was alone. Otherwise the
// members go back to the queue, and closeBatch ends those that were cancelled.
func (v *visit) rolledBack(ctx context.Context) error {
	cancelled := slices.ContainsFunc(v.members, func(c *store.Change) bool { return c.CancelledBy != "" })
	if cause := v.Batch.Undo.Cause; !cancelled && !v.split() && !v.Batch.Undo.Shared {
		for _, c := range v.writers() {
			c.Applied, c.Error = false, &cause
			v.move(c, store.RolledBack)
		}
	}
	return v.closeAndRelease(ctx)
}

// rollbackIncomplete gives up, so that the queue moves on and a repair can land.
func (v *visit) rollbackIncomplete(ctx context.Context, why string) error {
	failure := v.explain(store.CodeRollbackIncomplete, why)
	failure.Detail = fmt.Sprintf("the rollback did not finish: %s (It began because: %s)", failure.Detail, v.Batch.Undo.Cause.Detail)
	v.warnOfRevision(v.retire(ctx))
	v.note(store.EventRollbackIncomplete, &failure)
	return v.leaveInPlace(ctx, failure)
}
