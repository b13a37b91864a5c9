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
	// maxReadAge is how long after its read began a write may leave. Where there
	// is no ETag, this and the platform's refusal to run two operations at once
	// are all that protect an outside edit.
	maxReadAge = 2 * time.Second
	// After lateWrites in a row have missed that, the platform is just slow, and
	// slowReadAge applies. The shortest recorded operation took 7 s.
	lateWrites, slowReadAge = 3, 5 * time.Second
)

// send has the intent committed, and then written once.
func (d *decider) send(desired workload.Workload) Action {
	if read := d.facts.Read; !read.Again && !d.live.ReadsAgain() && d.since(read.Began) > maxReadAge/2 { // as when recording it took long
		return Read{}
	}
	d.enter(Sending)
	d.log(change.EventWriteStarted, nil)
	write := Write{Desired: desired, MaxAge: maxReadAge, WaitingFor: d.awaited()}
	if d.live.ReadsAgain() {
		write.MaxAge = 0
	} else if d.Blocked.LateWrites >= lateWrites {
		write.MaxAge = slowReadAge
	}
	return write
}

func (d *decider) awaited() string {
	if d.Undoing() {
		return "the platform to finish the rollback"
	}
	return "the platform to finish the write"
}

// afterWrite takes the platform's answer to the batch's write, or to its rollback's.
func (d *decider) afterWrite() Action {
	b, progress, failure := d.Batch, d.facts.Sent.Value, d.facts.Sent.Err
	if d.Blocked.LateWrites++; failure == nil || failure.Code != remote.CodeLate {
		d.Blocked.LateWrites = 0
	}
	if progress.Crossed {
		d.noteCrossing()
	}
	if failure != nil {
		d.log(change.EventWriteFailed, &change.Failure{Code: failure.Code, Detail: failure.Detail}).CorrelationID = failure.CorrelationID
		return d.writeFailed(failure)
	}
	if d.log(change.EventWriteAccepted, nil).CorrelationID = progress.CorrelationID; d.Undoing() {
		b.Undo.Writes, b.Intent.SentAt = b.Undo.Writes+1, b.Since
	}
	if !d.live.Modified.IsZero() && !d.onlyRestartsInPlace() { // from now on, the read that it was made from is stale
		d.Newest = d.Newest.With(d.live.Modified.Add(time.Nanosecond), d.facts.Now)
	}
	d.enter(Awaiting)
	d.Blocked.Since, b.Operation = time.Time{}, Operation{AcceptedAt: b.Since, Address: progress.Operation, Confirmed: progress.Done}
	if progress.Done { // a platform that answers when it is done has made its revision, if one was needed
		b.Intent.StaleRevision = ""
		return Wait{WaitingFor: d.awaited()}
	}
	return d.lookAgain(progress.RetryAfter, d.awaited())
}

func (d *decider) writeFailed(cause *remote.Error) Action {
	if d.Undoing() {
		if cause.Class != remote.Uncertain { // it has made no revision to wait for
			d.Batch.Intent.StaleRevision = ""
		}
		return d.rollbackBlocked(cause)
	} else if cause.Class != remote.Uncertain {
		d.Batch.Intent.SentAt = d.Batch.Intent.EarlierAt
	}
	switch {
	case !cause.Retryable() && d.Batch.Intent.Partly:
		return d.failInPart(cause.Detail)
	case !cause.Retryable() && d.mayPredateWrite():
		return d.awaitCertainty()
	case !cause.Retryable():
		if cause.Class == remote.Denied || !d.halve() {
			for _, c := range d.writers() {
				d.fail(c, change.Failure{Code: cause.Code, Detail: cause.Detail})
			}
		}
		return d.close()
	case cause.Class == remote.Transient && !d.Batch.Intent.Resent:
		// It certainly took no effect, so the next fold can take in newer changes too.
		members := d.members
		d.requeue()
		d.members = members
	}
	return d.writeBlocked(cause)
}

