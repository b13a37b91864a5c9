package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agext/levenshtein"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// readTimeout bounds a live read that a caller is waiting for.
const readTimeout = 15 * time.Second

// A read that is stale is made staleTries times, staleDelay apart.
const staleTries, staleDelay = 6, 400 * time.Millisecond

var shortName = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)

// resolve finds the target that a caller means, without a call to its platform.
// For a full reference it does not consult the database either, so the result
// lacks what is stored about the target. Names and ids find only what the caller may see.
func (s *Service) resolve(ctx context.Context, by *access.Caller, text string) (change.Target, error) {
	text = strings.TrimSpace(text)
	if place, name, _ := strings.Cut(text, "/"); shortName.MatchString(name) && placeName.MatchString(place) {
		return s.resolveName(ctx, by, name, place)
	} else if !shortName.MatchString(text) {
		_, t, err := s.platforms.Resolve(text)
		if err != nil {
			return change.Target{}, fromPlatform(err, nil)
		}
		return change.NewTarget(t), nil
	}
	if strings.HasPrefix(text, change.TargetIDPrefix) {
		t, err := s.store.Target(ctx, text)
		if errors.Is(err, store.ErrNotFound) || err == nil && !by.Is(access.Viewer, t.Ref) {
			err = &Error{Kind: NotFound, Code: remote.CodeNotFound, Detail: "there is no target with this id"}
		}
		return t, err
	}
	return s.resolveName(ctx, by, text, "")
}

// writable resolves a target that must be in scope, which a stored one may have left since.
func (s *Service) writable(ctx context.Context, by *access.Caller, text string) (change.Target, error) {
	t, err := s.resolve(ctx, by, text)
	if err == nil && t.Ref != text {
		if _, _, err := s.platforms.Resolve(t.Ref); err != nil {
			return t, fromPlatform(err, nil)
		}
	}
	return t, err
}

// Target resolves a target that the caller must be allowed to see, without a call to its platform.
func (s *Service) Target(ctx context.Context, by *access.Caller, text string) (change.Target, error) {
	t, err := s.resolve(ctx, by, text)
	if err == nil && !by.Is(access.Viewer, t.Ref) {
		return change.Target{}, s.forbid(ctx, by, &t, "no grant lets %s see this target", by.Actor.Name)
	}
	return t, err
}

var placeName = regexp.MustCompile(`^[\pL\pN_().-]+$`)

// resolveName finds a target by its name and, if that is given, its resource group or namespace.
func (s *Service) resolveName(ctx context.Context, by *access.Caller, name, place string) (change.Target, error) {
	targets, err := s.store.TargetsNamed(ctx, name)
	if err != nil {
		return change.Target{}, err
	}
	targets = slices.DeleteFunc(targets, func(t change.Target) bool {
		return !by.Is(access.Viewer, t.Ref) || place != "" && !strings.EqualFold(path.Base(s.Describe(t).Place(t.Ref)), place)
	})
	// One that has gone keeps its name, for its history, until another takes it.
	if present := slices.DeleteFunc(slices.Clone(targets), s.gone); len(present) > 0 {
		targets = present
	}
	// A name goes on meaning what it did before there were the kinds that must be opted in to.
	if plain := slices.DeleteFunc(slices.Clone(targets), func(t change.Target) bool { return s.Describe(t).OptIn[t.Kind] != "" }); len(plain) > 0 {
		targets = plain
	}
	switch len(targets) {
	case 0:
		return change.Target{}, s.unknownName(ctx, by, name, place)
	case 1:
		return targets[0], nil
	}
	var refs []string
	for _, t := range targets[:min(len(targets), 10)] {
		refs = append(refs, t.Ref)
	}
	return change.Target{}, &Error{Kind: Invalid, Code: "target_ambiguous",
		Detail: fmt.Sprintf("%d targets are named %q; put its group or namespace first, as in GROUP/NAME, or give one in full: %s", len(targets), name, workload.List(refs))}
}

