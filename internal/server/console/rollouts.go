package console

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

func (v *visit) rollouts() error {
	page, next, err := v.Service.Rollouts(v.ctx, v.by, "", v.field("before"), 20)
	if err != nil {
		return err
	}
	return v.show(rolloutsPage(v, page, next))
}

// A progress is a rollout's page.
type progress struct {
	rollout.Rollout
	actions   []change.Action
	mayRevert bool
	// trouble has the first targets that failed, and page those that are being looked at.
	trouble, page []rollout.Member
	next          string
	// plan has the diffs of one that awaits approval, or unplanned says why not.
	plan      service.RolloutPlan
	unplanned string
}

func (p progress) pace() int {
	if p.State == rollout.Running || p.Running > 0 {
		return 1
	}
	return 3
}

func (v *visit) rollout() (err error) {
	var p progress
	if p.Rollout, err = v.Service.Rollout(v.ctx, v.by, v.id()); err != nil {
		return err
	}
	after, _ := strconv.ParseInt(v.field("after"), 10, 32) // without one it starts at the first
	var errs [4]error
	p.actions, errs[0] = v.Service.RolloutActions(v.ctx, v.by, p.Rollout)
	p.mayRevert, errs[1] = v.Service.MayRevert(v.ctx, v.by, p.Rollout)
	p.page, errs[2] = v.Service.RolloutTargets(v.ctx, v.by, p.ID, store.RolloutTargetQuery{After: int32(after), Limit: pageSize})
	if p.Total().Failed > 0 && p.Total().Size > pageSize {
		failed := []string{string(change.Failed), string(change.RolledBack), string(change.Conflict), string(change.Cancelled)}
		p.trouble, errs[3] = v.Service.RolloutTargets(v.ctx, v.by, p.ID, store.RolloutTargetQuery{States: failed, Limit: pageSize})
	}
	if int(after)+pageSize < p.Total().Size {
		p.next = link("/rollouts/"+p.ID, "after", strconv.Itoa(int(after)+pageSize))
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	if p.State == change.AwaitingApproval && !v.polling() { // each plan lists the fleet
		if p.plan, err = v.Service.PlanRemainder(v.ctx, v.by, p.ID); err != nil {
			p.plan, p.unplanned = service.RolloutPlan{}, v.Explain(v.ctx, err).Detail
		}
	}
	return v.show(rolloutPage(v, p))
}

// shownWaves returns the range of waves to draw, which is round the current one if there are many.
func shownWaves(r rollout.Rollout) (from, to int) {
	const most = 12
	from = max(min(r.Current()-most/2, len(r.Waves)-most), 0)
	return from, min(from+most, len(r.Waves))
}

func (v *visit) rolloutPlan() error {
	plan, err := v.Service.PlanRemainder(v.ctx, v.by, v.id())
	if err != nil {
		return err
	}
	return v.show(rolloutPlanPage(v, plan))
}

func (v *visit) steer() error {
	action, note, retiming, err := v.decision()
	if err == nil && retiming != nil {
		_, err = v.Service.RetimeRollout(v.ctx, v.by, v.id(), *retiming)
	} else if err == nil {
		_, err = v.Service.DecideRollout(v.ctx, v.by, v.id(), action, note)
	}
	if err != nil {
		return err
	}
	return v.redirect("/rollouts/" + v.id())
}

// alike groups the targets of a plan for which it would read the same, so that a page can show all of it. Those with trouble come first.
func (v *visit) alike(plan service.RolloutPlan) (groups [][]service.TargetPlan) {
	places := map[string]int{}
	for _, t := range plan.Targets {
		parts := []string{fmt.Sprint(t.Problem, t.Warnings, t.Forecast.Outlooks)}
		for _, c := range t.Checks {
			parts = append(parts, c.Name)
		}
		for _, e := range t.Edits {
			parts = append(parts, fmt.Sprintf("%q %s %s", e.Key.Path(), v.reads(t.Target, e.Old()), v.reads(t.Target, e.After)))
		}
		key := access.Hash(strings.Join(parts, " "))
		if _, seen := places[key]; !seen {
			places[key], groups = len(groups), append(groups, nil)
		}
		groups[places[key]] = append(groups[places[key]], t)
	}
	trouble := func(t service.TargetPlan) int {
		if t.Problem != nil {
			return math.MaxInt32
		}
		return len(t.Warnings)
	}
	slices.SortStableFunc(groups, func(a, b []service.TargetPlan) int { return trouble(b[0]) - trouble(a[0]) })
	return groups
}

// newRollout shows the form. The address can give its targets, or the search that it comes from.
func (v *visit) newRollout() error {
	s, err := v.sheet(access.Hash("rollout " + v.r.URL.RawQuery))
	if err != nil {
		return err
	} else if s.p.id == "" {
		maps.Copy(s.p.Ask, v.r.URL.Query())
		name, value := v.field("name"), strings.Trim(v.field("value"), "*")
		if value != "" && !strings.Contains(value, "*") {
			s.p.Ask["old"], s.p.Ask["in"] = []string{value}, []string{name}
		} else if added := (subject{group: groupNew}); name != "" && !strings.Contains(name, "*") {
			s.p.Draft = draft{added.field("name"): {name}, added.field("kind"): {asText}, added.field("value"): {""}}
		}
	}
	var chosen []change.Target
	for _, id := range slices.Compact(slices.Sorted(slices.Values(s.p.Ask["target"]))) {
		t, err := v.Service.Target(v.ctx, v.by, id)
		if chosen = append(chosen, t); err != nil {
			return err
		}
	}
	slices.SortStableFunc(chosen, func(a, b change.Target) int { return strings.Compare(a.Name, b.Name) })
	return v.show(newRolloutPage(s, chosen))
}

// anyProbes are the probe forms of a rollout, whose targets may be on any platform.
func anyProbes() (forms []probeForm) {
	for _, name := range workload.ProbeNames {
		forms = append(forms, probeForm{subject: subject{group: groupProbe, name: name}, live: probeFields(nil), handlers: []string{"httpGet", "tcpSocket", "grpc", "exec"}})
	}
	return forms
}
