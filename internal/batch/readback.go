package batch

import (
	"fmt"
	"strings"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

const (
	codeUnhealthy       = "unhealthy"
	codeTimeout         = "health_timeout"
	codeOverwritten     = "overwritten"
	codeOperationFailed = "operation_failed"
	codeMadeWay         = "made_way"
)

// verify looks at the target after the batch's operation has ended.
func (d *decider) verify() Action {
	if failure := d.unsettled(); d.given.Read.Listed && d.given.Read.Snapshot == nil {
		return Wait{Length: failure.RetryAfter, WaitingFor: failure.Detail}
	} else if failure != nil {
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
		c.Applied, c.Unverified = len(c.Edits) > 0, true
		d.fail(c, change.Failure{Code: cause.Code, Detail: "the change could not be verified, and may be in place: " + cause.Detail})
	}
	return d.close()
}

// checkReadBack holds the batch against a settled read: first its values, then its health.
func (d *decider) checkReadBack() Action {
	b, missing := d.Batch, d.missing()
	switch {
	case d.dropCancelled():
		return d.beginRollback(change.Failure{Code: change.CodeCancelled, Detail: "a change in the write was cancelled"})
	case d.wentBack():
		return d.failOrRollBack(d.retreatCause())
	case b.Intent.Writes && d.live.Failed && !b.Operation.Confirmed && (!b.Result.Seen || d.templateHash(d.live.Workload) == b.Intent.TemplateHash):
		return d.failOrRollBack(change.Failure{Code: codeOperationFailed, Detail: "the platform shows its last write as failed, so what it lists may not be running."})
	case !b.Intent.Writes && !b.Result.Seen && d.live.Failed:
		return d.failOrRollBack(change.Failure{Code: codeUnhealthy, Detail: "the platform shows its last write as failed, so what it lists may not be running. To try that write again, change any variable."})
	}
	return d.dropLost(missing)
}

// dropLost fails the members of which the target holds nothing, and judges the rest.
func (d *decider) dropLost(missing []workload.Edit) Action {
	b := d.Batch
	if d.live.Shared && b.Spread.Started > 0 && len(missing) > 0 { // some readers run what the target no longer has
		switch {
		case b.Gate.Rollback:
			return d.beginRollback(d.loss(missing))
		case d.facts.Restarts == nil:
			return d.restartReaders(false)
		case d.tally().unwritten:
			return awaitRestart(d.tally().unfinished)
		}
	}
	for _, c := range d.writers() {
		if lost := among(c.Standing(), missing); len(lost) == len(c.Standing()) {
			c.Applied, b.Result.Lost, d.UndoneAt = false, true, d.facts.Now.Add(wakePatience) // it serves until what has replaced it is up
			d.fail(c, d.loss(lost))
		}
	}
	return d.judge()
}

// judge holds the members that are in place to whichever gate the target has.
func (d *decider) judge() Action {
	b := d.Batch
	switch {
	case len(d.members) == 0 || b.Intent.Writes && len(d.writers()) == 0:
		return d.close()
	case !b.Gate.Enabled && (len(b.Spread.Names) == 0 || !b.Intent.Writes):
		return d.pass(nil)
	case !b.Result.Seen:
		d.markSeen()
	}
	if d.noteSecrets(); d.live.Shared {
		return d.gateOnReaders()
	} else if b.Spread.Started > 0 && !b.Spread.Restarted || !b.Gate.Enabled {
		return d.pass(nil)
	}
	return d.gate()
}

func (d *decider) markSeen() {
	d.Batch.Result.Seen, d.Blocked.Since = true, time.Time{}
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

// loss describes edits that the target does not hold.
func (d *decider) loss(lost []workload.Edit) change.Failure {
	var keys []string
	untouched := !d.Batch.Result.Seen
	for _, e := range lost {
		keys = append(keys, e.Key.String())
		untouched = untouched && workload.Equivalent(d.live.Workload.Get(e.Key), e.Old())
	}
	if carried := d.carried(lost); carried != "" {
		return change.Failure{Code: codeOverwritten, Detail: carried}
	} else if untouched {
		return change.Failure{Code: "not_applied", Detail: fmt.Sprintf(
			"reading back does not show the edit to %s; the platform ignored it, or an outside write crossed it", strings.Join(keys, ", "))}
	}
	return change.Failure{Code: codeOverwritten, Detail: "a write from outside Amend has replaced the edit to " + strings.Join(keys, ", ")}
}