// writeBlocked backs off from a platform that stands in the way of the members'
// write, and fails those that have waited too long or cannot hope for better.
func (d *decider) writeBlocked(cause *remote.Error) Action {
	failure, overdue := change.Failure{Code: cause.Code, Detail: cause.Detail}, d.blockedTooLong()
	if d.Batch != nil && d.unsettled() == nil && (d.facts.Sent != nil || d.mayPredateWrite()) {
		return d.backOff(cause, cause.Detail) // a later read will tell whether it took effect
	} else if cause.Retryable() {
		failure.Detail = fmt.Sprintf("gave up after %s: %s", d.limits.WriteTimeout, failure.Detail)
	}
	unknown := d.Batch != nil && d.unsettled() != nil
	if unknown {
		failure.Detail += ". A write was sent and may have taken effect; read the target"
	}
	for _, c := range d.members {
		// A change in an open batch shares its fate. A queued one gets its own time.
		if !cause.Retryable() || overdue && (d.Batch != nil || d.since(c.ReadyAt) > d.limits.WriteTimeout) {
			c.Applied, c.Unverified = unknown && len(c.Edits) > 0, unknown
			d.fail(c, failure)
		}
	}
	if len(d.members) == 0 {
		return d.close()
	}
	return d.backOff(cause, cause.Detail)
}

// recover takes up a write whose outcome is unknown: its worker died, or got no
// clear answer. It goes by the committed intent, since a new fold would find
// nothing to do and so lose the values that were replaced.
//
// Sending the same edits again is harmless, unless that starts a second deployment. Anything else waits until a read can be trusted to lack them.
func (d *decider) recover() Action {
	overdue := !d.Blocked.Since.IsZero() && d.blockedTooLong()
	switch {
	case d.unsettled() != nil:
		return d.writeBlocked(d.unsettled())
	case d.landed() && d.unsent() != nil && !d.anyCancelled():
		return d.sendRest(overdue)
	case d.landed() || d.wentBack():
		if d.enter(Verifying); d.editsSecrets() && d.mayHideWrite() {
			return d.awaitCertainty()
		}
		return d.checkReadBack()
	case d.mayPredateWrite() && (overdue || d.anyCancelled() || d.facts.Loaded.Halted || d.live.Deploys || d.showsAnEdit()): // a list of secrets can be ahead of its read
		return d.awaitCertainty()
	case d.anyCancelled():
		return d.close()
	case d.facts.Target.WritingPaused():
		return d.waitForResume()
	case d.facts.Loaded.Halted: // back in the queue, its rollout takes it away
		d.requeue()
		return Wait{Length: maxPollDelay, WaitingFor: "its rollout, which is not running"}
	case overdue:
		return d.writeBlocked(errUnanswered)
	}
	return d.foldAndSend()
}

var errUnanswered = &remote.Error{Class: remote.Transient, Code: remote.CodeUnavailable, Detail: "the platform has not taken the write"}

func (d *decider) awaitCertainty() Action {
	return Wait{Length: min(maxPollDelay, d.limits.ReadLag), WaitingFor: "the platform to show whether the write took effect"}
}

// landed reports whether the latest read shows any edit of the batch's write. An
// outsider may have made the same one; but folding again on that guess would
// forget an edit that is in place, which is the worse mistake.
func (d *decider) landed() bool {
	if d.live.Version == d.Batch.Intent.Version && !d.live.InPlace { // there the settings are read after the version
		return false
	} else if !d.Batch.Intent.Restart.IsZero() && !d.live.InPlace && !d.lacksRestart() {
		return true
	}
	return d.showsAnEdit()
}

func (d *decider) showsAnEdit() bool {
	return slices.ContainsFunc(d.netEdits(), func(e workload.Edit) bool {
		return d.live.Workload.Holds(e) && !workload.Equivalent(e.Old(), e.After)
	})
}
