package store

import (
	"context"
	"errors"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

// KeepPreviews keeps what a rollout's approvers will see of each member that has no preview yet.
func (s *Store) KeepPreviews(ctx context.Context, rolloutID string, members []rollout.Member) error {
	return s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		// The lock keeps these from being stored after the rollout's end has deleted its values.
		if row, err := q.LockRollout(ctx, rolloutID); err != nil || row.FinishedAt != nil {
			return err
		}
		return s.keepPreviews(ctx, q, rolloutID, members)
	})
}

func (s *Store) keepPreviews(ctx context.Context, q *db.Queries, rolloutID string, members []rollout.Member) error {
	values, positions, previews := s.newSealer(rolloutID), []int32(nil), []string(nil)
	for _, m := range members {
		if m.Preview.Exists() {
			preview, err := values.seal(m.Preview)
			if err != nil {
				return err
			}
			positions, previews = append(positions, int32(m.Position)), append(previews, string(preview))
		}
	}
	return errors.Join(q.KeepPreviews(ctx, rolloutID, positions, previews), values.save(ctx, q))
}

// FinishPreviews records that every member has its preview, and sums their warnings up for the rollout.
func (s *Store) FinishPreviews(ctx context.Context, id string) (rollout.Rollout, error) {
	err := s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		row, err := q.LockRollout(ctx, id)
		if err != nil {
			return err
		}
		r, err := s.loadRollout(ctx, q, row)
		if err != nil || r.State != change.AwaitingApproval || r.Approval.Made {
			return err
		}
		warnings, err := q.PreviewWarnings(ctx, id)
		if err != nil {
			return err
		}
		r.Approval.Made = true
		for _, w := range warnings {
			sum := rollout.Warning{Detail: w.Detail, Target: w.Name, Count: int(w.Count)}
			r.Approval.Warnings = append(r.Approval.Warnings, workload.Warning{Code: w.Code, Detail: sum.String()})
		}
		return saveRollout(ctx, q, &r)
	})
	if err != nil {
		return rollout.Rollout{}, err
	}
	return s.Rollout(ctx, id)
}

// Previews returns, by position, those that the members have.
func (s *Store) Previews(ctx context.Context, rolloutID string, members []rollout.Member) (map[int]*change.Preview, error) {
	var positions []int32
	for _, m := range members {
		positions = append(positions, int32(m.Position))
	}
	return s.previews(ctx, s.q, rolloutID, positions)
}

func (s *Store) previews(ctx context.Context, q *db.Queries, rolloutID string, positions []int32) (map[int]*change.Preview, error) {
	rows, err := q.GetPreviews(ctx, rolloutID, positions)
	if err != nil {
		return nil, err
	}
	previews := map[int]*change.Preview{}
	var docs []sealed
	for _, row := range rows {
		previews[int(row.Position)] = &change.Preview{}
		docs = append(docs, sealed{json: row.Preview, into: previews[int(row.Position)]})
	}
	return previews, s.unseal(ctx, q, docs)
}
