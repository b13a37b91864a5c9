package store

import (
	"cmp"
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/store/db"
)

func decodeEntry(ctx context.Context, position int64, body []byte) (change.Entry, error) {
	entry := change.Entry{Position: position}
	err := cmp.Or(memory.Charge(ctx, (len(body)+memory.Escaping(body))*heldCopies), json.Unmarshal(body, &entry.Event))
	return entry, err
}

func insertEvents(ctx context.Context, q *db.Queries, events ...change.Event) error {
	if len(events) == 0 {
		return nil
	}
	targetIDs, changeIDs, bodies := make([]string, len(events)), make([]string, len(events)), make([][]byte, len(events))
	for i, e := range events {
		if e.Target != nil {
			targetIDs[i] = e.Target.ID
		}
		e.Time = cmp.Or(e.Time, time.Now().UTC())
		body, err := json.Marshal(e)
		if err != nil {
			return err
		}
		changeIDs[i], bodies[i] = e.ChangeID, body
	}
	return q.InsertEvents(ctx, targetIDs, changeIDs, bodies)
}

// PositionEvents gives every committed event its position and its place in the tree. Any replica may call it at any time.
func (s *Store) PositionEvents(ctx context.Context) error {
	const chunk = 5000
	more, err := s.q.AnyUnpositioned(ctx)
	for more && err == nil {
		err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
			head, err := q.LockLogHead(ctx)
			if err != nil {
				return err
			}
			added, err := q.PositionEvents(ctx, head.Size, chunk)
			if err != nil {
				return err
			}
			hashed, err := growTree(ctx, q, head.TreeSize, chunk)
			if err != nil {
				return err
			}
			more = added == chunk || hashed > head.TreeSize && hashed < head.Size+added
			return q.SetLogHead(ctx, head.Size+added, hashed)
		})
	}
	return err
}

// Entries returns some of the log after a position, oldest first, and is empty only at its end. It has those
// events of the targets in reach that have their positions, so call PositionEvents first to include all that have committed.
func (s *Store) Entries(ctx context.Context, reach change.Reach, after int64, limit int32) (entries []change.Entry, _ error) {
	var positions []int64
	if targetIDs, err := s.targetsIn(ctx, Scope{Reach: reach}); err != nil {
		return nil, err
	} else if targetIDs != nil {
		rows, err := s.q.PositionsOfTargets(ctx, db.PositionsOfTargetsParams{TargetIds: targetIDs, After: after, Share: shareOf(targetIDs, limit), RowLimit: limit})
		if positions, _ = withinShares(rows, func(row db.PositionsOfTargetsRow) (int64, bool) { return row.Position, row.EndsShare }); positions == nil {
			return nil, err
		}
	}
	rows, err := s.eventsAfter(ctx, after, positions, limit)
	entries = make([]change.Entry, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		entries[i], err = decodeEntry(ctx, rows[i].Position, rows[i].Body)
	}
	return entries, err
}

// maxEventBytes bounds a page of events, but for the last. Their size is known only once they have been fetched.
const maxEventBytes = 512 << 10

func (s *Store) eventsAfter(ctx context.Context, after int64, positions []int64, limit int32) ([]db.EventsAfterRow, error) {
	return s.q.EventsAfter(ctx, db.EventsAfterParams{After: after, Positions: positions, RowLimit: limit, MaxBytes: maxEventBytes})
}
