package service

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// withUsers completes a read with all that uses what operations edit. It never asks for a secret's value.
func withUsers(ctx context.Context, live platform.Snapshot, ops []workload.Operation) (platform.Snapshot, *Error) {
	need, needed := remote.NeedFor(live.State(), ops)
	if need.Values = false; !needed {
		return live, nil
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	live, err := platform.Open(ctx, live, need)
	if err != nil {
		return nil, fromPlatform(err, nil)
	}
	return live, nil
}

// authoriseReaders holds a change of a shared target to the grants and policies of each workload that it would restart.
func (s *Service) authoriseReaders(ctx context.Context, by *access.Caller, sub *store.Submission) error {
	if !slices.Contains(s.Describe(sub.Target).Shared, sub.Target.Kind) {
		return nil
	}
	ops := sub.Request.Operations
	read, err := s.readFor(ctx, sub.Target, ops)
	if err != nil {
		return atField("/target", err)
	}
	for _, reader := range read.live.State().Readers {
		restart := store.Submission{Target: change.NewTarget(reader.Target), Request: sub.Request}
		if restart.Request.Operations = reader.Undergoes(ops); restart.Request.Operations == nil {
			continue
		}
		if err := s.authorise(ctx, by, &restart); err != nil {
			if e, ok := errors.AsType[*Error](err); ok {
				e.Detail = "the change would restart " + reader.Target.Ref + ", which reads this: " + e.Detail
			}
			return err
		}
		if restart.Approval.Required > 0 {
			restart.Approval.Readers = []string{reader.Target.Ref}
		}
		sub.Approval.Require(restart.Approval)
		sub.Request.Readers = append(sub.Request.Readers, reader.Target.Ref)
	}
	return nil
}

// holdsReaders reports whether an approver is also one of each reader whose policy asks for approval. Other roles need nothing there.
func holdsReaders(by *access.Caller, role access.Role, a change.Approval) bool {
	return role != access.Approver || !slices.ContainsFunc(a.Readers, func(ref string) bool { return !by.IsWhole(role, ref) })
}

// UsersOf returns the targets that use a secret, of those that the caller may see, from the platforms' lists.
func (s *Service) UsersOf(ctx context.Context, by *access.Caller, name string) (users []change.Target, _ error) {
	err := s.search(ctx, by, rollout.Selector{UsesSecret: name}, false, func(t change.Target, _ remote.State) { users = append(users, t) })
	slices.SortFunc(users, func(a, b change.Target) int { return strings.Compare(a.Key, b.Key) })
	return users, err
}

// Imported returns the variables that each envFrom gives, by the place of its use, where the caller may see the object and it can be read.
func (s *Service) Imported(ctx context.Context, by *access.Caller, uses []remote.Use) map[int][]string {
	names := map[int][]string{}
	for i, u := range uses {
		if u.Container == "" || u.Variable != "" || !by.Is(access.Viewer, u.Ref) {
			continue
		}
		if object, err := s.Read(ctx, by, u.Ref); err == nil {
			for _, e := range workload.Diff(workload.Workload{Secrets: []workload.Setting{}}, object.State.Workload) {
				names[i] = append(names[i], u.Prefix+e.Key.Name)
			}
		}
	}
	return names
}
