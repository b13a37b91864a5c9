package store

import (
	"cmp"
	"context"
	"errors"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store/db"
)

// DecideChange takes a decision on a change, and returns the change as it then is, even with change.ErrWrongState.
func (s *Store) DecideChange(ctx context.Context, id string, d change.Decision) (change.Change, error) {
	return s.editChange(ctx, id, func(ctx context.Context, q *db.Queries, c *change.Change) error { return s.decide(ctx, q, c, d) })
}

// KeepPreview keeps what approvers will see, if the change awaits them and has no preview yet.
func (s *Store) KeepPreview(ctx context.Context, id string, preview change.Preview) (change.Change, error) {
	return s.editChange(ctx, id, func(ctx context.Context, q *db.Queries, c *change.Change) error {
		if c.State != change.AwaitingApproval || c.Approval.Exists() {
			return nil
		}
		c.Approval.Preview = preview
		return s.saveApproval(ctx, q, c)
	})
}

func (s *Store) editChange(ctx context.Context, id string, edit func(context.Context, *db.Queries, *change.Change) error) (edited change.Change, err error) {
	err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		c, err := s.lockChange(ctx, q, id)
		if err == nil {
			err = edit(ctx, q, c)
			edited = *c
		}
		return err
	})
	return edited, err
}

// decide stores what a decision makes of a locked change.
func (s *Store) decide(ctx context.Context, q *db.Queries, c *change.Change, d change.Decision) error {
	was := statesOf(c)
	eventType, err := c.Take(d)
	switch eventType {
	case "":
		return err
	case change.EventCancelRequested:
		if err = q.RequestCancel(ctx, c.ID, c.CancelledBy); err == nil && was[c.ID] == change.Queued {
			err = q.CountFinished(ctx, 1, c.Target.ID)
		} else if err == nil && c.State.Running() {
			err = q.Nudge(ctx, c.Target.ID)
		}
	case change.EventApproved:
		if err = s.saveApproval(ctx, q, c); err == nil && c.State == change.Queued {
			err = release(ctx, q, c)
		} else if err == nil && c.State == change.Scheduled {
			err = q.ScheduleChange(ctx, c.ID)
		}
	case change.EventDue:
		err = release(ctx, q, c)
	case change.EventExtended, change.EventKept:
		err = q.SetExpiry(ctx, c.ID, c.ExpiresAt, "")
	}
	event := c.Event(eventType).By(d.By, d.Reason)
	if event.ExpiresAt = c.ExpiresAt; err != nil {
		return err
	} else if c.State.Done() && !was[c.ID].Done() {
		return s.update(ctx, q, c.Target.ID, []*change.Change{c}, was, event)
	}
	return insertEvents(ctx, q, event)
}

func (s *Store) saveApproval(ctx context.Context, q *db.Queries, c *change.Change) error {
	values := s.newSealer(c.Target.ID).of(c.ID)
	approval, err := values.seal(c.Approval)
	if err != nil {
		return err
	}
	return errors.Join(q.SaveApproval(ctx, c.ID, approval), values.save(ctx, q))
}

// release gives a change its place in the queue.
func release(ctx context.Context, q *db.Queries, c *change.Change) error {
	if full, err := enqueue(ctx, q, db.EnqueueParams{}, c); err != nil {
		return err
	} else if full != nil {
		return ErrQueueFull
	}
	return q.ReleaseChange(ctx, c.ID, c.Seq)
}

// ExpireApprovals rejects changes that have waited too long.
func (s *Store) ExpireApprovals(ctx context.Context) error {
	ids, err := s.q.ExpiredChanges(ctx)
	for _, id := range ids {
		_, rejectErr := s.DecideChange(ctx, id, change.Decision{Action: change.Reject, By: change.System, Cause: &change.ApprovalExpired})
		if !errors.Is(rejectErr, change.ErrWrongState) {
			err = errors.Join(err, rejectErr)
		}
	}
	return err
}

// DecideRollout is DecideChange for a rollout. It also takes a step, so that the decision has taken effect when it returns.
func (s *Store) DecideRollout(ctx context.Context, id string, d change.Decision) (rollout.Rollout, error) {
	err := s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		row, err := q.LockRollout(ctx, id)
		if err != nil {
			return err
		}
		r, err := s.loadRollout(ctx, q, row)
		if err != nil {
			return err
		}
		eventType, err := r.Take(d)
		if eventType == "" {
			return err
		}
		r.Note(d)
		if err = insertEvents(ctx, q, r.Event(eventType, d.By, d.Reason)); err == nil {
			_, err = s.stepRollout(ctx, q, &r)
		}
		return err
	})
	if err != nil && !errors.Is(err, change.ErrWrongState) {
		return rollout.Rollout{}, err
	}
	r, readErr := s.Rollout(ctx, id)
	return r, cmp.Or(readErr, err)
}
