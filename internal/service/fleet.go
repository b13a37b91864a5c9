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

// A fleet is the targets of a rollout, in order.
type fleet struct {
	targets []change.Target
	// listed holds, by key, what a selector's lists showed.
	listed map[string]platform.Snapshot
}

// list returns, by key, the workloads of the areas that are wanted. One call covers many, where reading each would use up the budget.
func (s *Service) list(ctx context.Context, wanted func(p remote.Description, keyPrefix string) bool) (map[string]platform.Snapshot, error) {
	ctx, cancel := context.WithTimeout(platform.WithReservation(ctx, &platform.Reservation{Priority: platform.Listing}), listTimeout)
	defer cancel()
	listed := map[string]platform.Snapshot{}
	for _, p := range s.platforms.Platforms {
		d := p.Describe()
		if !wanted(d, d.KeyPrefix) {
			continue
		}
		for _, area := range p.Discover(ctx) {
			if area.Err != nil && wanted(d, area.KeyPrefix) {
				failure := fromPlatform(area.Err, nil)
				failure.Detail = fmt.Sprintf("%s cannot be listed, so narrow the rollout or try again: %s", area.KeyPrefix, failure.Detail)
				return nil, failure
			}
			for _, live := range area.Listed {
				listed[live.State().Target.Key] = live
			}
		}
	}
	return listed, nil
}

func (s *Service) gather(ctx context.Context, by *access.Caller, req RolloutRequest) (f fleet, err error) {
	if (len(req.Targets) == 0) == (req.Selector == nil) {
		return f, InvalidFields("invalid_request", FieldError{Pointer: "/targets", Detail: `give one of "targets" and "selector"`})
	} else if req.Selector != nil {
		return s.selected(ctx, by, *req.Selector)
	}
	seen := map[string]bool{}
	for i, text := range req.Targets {
		t, err := s.writable(ctx, by, text)
		if e, ok := errors.AsType[*Error](err); ok {
			return f, InvalidFields(e.Code, FieldError{Pointer: fmt.Sprint("/targets/", i), Detail: e.Detail})
		} else if err != nil {
			return f, err
		}
		if !seen[t.ID] {
			seen[t.ID], f.targets = true, append(f.targets, t)
		}
	}
	return f, nil
}

func (s *Service) selected(ctx context.Context, by *access.Caller, selector rollout.Selector) (f fleet, err error) {
	invalid := func(code, format string, args ...any) error {
		return InvalidFields(code, FieldError{Pointer: "/selector", Detail: fmt.Sprintf(format, args...)})
	}
	var pattern access.TargetPattern
	switch {
	case selector.Pattern == "" && len(selector.Tags)+len(selector.Labels) == 0 && selector.HasVariable == "":
		return f, invalid("invalid_request", `it has no condition; for every target, give the pattern "**"`)
	case len(selector.Tags) > 0 && len(selector.Labels) > 0:
		return f, invalid("invalid_request", "a platform has tags or labels, so no target has both")
	case pattern.UnmarshalText([]byte(cmp.Or(selector.Pattern, "**"))) != nil:
		return f, invalid("invalid_request", "the pattern is too long")
	}
	if f.listed, err = s.list(ctx, selector.Reaches); err != nil {
		return f, err
	}
	for _, live := range f.listed {
		state := live.State()
		t := state.Target
		if state.Workload = by.Visible(t.Ref, state.Workload); by.Is(access.Viewer, t.Ref) && (pattern.Match(t.Ref) || pattern.Match(t.Name)) && selector.Describes(state) {
			f.targets = append(f.targets, change.NewTarget(t))
		}
	}
	if len(f.targets) == 0 {
		return f, invalid("no_targets", "it selects no target")
	} else if len(f.targets) > rollout.MaxTargets {
		return f, invalid("too_many_targets", "it selects %d targets and the limit is %d; narrow it", len(f.targets), rollout.MaxTargets)
	}
	slices.SortFunc(f.targets, func(a, b change.Target) int { return cmp.Compare(a.Key, b.Key) })
	return f, nil
}

// A TargetPlan is what a rollout would do to one target.
type TargetPlan struct {
	Plan
	Wave int
	// Problem is what its change would meet.
	Problem *change.Failure
}

// planMembers works out each member's change on the fleet as it is now. Unlike the plan of one change, it asks for no dry run.
func (s *Service) planMembers(ctx context.Context, d *draft, request func(rollout.Member) change.Request) (plan RolloutPlan, err error) {
	if d.listed == nil && len(d.members) > readSingly {
		d.listed, err = s.list(ctx, func(_ remote.Description, prefix string) bool {
			return slices.ContainsFunc(d.members, func(m rollout.Member) bool { return strings.HasPrefix(m.Target.Key, prefix) })
		})
		if err != nil {
			return plan, err
		}
	}
	plan = RolloutPlan{Approvals: d.Approval.Required, Targets: make([]TargetPlan, len(d.members))}
	for _, wave := range d.Waves {
		plan.Waves = append(plan.Waves, wave.Size)
	}
	lives, states := make([]platform.Snapshot, len(d.members)), make([]remote.State, len(d.members))
	for i, m := range d.members {
		plan.Targets[i] = TargetPlan{Plan: Plan{Target: m.Target}, Wave: m.Wave}
		if lives[i], plan.Targets[i].Problem = s.readMember(ctx, d.fleet, m.Target); lives[i] != nil {
			states[i] = lives[i].State()
		}
	}
	stored, err := s.store.TargetsByID(ctx, d.targetIDs()) // after the reads, so that the sensitive names cover them
	owners, ownersErr := s.store.TerraformOwners(ctx, states...)
	if err = cmp.Or(err, ownersErr); err != nil {
		return plan, err
	}
	for i, m := range d.members {
		if t, refusal := m.Target, (*workload.Refusal)(nil); lives[i] != nil {
			t.Sensitive, t.Notes = stored[t.ID].Sensitive, stored[t.ID].Notes
			if plan.Targets[i].Plan, refusal = s.newPlan(t, lives[i], owners[i], request(m)); refusal != nil {
				plan.Targets[i].Problem = &change.Failure{Code: refusal.Code, Detail: refusal.Detail}
			}
		}
	}
	return plan, nil
}

func (s *Service) readMember(ctx context.Context, f fleet, t change.Target) (platform.Snapshot, *change.Failure) {
	if live := f.listed[t.Key]; live != nil {
		return live, nil
	} else if f.listed != nil {
		return nil, &change.Failure{Code: remote.CodeNotFound, Detail: "its platform does not list it"}
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	live, err := s.platforms.Read(ctx, t.Ref)
	if err != nil {
		failure := fromPlatform(err, nil)
		return nil, &change.Failure{Code: failure.Code, Detail: failure.Detail}
	}
	return live, nil
}
