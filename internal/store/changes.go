package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/store/db"
)

// maxLoadBytes bounds the requests in a batch or a page, but for the last.
const maxLoadBytes = 2 << 20

// ErrChanged means that a change was cancelled, or its target paused, since it was read.
var ErrChanged = errors.New("a change has moved on since it was read")

// Change returns the change with that id.
func (s *Store) Change(ctx context.Context, id string) (change.Change, error) {
	c, err := s.getChange(ctx, s.q, id)
	return *cmp.Or(c, &change.Change{}), err
}

// lockChange reads a change under the lock on its target.
func (s *Store) lockChange(ctx context.Context, q *db.Queries, id string) (*change.Change, error) {
	if _, err := q.LockTargetOfChange(ctx, id); err != nil {
		return nil, err
	}
	return s.getChange(ctx, q, id)
}

func (s *Store) getChange(ctx context.Context, q *db.Queries, id string) (*change.Change, error) {
	row, err := q.GetChange(ctx, id)
	if err != nil {
		return nil, err
	}
	changes, err := s.load(ctx, q, []db.Change{row})
	if err != nil {
		return nil, err
	}
	return changes[0], nil
}

// update saves changes of one locked target, with events. Each that is now done
// gets its finish time and its last event. Each must still have the state that it was read with.
func (s *Store) update(ctx context.Context, q *db.Queries, targetID string, changes []*change.Change, was map[string]change.State, events ...change.Event) error {
	values := s.newSealer(targetID)
	params := db.UpdateChangesParams{Now: time.Now().UTC().Truncate(time.Microsecond)}
	var reverted, reverts []string
	for _, c := range changes {
		outcome, err := values.of(c.ID).seal(c.Outcome)
		if err != nil {
			return err
		}
		params.Ids, params.Outcomes = append(params.Ids, c.ID), append(params.Outcomes, string(outcome))
		params.Was, params.States = append(params.Was, string(was[c.ID])), append(params.States, string(c.State))
		params.Seqs = append(params.Seqs, c.Seq)
		params.Done, params.CancelledBy = append(params.Done, c.State.Done()), append(params.CancelledBy, c.CancelledBy)
		if c.State.Done() {
			c.FinishedAt, c.ExpiresAt = &params.Now, c.Expiry(params.Now)
			events = append(events, endEvents(c, values)...)
			if err := errors.Join(addTerms(ctx, q, c), noteManaged(ctx, q, c)); err != nil {
				return err
			}
		}
		if c.State == change.Succeeded && c.Reverts != "" && !c.Expires {
			reverted, reverts = append(reverted, c.Reverts), append(reverts, c.ID)
		}
		params.ExpiresAt = append(params.ExpiresAt, *cmp.Or(c.ExpiresAt, &time.Time{}))
	}
	if len(changes) > 0 {
		if err := q.UpdateChanges(ctx, params); err != nil {
			return err
		}
	}
	if reverted != nil {
		if err := q.DropExpiries(ctx, reverted, reverts); err != nil {
			return err
		}
	}
	if err := values.save(ctx, q); err != nil {
		return err
	}
	return insertEvents(ctx, q, events...)
}

// renumber gives a new place to each change that ends in effect after a later one has, as when an urgent
// one has passed it. What is known of a target goes by those places. It returns the last of them.
func renumber(ctx context.Context, q *db.Queries, changes []*change.Change, last int64) (_ int64, err error) {
	for _, c := range changes {
		if !c.State.Done() || !c.Applied && !c.Unverified {
			continue
		} else if c.Seq <= last {
			if c.Seq, err = q.TakePlace(ctx, c.Target.ID); err != nil {
				return last, err
			}
		}
		last = c.Seq
	}
	return last, nil
}

// load completes rows with their targets and their values.
func (s *Store) load(ctx context.Context, q *db.Queries, rows []db.Change) ([]*change.Change, error) {
	changes, docs, err := sealedChanges(ctx, q, rows)
	if err != nil {
		return nil, err
	}
	return changes, s.unseal(ctx, q, docs)
}

// sealedChanges completes rows with their targets, and returns the documents that fill the rest in.
// The targets are read after the changes, so their marks cover them.
func sealedChanges(ctx context.Context, q *db.Queries, rows []db.Change) (changes []*change.Change, docs []sealed, _ error) {
	if len(rows) == 0 {
		return nil, nil, nil
	}
	changes = make([]*change.Change, len(rows))
	var targetIDs []string
	for i, row := range rows {
		c := &change.Change{ID: row.ID, Seq: row.Seq, State: change.State(row.State),
			CreatedAt: CreatedAt(row.ID), ReadyAt: row.ReadyAt, FinishedAt: row.FinishedAt, CancelledBy: row.CancelledBy, UndoneAt: row.UndoneAt, ExpiredBy: row.ExpiredBy}
		changes[i], targetIDs = c, append(targetIDs, row.TargetID)
		var madeAt time.Time // a change that has yet to run needs its values, and has stored them itself
		if row.FinishedAt != nil {
			madeAt, c.ExpiresAt = row.ReadyAt, row.DueAt
		}
		docs = append(docs, sealed{row.Request, &c.Request, madeAt}, sealed{row.Outcome, &c.Outcome, madeAt}, sealed{row.Approval, &c.Approval, madeAt})
	}
	targets, err := targetsByID(ctx, q, targetIDs)
	for i, c := range changes {
		c.Target = targets[targetIDs[i]]
	}
	return changes, docs, err
}

func statesOf(changes ...*change.Change) map[string]change.State {
	states := map[string]change.State{}
	for _, c := range changes {
		states[c.ID] = c.State
	}
	return states
}

// ChangesByID returns the changes with those ids.
func (s *Store) ChangesByID(ctx context.Context, ids []string) (map[string]*change.Change, error) {
	changes, docs, err := s.sealedByID(ctx, ids)
	if err != nil {
		return nil, err
	}
	return changes, s.unseal(ctx, s.q, docs)
}

// outlinesByID is ChangesByID with every value as if it had been erased, for where only names are shown.
func (s *Store) outlinesByID(ctx context.Context, ids []string) (map[string]*change.Change, error) {
	changes, docs, err := s.sealedByID(ctx, ids)
	if err == nil {
		_, err = outline(ctx, docs)
	}
	return changes, err
}

// compression is about the most by which Postgres shrinks a document.
const compression = 4

func (s *Store) sealedByID(ctx context.Context, ids []string) (map[string]*change.Change, []sealed, error) {
	if len(ids) == 0 {
		return nil, nil, nil
	}
	size, err := s.q.StoredSizeOfChanges(ctx, ids)
	if err == nil {
		err = memory.Charge(ctx, int(size)*compression)
	}
	if err != nil {
		return nil, nil, err
	}
	rows, err := s.q.ChangesByID(ctx, ids)
	if err != nil {
		return nil, nil, err
	}
	changes, docs, err := sealedChanges(ctx, s.q, rows)
	found := map[string]*change.Change{}
	for _, c := range changes {
		found[c.ID] = c
	}
	return found, docs, err
}
