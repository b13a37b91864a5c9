package console

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/workload"
)

// A review is the page between asking for a change or a rollout, and making it.
type review struct {
	sheet
	order
	target change.Target
	// One of these is worked out, unless there is a refusal.
	one     service.PromotionPlan
	many    service.RolloutPlan
	refusal *service.Error
	// meanwhile is what others have changed since the draft was begun.
	meanwhile []workload.Edit
}

// proposal returns the one that the path names.
func (v *visit) proposal() (*proposal, error) {
	p, err := v.load(v.id(), "")
	if p == nil {
		return nil, &service.Error{Kind: service.NotFound, Detail: "you have no such draft. A draft is kept for eight hours, and only its author can open it"}
	}
	return p, err
}

func (v *visit) review() error {
	p, err := v.proposal()
	if err != nil {
		return err
	} else if p.result != "" {
		return v.show(closedPage(v, p.result))
	}
	r, status := &review{sheet: sheet{visit: v, p: p}}, http.StatusOK
	if r.order, err = p.order(); err == nil && len(r.inForm) == 0 {
		err = r.plan()
	}
	if err != nil {
		status = r.refuse(err)
	}
	if p.form() != "" && len(r.inForm) > 0 {
		if p.Faults = r.inForm; v.save(p) == nil {
			return v.redirect(p.form())
		}
	}
	if len(r.inOptions) > 0 || p.Problem == "" {
		p.Faults = r.inOptions
	}
	if !r.fleet {
		r.target, _ = v.Service.Target(v.ctx, v.by, r.Target) // without it the page only lacks a name
	}
	if began, _ := parseTime(p.ask("began")); !began.IsZero() && r.digest() != "" {
		compared, _ := v.Service.Compare(v.ctx, v.by, service.Side{Target: r.Target, At: &began}, service.Side{Target: r.Target}) // the plan is true without it
		r.meanwhile = compared.Edits
	}
	return v.render(status, reviewPage(r))
}

// plan comes before the reason, which a policy may ask for.
func (r *review) plan() (err error) {
	req := r.RolloutRequest
	switch req.Reason = "to be given"; {
	case r.fleet:
		r.many, err = r.Service.PlanRollout(r.ctx, r.by, req)
	case req.Promotes != nil:
		r.one, err = r.Service.PlanPromotion(r.ctx, r.by, req.Request)
	default:
		r.one.Plan, err = r.Service.Plan(r.ctx, r.by, req.Request)
	}
	if err != nil {
		r.one, r.many = service.PromotionPlan{}, service.RolloutPlan{}
	}
	return err
}

// refuse puts an error at its fields, or else at the top of the page. It returns the status.
func (r *review) refuse(err error) int {
	problem := r.Explain(r.ctx, err)
	refusal, _ := errors.AsType[*service.Error](err)
	if refusal == nil {
		r.refusal = &service.Error{Kind: service.Unavailable, Detail: problem.Detail}
	} else if !r.place(refusal) {
		if r.refusal = new(*refusal); len(refusal.Fields) > 0 {
			r.refusal.Detail = refusal.Fields[0].Detail
		}
	}
	return problem.Status
}

// apply takes the form of the review page. Whatever happens, what was typed is saved and a GET follows.
func (v *visit) apply() error {
	p, err := v.proposal()
	if err != nil {
		return err
	} else if p.result != "" {
		return v.redirect("/review/" + p.id)
	}
	p.Options, p.Faults, p.Problem = v.r.PostForm, nil, ""
	delete(p.Options, formTokenField)
	if v.field("do") == "apply" {
		if made := v.submit(p); made != "" {
			_ = v.Store.CloseDraft(v.ctx, v.by.Actor.ID, p.id, made) // if it stays open, its idempotency key keeps it from being made twice
			return v.redirect(made)
		}
	}
	if err := v.save(p); err != nil {
		return err
	}
	switch v.field("do") {
	case "save":
		v.w.WriteHeader(http.StatusNoContent)
		return nil
	case "edit":
		return v.redirect(cmp.Or(p.form(), "/"))
	}
	return v.redirect("/review/" + p.id)
}

