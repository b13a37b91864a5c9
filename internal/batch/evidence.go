package batch

import (
	"time"

	"github.com/amend/amend/internal/remote"
)

// These are how long evidence is waited for: before an undoing write, after one, and when the failure is kept.
const beforeWritePatience, afterWritePatience, keptPatience = 600 * time.Millisecond, 2 * time.Second, 5 * time.Second

// slowOperation is under the shortest that ARM was recorded to take. Such a write leaves the failed replicas for long enough to be read.
const slowOperation = 5 * time.Second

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
	if !d.Undoing() || !d.wasRead {
		return nil
	}
	need, _ := remote.NeedFor(d.live, d.operations())
	if revision := d.Batch.Undo.Unexplained; revision == "" || revision != d.live.Revision || need.Values && !d.facts.Read.Opened {
		return nil
	}
	return Gather{ChangeIDs: idsOf(d.writers()), Patience: afterWritePatience}
}

// takeLateEvidence passes on the warnings of that search, and sees that there is no second.
func (d *decider) takeLateEvidence() {
	if d.Undoing() && d.facts.Gathered != nil {
		d.Batch.Undo.Unexplained = ""
		d.warn(d.facts.Gathered.Value...)
	}
}
