package store

import (
	"context"
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/oklog/ulid/v2"

	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store/db"
)

// QueueCapacity is how many unfinished changes a target can have.
const QueueCapacity = 10_000

var (
	// ErrQueueFull means that the target has QueueCapacity unfinished changes.
	ErrQueueFull = errors.New("the target's queue is full")
	// ErrKeyReused means that the caller has used the idempotency key for another request.
	ErrKeyReused = errors.New("the idempotency key belongs to another request")
)

// A Submission is a request on its way into the queue.
type Submission struct {
	Target  Target
	Request Request
	// IdempotencyKey is optional, and belongs to the actor.
	IdempotencyKey string
	// Approval, if any is required, keeps the change out of the queue until then.
	Approval Approval
	Callback *Callback
	// Source, if set, stands for the operations in telling a repeat from another request.
	Source []byte
}

// digest identifies what was asked, however the JSON or the target was spelled.
func (s *Store) digest(sub Submission) (hash string, size int32, err error) {
	asked := sub.Request
	asked.Actor, asked.Notices = Actor{}, nil
	body, err := json.Marshal(asked, json.Deterministic(true))
	size = int32(len(body))
	if sub.Source != nil {
		body = append([]byte(asked.Reason+"\n"), sub.Source...)
	}
	return s.hashKey.Hash("request", []byte(sub.Target.ID), body), size, err
}

// Accept commits a change with its place in the queue and its event. If the
// idempotency key is taken it returns what Replay does.
func (s *Store) Accept(ctx context.Context, sub Submission) (Change, error) {
	hash, size, err := s.digest(sub)
	if err != nil {
		return Change{}, err
	}
	c := Change{ID: changeID(ulid.Make()), Target: sub.Target, Request: sub.Request, Approval: sub.Approval, State: Queued}
	c.CreatedAt = createdAt(c.ID)
	values := s.newSealer(sub.Target.ID)
	request, err := values.seal(sub.Request)
	if err != nil {
		return Change{}, err
	}
	insert := db.InsertChangeParams{ID: c.ID, TargetID: sub.Target.ID, ActorID: c.Actor.ID, Terms: c.terms(),
		RequestHash: hash, Size: size, Request: request}
	if sub.IdempotencyKey != "" {
		insert.IdempotencyKey = &sub.IdempotencyKey
	}
	places := int32(1)
	if c.Approval.Required > 0 {
		c.State, places, insert.ExpiresAt = AwaitingApproval, 0, &c.Approval.ExpiresAt
	}
	insert.State = string(c.State)
	if insert.Approval, err = values.seal(c.Approval); err != nil {
		return Change{}, err
	}
	if sub.Callback != nil {
		if values.values[c.ID], err = json.Marshal(sub.Callback); err != nil {
			return Change{}, err
		}
	}
	err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		if err := enqueue(ctx, q, &c, places); err != nil {
			return err
		}
		insert.Seq = c.Seq
		if err := q.InsertChange(ctx, insert); err != nil {
			return err
		}
		if err := insertEvents(ctx, q, acceptedEvent(&c, values)); err != nil {
			return err
		}
		if err := values.save(ctx, q); err != nil || sub.Callback == nil {
			return err
		}
		return q.InsertCallback(ctx, c.ID)
	})
	pgErr, _ := errors.AsType[*pgconn.PgError](err)
	if taken := pgErr != nil && pgErr.ConstraintName == "changes_idempotency"; taken || errors.Is(err, ErrQueueFull) {
		if earlier, replayErr := s.Replay(ctx, sub); !errors.Is(replayErr, ErrNotFound) {
			return earlier, replayErr
		}
	}
	return c, err
}

// enqueue locks c's target, making it if need be, and gives c the next place in its queue or none.
func enqueue(ctx context.Context, q *db.Queries, c *Change, places int32) error {
	t := c.Target
	row, err := q.EnqueueOnTarget(ctx, db.EnqueueOnTargetParams{ID: t.ID, Key: t.Key, Ref: t.Ref, Name: t.Name, Platform: t.Platform,
		Kind: t.Kind, Sensitive: secret.Marks{}.With(c.Operations), Places: places, Capacity: QueueCapacity})
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrQueueFull
	}
	c.Target, c.Seq = targetFrom(row), row.LastSeq*int64(places)
	return err
}

// Replay returns the change that was accepted under the submission's
// idempotency key, ErrKeyReused if that was another request, or ErrNotFound.
func (s *Store) Replay(ctx context.Context, sub Submission) (Change, error) {
	hash, _, err := s.digest(sub)
	if err != nil {
		return Change{}, err
	}
	return s.oneChange(ctx, func(ctx context.Context, q *db.Queries) (db.Change, error) {
		row, err := q.GetChangeByKey(ctx, sub.Request.Actor.ID, &sub.IdempotencyKey)
		if err == nil && row.RequestHash != hash {
			err = ErrKeyReused
		}
		return row, err
	})
}
