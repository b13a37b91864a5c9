package store

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/amend/amend/internal/change"
)

// ErrKeyReused means that the caller has used the idempotency key for another request.
var ErrKeyReused = errors.New("the idempotency key belongs to another request")

// A Repeat tells a second try of a request from another request under the same key.
// What goes into its digest is a stored form: a retry must still match after an upgrade.
type Repeat struct {
	rollout              bool
	actorID, key, digest string
}

// ChangeRepeat identifies what a submission asks, however its JSON or its target was spelled.
func (s *Store) ChangeRepeat(sub Submission) Repeat {
	asked := sub.asked()
	if sub.Source != nil {
		asked = append([]byte(sub.Request.Reason+"\n"), sub.Source...)
	}
	return Repeat{actorID: sub.Request.Actor.ID, key: sub.IdempotencyKey, digest: s.hashKey.Hash("request", []byte(sub.Target.ID), asked)}
}

// RolloutRepeat identifies a rollout by its request, in any form that equal requests share.
func (s *Store) RolloutRepeat(by change.Actor, key string, asked []byte) Repeat {
	return Repeat{rollout: true, actorID: by.ID, key: key, digest: s.hashKey.Hash("rollout", asked)}
}

// Earlier returns the id of what was accepted under the same key, or "". It fails with ErrKeyReused if that was another request.
func (s *Store) Earlier(ctx context.Context, r Repeat) (string, error) {
	if r.key == "" {
		return "", nil
	}
	switch row, err := s.q.FindByKey(ctx, r.rollout, r.actorID, r.key); {
	case errors.Is(err, ErrNotFound):
		return "", nil
	case err == nil && row.RequestHash != r.digest:
		return "", ErrKeyReused
	default:
		return row.ID, err
	}
}

// ChangeWithKey returns the id of the change that an actor has under an idempotency key, whatever it asked, or "".
func (s *Store) ChangeWithKey(ctx context.Context, by change.Actor, key string) (string, error) {
	row, err := s.q.FindByKey(ctx, false, by.ID, key)
	if errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return row.ID, err
}

// IsKeyTaken reports whether a change or a rollout was refused because another has its idempotency key.
func IsKeyTaken(err error) bool {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	return ok && strings.HasSuffix(pgErr.ConstraintName, "_idempotency")
}

// HashOfKey stands for an idempotency key that is not to be stored.
func (s *Store) HashOfKey(key string) string { return s.hashKey.Hash("idempotency key", []byte(key)) }
