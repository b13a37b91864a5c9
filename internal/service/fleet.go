package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/workload"
)

const (
	// listTimeout bounds the lists behind a selector or a rollout's plan.
	listTimeout = 50 * time.Second
	// Up to readSingly targets are read one by one, and more are taken from lists.
	readSingly = 20
)

// list visits, a page at a time, the workloads of the areas that are wanted. One call covers many, where reading each would use up the budget.
func (s *Service) list(ctx context.Context, wanted func(p remote.Description, keyPrefix string) bool, visit func([]platform.Snapshot) error) error {
	ctx, cancel := context.WithTimeout(platform.WithReservation(ctx, &platform.Reservation{Priority: platform.Listing}), listTimeout)
	defer cancel()
	explain := func(keyPrefix string, err error) error {
		if _, refused := errors.AsType[*remote.Error](err); !refused {
			return err
		}
		failure := fromPlatform(err, nil)
		failure.Detail = fmt.Sprintf("%s cannot be listed, so narrow the rollout or try again: %s", keyPrefix, failure.Detail)
		return failure
	}
	for _, p := range s.platforms.Platforms {
		d := p.Describe()
		if !wanted(d, d.KeyPrefix) {
			continue
		}
		areas, err := p.Areas(ctx)
		if err != nil {
			return explain(d.KeyPrefix, err)
		}
		for _, area := range areas {
			if !wanted(d, area.KeyPrefix) {
				continue
			} else if err := area.List(ctx, func(page platform.Page) error { return visit(page.Listed) }); err != nil {
				return explain(area.KeyPrefix, err)
			}
		}
	}
	return nil
}

func (s *Service) gather(ctx context.Context, by *access.Caller, req RolloutRequest) (targets []change.Target, err error) {
	if (len(req.Targets) == 0) == (req.Selector == nil) {
		return nil, InvalidFields("invalid_request", FieldError{Pointer: "/targets", Detail: `give one of "targets" and "selector"`})
	} else if req.Selector != nil {
		return s.selected(ctx, by, *req.Selector)
	}
	seen := map[string]bool{}
	for i, text := range req.Targets {
		t, err := s.writable(ctx, by, text)
		if e, ok := errors.AsType[*Error](err); ok {
			return nil, InvalidFields(e.Code, FieldError{Pointer: fmt.Sprint("/targets/", i), Detail: e.Detail})
		} else if err != nil {
			return nil, err
		}
		if !seen[t.ID] {
			seen[t.ID], targets = true, append(targets, t)
		}
	}
	return targets, nil
}

func (s *Service) selected(ctx context.Context, by *access.Caller, selector rollout.Selector) (targets []change.Target, err error) {
	invalid := func(code, format string, args ...any) error {
		return InvalidFields(code, FieldError{Pointer: "/selector", Detail: fmt.Sprintf(format, args...)})
	}
	var pattern access.TargetPattern
	switch {
	case selector.Pattern == "" && len(selector.Tags)+len(selector.Labels) == 0 && selector.HasVariable == "":
		return nil, invalid("invalid_request", `it has no condition; for every target, give the pattern "**"`)
	case len(selector.Tags) > 0 && len(selector.Labels) > 0:
		return nil, invalid("invalid_request", "a platform has tags or labels, so no target has both")
	case pattern.UnmarshalText([]byte(cmp.Or(selector.Pattern, "**"))) != nil:
		return nil, invalid("invalid_request", "the pattern is too long")
	}
	err = s.list(ctx, selector.Reaches, func(page []platform.Snapshot) error {
		for _, live := range page {
			state := live.State()
			t := state.Target
			if state.Workload = by.Visible(t.Ref, state.Workload); by.Is(access.Viewer, t.Ref) && (pattern.Match(t.Ref) || pattern.Match(t.Name)) && selector.Describes(state) {
				targets = append(targets, change.NewTarget(t))
			}
		}
		return nil
	})
	slices.SortFunc(targets, func(a, b change.Target) int { return cmp.Compare(a.Key, b.Key) })
	if targets = slices.CompactFunc(targets, func(a, b change.Target) bool { return a.Key == b.Key }); errors.Is(err, memory.ErrFull) { // scopes can overlap
		return nil, &Error{Kind: Unavailable, Code: remote.CodeUnavailable, RetryAfter: 5 * time.Second,
			Detail: "there is no memory to spare for a page of the platform's list; try again, or name the targets if that lasts"}
	} else if err != nil {
		return nil, err
	} else if len(targets) == 0 {
		return nil, invalid("no_targets", "it selects no target")
	} else if len(targets) > rollout.MaxTargets {
		return nil, invalid("too_many_targets", "it selects %d targets and the limit is %d; narrow it", len(targets), rollout.MaxTargets)
	}
	return targets, nil
}

