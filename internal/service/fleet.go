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
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/store"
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
	targets []store.Target
	// listed holds, by key, what a selector's lists showed.
	listed map[string]platform.Live
}

// list returns, by key, the workloads of the areas that are wanted. One call covers many, where reading each would use up the budget.
func (s *Service) list(ctx context.Context, wanted func(keyPrefix string) bool) (map[string]platform.Live, error) {
	ctx, cancel := context.WithTimeout(platform.WithTurn(ctx, &platform.Turn{Priority: platform.Listing}), listTimeout)
	defer cancel()
	listed := map[string]platform.Live{}
	for _, p := range s.platforms {
		if !wanted(p.KeyPrefix()) {
			continue
		}
		for _, area := range p.Discover(ctx) {
			if area.Err != nil && wanted(area.KeyPrefix) {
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
		return f, invalid("invalid_request", "tags are Azure's and labels are those of Kubernetes, so no target has both")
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
			f.targets = append(f.targets, store.NewTarget(t))
		}
	}
	if len(f.targets) == 0 {
		return f, invalid("no_targets", "it selects no target")
	} else if len(f.targets) > rollout.MaxTargets {
		return f, invalid("too_many_targets", "it selects %d targets and the limit is %d; narrow it", len(f.targets), rollout.MaxTargets)
	}
	slices.SortFunc(f.targets, func(a, b store.Target) int { return cmp.Compare(a.Key, b.Key) })
	return f, nil
}

// A TargetPlan is what a rollout would do to one target.
type TargetPlan struct {
	Plan
	Wave int
	// Problem is what its change would meet.
	Problem *store.Failure
}

// foresee works out each place's operations on the fleet as it is now. Unlike the plan of one change, it asks for no dry run.
func (s *Service) foresee(ctx context.Context, f fleet, places []store.RolloutTarget, operations func(store.RolloutTarget) []workload.Operation) (plans []TargetPlan, err error) {
	if f.listed == nil && len(places) > readSingly {
		f.listed, err = s.list(ctx, func(prefix string) bool {
			return slices.ContainsFunc(places, func(p store.RolloutTarget) bool { return strings.HasPrefix(p.Target.Key, prefix) })
		})
		if err != nil {
			return nil, err
		}
	}
	lives, states := make([]platform.Live, len(places)), []platform.State(nil)
	plans = make([]TargetPlan, len(places))
	for i, place := range places {
		plans[i] = TargetPlan{Plan: Plan{Target: place.Target}, Wave: place.Wave}
		if lives[i], plans[i].Problem = s.member(ctx, f, place.Target); lives[i] != nil {
			states = append(states, lives[i].State())
		}
	}
	known, err := s.store.Recollect(ctx, states) // after the reads, so that the marks cover them
	if err != nil {
		return nil, err
	}
	for i, live := range lives {
		if live == nil {
			continue
		}
		plan, ops := &plans[i], operations(places[i])
		stored := known[plan.Target.Key]
		trial, refusal := platform.Try(live, live.State().Workload, ops, stored.Recall)
		if plan.Target.Marks = stored.Marks.With(ops); refusal != nil {
			plan.Problem = &store.Failure{Code: refusal.Code, Detail: refusal.Detail}
			continue
		}
		plan.Edits = Foreseen(plan.Target, trial.Steps)
		trial.Keep(plan.Edits)
		plan.Warnings, plan.Forecast = trial.Warnings, trial.Forecast
	}
	return plans, nil
}

func (s *Service) member(ctx context.Context, f fleet, t store.Target) (platform.Live, *store.Failure) {
	if live := f.listed[t.Key]; live != nil {
		return live, nil
	} else if f.listed != nil {
		return nil, &store.Failure{Code: platform.CodeNotFound, Detail: "its platform does not list it"}
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	live, err := s.platforms.For(t.Ref).Read(ctx, t.Ref)
	if err != nil {
		failure := fromPlatform(err, nil)
		return nil, &store.Failure{Code: failure.Code, Detail: failure.Detail}
	}
	return live, nil
}
