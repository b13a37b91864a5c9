package service

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/workload"
)

// A Promotion asks for a target's variables and probes to be made like those of From. Its JSON goes into digests.
type Promotion struct {
	From    string   `json:"From"`
	Except  []string `json:"Except"`
	Include []string `json:"Include"`
	Prune   bool     `json:"Prune"`
}

// promoted is a promotion as an ordinary request.
type promoted struct {
	Request
	target change.Target
	left   []workload.Omission
}

func (p promoted) whyNot() error {
	switch {
	case len(p.Operations) == 0 && p.Digest != "":
		return errPlanChanged()
	case len(p.Operations) == 0:
		return &Error{Kind: Conflict, Code: "nothing_to_promote", Detail: "there is nothing that can be promoted; the plan says what is left out, and why"}
	case len(p.Operations) > MaxOperations:
		return InvalidFields("invalid_request", FieldError{Pointer: "/except", Detail: fmt.Sprintf("it makes %d operations and the limit is %d; leave some for a second promotion", len(p.Operations), MaxOperations)})
	}
	return nil
}

// promoting works a promotion out on a read of both targets.
func (s *Service) promoting(ctx context.Context, by *access.Caller, req Request) (promoted, error) {
	p, asked := promoted{Request: req}, req.Promotes
	to, err := s.Read(ctx, by, req.Target)
	if err != nil {
		return p, err
	} else if !by.Is(access.Editor, to.Target.Ref) {
		return p, s.forbid(ctx, by, &to.Target, "%s is not an editor of this target", by.Actor.Name)
	}
	from, err := s.Read(ctx, by, asked.From)
	if err != nil {
		return p, atField("/from", err)
	} else if from.Target.ID == to.Target.ID {
		return p, InvalidFields("invalid_request", FieldError{Pointer: "/from", Detail: "it is the target itself"})
	}
	marks := slices.Concat(from.Target.Sensitive, to.Target.Sensitive)
	promotion := workload.Promotion{Except: asked.Except, Include: asked.Include, Prune: asked.Prune, Masked: marks.Hides, Sticky: slices.Concat(from.State.Sticky, to.State.Sticky),
		Barred: func(op workload.Operation) string {
			return s.whyNotPromoted(by, from.Target, to.Target, op, req.Override)
		}}
	p.target = to.Target
	if p.Operations, p.left = promotion.Operations(from.State.Workload, to.State.Workload); p.left != nil {
		var names []string
		for _, o := range p.left {
			names = append(names, o.Key.Name)
		}
		p.Notices = []workload.Warning{{Code: "left_out", Detail: "the promotion leaves out " + workload.List(slices.Compact(names))}}
	}
	return p, s.revealIncluded(ctx, by, from, to.Target, asked.Include)
}

func (s *Service) whyNotPromoted(by *access.Caller, from, to change.Target, op workload.Operation, override bool) string {
	rules := s.keeper.Rules()
	if !by.Covers(access.Viewer, from.Ref, op.Key) {
		return "the caller may not see it on " + from.Name
	} else if why := by.WhyNotEdit(to.Ref, op); why != "" {
		return why
	} else if rules.NeverPromoted(to, op.Key.Name) {
		return "a policy says that it is never promoted to " + to.Name
	} else if failure := rules.Forbids(to)(op); failure != nil && !override {
		return failure.Detail
	} else if _, refusals := s.Describe(to).Judge(to.Kind, []workload.Operation{op}); refusals != nil {
		return refusals[0].Detail
	}
	return ""
}

// revealIncluded holds each name that a promotion takes in spite of its mask to the right to reveal it, and logs that.
func (s *Service) revealIncluded(ctx context.Context, by *access.Caller, from Reading, to change.Target, names []string) error {
	if len(names) == 0 {
		return nil
	}
	event := from.Target.Event(change.EventRevealed).By(by.Actor, "for a promotion to "+to.Name)
	for i, name := range names {
		key := workload.Key{Kind: workload.KindEnv, Name: name}
		if slices.Contains([]string{workload.Liveness, workload.Readiness, workload.Startup}, name) {
			key.Kind = workload.KindProbe
		}
		if strings.Contains(name, "*") {
			return InvalidFields("invalid_request", FieldError{Pointer: fmt.Sprint("/include/", i), Detail: "give a name in full, and not a pattern"})
		} else if !by.Has(access.Reveal, from.Target.Ref, key) || !by.Has(access.Reveal, to.Ref, key) {
			return s.forbid(ctx, by, &from.Target, "including %q needs the right to reveal it on both targets", name)
		}
		event.Operations = append(event.Operations, change.EventEdit{Key: key})
	}
	return s.store.Record(ctx, event)
}

// A PromotionPlan is a plan with what it leaves out.
type PromotionPlan struct {
	Plan
	LeftOut []workload.Omission
}

// PlanPromotion is Plan for a request that Promotes.
func (s *Service) PlanPromotion(ctx context.Context, by *access.Caller, req Request) (PromotionPlan, error) {
	p, err := s.promoting(ctx, by, req)
	plan := PromotionPlan{Plan: Plan{Target: p.target}, LeftOut: p.left}
	if err == nil && len(p.Operations) > 0 {
		if err = p.whyNot(); err == nil {
			plan.Plan, err = s.Plan(ctx, by, p.Request)
		}
	}
	return plan, err
}