// A memberRead is a member of a rollout as it is now, with what it is asked. It has a read or a problem.
type memberRead struct {
	rollout.Member
	operations []workload.Operation
	read       liveTarget
	problem    *Error
}

// readMembers reads each member once, and visits them a few at a time and in any order.
func (s *Service) readMembers(ctx context.Context, req rollout.Request, members []rollout.Member, visit func([]memberRead) error) error {
	unread := map[string]rollout.Member{}
	for _, m := range members {
		unread[m.Target.Key] = m
	}
	complete := func(reads []memberRead) error {
		return memory.InChunks(ctx, reads, readSingly, func(page []memberRead) error {
			if err := s.completeReads(ctx, req, page); err != nil {
				return err
			}
			return visit(page)
		})
	}
	singly := func() (err error) {
		for _, m := range members {
			if _, ok := unread[m.Target.Key]; ok && err == nil {
				err = s.readMember(ctx, m, complete)
			}
		}
		return err
	}
	if len(members) <= readSingly {
		return singly()
	}
	var visitErr error
	err := s.list(ctx, func(_ remote.Description, prefix string) bool {
		return slices.ContainsFunc(members, func(m rollout.Member) bool { return strings.HasPrefix(m.Target.Key, prefix) })
	}, func(page []platform.Snapshot) error {
		var reads []memberRead
		for _, live := range page {
			if m, ok := unread[live.State().Target.Key]; ok {
				reads = append(reads, memberRead{Member: m, read: liveTarget{live: live}})
				delete(unread, m.Target.Key)
			}
		}
		visitErr = complete(reads)
		return visitErr
	})
	if errors.Is(err, memory.ErrFull) && visitErr == nil { // a page is too large to hold
		return singly()
	} else if err != nil {
		return err
	}
	var missing []memberRead
	for _, m := range unread {
		missing = append(missing, memberRead{Member: m, problem: &Error{Kind: NotFound, Code: remote.CodeNotFound, Detail: "its platform does not list it"}})
	}
	return complete(missing)
}

func (s *Service) readMember(ctx context.Context, m rollout.Member, visit func([]memberRead) error) error {
	defer memory.Mark(ctx)()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	live, err := s.platforms.Read(ctx, m.Target.Ref)
	if err != nil {
		return visit([]memberRead{{Member: m, problem: fromPlatform(err, nil)}})
	}
	return visit([]memberRead{{Member: m, read: liveTarget{live: live}}})
}

// completeReads adds what is stored. It comes after the reads, so that the sensitive names cover them.
func (s *Service) completeReads(ctx context.Context, req rollout.Request, page []memberRead) error {
	ids, reverts, states := make([]string, len(page)), []string(nil), make([]remote.State, len(page))
	for i, m := range page {
		if ids[i] = m.Target.ID; m.problem == nil {
			states[i] = m.read.live.State()
		}
		if m.Reverts != "" {
			reverts = append(reverts, m.Reverts)
		}
	}
	stored, err := s.store.TargetsByID(ctx, ids)
	owners, ownersErr := s.store.TerraformOwners(ctx, states...)
	undone, undoneErr := s.store.ChangesByID(ctx, reverts)
	if err = cmp.Or(err, ownersErr, undoneErr); err != nil {
		return err
	}
	for i, m := range page {
		t := m.Target
		t.Sensitive, t.Notes = stored[t.ID].Sensitive, stored[t.ID].Notes
		page[i].read.Target, page[i].read.terraform, page[i].operations = t, owners[i], req.Operations(undone[m.Reverts])
	}
	return nil
}
