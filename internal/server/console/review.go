package console

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/workload"
)

// An intent is a change on its way through the review page, which holds it
// encrypted because a draft can have secrets. One of the last four is set.
type intent struct {
	Target string
	// Override is true once the review has been seen with the emergency override.
	Override bool
	// ETag is the target's when the draft's page was made, at ShownAt, or when a restore was reviewed.
	ETag    string
	ShownAt time.Time

	Draft           draft
	Revert, Reapply string
	Restore         time.Time
}

// A review is the page between asking for a change and making it.
type review struct {
	intent
	wrapped, key string
	target       change.Target
	plan         service.Plan
	// refusal is what applying would meet, or has met.
	refusal *service.Error
	request service.Request
	force   bool
}

func (v *visit) intent() (in intent, err error) {
	if wrapped := v.field("intent"); wrapped != "" {
		data, err := v.Store.Unwrap("intent of "+v.by.Actor.ID, wrapped)
		if err != nil || json.Unmarshal(data, &in) != nil {
			return in, invalid("this review is not yours, or is too old; go back and review again")
		}
		return in, nil
	}
	in = intent{Target: v.field("target"), ETag: v.field("etag"), Revert: v.field("revert"), Reapply: v.field("reapply")}
	if in.ETag != "" {
		in.Draft = draftOf(v.r.PostForm)
	}
	in.ShownAt, _ = parseTime(v.field("shown-at")) // it only helps to explain a conflict
	in.Restore, err = parseTime(v.field("restore"))
	return in, err
}

func (v *visit) review() (err error) {
	r := &review{key: rand.Text(), force: v.field("force") != ""}
	if r.intent, err = v.intent(); err != nil {
		return err
	}
	if v.field("do") == "edit" {
		return v.backToEditor(r)
	}
	r.request = service.Request{Target: r.Target, Gate: change.DefaultGate, Override: v.field("override") != "", MayBlockOwner: v.field("block") != ""}
	if r.request.Reason, err = v.reason(); err == nil {
		err = v.complete(r)
	}
	// The override can turn a request for approval into a write, so it is reviewed too.
	unseen := r.request.Override && !r.Override
	if r.Override = r.request.Override; err == nil && v.field("do") == "apply" && !unseen {
		var c change.Change
		if c, err = v.submit(r); err == nil {
			return v.redirect("/changes/" + c.ID)
		}
	}
	if refusal, _ := errors.AsType[*service.Error](err); err == nil || refusal != nil && r.canBeMended(refusal) {
		err = cmp.Or(v.plan(r), err)
	}
	return v.showReview(r, err)
}

// canBeMended is true where the page should show a fresh plan beside the refusal.
func (r *review) canBeMended(refusal *service.Error) bool {
	return refusal.Code == access.CodeReasonRequired || refusal.Code == errMoved.Code
}

var errMoved = &service.Error{Kind: service.Conflict, Code: "moved_since_review", Detail: "the target has changed since you reviewed this, so nothing was applied; this is what restoring would do now"}

// complete gives the request its operations. A restore is worked out afresh, and must then be the one that was reviewed.
func (v *visit) complete(r *review) (err error) {
	req, moved := &r.request, false
	if req.Reverts, req.Force, req.Reapplies = r.Revert, r.force, r.Reapply; !r.Restore.IsZero() {
		now, err := v.Service.Read(v.ctx, v.by, r.Target)
		if err != nil {
			return err
		}
		moved, r.ETag, req.RestoreTo = r.ETag != "" && r.ETag != now.ETag, now.ETag, &r.Restore
	}
	if r.Revert == "" && r.Reapply == "" {
		if req.IfMatch, req.Narrow = []string{r.ETag}, true; req.RestoreTo == nil {
			req.Notices = r.Draft.notices()
			req.Operations, err = r.Draft.operations()
			return err
		}
	}
	if *req, err = v.Service.Expand(v.ctx, v.by, *req); err == nil && moved {
		return errMoved
	}
	return err
}

func (v *visit) submit(r *review) (change.Change, error) {
	req := r.request
	if req.IdempotencyKey = v.field("key"); len(req.IdempotencyKey) > len(r.key) {
		return change.Change{}, invalid("the form has been altered")
	}
	return v.Service.Submit(v.ctx, v.by, req)
}

