package batch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

const (
	codeUnhealthy       = "unhealthy"
	codeOperationFailed = "operation_failed"
)

// verify looks at the target after the batch's operation has ended.
func (d *decider) verify() Action {
	if failure := d.unsettled(); failure != nil {
		return d.handleReadError(failure)
	}
	return d.checkReadBack()
}

// handleReadError waits for a target that cannot be read back. Nothing says that the
// edits are bad, and they could not be undone anyway, so they stay.
func (d *decider) handleReadError(cause *remote.Error) Action {
	if !d.blockedTooLong() && cause.Retryable() {
		return d.backOff(cause, cause.Detail)
	}
	for _, c := range d.members {
		c.Applied, c.Unverified = len(c.Edits) > 0 && (c.Applied || d.Batch.Operation.Confirmed), true
		d.fail(c, change.Failure{Code: cause.Code, Detail: "the change could not be verified, and may be in place: " + cause.Detail})
	}
	return d.close()
}

// checkReadBack holds the batch against a settled read: first its values, then its health.
func (d *decider) checkReadBack() Action {
	b := d.Batch
	d.Blocked.Since = time.Time{}
	missing := slices.DeleteFunc(d.netEdits(), d.live.Workload.Holds)
	switch {
	case d.dropCancelled():
		return d.beginRollback(change.Failure{Code: change.CodeCancelled, Detail: "a change in the write was cancelled"})
	case !b.Result.Seen && len(missing) > 0 && d.mayBeStale():
		return d.lookAgain(0, "the platform to show the write")
	case !b.Result.Seen && d.live.Failed && !b.Operation.Confirmed:
		return d.failOrRollBack(change.Failure{Code: codeOperationFailed, Detail: "the platform shows its last write as failed, so what it lists may not be running."})
	}
	for _, c := range d.writers() {
		if lost := among(c.Edits, missing); len(lost) == len(c.Edits) {
			c.Applied = false
			d.fail(c, d.loss(lost))
		}
	}
	if len(d.members) == 0 || b.Intent.Writes && len(d.writers()) == 0 {
		return d.close()
	}
	switch ask, failure := d.releaseFields(); {
	case ask != nil && !d.facts.Target.WritingPaused(): // the watch goes on in a pause, and only its end waits
		return ask
	case failure != nil:
		return d.handleReadError(failure)
	case !b.Gate.Enabled:
		return d.pass(nil)
	case !b.Result.Seen:
		d.markSeen()
	}
	return d.gate()
}

func (d *decider) markSeen() {
	d.Batch.Result.Seen = true
	for _, c := range d.members {
		c.Applied, c.Revision = len(c.Edits) > 0, d.live.Revision
		d.move(c, change.Verifying)
	}
	if d.Batch.Intent.Writes {
		d.log(change.EventWriteVerifying, nil)
	}
}

// identifyRevision notes the revision that the batch's write has made. If an
// outside write has come since, that cannot be told, and it stays unknown.
func (d *decider) identifyRevision() {
	if made, intent := &d.Batch.Result.Revision, d.Batch.Intent; d.wasRead && (*made == "" || *made == intent.PreviousRevision) {
		if *made = ""; d.live.Revision == intent.PreviousRevision || d.templateHash(d.live.Workload) == intent.TemplateHash {
			*made = d.live.Revision
		}
	}
}

// releaseFields gives up the claims that are left by the batch's rollback, or by the reverts in it.
func (d *decider) releaseFields() (ask Action, _ *remote.Error) {
	var keys []workload.Key
	for _, c := range d.members {
		if d.Undoing() {
			for _, e := range c.Edits {
				keys = append(keys, e.Key)
			}
		} else if c.Reverts != "" && c.Error == nil {
			for _, op := range c.Operations { // even one that was already so
				keys = append(keys, op.Key)
			}
		}
	}
	if keys == nil {
		return nil, nil
	}
	return d.clean(remote.Cleanup{Kind: remote.ReleaseFields, Keys: keys})
}

// loss describes edits that the target does not hold.
func (d *decider) loss(lost []workload.Edit) change.Failure {
	var keys []string
	untouched := !d.Batch.Result.Seen
	for _, e := range lost {
		keys = append(keys, e.Key.String())
		untouched = untouched && workload.Equivalent(d.live.Workload.Get(e.Key), e.Old())
	}
	if untouched {
		return change.Failure{Code: "not_applied", Detail: fmt.Sprintf(
			"reading back does not show the edit to %s; the platform ignored it, or an outside write crossed it", strings.Join(keys, ", "))}
	}
	return change.Failure{Code: "overwritten", Detail: "a write from outside Amend has replaced the edit to " + strings.Join(keys, ", ")}
}

// pass ends a batch that is in place and healthy.
func (d *decider) pass(warnings []workload.Warning) Action {
	if ask, _ := d.releaseFields(); ask != nil {
		return ask
	}
	net := d.netEdits()
	missing := slices.DeleteFunc(slices.Clone(net), d.live.Workload.Holds)
	for _, c := range d.members {
		if c.Error != nil {
			d.refuse(c)
			continue
		}
		lost := among(c.Edits, missing)
		if len(c.Edits) == 0 {
			lost = d.noLongerSo(c, net, missing)
		}
		c.Applied, c.Revision, c.Warnings = len(lost) == 0 || len(c.Edits) > 0, d.live.Revision, append(c.Warnings, warnings...)
		if len(lost) > 0 {
			d.fail(c, d.loss(lost))
		} else {
			d.move(c, change.Succeeded)
		}
	}
	return d.close()
}

// noLongerSo returns what a change that had nothing to do would have to do now,
// leaving aside what other members have rightly changed since.
func (d *decider) noLongerSo(c *change.Change, net, missing []workload.Edit) []workload.Edit {
	result, _ := workload.Apply(d.live.Workload, workload.Unconditional(c.Operations))
	return slices.DeleteFunc(result.Edits(), func(e workload.Edit) bool {
		one := []workload.Edit{e}
		return len(among(one, net)) > 0 && len(among(one, missing)) == 0
	})
}
