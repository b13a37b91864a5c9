package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/rollout"
)

func badSelector(code, format string, args ...any) error {
	return InvalidFields(code, FieldError{Pointer: "/selector", Detail: fmt.Sprintf(format, args...)})
}

// selected returns a rollout's targets.
func (s *Service) selected(ctx context.Context, by *access.Caller, selector rollout.Selector) ([]change.Target, error) {
	switch {
	case selector.Pattern+selector.HasVariable+selector.UsesSecret == "" && len(selector.Tags)+len(selector.Labels) == 0:
		return nil, badSelector("invalid_request", `it has no condition; for every target, give the pattern "**"`)
	case len(selector.Tags) > 0 && len(selector.Labels) > 0:
		return nil, badSelector("invalid_request", "a platform has tags or labels, so no target has both")
	}
	for _, kind := range selector.Kinds {
		if !slices.ContainsFunc(s.platforms.Known, func(d remote.Description) bool { return d.Kinds[kind] != "" }) {
			return nil, badSelector("invalid_request", "%q is not a kind of target", kind)
		}
	}
	switch targets, err := s.search(ctx, by, selector); {
	case err != nil:
		return nil, err
	case len(targets) == 0:
		return nil, badSelector("no_targets", "it selects no target")
	case len(targets) > rollout.MaxTargets:
		return nil, badSelector("too_many_targets", "it selects %d targets and the limit is %d; narrow it", len(targets), rollout.MaxTargets)
	default:
		return targets, nil
	}
}

// search returns the targets that meet a selector now, by what the caller may see of them, in order of key.
func (s *Service) search(ctx context.Context, by *access.Caller, selector rollout.Selector) (targets []change.Target, _ error) {
	var pattern access.TargetPattern
	if pattern.UnmarshalText([]byte(cmp.Or(selector.Pattern, "**"))) != nil {
		return nil, badSelector("invalid_request", "the pattern is too long")
	}
	err := s.list(ctx, selector.Reaches, func(page platform.Page) error {
		if slices.Contains(selector.Kinds, page.Unlisted) {
			return &remote.Error{Class: remote.Denied, Code: remote.CodeForbidden, Detail: "Amend lacks the right to list each " + page.Unlisted + " there"}
		}
		states := page.Named
		for _, live := range page.Listed {
			states = append(states, live.State())
		}
		for _, state := range states {
			t := state.Target
			if !by.Is(access.Viewer, t.Ref) || !pattern.Match(t.Ref) && !pattern.Match(t.Name) || !selector.Takes(s.platforms.Describe(t), t.Kind) {
				continue
			} else if state.Workload.Name == "" && selector.HasVariable != "" { // the list gave only its name
				live, err := s.platforms.Read(patient(ctx), t.Ref)
				if err != nil {
					return err
				}
				state = live.State()
			}
			if selector.Describes(by.VisibleState(state)) {
				targets = append(targets, change.NewTarget(t))
			}
		}
		return nil
	})
	if errors.Is(err, memory.ErrFull) {
		return nil, &Error{Kind: Unavailable, Code: remote.CodeUnavailable, RetryAfter: 5 * time.Second,
			Detail: "there is no memory to spare for a page of the platform's list; try again, or name the targets if that lasts"}
	}
	slices.SortFunc(targets, func(a, b change.Target) int { return cmp.Compare(a.Key, b.Key) })
	return slices.CompactFunc(targets, func(a, b change.Target) bool { return a.Key == b.Key }), err // scopes can overlap
}
