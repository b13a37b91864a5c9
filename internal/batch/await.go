package batch

import (
	"cmp"
	"fmt"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
)

// maxPollFailures is how often a poll may go wrong before reading takes its place.
const maxPollFailures = 3

// await follows the batch's operation, or its rollback's, for one step.
func (d *decider) await() Action {
	op, overdue := &d.Batch.Operation, d.operationOverdue()
	if d.facts.Polled == nil && d.facts.Scarce && !d.Undoing() && !overdue {
		if next := d.readInsteadOfPoll(); next != nil {
			return next
		}
	}
	if d.facts.Polled == nil && op.Address != "" {
		return Poll{Address: op.Address}
	}
	progress, again := d.polled()
	switch {
	case !progress.Done && op.Address != "" && !overdue:
		return again
	case d.facts.Loaded == nil:
		return Load{}
	case d.Undoing() && progress.Failure == "":
		d.enter(Verifying)
		return d.rollBack()
	case d.facts.Read == nil || d.facts.Polled != nil && d.facts.Read.Began.Before(d.facts.Polled.At):
		return Read{}
	}
	return d.operationEnded(progress, again)
}

// operationEnded goes by the poll and the read. Without an operation to poll, the resource's own state tells when it has ended.
func (d *decider) operationEnded(progress remote.Progress, again Wait) Action {
	b, unread := d.Batch, d.unsettled()
	waiting := unread != nil && unread.Retryable()
	if progress.Failure != "" && (!d.wasRead || d.editsSecrets() && !d.facts.Read.Opened) { // it cannot be scrubbed without a read that shows the target's secrets
		if waiting && !d.blockedTooLong() {
			return again.atLeast(unread.RetryAfter)
		}
		progress.Failure = "the platform's operation failed; its own log has the reason"
	}
	switch {
	case progress.Failure != "" && d.Undoing():
		b.Undo.LastFailure = progress.Failure
		d.enter(Sending)
		return Wait{Length: settleTime, WaitingFor: "another try at the rollback"}
	case progress.Failure != "":
		return d.failOrRollBack(change.Failure{Code: codeOperationFailed, Detail: progress.Failure})
	case progress.Done || b.Operation.Confirmed || !waiting:
	case !d.operationOverdue():
		return again.atLeast(unread.RetryAfter)
	case d.live.Busy && d.templateHash(d.live.Workload) == b.Intent.TemplateHash: // otherwise what is in the way may be anyone's
		return d.failOrRollBack(change.Failure{Code: "operation_timeout", Detail: fmt.Sprintf("the platform had not finished the write after %s.", d.limits.WriteTimeout)})
	}
	b.Operation.Slow = progress.Done && d.tookLong()
	b.Operation.Address, b.Operation.Confirmed = "", b.Operation.Confirmed || progress.Done
	d.enter(Verifying)
	return d.verify()
}

// polled takes in the answer to a poll, if there was one, and says how long to wait if the operation goes on.
// An operation that cannot be polled is forgotten.
func (d *decider) polled() (remote.Progress, Wait) {
	op, answer := &d.Batch.Operation, cmp.Or(d.facts.Polled, &Answer[remote.Progress]{})
	if answer.Err == nil {
		op.Address, op.PollFailures = answer.Value.Operation, 0
		return answer.Value, d.lookAgain(max(answer.Value.RetryAfter, d.leastPollDelay()), d.awaited())
	}
	if answer.Err.Code != remote.CodeThrottled {
		op.PollFailures++
	}
	if !answer.Err.Retryable() || op.PollFailures >= maxPollFailures {
		op.Address = ""
	}
	return remote.Progress{}, d.lookAgain(0, d.awaited()).atLeast(answer.Err.RetryAfter)
}
