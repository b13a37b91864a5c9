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
}

// digest identifies what was asked, however the JSON or the target was spelled.
func (s *Store) digest(sub Submission) (hash string, size int32, err error) {
	asked := sub.Request
	asked.Actor, asked.Notices = Actor{}, nil
	body, err := json.Marshal(asked)
	return s.hashKey.Hash("request", []byte(sub.Target.ID), body), int32(len(body)), err
}

// Accept commits a change with its place in the queue and its event. If the
// idempotency key is taken it returns what Replay does.
func (s *Store) Accept(ctx context.Context, sub Submission) (Change, error) {
	hash, size, err := s.digest(sub)
	if err != nil {
		return Change{}, err
	}
	c := Change{ID: changeID(ulid.Make()), Request: sub.Request, State: Queued}
	c.CreatedAt = createdAt(c.ID)
	values := s.newSealer(sub.Target.ID)
	request, err := values.seal(sub.Request)
	if err != nil {
		return Change{}, err
	}
	insert := db.InsertChangeParams{ID: c.ID, TargetID: sub.Target.ID, ActorID: c.Actor.ID, ActorName: c.Actor.Name,
		RequestHash: hash, Size: size, Request: request, State: string(c.State)}
	for _, op := range c.Operations {
		insert.Names = append(insert.Names, op.Key.Name)
	}
	if sub.IdempotencyKey != "" {
		insert.IdempotencyKey = &sub.IdempotencyKey
	}
	err = s.transact(ctx, func(ctx context.Context, q *db.Queries) error {
		t := sub.Target
		row, err := q.EnqueueOnTarget(ctx, db.EnqueueOnTargetParams{ID: t.ID, Key: t.Key, Ref: t.Ref, Name: t.Name, Platform: t.Platform,
			Kind: t.Kind, Sensitive: secret.Marks{}.With(c.Operations), Capacity: QueueCapacity})
		if errors.Is(err, pgx.ErrNoRows) {
			return ErrQueueFull
		} else if err != nil {
			return err
		}
		c.Target, c.Seq, insert.Seq = targetFrom(row), row.LastSeq, row.LastSeq
		if err := q.InsertChange(ctx, insert); err != nil {
			return err
		}
		if err := insertEvents(ctx, q, acceptedEvent(&c, values)); err != nil {
			return err
		}
		return values.save(ctx, q)
	})
	pgErr, _ := errors.AsType[*pgconn.PgError](err)
	if taken := pgErr != nil && pgErr.ConstraintName == "changes_idempotency"; taken || errors.Is(err, ErrQueueFull) {
		if earlier, replayErr := s.Replay(ctx, sub); !errors.Is(replayErr, ErrNotFound) {
			return earlier, replayErr
		}
	}
	return c, err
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