// unknownName says what a name that no target has may have been meant as, or why Amend may not know it.
func (s *Service) unknownName(ctx context.Context, by *access.Caller, name, place string) error {
	known, err := s.store.NamesNear(ctx, name)
	causes, causesErr := s.Causes(ctx, by)
	distance := func(other string) int { return levenshtein.Distance(strings.ToLower(name), other, nil) }
	var near []string
	for ref, other := range known {
		if (distance(other) <= min(len(name)/3, 3) || strings.Contains(other, strings.ToLower(name))) && by.Is(access.Viewer, ref) {
			near = append(near, other)
		}
	}
	slices.SortFunc(near, func(a, b string) int { return cmp.Or(distance(a)-distance(b), strings.Compare(a, b)) })
	advice := "check the list of targets, or give its full reference"
	if near = slices.Compact(near); len(near) > 0 {
		advice = "did you mean " + strings.Join(near[:min(len(near), 3)], " or ") + "?"
	} else if causes != nil {
		advice = causes[0].Detail
	}
	return cmp.Or[error](err, causesErr, &Error{Kind: NotFound, Code: remote.CodeNotFound, Detail: fmt.Sprintf("no known target is named %q; %s", path.Join(place, name), advice)})
}

// gone reports whether a target has been deleted, or may no longer be touched.
func (s *Service) gone(t change.Target) bool {
	_, _, err := s.platforms.Resolve(t.Ref)
	return t.Missing || err != nil
}

// Targets returns a page of the known targets that the caller may see, and whether there are more.
func (s *Service) Targets(ctx context.Context, by *access.Caller, query store.TargetQuery) (page []change.Target, more bool, _ error) {
	limit := int(query.Limit)
	query.Reach = by.Reach()
	for query.Limit++; ; {
		targets, err := s.store.Targets(ctx, query)
		if err != nil || len(targets) == 0 {
			return page, false, err
		}
		for _, t := range targets {
			if query.AfterName, query.AfterID = t.Name, t.ID; by.Is(access.Viewer, t.Ref) && !s.gone(t) {
				if len(page) == limit {
					return page, true, nil
				}
				by.TellTarget(&t)
				page = append(page, t)
			}
		}
	}
}

// A Reading is a target as its platform shows it now.
type Reading struct {
	Target change.Target
	State  remote.State
	ETag   string
	digest string
	live   platform.Snapshot
}

// Read fetches a target from its platform.
func (s *Service) Read(ctx context.Context, by *access.Caller, target string) (Reading, error) {
	t, err := s.Target(ctx, by, target)
	if err != nil {
		return Reading{}, err
	}
	read, err := s.readFor(ctx, t, nil)
	if err != nil {
		return Reading{}, err
	}
	state := read.live.State()
	state.Owner = state.Owner.Under(read.terraform)
	by.TellTarget(&read.Target)
	return Reading{Target: read.Target, State: by.VisibleState(state), ETag: s.store.ETag(t.ID, state.Workload), digest: s.store.Digest(t.ID, state.Workload), live: read.live}, nil
}

// read fetches a target, and then what is stored about it. In that order, its
// marks cover every value that Amend had written. Any outside edit that the read shows is recorded.
func (s *Service) read(ctx context.Context, t change.Target) (change.Target, platform.Snapshot, error) {
	readCtx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	for try := 1; ; try++ {
		began, err := s.store.Now(ctx)
		if err != nil {
			return t, nil, err
		}
		live, err := s.platforms.Read(readCtx, t.Ref)
		if err != nil {
			return t, nil, fromPlatform(err, nil)
		}
		stored, err := s.store.Target(ctx, t.ID)
		if errors.Is(err, store.ErrNotFound) { // no scan has found it yet
			stored, err = t, s.store.MarkPresent(ctx, live.State().Target)
		}
		if err != nil {
			return t, nil, err
		} else if !stored.Newest.Outdates(live.State(), began) {
			err = s.store.Observe(ctx, stored, live.State(), began)
			stored.Target = live.State().Target
			return stored, live, err
		} else if try == staleTries || try > 1 && !repeat.Sleep(ctx, staleDelay) { // the first may only have crossed a write
			return t, nil, fromPlatform(remote.Stale(), nil)
		}
	}
}