// submit returns the page of what it has made, or else says in the proposal why it has not.
func (v *visit) submit(p *proposal) (made string) {
	r := &review{}
	r.visit = v
	var err error
	if r.order, err = p.order(); err == nil && len(r.inForm)+len(r.inOptions) == 0 {
		// A page that showed another version of the proposal is left with a digest that no plan has.
		r.Digest, r.IdempotencyKey = cmp.Or(strings.TrimPrefix(v.field("digest"), p.Version), "not shown"), p.id
		if made, err = r.send(); err == nil {
			return made
		}
	}
	if p.Problem = "nothing was applied"; err != nil {
		r.refuse(err)
	}
	switch p.Faults = r.inOptions; {
	case r.refusal == nil:
	case r.refusal.Code == service.CodePlanChanged:
		p.Problem += ", because it would no longer have done what you were shown. This page has what it would do now"
	case r.refusal.Kind == service.Unavailable:
		p.Problem = "it may not have been accepted. Apply it again, which cannot make it twice. " + sentence(r.refusal.Detail)
	default:
		p.Problem += ". " + sentence(r.refusal.Detail)
	}
	return ""
}

func (r *review) send() (string, error) {
	if r.fleet {
		made, err := r.Service.SubmitRollout(r.ctx, r.by, r.RolloutRequest)
		return "/rollouts/" + made.ID, err
	}
	made, err := r.Service.Submit(r.ctx, r.by, r.Request)
	return "/changes/" + made.ID, err
}

func (r *review) heading() string {
	switch r.p.ask("ask") {
	case askRestart:
		return "Review the restart"
	case askRevert:
		return "Review the revert"
	case askReapply:
		return "Review applying it again"
	case askRestore:
		return "Review the restore to " + utc(*r.RestoreTo)
	case askPromote:
		return "Review the promotion"
	case askRollout:
		return "Review the rollout"
	case askRevertRollout:
		return "Review the rollout's revert"
	}
	return "Review your changes"
}

// digest is empty when there is no diff to agree to.
func (r *review) digest() string { return cmp.Or(r.one.Digest, r.many.Digest) }

func (r *review) warns(code string) bool {
	has := func(warnings []workload.Warning) bool {
		return slices.ContainsFunc(warnings, func(w workload.Warning) bool { return w.Code == code })
	}
	return has(r.one.Warnings) || slices.ContainsFunc(r.many.Targets, func(t service.TargetPlan) bool { return has(t.Warnings) })
}

func (r *review) needsApproval() bool { return r.warns("approval_required") || r.many.Approvals > 0 }

func (r *review) offersBlock() bool { return r.MayBlockOwner || r.warns(string(owner.Blocks)) }

// offersOverride is true where a policy is in the way of someone who may pass it.
func (r *review) offersOverride() bool {
	held := r.needsApproval() || r.refusal != nil && r.refusal.Kind == service.Forbidden && r.refusal.Code != "forbidden"
	return r.Override || held && r.by.HasAnywhere(access.Override)
}

func (r *review) offersUrgent() bool { return !r.fleet && r.by.HasAnywhere(access.Override) }

func (r *review) offersForce() bool {
	moved := r.refusal != nil && r.refusal.Code == workload.CodeExpectFailed ||
		slices.ContainsFunc(r.many.Targets, func(t service.TargetPlan) bool {
			return t.Problem != nil && t.Problem.Code == workload.CodeExpectFailed
		})
	return r.Reverts+r.Request.Reverts != "" && (moved || r.Request.Force)
}

// sets reports whether any of some options is filled in.
func (r *review) sets(fields ...string) bool {
	return slices.ContainsFunc(fields, func(field string) bool { return r.p.Options.Get(field) != "" })
}

func (r *review) button() string {
	switch {
	case r.Override:
		return "Apply with the override"
	case r.needsApproval():
		return "Submit for approval"
	case r.fleet:
		return "Apply to " + count(len(r.many.Targets), "target")
	}
	return "Apply"
}
