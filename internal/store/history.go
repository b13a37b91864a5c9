package store

import (
	"cmp"
	"context"
	"math"
	"slices"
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

// An Origin says where a setting came from. With neither Change nor Outside, it was there when its target was first seen.
type Origin struct {
	Since   time.Time
	Change  *change.Change
	Outside bool
	// By is who the platform says made an outside edit.
	By string
}

func blameKey(k workload.Key) string { return k.Container + "/" + string(k.Kind) + "/" + k.Name }

func blameOf(ctx context.Context, q *db.Queries, targetID string) (map[string]db.Blame, error) {
	rows, err := q.GetBlame(ctx, targetID)
	byKey := map[string]db.Blame{}
	for _, row := range rows {
		byKey[row.Key] = row
	}
	return byKey, err
}

func (s *Store) byID(ctx context.Context, q *db.Queries, ids []string) (map[string]*change.Change, error) {
	rows, err := q.ChangesByID(ctx, ids)
	if err != nil {
		return nil, err
	}
	changes, err := s.load(ctx, q, rows)
	found := map[string]*change.Change{}
	for _, c := range changes {
		found[c.ID] = c
	}
	return found, err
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
		ids = append(ids, blame[blameKey(key)].ChangeID)
	}
	changes, err := s.byID(ctx, s.q, ids)
	for _, key := range keys {
		origin := Origin{Since: firstSeen}
		if b, ok := blame[blameKey(key)]; ok {
			origin = Origin{Since: b.Since, Change: changes[b.ChangeID], Outside: b.ChangeID == "", By: b.Outsider}
		}
		origins = append(origins, origin)
	}
	return origins, err
}

// A DriftQuery selects a page of outside edits. Zero fields select everything.
type DriftQuery struct {
	TargetIDs    []string
	Since, Until time.Time
	By           string
	BeforeID     int64
	Limit        int32
}

// Drifts lists outside edits, newest first.
func (s *Store) Drifts(ctx context.Context, query DriftQuery) (drifts []change.Drift, err error) {
	params := db.ListDriftParams{BeforeID: cmp.Or(query.BeforeID, math.MaxInt64), TargetIds: query.TargetIDs, Since: query.Since, Until: cmp.Or(query.Until, endOfTime), By: query.By, RowLimit: query.Limit}
	if len(query.TargetIDs) == 1 { // an index has one target's in order
		params.TargetID, params.TargetIds = query.TargetIDs[0], nil
	}
	rows, err := s.q.ListDrift(ctx, params)
	if err != nil {
		return drifts, err
	}
	drifts = make([]change.Drift, len(rows))
	docs := make([]sealed, len(rows))
	for i, row := range rows {
		drifts[i], docs[i] = change.Drift{ID: row.ID, Target: targetFrom(row.Target), SeenAt: row.Since}, sealed{row.Drift, &drifts[i], row.Since}
	}
	return drifts, s.unseal(ctx, s.q, docs)
}

// Timeline returns the events of a change and of the writes that carried it.
func (s *Store) Timeline(ctx context.Context, c change.Change) (entries []change.Entry, err error) {
	if err := s.PositionEvents(ctx); err != nil {
		return nil, err
	}
	rows, err := s.q.EventsDuring(ctx, c.Target.ID, c.ID, c.State.Done())
	for _, row := range rows {
		entry, err := decodeEntry(row.Position, row.Body)
		if err != nil {
			return entries, err
		}
		if entry.ChangeID == c.ID || slices.Contains(entry.ChangeIDs, c.ID) {
			entries = append(entries, entry)
		}
	}
	return entries, err
}
