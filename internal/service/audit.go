package service

import (
	"context"
	"errors"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

func damaged(err error) error {
	if errors.Is(err, store.ErrLogDamaged) {
		return &Error{Kind: Conflict, Code: "log_damaged", Detail: err.Error()}
	}
	return err
}

// Checkpoint returns the signed head of the log, which any caller may hold.
func (s *Service) Checkpoint(ctx context.Context) (store.Checkpoint, error) {
	c, err := s.store.Checkpoint(ctx)
	return c, damaged(err)
}

// Prove returns an inclusion or a consistency proof, which tells nothing of what the events say.
func (s *Service) Prove(ctx context.Context, consistency bool, n, size int64) ([]tlog.Hash, error) {
	proof, err := s.store.Prove(ctx, consistency, n, size)
	if errors.Is(err, store.ErrNotFound) {
		return nil, &Error{Kind: Invalid, Code: "out_of_range", Detail: "give one of position and from, at least 1 and at most size, and a size that the log has reached"}
	}
	return proof, damaged(err)
}

// Leaves returns the log exactly as it is stored, which nothing can be hidden from.
func (s *Service) Leaves(ctx context.Context, by *access.Caller, after int64, limit int32) ([]store.Leaf, []string, error) {
	if !by.Has(access.Reveal, "", access.WholeTarget) {
		return nil, nil, s.forbid(ctx, by, nil, `reading the raw log needs a grant on "**" with the right to reveal`)
	}
	return s.store.Leaves(ctx, after, limit)
}

// Erase deletes the stored values of a variable or probe: those that one change set or, if changeID is empty, all.
func (s *Service) Erase(ctx context.Context, by *access.Caller, target, name, changeID, reason string) (int, error) {
	t, err := s.administered(ctx, by, target)
	if err != nil {
		return 0, err
	}
	var only []*workload.Setting
	anyCase := s.keeper.Rules().IgnoresCase(t)
	if changeID != "" {
		c, err := s.Get(ctx, by, changeID)
		if err != nil {
			return 0, err
		}
		for _, op := range c.Operations {
			only = appendNamed(only, op.Set, name, anyCase)
		}
		for _, e := range c.Edits {
			only = appendNamed(only, e.After, name, anyCase)
		}
		if len(only) == 0 || c.Target.ID != t.ID {
			return 0, InvalidFields("not_set_by_change", FieldError{Pointer: "/changeId", Detail: "that change sets no such name on this target"})
		}
	}
	erased, err := s.store.Erase(ctx, t, name, anyCase, changeID, only, by.Actor, secret.ScrubNote(reason, nil))
	switch {
	case errors.Is(err, store.ErrNotFound):
		return 0, nil
	case errors.Is(err, store.ErrInUse) && !errors.Is(err, store.ErrUnavailable):
		return 0, &Error{Kind: Conflict, Code: "target_in_use", Detail: "the target has changes that are unfinished or yet to expire, which may need the value; wait for them, or cancel or keep them"}
	}
	return erased, err
}

func appendNamed(list []*workload.Setting, s *workload.Setting, name string, anyCase bool) []*workload.Setting {
	if s != nil && (s.Name == name || anyCase && strings.EqualFold(s.Name, name)) {
		return append(list, s)
	}
	return list
}
