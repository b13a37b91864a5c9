package store

import (
	"context"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

func (s *Store) stateAt(ctx context.Context, q *db.Queries, targetID string, at time.Time) (w workload.Workload, since time.Time, err error) {
	row, err := q.StateAt(ctx, targetID, at)
	if err == nil {
		err = s.unseal(ctx, q, []sealed{{row.Workload, &w, row.Since}})
	}
	return w, row.Since, err
}

// StateAt returns a target as it was last seen at a time, or ErrNotFound if it had not been seen by then.
func (s *Store) StateAt(ctx context.Context, targetID string, at time.Time) (w workload.Workload, err error) {
	w, _, err = s.stateAt(ctx, s.q, targetID, at)
	return w, err
}

// An Origin says where a setting came from, by a change that lacks its values. With neither Change nor Outside, it was there when its target was first seen.
type Origin struct {
	Since   time.Time
	Change  *change.Change
	Outside bool
	// By is who the platform says made an outside edit.
	By string
}

func blameOf(ctx context.Context, q *db.Queries, targetID string) (map[string]db.Blame, error) {
	rows, err := q.GetBlame(ctx, targetID)
	byKey := map[string]db.Blame{}
	for _, row := range rows {
		byKey[row.Key] = row
	}
	return byKey, err
}

// Origins returns the origin of each key.
func (s *Store) Origins(ctx context.Context, targetID string, keys []workload.Key) (origins []Origin, err error) {
	firstSeen, err := s.q.FirstSeen(ctx, targetID)
	if err != nil {
		return origins, err
	}
	blame, err := blameOf(ctx, s.q, targetID)
	if err != nil {
		return origins, err
	}
	var ids []string
	for _, key := range keys {
		ids = append(ids, blame[key.Path()].ChangeID)
	}
	changes, err := s.outlinesByID(ctx, ids)
	for _, key := range keys {
		origin := Origin{Since: firstSeen}
		if b, ok := blame[key.Path()]; ok {
			origin = Origin{Since: b.Since, Change: changes[b.ChangeID], Outside: b.ChangeID == "", By: b.Outsider}
		}
		origins = append(origins, origin)
	}
	return origins, err
}

// Timeline returns the events of a change and of the writes that carried it.
func (s *Store) Timeline(ctx context.Context, c change.Change) (entries []change.Entry, err error) {
	if err := s.PositionEvents(ctx); err != nil {
		return nil, err
	}
	rows, err := s.q.EventsOfChange(ctx, c.Target.ID, c.ID, c.State.Done())
	entries = make([]change.Entry, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		entries[i], err = decodeEntry(ctx, rows[i].Position, rows[i].Body)
	}
	return entries, err
}
