// Package change holds Amend's use cases. Every way in, whatever its protocol,
// goes through a Service.
package change

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/store"
)

// A Service is safe for concurrent use. Errors that are the caller's to mend are of type *Error.
type Service struct {
	store     *store.Store
	platforms platform.Set
	log       *slog.Logger
	wake      func()
	waiters   *waiters
}

// NewService returns a service that calls wake when it has given the engine work.
func NewService(s *store.Store, platforms platform.Set, log *slog.Logger, wake func()) *Service {
	return &Service{store: s, platforms: platforms, log: log, wake: wake, waiters: newWaiters()}
}

// Get returns a change.
func (s *Service) Get(ctx context.Context, id string) (store.Change, error) {
	c, err := s.store.Change(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return c, &Error{Kind: NotFound, Code: "change_not_found", Detail: "there is no change with this id"}
	}
	return c, err
}

// List returns a page of changes, newest first, and whether there are more. A
// non-empty target narrows it to that target.
func (s *Service) List(ctx context.Context, target string, query store.ChangeQuery) ([]*store.Change, bool, error) {
	if target != "" {
		found, err := s.resolve(ctx, target)
		if err != nil {
			return nil, false, err
		}
		query.TargetID = found.ID
	}
	return s.store.Changes(ctx, query)
}

// Cancel stops a change. One that is running is rolled back, and is not done until then.
func (s *Service) Cancel(ctx context.Context, by store.Actor, id, reason string) (store.Change, error) {
	c, err := s.Get(ctx, id)
	if err == nil {
		reason, err = s.withoutSecrets(ctx, c.Target, reason, c.Operations)
	}
	if err != nil {
		return c, err
	}
	c, err = s.store.Cancel(ctx, id, by, reason)
	if err == nil && c.State.Done() && c.State != store.Cancelled {
		return c, &Error{Kind: Conflict, Code: "not_cancellable", Detail: fmt.Sprintf("the change has already ended %s; revert it instead", c.State)}
	}
	s.wake()
	return c, err
}

// Events returns the log after a position.
func (s *Service) Events(ctx context.Context, after int64, limit int32) ([]store.Entry, error) {
	return s.store.Entries(ctx, after, limit)
}
