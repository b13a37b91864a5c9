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

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/store"
)

// maxScans bounds the pages that one call reads to fill a page with what its caller may see.
const maxScans = 50

// A Service is safe for concurrent use. Errors that are the caller's to mend are of type *Error.
type Service struct {
	store     *store.Store
	platforms platform.Set
	keeper    *access.Keeper
	log       *slog.Logger
	wake      func()
	waiters   *waiters
}

// New returns a service that calls wake when it has given the engine work.
func New(s *store.Store, platforms platform.Set, keeper *access.Keeper, log *slog.Logger, wake func()) *Service {
	return &Service{store: s, platforms: platforms, keeper: keeper, log: log, wake: wake, waiters: newWaiters()}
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

// targetIDs returns the ids of the targets that a search names, or nil if it names none.
func (s *Service) targetIDs(ctx context.Context, by *access.Caller, target string) ([]string, error) {
	if target == "" {
		return nil, nil
	} else if !strings.Contains(target, "*") {
		t, err := s.Target(ctx, by, target)
		return []string{t.ID}, err
	}
	var pattern access.TargetPattern
	if err := pattern.UnmarshalText([]byte(target)); err != nil {
		return nil, &Error{Kind: Invalid, Code: "invalid_target", Detail: "the pattern is too long"}
	}
	all, err := s.store.TargetsUnder(ctx, "")
	ids := []string{}
	for _, t := range all {
		if pattern.Match(t.Ref) || pattern.Match(t.Name) {
			ids = append(ids, t.ID)
		}
	}
	return ids, err
}

// List returns a page of changes, newest first, and the id to go on from if there may be more.
func (s *Service) List(ctx context.Context, by *access.Caller, search Search) (page []*change.Change, next string, err error) {
	query := search.ChangeQuery
	if query.TargetIDs, err = s.targetIDs(ctx, by, search.Target); err != nil {
		return nil, "", err
	}
	for range maxScans {
		changes, more, err := s.store.Changes(ctx, query)
		if err != nil {
			return nil, "", err
		}
		if query.BeforeID = ""; more {
			query.BeforeID = changes[len(changes)-1].ID
		}
		if page = slices.DeleteFunc(changes, func(c *change.Change) bool { return !by.Sees(c) }); len(page) > 0 || !more {
			break
		}
	}
	for _, c := range page {
		by.Tell(c)
	}
	return page, query.BeforeID, nil
}

// Events returns what the caller may see of the log after a position, the
// position that it has looked up to, and whether there is more.
func (s *Service) Events(ctx context.Context, by *access.Caller, after int64, limit int32) (page []change.Entry, reached int64, more bool, _ error) {
	for range maxScans {
		entries, err := s.store.Entries(ctx, after, max(limit+1, 200))
		if err != nil || len(entries) == 0 {
			return page, after, false, err
		}
		for _, entry := range entries {
			if by.SeesEvent(entry.Event) {
				if len(page) == int(limit) {
					return page, after, true, nil
				}
				entry.Event = by.TellEvent(entry.Event)
				page = append(page, entry)
			}
			after = entry.Position
		}
	}
	return page, after, true, nil
}

// Describe returns the description of a target's platform.
func (s *Service) Describe(t change.Target) remote.Description { return s.platforms.Describe(t.Target) }
