package store

import (
	"cmp"
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store/db"
)

func decodeEntry(position int64, body []byte) (change.Entry, error) {
	entry := change.Entry{Position: position}
	err := json.Unmarshal(body, &entry.Event)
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
			more = added == chunk || hashed-head.TreeSize == chunk
			return q.SetLogHead(ctx, head.Size+added, hashed)
		})
	}
	return err
}

// Entries returns the log after a position, oldest first. It includes every
// event that had committed when it was called.
func (s *Store) Entries(ctx context.Context, after int64, limit int32) (entries []change.Entry, err error) {
	if err := s.PositionEvents(ctx); err != nil {
		return nil, err
	}
	rows, err := s.q.EventsAfter(ctx, after, limit)
	for _, row := range rows {
		entry, err := decodeEntry(row.Position, row.Body)
		if err != nil {
			return entries, err
		}
		entries = append(entries, entry)
	}
	return entries, err
}
