package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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

// patient has calls wait for their turn, where they would otherwise fail at once.
func patient(ctx context.Context) context.Context {
	return platform.WithReservation(ctx, &platform.Reservation{Priority: platform.Listing})
}

// list visits, a page at a time, the workloads of the areas that are wanted. One call covers many, where reading each would use up the budget.
func (s *Service) list(ctx context.Context, wanted func(p remote.Description, keyPrefix string) bool, visit func(platform.Page) error) error {
	ctx, cancel := context.WithTimeout(patient(ctx), listTimeout)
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
			} else if err := area.List(ctx, visit); err != nil {
				return explain(area.KeyPrefix, err)
			}
		}
	}
	return nil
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
	ctx = patient(ctx)
	var visitErr error
	err := s.list(ctx, func(p remote.Description, prefix string) bool {
		return !p.ListsOnlyNames && slices.ContainsFunc(members, func(m rollout.Member) bool {
			return m.Target.Platform == p.Name && strings.HasPrefix(m.Target.Key, prefix)
		})
	}, func(page platform.Page) error {
		var reads []memberRead
		for _, live := range page.Listed {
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
	for key, m := range unread {
		if d := s.Describe(m.Target); d.ListsOnlyNames || slices.Contains(d.Shared, m.Target.Kind) { // a list has only its name
			continue
		}
		delete(unread, key)
		missing = append(missing, memberRead{Member: m, problem: &Error{Kind: NotFound, Code: remote.CodeNotFound, Detail: "its platform does not list it"}})
	}
	return cmp.Or(complete(missing), singly())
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
		t.Sensitive, t.Notes, t.Managed = stored[t.ID].Sensitive, stored[t.ID].Notes, stored[t.ID].Managed
		page[i].read.Target, page[i].read.terraform, page[i].operations = t, owners[i], req.Operations(undone[m.Reverts])
		if m.problem == nil {
			page[i].read.live, page[i].problem = withUsers(patient(ctx), m.read.live, page[i].operations)
		}
	}
	return nil
}
