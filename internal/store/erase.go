package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/workload"
)

// ErrInUse means that the target has unfinished changes, which may need the values.
var ErrInUse = errors.New("the target has unfinished changes")

// Erase deletes the stored values of one name on a target: only those given, or
// all if there are none. It returns how many that was. The log is untouched, so its proofs hold.
func (s *Store) Erase(ctx context.Context, t Target, name string, only []*workload.Setting, by Actor, reason string) (erased int, err error) {
	var ids []string
	for _, setting := range only {
		ids = append(ids, s.newSealer(t.ID).ref(setting).Ref)
	}
	err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		if _, err := q.LockTarget(ctx, t.ID); err != nil {
			return err
		}
		if busy, err := q.HasUnfinished(ctx, t.ID); err != nil || busy {
			return errors.Join(err, ErrInUse)
		}
		gone, err := q.EraseValues(ctx, t.ID, name, ids)
		if erased = len(gone); err != nil || erased == 0 {
			return err
		}
		event := TargetEvent(EventErased, t)
		event.Actor, event.Reason, event.Erased = &by, reason, gone
		return insertEvents(ctx, q, event)
	})
	return erased, err
}

// EraseOld deletes some of the values that nothing has stored again within the retention period.
func (s *Store) EraseOld(ctx context.Context, retention time.Duration) (erased int64, err error) {
	err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		if erased, err = q.EraseOldValues(ctx, time.Now().Add(-retention)); err != nil || erased == 0 {
			return err
		}
		event := NewEvent(EventErased)
		event.Actor, event.Reason = &System, fmt.Sprintf("%d values passed the retention period of %s", erased, retention)
		return insertEvents(ctx, q, event)
	})
	return erased, err
}
