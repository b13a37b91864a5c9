// Package service holds Amend's use cases. Every way in, whatever its protocol,
// goes through a Service, and each method authorises the caller that it is given.
package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/pulse"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store"
)

// A Service is safe for concurrent use. Errors that are the caller's to mend are of type *Error.
type Service struct {
	store     *store.Store
	platforms platform.Set
	keeper    *access.Keeper
	log       *slog.Logger
	wake      func()
	pulse     *pulse.Reader
	times     Times
}

// Times are the settings that a request is checked or planned against.
type Times struct {
	// Soak is the default one, and Restart is how long a site is given for that.
	Soak, Restart time.Duration
	// ReadLag is how long a read is taken to go on showing a target as it was.
	ReadLag time.Duration
	// ScheduleGrace is how long after its time what is scheduled may still start.
	ScheduleGrace time.Duration
}

// New returns a service that calls wake when it has given the engine work.
func New(s *store.Store, platforms platform.Set, keeper *access.Keeper, reader *pulse.Reader, times Times, log *slog.Logger, wake func()) *Service {
	return &Service{store: s, platforms: platforms, keeper: keeper, log: log, wake: wake, pulse: reader, times: times}
}

// Refuse logs that a known caller was refused, and returns the refusal. The target may be nil.
func (s *Service) Refuse(ctx context.Context, by *access.Caller, t *change.Target, refusal *Error) error {
	event := change.Event{Type: change.EventRefused}
	if t != nil {
		event = t.Event(change.EventRefused)
	}
	event.Actor, event.Error = &by.Actor, &change.Failure{Code: refusal.Code, Detail: refusal.Detail}
	s.log.InfoContext(ctx, change.EventRefused, "actor", by.Actor.ID, "code", refusal.Code)
	if err := s.store.Record(ctx, event); err != nil {
		return err
	}
	return refusal
}

func (s *Service) forbid(ctx context.Context, by *access.Caller, t *change.Target, format string, args ...any) error {
	return s.Refuse(ctx, by, t, &Error{Kind: Forbidden, Code: "forbidden", Detail: fmt.Sprintf(format, args...)})
}

// Get returns a change. To a caller who may not see it, it does not exist.
func (s *Service) Get(ctx context.Context, by *access.Caller, id string) (change.Change, error) {
	c, err := s.store.Change(ctx, id)
	absent := &Error{Kind: NotFound, Code: "change_not_found", Detail: "there is no change with this id"}
	switch {
	case errors.Is(err, store.ErrNotFound):
		return c, absent
	case err == nil && !by.Sees(&c):
		return change.Change{}, s.Refuse(ctx, by, &c.Target, absent)
	}
	by.Tell(&c)
	return c, err
}

// A Search selects changes.
type Search struct {
	store.ChangeQuery
	// Target is one target, or a pattern as in the access file.
	Target string
}

// scope returns the targets that a search names, within those that the caller may see.
func (s *Service) scope(ctx context.Context, by *access.Caller, target string) (store.Scope, error) {
	scope := store.Scope{Reach: by.Reach()}
	if target == "" {
		return scope, nil
	} else if !strings.Contains(target, "*") {
		t, err := s.Target(ctx, by, target)
		scope.TargetID = t.ID
		return scope, err
	}
	var pattern access.TargetPattern
	if err := pattern.UnmarshalText([]byte(target)); err != nil || len(target) > maxPatternBytes {
		return scope, &Error{Kind: Invalid, Code: "invalid_target", Detail: "the pattern is too long"}
	}
	scope.Pattern = pattern.KeyRegexp()
	return scope, nil
}

// maxPatternBytes is well past the longest reference.
const maxPatternBytes = 1000

// List returns a page of changes, newest first, and the id to go on from if there may be more.
func (s *Service) List(ctx context.Context, by *access.Caller, search Search) (page []*change.Change, next string, err error) {
	if search.Scope, err = s.scope(ctx, by, search.Target); err != nil {
		return nil, "", err
	}
	page, next, err = s.store.Changes(ctx, search.ChangeQuery)
	page = slices.DeleteFunc(page, func(c *change.Change) bool { return !by.Sees(c) })
	for _, c := range page {
		by.Tell(c)
	}
	return page, next, err
}

// Platforms returns the descriptions of those that Amend knows.
func (s *Service) Platforms() []remote.Description { return s.platforms.Known }

// Describe returns the description of a target's platform.
func (s *Service) Describe(t change.Target) remote.Description { return s.platforms.Describe(t.Target) }
