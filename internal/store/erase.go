package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

// ErrInUse means that the target has changes that are unfinished or yet to expire, which may need the values.
var ErrInUse = errors.New("the target has unfinished changes")

// Erase deletes the stored values of one name on a target: only those given, which a change set, or
// all if there are none. It returns how many that was. The target's evidence, which may quote
// them, goes too. The log is untouched, so its proofs hold.
func (s *Store) Erase(ctx context.Context, t change.Target, name string, anyCase bool, changeID string, only []*workload.Setting, by change.Actor, reason string) (erased int, err error) {
	named := db.EraseValuesParams{TargetID: t.ID, Names: []string{name, secretPrefix + name}}
	if anyCase {
		named.InAnyCase = name
	}
	for _, setting := range only {
		named.Ids = append(named.Ids, s.newSealer(t.ID).of(changeID).ref(setting).Ref)
	}
	err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		if _, err := q.LockTarget(ctx, t.ID); err != nil {
			return err
		}
		if busy, err := q.HasUnfinished(ctx, t.ID); err != nil || busy {
			return errors.Join(err, ErrInUse)
		}
		gone, err := q.EraseValues(ctx, named)
		if erased = len(gone); err != nil {
			return err
		}
		evidence, err := q.EraseValues(ctx, db.EraseValuesParams{TargetID: t.ID, Names: []string{evidenceName}})
		if err != nil || erased+len(evidence) == 0 {
			return err
		}
		event := t.Event(change.EventErased).By(by, reason)
		event.Erased = slices.Concat(gone, evidence)
		return errors.Join(q.MarkErased(ctx, gone), q.DropInventory(ctx, t.ID), insertEvents(ctx, q, event))
	})
	return erased, err
}

// EraseOld deletes some of the values that have not been live or used within the retention period.
func (s *Store) EraseOld(ctx context.Context, retention time.Duration) (int, error) {
	return s.expire(ctx, retention, (*db.Queries).EraseOldValues)
}

// EraseOldSecrets deletes some of the secrets' values that no change has used within the retention period, live or not.
func (s *Store) EraseOldSecrets(ctx context.Context, retention time.Duration) (int, error) {
	return s.expire(ctx, retention, func(q *db.Queries, ctx context.Context, before time.Time) (rows []db.EraseOldValuesRow, _ error) {
		erased, err := q.EraseOldSecrets(ctx, before)
		for _, row := range erased {
			rows = append(rows, db.EraseOldValuesRow(row))
		}
		return rows, err
	})
}

func (s *Store) expire(ctx context.Context, retention time.Duration, erase func(*db.Queries, context.Context, time.Time) ([]db.EraseOldValuesRow, error)) (erased int, err error) {
	err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		rows, err := erase(q, ctx, time.Now().Add(-retention))
		if erased = len(rows); err != nil || erased == 0 {
			return err
		}
		byTarget := map[string][]string{}
		for _, row := range rows {
			byTarget[row.TargetID] = append(byTarget[row.TargetID], row.ID)
		}
		targets, err := targetsByID(ctx, q, slices.Collect(maps.Keys(byTarget)))
		for id, t := range targets {
			event := t.Event(change.EventErased).By(change.System, fmt.Sprint("the retention period is ", retention))
			event.Erased = byTarget[id]
			err = errors.Join(err, q.MarkErased(ctx, event.Erased), insertEvents(ctx, q, event))
		}
		return err
	})
	return erased, err
}
