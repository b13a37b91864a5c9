package service

import (
	"context"
	"errors"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// Paused reports whether writing is paused for all targets.
func (s *Service) Paused(ctx context.Context) (bool, error) { return s.store.Paused(ctx) }

// SetPaused pauses or resumes writing for all targets. Changes are still accepted.
func (s *Service) SetPaused(ctx context.Context, by *access.Caller, paused bool, reason string) error {
	if !by.IsEverywhere(access.Admin) {
		return s.forbid(ctx, by, nil, "%s is not an admin of every target", by.Actor.Name)
	}
	defer s.wake()
	return s.store.SetPaused(ctx, paused, by.Actor, secret.ScrubNote(reason, nil))
}

// SetTargetPaused pauses or resumes writing for one target.
func (s *Service) SetTargetPaused(ctx context.Context, by *access.Caller, target string, paused bool, reason string) (change.Target, error) {
	t, err := s.administered(ctx, by, target)
	if err != nil {
		return t, err
	}
	defer s.wake()
	return s.store.SetTargetPaused(ctx, t, paused, by.Actor, secret.ScrubNote(reason, nil))
}

// Abandon gives up on a target's open write, and returns the changes that it has failed.
func (s *Service) Abandon(ctx context.Context, by *access.Caller, target, reason string) ([]*change.Change, error) {
	t, err := s.administered(ctx, by, target)
	if err != nil {
		return nil, err
	}
	defer s.wake()
	changes, err := s.store.Abandon(ctx, t, by.Actor, secret.ScrubNote(reason, nil))
	if errors.Is(err, store.ErrNotWriting) {
		return nil, &Error{Kind: Conflict, Code: "no_open_write", Detail: t.Name + " has no write to abandon; a change that is only queued can be cancelled"}
	}
	return changes, err
}

// administered resolves a target of which the caller must be an admin.
func (s *Service) administered(ctx context.Context, by *access.Caller, target string) (change.Target, error) {
	t, err := s.Target(ctx, by, target)
	if err == nil && !by.Is(access.Admin, t.Ref) {
		return t, s.forbid(ctx, by, &t, "%s is not an admin of this target", by.Actor.Name)
	}
	return t, err
}

// RuleWarnings returns the rules of the access file that have no effect, to an admin of every target.
func (s *Service) RuleWarnings(ctx context.Context, by *access.Caller) ([]workload.Warning, error) {
	if !by.IsEverywhere(access.Admin) {
		return nil, nil
	}
	return s.keeper.Review(ctx)
}
