package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store/db"
)

// ErrLeaseLost means that another worker has claimed the target since.
var ErrLeaseLost = errors.New("the lease on the target is lost")

// A Lease is one worker's turn at a target. Once another has claimed the
// target, nothing more can be recorded under it.
type Lease struct {
	Target change.Target
	// Progress is what the last Commit saved.
	Progress []byte

	store     *Store
	epoch     int64
	length    time.Duration
	claimedAt time.Time // on the database's clock
	localAt   time.Time
	// endedSeq is the last place of a change that has ended in effect.
	endedSeq int64
	// states are those that its changes have in the database.
	states map[string]change.State
}

// Claim leases up to limit targets that are due, longest due first.
func (s *Store) Claim(ctx context.Context, limit int32, length time.Duration) (leases []*Lease, err error) {
	rows, err := s.q.Claim(ctx, length.Seconds(), fmt.Sprint(format), limit)
	for _, row := range rows {
		leases = append(leases, &Lease{Target: targetUnder(row.Target, row.AllPaused), Progress: row.Target.Progress,
			store: s, epoch: row.Target.Epoch, endedSeq: max(row.Target.KnownSeq, row.Target.EndedSeq), length: length, claimedAt: row.Now, localAt: time.Now()})
	}
	return leases, err
}

// Now returns the time on the database's clock, which all replicas share.
func (l *Lease) Now() time.Time { return l.claimedAt.Add(time.Since(l.localAt)) }

// Renew extends the lease to its full length.
func (l *Lease) Renew(ctx context.Context) error {
	renewed, err := l.store.q.Renew(ctx, l.length.Seconds(), l.Target.ID, l.epoch)
	if err == nil && renewed == 0 {
		return ErrLeaseLost
	}
	return err
}

// Changes returns, in order, the target's changes that are running, the urgent ones that are queued and, if asked, the head of its queue.
func (l *Lease) Changes(ctx context.Context, head bool) (changes []*change.Change, err error) {
	var running, queued, urgent []db.Change
	q, t := l.store.q, l.Target
	if t.Writing {
		running, err = runningChanges(ctx, q, t.ID)
	}
	if err == nil && head && t.Unfinished > len(running) {
		queued, err = queuedChanges(ctx, q, t.ID, change.MaxBatch)
	}
	if err == nil && t.Unfinished > len(running)+len(queued) {
		urgent, err = q.UrgentChanges(ctx, t.ID, change.MaxBatch, maxLoadBytes)
	}
	if err != nil {
		return nil, err
	}
	rows := slices.SortedFunc(slices.Values(slices.Concat(running, queued, urgent)), func(a, b db.Change) int { return cmp.Compare(a.Seq, b.Seq) })
	changes, err = l.store.load(ctx, q, slices.CompactFunc(rows, func(a, b db.Change) bool { return a.ID == b.ID }))
	l.states = statesOf(changes...)
	return changes, err
}

func runningChanges(ctx context.Context, q *db.Queries, targetID string) ([]db.Change, error) {
	return q.UnfinishedChanges(ctx, db.UnfinishedChangesParams{TargetID: targetID, RowLimit: QueueCapacity})
}

func queuedChanges(ctx context.Context, q *db.Queries, targetID string, limit int32) ([]db.Change, error) {
	return q.UnfinishedChanges(ctx, db.UnfinishedChangesParams{TargetID: targetID, Queued: true, RowLimit: limit, MaxBytes: maxLoadBytes})
}

// A Step is what a worker has to record, all or nothing.
type Step struct {
	Progress []byte
	Notes    remote.Notes
	Newest   remote.Watermark
	// Yields has any change that arrives bring the next visit forward.
	Writing, Undoing, Yields bool
	WaitingFor               string
	// Changes came from the lease, and have a new state or outcome.
	Changes []*change.Change
	Events  []change.Event
	// Sends marks the step before a write: it renews the lease, and is refused
	// during a pause. Any other ends the lease, and the target is due again after
	// Wait if it has unfinished changes.
	Sends bool
	Wait  time.Duration
}

// Commit records a step in one round trip, since a write may be waiting for it. It fails with ErrLeaseLost or ErrChanged rather than overwrite anyone.
func (l *Lease) Commit(ctx context.Context, step Step) (err error) {
	params := db.SaveProgressParams{ID: l.Target.ID, Progress: step.Progress, Memo: step.Notes, Writing: step.Writing, Undoing: step.Undoing, WaitingFor: step.WaitingFor,
		Newest: nanoseconds(step.Newest.Modified), NewestAt: step.Newest.At, Yields: step.Yields, Leased: step.Sends, Seconds: step.Wait.Seconds()}
	if step.Sends {
		params.Seconds = l.length.Seconds()
	}
	for _, c := range step.Changes {
		if c.State.Done() {
			params.Finished++
		}
	}
	if params.EndedSeq, err = renumber(ctx, l.store.q, step.Changes, l.endedSeq); err != nil { // a place that goes unused does no harm
		return err
	}
	err = l.store.sendTogether(ctx, func(q *db.Queries) error {
		return errors.Join(q.Fence(ctx, db.FenceParams{ID: l.Target.ID, Epoch: l.epoch, Format: fmt.Sprint(format), Sends: step.Sends}),
			l.store.update(ctx, q, l.Target.ID, step.Changes, l.states, step.Events...), q.SaveProgress(ctx, params))
	})
	if err != nil {
		return err
	}
	l.Progress, l.Target.Notes, l.Target.Writing, l.Target.Undoing, l.endedSeq = step.Progress, step.Notes, step.Writing, step.Undoing, params.EndedSeq
	maps.Copy(l.states, statesOf(step.Changes...))
	return nil
}

// maxFailedVisits is how many may fail in a row before the changes at hand are given up.
const maxFailedVisits = 6

// Failed counts a visit that has failed through a fault of Amend's own. When too many have, it fails the changes
// at hand and returns them. If even that cannot be done, the target waits for an operator.
func (l *Lease) Failed(ctx context.Context) ([]*change.Change, error) {
	failures, err := l.store.q.CountFailure(ctx, db.CountFailureParams{ID: l.Target.ID, Epoch: l.epoch, Most: maxFailedVisits, WaitingFor: "a fault in Amend itself; see its log"})
	if err != nil || failures < maxFailedVisits {
		return nil, err
	}
	failure := change.Failure{Code: "internal_error", Detail: "Amend kept failing on this change, and gave it up; see its log. If it had been written, it may be in place"}
	return l.store.abandon(ctx, l.Target.Event(change.EventWriteAbandoned).By(change.System, failure.Detail), failure, true)
}

// QueueStats returns the number of unfinished changes and the age of the oldest.
func (s *Store) QueueStats(ctx context.Context) (depth int64, oldest time.Duration, err error) {
	row, err := s.q.QueueStats(ctx)
	return row.Depth, time.Duration(row.OldestSeconds * float64(time.Second)), err
}
