package store

import (
	"cmp"
	"context"
	"math"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/store/db"
)

// A DriftQuery selects a page of outside edits. Zero fields select everything.
type DriftQuery struct {
	Scope
	Since, Until time.Time
	// By is who made them, and Name a variable or a probe that they edited.
	By, Name string
	BeforeID int64
	Limit    int32
}

// A DriftPage is some outside edits, newest first.
type DriftPage struct {
	Drifts []change.Drift
	// Next is the BeforeID of the next page if there may be one, and Reached the time that this one goes back to.
	Next    int64
	Reached time.Time
}

// driftSteps is the most outside edits that one search looks at.
const driftSteps = 3000

// Drifts lists outside edits. A page is cut short as one of Changes is.
func (s *Store) Drifts(ctx context.Context, query DriftQuery) (page DriftPage, _ error) {
	limit := query.Limit + 1
	if query.By+query.Name+query.Reach.Whole != "" || !query.Until.IsZero() {
		limit = driftSteps
	}
	ids, more, err := s.newestDrifts(ctx, query, limit)
	if err != nil {
		return page, err
	}
	rows, err := s.q.SiftDrifts(ctx, db.SiftDriftsParams{Ids: ids, Since: query.Since, Until: cmp.Or(query.Until, endOfTime), By: query.By, Name: query.Name, Whole: query.Reach.Whole, Names: query.Reach.Names, NamesOn: query.Reach.NamesOn})
	if err != nil {
		return page, err
	}
	var wanted []int64
	size := 0
	for _, row := range rows {
		if row.Wanted && (len(wanted) == int(query.Limit) || size > maxLoadBytes) {
			more = true
			break
		} else if page.Next, page.Reached = row.ID, row.Since; row.Wanted {
			wanted, size = append(wanted, row.ID), size+int(row.Size)*compression
		}
	}
	n, err := memory.Fit(ctx, wanted, func(ids []int64) (err error) {
		page.Drifts, err = s.driftsByID(ctx, ids)
		return err
	})
	if err == nil && n < len(wanted) {
		page.Next, page.Reached = page.Drifts[n-1].ID, page.Drifts[n-1].SeenAt
	} else if !more || page.Reached.Before(query.Since) {
		page.Next, page.Reached = 0, time.Time{}
	}
	return page, err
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
