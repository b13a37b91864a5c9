package store

import (
	"context"
	"errors"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store/db"
)

// ErrNotWriting means that the target has no open write.
var ErrNotWriting = errors.New("the target has no open write")

// Paused reports whether writing is paused for all targets.
func (s *Store) Paused(ctx context.Context) (bool, error) {
	return s.q.AllPaused(ctx)
}

// SetPaused pauses or resumes writing for all targets. Only a difference is an event.
func (s *Store) SetPaused(ctx context.Context, paused bool, by change.Actor, reason string) error {
	event := change.Event{Type: change.EventResumed}
	if event.Actor, event.Reason = &by, reason; paused {
		event.Type = change.EventPaused
	}
	return s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		if changed, err := q.SetAllPaused(ctx, paused); err != nil || changed == 0 {
			return err
		}
		return insertEvents(ctx, q, event)
	})
}

// SetTargetPaused pauses or resumes writing for one target, and returns it.
func (s *Store) SetTargetPaused(ctx context.Context, t change.Target, paused bool, by change.Actor, reason string) (change.Target, error) {
	event := t.Event(change.EventTargetResumed)
	if event.Actor, event.Reason = &by, reason; paused {
		event.Type = change.EventTargetPaused
	}
	err := s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		if err := knowTargets(ctx, q, t); err != nil {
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
func (s *Store) Abandon(ctx context.Context, t change.Target, by change.Actor, reason string) ([]*change.Change, error) {
	failure := change.Failure{Code: "abandoned", Detail: by.Name + " abandoned the write, which may or may not be in place; read the target"}
	return s.abandon(ctx, t.Event(change.EventWriteAbandoned).By(by, reason), failure, false)
}

// abandon fails the changes of the open write of an event's target or, with orHead and no write, the first in its queue.
func (s *Store) abandon(ctx context.Context, event change.Event, failure change.Failure, orHead bool) (changes []*change.Change, err error) {
	id := event.Target.ID
	err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		row, err := q.LockTarget(ctx, id)
		writing := row.Target.Writing
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		} else if !writing && !orHead {
			return ErrNotWriting
		}
		rows, err := runningChanges(ctx, q, id)
		if err == nil && !writing {
			rows, err = queuedChanges(ctx, q, id, 1)
		}
		if err != nil {
			return err
		}
		if changes, err = s.load(ctx, q, rows); err != nil {
			return err
		}
		was := statesOf(changes...)
		for _, c := range changes {
			event.ChangeIDs = append(event.ChangeIDs, c.ID)
			c.State, c.Unverified, c.Error = change.Failed, writing, &failure
		}
		last, err := renumber(ctx, q, changes, max(row.Target.KnownSeq, row.Target.EndedSeq))
		if err := errors.Join(err, q.DropWrite(ctx, id, last), q.CountFinished(ctx, int32(len(changes)), id)); err != nil {
			return err
		}
		return s.update(ctx, q, id, changes, was, event)
	})
	return changes, err
}
