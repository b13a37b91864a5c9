package store

import (
	"context"
	"errors"

	"github.com/amend/amend/internal/store/db"
)

// ErrNotWriting means that the target has no open write.
var ErrNotWriting = errors.New("the target has no open write")

// Paused reports whether writing is paused for all targets.
func (s *Store) Paused(ctx context.Context) (paused bool, err error) {
	err = s.query(ctx, func(ctx context.Context, q *db.Queries) error {
		paused, err = q.AllPaused(ctx)
		return err
	})
	return paused, err
}

// SetPaused pauses or resumes writing for all targets. Only a difference is an event.
func (s *Store) SetPaused(ctx context.Context, paused bool, by Actor, reason string) error {
	event := NewEvent(EventResumed)
	if event.Actor, event.Reason = &by, reason; paused {
		event.Type = EventPaused
	}
	return s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		if changed, err := q.SetAllPaused(ctx, paused); err != nil || changed == 0 {
			return err
		}
		return insertEvents(ctx, q, event)
	})
}

// SetTargetPaused pauses or resumes writing for one target, and returns it.
func (s *Store) SetTargetPaused(ctx context.Context, t Target, paused bool, by Actor, reason string) (Target, error) {
	event := TargetEvent(EventTargetResumed, t)
	if event.Actor, event.Reason = &by, reason; paused {
		event.Type = EventTargetPaused
	}
	err := s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		if err := q.KnowTarget(ctx, db.KnowTargetParams{ID: t.ID, Key: t.Key, Ref: t.Ref, Name: t.Name, Platform: t.Platform, Kind: t.Kind}); err != nil {
			return err
		}
		if changed, err := q.SetTargetPaused(ctx, paused, t.ID); err != nil || changed == 0 {
			return err
		}
		return errors.Join(q.Nudge(ctx, t.ID), insertEvents(ctx, q, event))
	})
	if err != nil {
		return t, err
	}
	return s.Target(ctx, t.ID)
}

// Abandon stops following a target's open write, fails its changes and lets the
// queue move on. A worker that is visiting the target loses its lease.
func (s *Store) Abandon(ctx context.Context, t Target, by Actor, reason string) (changes []*Change, err error) {
	err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		if dropped, err := q.DropWrite(ctx, t.ID); err != nil {
			return err
		} else if dropped == 0 {
			return ErrNotWriting
		}
		rows, err := q.UnfinishedChanges(ctx, t.ID, false, MaxBatch)
		if err != nil {
			return err
		}
		if changes, err = s.load(ctx, q, rows); err != nil {
			return err
		}
		event := TargetEvent(EventWriteAbandoned, t)
		event.Actor, event.Reason = &by, reason
		for _, c := range changes {
			event.ChangeIDs = append(event.ChangeIDs, c.ID)
			c.State, c.Unverified, c.Error = Failed, true, &Failure{Code: "abandoned", Detail: by.Name + " abandoned the write, which may or may not be in place; read the target"}
		}
		if err := q.CountFinished(ctx, int32(len(changes)), t.ID); err != nil {
			return err
		}
		return s.update(ctx, q, t.ID, changes, []Event{event})
	})
	return changes, err
}
