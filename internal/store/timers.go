package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store/db"
)

// Due returns the ids of some changes and rollouts whose time has come: those that are scheduled, and changes that are to expire.
func (s *Store) Due(ctx context.Context) ([]string, error) { return s.q.DueWork(ctx) }

// expiryRetry is how soon a change is looked at again whose expiry has to wait for a later one.
const expiryRetry = 5 * time.Second

// Expire queues the change that reverts one whose time is up, under the original's approval. It does nothing if that is no longer due.
func (s *Store) Expire(ctx context.Context, id string) error {
	_, err := s.editChange(ctx, id, func(ctx context.Context, q *db.Queries, c *change.Change) error {
		now, err := q.Now(ctx)
		if err != nil || c.ExpiresAt == nil || c.ExpiresAt.After(now) {
			return err
		}
		later, err := s.laterOutlines(ctx, q, c)
		if err != nil {
			return err
		}
		req, held := c.Expire(later)
		var again *time.Time
		if held {
			again = new(now.Add(expiryRetry))
		}
		if req.Operations == nil {
			return q.SetExpiry(ctx, c.ID, again, c.ExpiredBy)
		}
		sub := Submission{Target: c.Target, Request: req, Approval: change.Approval{Required: c.Approval.Required, ExpiresAt: c.Approval.ExpiresAt, By: c.Approval.By}}
		blame, err := blameOf(ctx, q, c.Target.ID)
		if err != nil {
			return err
		}
		for _, op := range sub.Request.Operations {
			if b, ok := blame[op.Key.Path()]; ok && b.ChangeID == "" && b.Since.After(*c.FinishedAt) && !slices.Contains(sub.Request.LaterEdits, op.Key) {
				sub.Request.LaterEdits = append(sub.Request.LaterEdits, op.Key)
			}
		}
		a, err := s.prepare(sub)
		if err == nil {
			err = s.insert(ctx, q, []*arrival{a})
		}
		if err = errors.Join(err, a.err); err != nil {
			return err
		}
		return q.SetExpiry(ctx, c.ID, again, a.ID)
	})
	return err
}

// laterOutlines returns, without their values, the changes that took effect after one, or are on their way, and name something that it edited.
func (s *Store) laterOutlines(ctx context.Context, q *db.Queries, c *change.Change) ([]*change.Change, error) {
	rows, err := q.LaterChangesNaming(ctx, c.Target.ID, c.Seq, editTerms(c))
	if err != nil {
		return nil, err
	}
	changes, docs, err := sealedChanges(ctx, q, rows)
	if err == nil {
		_, err = outline(ctx, docs)
	}
	return changes, err
}

// Expiring returns the ids of a rollout's changes that are yet to expire.
func (s *Store) Expiring(ctx context.Context, rolloutID string) ([]string, error) {
	return s.q.ExpiringOfRollout(ctx, rolloutID)
}
