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
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

func badSelector(code, format string, args ...any) error {
	return InvalidFields(code, FieldError{Pointer: "/selector", Detail: fmt.Sprintf(format, args...)})
}

// gather gives a draft its members, in order.
func (s *Service) gather(ctx context.Context, by *access.Caller, req RolloutRequest, d *draft) (err error) {
	if (len(req.Targets) == 0) == (req.Selector == nil) {
		return InvalidFields("invalid_request", FieldError{Pointer: "/targets", Detail: `give one of "targets" and "selector"`})
	} else if req.Selector != nil {
		d.members, d.Change.Notices, err = s.selected(ctx, by, req)
	} else if d.members, err = s.listed(ctx, by, req.Targets); err == nil && req.WaveBy != nil {
		err = s.readGroups(ctx, by, *req.WaveBy, d.members)
	}
	if err == nil && req.WaveBy != nil {
		if err := req.WaveBy.Sort(d.members); err != nil {
			return InvalidFields("unplaced_targets", FieldError{Pointer: "/waveBy", Detail: err.Error()})
		}
	}
	return err
}

func (s *Service) listed(ctx context.Context, by *access.Caller, targets []string) (members []rollout.Member, _ error) {
	seen := map[string]bool{}
	for i, text := range targets {
		t, err := s.writable(ctx, by, text)
		if e, ok := errors.AsType[*Error](err); ok {
			return nil, InvalidFields(e.Code, FieldError{Pointer: fmt.Sprint("/targets/", i), Detail: e.Detail})
		} else if err != nil {
			return nil, err
		}
		if !seen[t.ID] {
			seen[t.ID], members = true, append(members, rollout.Member{Target: t})
		}
	}
	return members, nil
}

// readGroups gives members that were listed, and so have not been read, their groups.
func (s *Service) readGroups(ctx context.Context, by *access.Caller, waveBy rollout.WaveBy, members []rollout.Member) error {
	places := map[string]int{}
	for i, m := range members {
		if places[m.Target.ID] = i; !by.Is(access.Viewer, m.Target.Ref) {
			return s.forbid(ctx, by, &m.Target, "target %d: no grant lets %s see it", i+1, by.Actor.Name)
		}
	}
	return s.readMembers(ctx, rollout.Request{}, members, func(page []memberRead) error {
		for _, m := range page {
			if m.problem != nil {
				m.problem.Detail = m.Target.Name + " has no place in the order, since it cannot be read: " + m.problem.Detail
				return m.problem
			}
			members[places[m.Target.ID]].Group = waveBy.GroupOf(m.read.live.State())
		}
		return nil
	})
}

// selected returns the members that a request's selector finds, with warnings of what it may have missed.
func (s *Service) selected(ctx context.Context, by *access.Caller, req RolloutRequest) (members []rollout.Member, missed []workload.Warning, err error) {
	selector := *req.Selector
	switch {
	case selector.Pattern+selector.HasVariable+selector.UsesSecret == "" && len(selector.Tags)+len(selector.Labels) == 0 && req.Where == nil:
		return nil, nil, badSelector("invalid_request", `it has no condition; for every target, give the pattern "**"`)
	case len(selector.Tags) > 0 && len(selector.Labels) > 0:
		return nil, nil, badSelector("invalid_request", "a platform has tags or labels, so no target has both")
	}
	for _, kind := range selector.Kinds {
		if !slices.ContainsFunc(s.platforms.Known, func(d remote.Description) bool { return d.Kinds[kind] != "" }) {
			return nil, nil, badSelector("invalid_request", "%q is not a kind of target", kind)
		}
	}
	looked, passedOver := false, 0
	err = s.search(ctx, by, selector, req.Where != nil, func(t change.Target, state remote.State) {
		if req.Where != nil {
			found, passed := req.Where.Search(state.Workload, func(v *workload.Setting) bool {
				masked := t.Sensitive.Hides(v)
				reveals := masked && by.Has(access.Reveal, t.Ref, workload.Key{Kind: workload.KindReplace, Name: req.Where.Name})
				looked = looked || reveals
				return masked && !reveals
			})
			if passedOver += passed; found == nil {
				return
			}
		}
		members = append(members, rollout.Member{Target: change.NewTarget(t.Target), Group: cmp.Or(req.WaveBy, &rollout.WaveBy{}).GroupOf(state)})
	})
	if looked && err == nil {
		err = s.logSearch(ctx, by, nil, "for a selector", workload.Key{Name: req.Where.Name})
	}
	slices.SortFunc(members, func(a, b rollout.Member) int { return cmp.Compare(a.Target.Key, b.Target.Key) })
	if err == nil {
		missed, err = s.otherKinds(ctx, by, req)
	}
	if passedOver > 0 {
		missed = append(missed, workload.PassedOver(passedOver))
	}
	return members, missed, cmp.Or(err, checkCount(members, missed))
}

