package store

import (
	"cmp"
	"context"
	"math"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/store/db"
)

// A DriftQuery selects a page of outside edits. Zero fields select everything.
type DriftQuery struct {
	Scope
	BeforeID int64
	Limit    int32
}

// driftSteps is the most outside edits that one search looks at.
const driftSteps = 3000

// Drifts lists outside edits, newest first, and returns the BeforeID of the next page if there may be one. A page is cut short as one of Changes is.
func (s *Store) Drifts(ctx context.Context, query DriftQuery) (page []change.Drift, next int64, _ error) {
	limit := query.Limit + 1
	if query.Reach.Whole != "" {
		limit = driftSteps
	}
	ids, more, err := s.newestDrifts(ctx, query, limit)
	if err != nil {
		return nil, 0, err
	}
	rows, err := s.q.SiftDrifts(ctx, db.SiftDriftsParams{Ids: ids, Whole: query.Reach.Whole, Names: query.Reach.Names, NamesOn: query.Reach.NamesOn})
	if err != nil {
		return nil, 0, err
	}
	var wanted []int64
	size := 0
	for _, row := range rows {
		if row.Wanted && (len(wanted) == int(query.Limit) || size > maxLoadBytes) {
			more = true
			break
		} else if next = row.ID; row.Wanted {
			wanted, size = append(wanted, row.ID), size+int(row.Size)*compression
		}
	}
	n, err := memory.Fit(ctx, wanted, func(ids []int64) (err error) {
		page, err = s.driftsByID(ctx, ids)
		return err
	})
	if err == nil && n < len(wanted) {
		next = page[n-1].ID
	} else if !more {
		next = 0
	}
	return page, next, err
}

func (s *Store) newestDrifts(ctx context.Context, query DriftQuery, limit int32) (ids []int64, more bool, _ error) {
	before := cmp.Or(query.BeforeID, math.MaxInt64)
	targetIDs, err := s.targetsIn(ctx, query.Scope)
	if err != nil {
		return nil, false, err
	} else if targetIDs == nil {
		ids, err = s.q.NewestDrifts(ctx, before, limit)
		return ids, len(ids) == int(limit), err
	}
	rows, err := s.q.NewestDriftsOfTargets(ctx, db.NewestDriftsOfTargetsParams{TargetIds: targetIDs, BeforeID: before, Share: shareOf(targetIDs, limit), RowLimit: limit})
	ids, cut := withinShares(rows, func(row db.NewestDriftsOfTargetsRow) (int64, bool) { return row.ID, row.EndsShare })
	return ids, cut || len(ids) == int(limit), err
}

func (s *Store) driftsByID(ctx context.Context, ids []int64) ([]change.Drift, error) {
	rows, err := s.q.DriftsByID(ctx, ids)
	if err != nil {
		return nil, err
	}
	drifts, docs := make([]change.Drift, len(rows)), make([]sealed, len(rows))
	for i, row := range rows {
		drifts[i], docs[i] = change.Drift{ID: row.ID, Target: targetFrom(row.Target), SeenAt: row.Since}, sealed{row.Drift, &drifts[i], row.Since}
	}
	return drifts, s.unseal(ctx, s.q, docs)
}

// Drift returns one outside edit, or ErrNotFound.
func (s *Store) Drift(ctx context.Context, id int64) (change.Drift, error) {
	drifts, err := s.driftsByID(ctx, []int64{id})
	if err != nil || len(drifts) == 0 {
		return change.Drift{}, cmp.Or(err, ErrNotFound)
	}
	return drifts[0], nil
}
