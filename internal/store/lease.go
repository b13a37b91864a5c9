package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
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
	// states are those that its changes have in the database.
	states map[string]change.State
}

// Claim leases up to limit targets that are due, longest due first.
func (s *Store) Claim(ctx context.Context, limit int32, length time.Duration) (leases []*Lease, err error) {
	rows, err := s.q.Claim(ctx, length.Seconds(), fmt.Sprint(format), limit)
	for _, row := range rows {
		leases = append(leases, &Lease{Target: targetUnder(row.Target, row.AllPaused), Progress: row.Target.Progress,
			store: s, epoch: row.Target.Epoch, length: length, claimedAt: row.Now, localAt: time.Now()})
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

// Changes returns, in order, those of the target's open batch or, if it has none, the head of its queue.
func (l *Lease) Changes(ctx context.Context) (changes []*change.Change, err error) {
	rows, err := l.store.q.UnfinishedChanges(ctx, l.Target.ID, !l.Target.Writing, change.MaxBatch)
	if err == nil {
		changes, err = l.store.load(ctx, l.store.q, withinBudget(rows))
	}
	l.states = statesOf(changes...)
	return changes, err
}

// A Step is what a worker has to record, all or nothing.
type Step struct {
	Progress         []byte
	Notes            remote.Notes
	Writing, Undoing bool
	WaitingFor       string
	// Changes came from the lease, and have a new state or outcome.
	Changes []*change.Change
	Events  []change.Event
	// Sends marks the step before a write: it renews the lease, and is refused
	// during a pause. Any other ends the lease, and the target is due again after
	// Wait if it has unfinished changes.
	Sends bool
	Wait  time.Duration
}

// Commit records a step, and reports whether the target will be due again. It
// fails with ErrLeaseLost or ErrChanged rather than overwrite anyone.
func (l *Lease) Commit(ctx context.Context, step Step) (due bool, err error) {
	params := db.SaveProgressParams{ID: l.Target.ID, Progress: step.Progress, Memo: step.Notes, Writing: step.Writing, Undoing: step.Undoing, WaitingFor: step.WaitingFor,
		Leased: step.Sends, Seconds: step.Wait.Seconds()}
	if step.Sends {
		params.Seconds = l.length.Seconds()
	}
	err = l.store.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		switch held, err := q.Fence(ctx, l.Target.ID, l.epoch); {
		case errors.Is(err, ErrNotFound):
			return ErrLeaseLost
		case err != nil:
			return err
		case held && step.Sends:
			return ErrChanged
		}
		if err := l.store.update(ctx, q, l.Target.ID, step.Changes, l.states, step.Events...); err != nil {
			return err
		}
		for _, c := range step.Changes {
			if c.State.Done() {
				params.Finished++
			}
		}
		dueAt, err := q.SaveProgress(ctx, params)
		due = dueAt != nil
		return err
	})
	if err != nil {
		return false, err
	}
	l.Progress, l.Target.Notes, l.Target.Writing, l.Target.Undoing = step.Progress, step.Notes, step.Writing, step.Undoing
	maps.Copy(l.states, statesOf(step.Changes...))
	return due, nil
}

// QueueStats returns the number of unfinished changes and the age of the oldest.
func (s *Store) QueueStats(ctx context.Context) (depth int64, oldest time.Duration, err error) {
	row, err := s.q.QueueStats(ctx)
	return row.Depth, time.Duration(row.OldestSeconds * float64(time.Second)), err
}