// otherKinds warns of the targets that met a selector's Where when they were last seen, and are of kinds that it would have to name.
func (s *Service) otherKinds(ctx context.Context, by *access.Caller, req RolloutRequest) ([]workload.Warning, error) {
	var pattern access.TargetPattern
	if err := pattern.UnmarshalText([]byte(cmp.Or(req.Selector.Pattern, "**"))); err != nil || req.Where == nil || req.Selector.Kinds != nil {
		return nil, err
	}
	var kinds []string
	err := s.visitKnown(ctx, by, "", Place{}, func(known store.Known) error {
		if t := known.Target; s.Describe(t).OptIn[t.Kind] != "" && (pattern.Match(t.Ref) || pattern.Match(t.Name)) && req.Selector.Describes(known.State) {
			if found, _ := req.Where.Search(known.State.Workload, known.Masked.Marks); found != nil {
				kinds = append(kinds, t.Kind)
			}
		}
		return nil
	})
	if kinds == nil {
		return nil, err
	}
	return []workload.Warning{{Code: rollout.CodeKindsLeftOut, Detail: fmt.Sprintf(`targets that match are left out, %d in all, because "kinds" (--kind) does not name %s`,
		len(kinds), workload.List(slices.Compact(slices.Sorted(slices.Values(kinds)))))}}, err
}

func checkCount(members []rollout.Member, missed []workload.Warning) (err error) {
	switch {
	case len(members) == 0 && missed != nil:
		err = badSelector("no_targets", "it selects no target, though %s", missed[0].Detail)
	case len(members) == 0:
		err = badSelector("no_targets", "it selects no target")
	case len(members) > rollout.MaxTargets:
		err = badSelector("too_many_targets", "it selects %d targets and the limit is %d; narrow it", len(members), rollout.MaxTargets)
	}
	return err
}

// search visits, once each, the targets that meet a selector now, with what the caller may see of them. With values, it reads those whose list gives no variables.
func (s *Service) search(ctx context.Context, by *access.Caller, selector rollout.Selector, values bool, visit func(change.Target, remote.State)) error {
	var pattern access.TargetPattern
	if pattern.UnmarshalText([]byte(cmp.Or(selector.Pattern, "**"))) != nil {
		return badSelector("invalid_request", "the pattern is too long")
	}
	seen := map[string]bool{} // scopes can overlap
	err := s.list(ctx, selector.Reaches, func(page platform.Page) error {
		if slices.Contains(selector.Kinds, page.Unlisted) {
			return &remote.Error{Class: remote.Denied, Code: remote.CodeForbidden, Detail: "Amend lacks the right to list each " + page.Unlisted + " there"}
		}
		states := page.Named
		for _, live := range page.Listed {
			states = append(states, live.State())
		}
		var found []remote.State
		var ids []string
		for _, state := range states {
			t := state.Target
			if seen[t.Key] || !by.Is(access.Viewer, t.Ref) || !pattern.Match(t.Ref) && !pattern.Match(t.Name) || !selector.Takes(s.platforms.Describe(t), t.Kind) {
				continue
			} else if state.Workload.Name == "" && (selector.HasVariable != "" || values) { // the list gave only its name
				live, err := s.platforms.Read(patient(ctx), t.Ref)
				if err != nil {
					return err
				}
				state = live.State()
			}
			if seen[t.Key], state = true, by.VisibleState(state); selector.Describes(state) {
				found, ids = append(found, state), append(ids, change.NewTarget(t).ID)
			}
		}
		stored, err := s.store.TargetsByID(ctx, ids)
		for i := 0; i < len(found) && err == nil; i++ {
			t := change.NewTarget(found[i].Target)
			t.Sensitive = stored[t.ID].Sensitive
			visit(t, found[i])
		}
		return err
	})
	if errors.Is(err, memory.ErrFull) {
		return &Error{Kind: Unavailable, Code: remote.CodeUnavailable, RetryAfter: 5 * time.Second,
			Detail: "there is no memory to spare for a page of the platform's list; try again, or name the targets if that lasts"}
	}
	return err
}