// plan comes before the reason, which a policy may ask for.
func (v *visit) plan(r *review) (err error) {
	req := r.request
	req.Reason = "to be given"
	r.plan, err = v.Service.Plan(v.ctx, v.by, req)
	return err
}

func (v *visit) showReview(r *review, cause error) error {
	status := http.StatusOK
	if cause != nil {
		problem := v.Explain(v.ctx, cause)
		if r.refusal, _ = errors.AsType[*service.Error](cause); r.refusal == nil { // what was typed is kept even so
			r.refusal = &service.Error{Kind: service.Unavailable, Detail: problem.Detail}
			r.key = cmp.Or(v.field("key"), r.key)
		}
		status = problem.Status
		if len(r.refusal.Fields) > 0 {
			r.refusal.Detail = r.refusal.Fields[0].Detail
			var i int
			if _, err := fmt.Sscanf(r.refusal.Fields[0].Pointer, "/operations/%d/", &i); err == nil && i < len(r.request.Operations) && !strings.Contains(r.request.Operations[i].Key.Name, "=") {
				r.refusal.Detail = strings.TrimPrefix(keyName(r.request.Operations[i].Key)+": "+r.refusal.Detail, ": ")
			}
		}
		if kind := r.refusal.Kind; r.Draft != nil && (kind == service.Stale || kind == service.Invalid && r.refusal.Code != access.CodeReasonRequired) {
			return v.backToEditor(r)
		}
	}
	return v.renderReview(r, status)
}

func (v *visit) renderReview(r *review, status int) error {
	r.target, _ = v.Service.Target(v.ctx, v.by, r.Target) // without it the page only lacks a name
	data, err := json.Marshal(r.intent)
	if err != nil {
		return err
	}
	r.wrapped = v.Store.Wrap("intent of "+v.by.Actor.ID, data)
	return v.render(status, reviewPage(v, r))
}

// backToEditor shows the draft over the target as it is now.
func (v *visit) backToEditor(r *review) error {
	in, e, status := r.intent, editor{visit: v, draft: r.Draft}, http.StatusOK
	if r.refusal != nil {
		e.problem, status = r.refusal.Detail, http.StatusUnprocessableEntity
	}
	now, err := v.Service.Read(v.ctx, v.by, in.Target)
	if err != nil { // the review page can hold the draft until the target answers
		problem := v.Explain(v.ctx, err)
		r.refusal = &service.Error{Kind: service.Unavailable, Detail: problem.Detail}
		return v.renderReview(r, problem.Status)
	} else if now.ETag != in.ETag {
		compared, _ := v.Service.Compare(v.ctx, v.by, service.Side{Target: in.Target, At: &in.ShownAt}, service.Side{Target: in.Target})
		e.meanwhile, status = compared.Edits, http.StatusConflict
		e.problem = "someone else changed " + now.Target.Name + " while you were editing, so nothing was applied. What you typed is kept below, over the new values; review it again"
	}
	return e.open(now, status)
}

func (r *review) heading() string {
	switch {
	case r.Revert != "":
		return "Revert a change"
	case r.Reapply != "":
		return "Apply a change again"
	case !r.Restore.IsZero():
		return "Restore to " + utc(r.Restore)
	}
	return "Review your changes"
}

func (r *review) warns(code string) bool {
	return slices.ContainsFunc(r.plan.Warnings, func(w workload.Warning) bool { return w.Code == code })
}

func (r *review) blocksOwner() bool { return r.warns(string(owner.Blocks)) }

// offersOverride is true where a policy is in the way of someone who may pass it.
func (r *review) offersOverride(by *access.Caller) bool {
	held := r.warns("approval_required") || r.refusal != nil && r.refusal.Kind == service.Forbidden && r.refusal.Code != "forbidden"
	key := workload.Key{Kind: workload.KindProbe} // only a grant on the whole target covers this
	if len(r.request.Operations) > 0 {
		key = r.request.Operations[0].Key
	}
	return r.request.Override || held && by.Has(access.Override, r.target.Ref, key)
}

func (r *review) offersForce() bool {
	return r.Revert != "" && (r.force || r.refusal != nil && r.refusal.Code == workload.CodeExpectFailed)
}

// planned is false when there is no diff to agree to.
func (r *review) planned() bool { return r.plan.Target.ID != "" }
