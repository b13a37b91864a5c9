package batch

import (
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

const (
	// maxCleanupTries bounds a clean-up, which no verdict depends on, to some seconds.
	maxCleanupTries = 6
	// unblockAfter is the moment that a workload gets to recover by itself.
	unblockAfter = 3 * time.Second
)

// clean asks for a clean-up that the workload can need, or waits to try it again. Otherwise it returns how that went.
func (d *decider) clean(c remote.Cleanup) (next Action, _ *remote.Error) {
	done, b := d.facts.Cleaned[c.Kind], d.Batch
	switch {
	case !slices.Contains(d.live.Cleanups, c.Kind):
		return nil, nil
	case done == nil:
		return Clean{Cleanup: c, Input: d.reviewInput()}, nil
	case done.Err != nil && (done.Err.Retryable() || isDenial(done.Err)) && b.CleanupFailures+1 < maxCleanupTries:
		b.CleanupFailures++
		return Wait{Length: max(125*time.Millisecond<<b.CleanupFailures, done.Err.RetryAfter), WaitingFor: "a clean-up: " + done.Err.Detail}, nil
	}
	return nil, done.Err
}

// logCleanups logs what has been done, whatever is decided now.
func (d *decider) logCleanups() {
	if done := d.facts.Cleaned[remote.Unblock]; done != nil && done.Value != "" {
		d.log(change.EventRollbackUnstuck, nil).Reason = done.Value
	}
	if done := d.facts.Cleaned[remote.Deactivate]; done != nil {
		for revision := range strings.FieldsSeq(done.Value) {
			d.log(change.EventRevisionRetired, nil).Revision = revision
		}
	}
}

func (d *decider) unblock() (next Action, _ *remote.Error) {
	if d.since(d.Batch.Since) < unblockAfter {
		return nil, nil
	}
	return d.clean(remote.Cleanup{Kind: remote.Unblock})
}

// cleanUp does what a batch leaves to be done as it ends, and warns of what cannot be. It returns nil when it has finished.
func (d *decider) cleanUp(deactivate []string) Action {
	var warnings []workload.Warning
	if keys := d.unwantedClaims(); keys != nil {
		if next, failure := d.clean(remote.Cleanup{Kind: remote.ReleaseFields, Keys: keys}); next != nil {
			return next
		} else if failure != nil {
			warnings = append(warnings, workload.Warning{Code: "fields_not_released", Detail: "Amend is still recorded as the manager of the restored fields: " + failure.Detail})
		}
	}
	if deactivate != nil {
		if next, failure := d.clean(remote.Cleanup{Kind: remote.Deactivate, Revisions: deactivate}); next != nil {
			return next
		} else if failure != nil {
			warnings = append(warnings, workload.Warning{Code: "revision_left_active", Detail: "a revision that is no longer wanted was not deactivated: " + failure.Detail})
		}
	}
	d.warn(warnings...)
	return nil
}

// unwantedClaims returns the fields that were last written by the batch's rollback, or by the reverts in it.
func (d *decider) unwantedClaims() (keys []workload.Key) {
	for _, c := range d.members {
		if d.Undoing() && d.Batch.Undo.Restored {
			for _, e := range c.Standing() {
				keys = append(keys, e.Key)
			}
		} else if !d.Undoing() && c.Reverts != "" && c.Error == nil {
			for _, op := range c.Operations { // even one that was already so
				keys = append(keys, op.Key)
			}
		}
	}
	return keys
}

// replacedRevisions returns the revision that ran before the batch, if a policy wants it switched off and its successor has been watched.
func (d *decider) replacedRevisions() []string {
	if b := d.Batch; d.wasRead && d.facts.Read.Input.DeactivateReplaced && b.Gate.Enabled && b.Intent.Writes && b.Intent.PreviousRevision != d.live.Revision {
		return []string{b.Intent.PreviousRevision}
	}
	return nil
}

// failedRevisions returns those that a rollback leaves with its edits.
func (d *decider) failedRevisions() []string {
	if b := d.Batch; b.Result.Revision != b.Intent.PreviousRevision {
		return append(slices.Clip(b.Undo.JoinedRevisions), b.Result.Revision)
	}
	return nil
}
