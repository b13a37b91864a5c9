package batch

import (
	"time"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// These are how long evidence is waited for: before an undoing write, after one, and when the failure is kept.
const beforeWritePatience, afterWritePatience, keptPatience = 600 * time.Millisecond, 2 * time.Second, 5 * time.Second

// slowOperation is under the shortest that ARM was recorded to take. Such a write is assumed to leave the failed replicas for its first seconds.
const slowOperation = 5 * time.Second

// tookLong reports whether the batch's write, which has just ended, was a slow operation.
func (d *decider) tookLong() bool {
	op := d.stored.Batch.Operation
	return op.Address != "" && d.since(op.AcceptedAt) > slowOperation
}

// gather asks for the workload's own words, while the replicas that failed are still there. A batch that will be halved has no verdict to explain.
// If they can wait until the undoing write has left, it returns the revision to ask about then.
func (d *decider) gather(kept bool) (_ Action, unexplained string) {
	switch {
	case d.facts.Gathered != nil:
		d.warn(d.facts.Gathered.Value...)
	case kept:
		return Gather{ChangeIDs: idsOf(d.members), Patience: keptPatience}, ""
	case len(d.writers()) != 1:
	case d.Batch.Operation.Slow && d.unsettled() == nil:
		return nil, d.live.Revision
	default:
		return Gather{ChangeIDs: idsOf(d.writers()), Patience: beforeWritePatience}, ""
	}
	return nil, ""
}

// gatherLate asks for the evidence that a rollback has put off, if this visit's read can give it and scrub it. Otherwise it returns nil.
func (d *decider) gatherLate() Action {
	if !d.Undoing() || !d.wasRead || d.Batch.Undo.Unexplained == "" {
		return nil
	} else if need, _ := remote.NeedFor(d.live, d.operations()); need.Values && !d.facts.Read.Opened {
		return nil
	}
	patience := beforeWritePatience
	if sent := d.facts.Sent; sent != nil && sent.Err == nil {
		patience = afterWritePatience
	}
	return Gather{ChangeIDs: idsOf(d.writers()), Patience: patience}
}

// takeLateEvidence passes on the warnings of that search, or says that it is too late for one.
func (d *decider) takeLateEvidence() {
	switch {
	case !d.Undoing() || d.Batch.Undo.Unexplained == "":
		return
	case d.facts.Gathered != nil:
		d.warn(d.facts.Gathered.Value...)
	case d.wasRead && d.live.Revision != d.Batch.Undo.Unexplained:
		d.warn(workload.Warning{Code: remote.CodeEvidenceNotRead, Detail: "revision " + d.Batch.Undo.Unexplained + " was replaced before its logs and events could be read"})
	default:
		return
	}
	d.Batch.Undo.Unexplained = ""
}
