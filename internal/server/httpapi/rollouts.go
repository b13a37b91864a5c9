package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/rollout"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// rolloutReply answers the routes that make a rollout: 200 if it is done, and 202 if not.
type rolloutReply Rollout

func (r rolloutReply) write(w http.ResponseWriter) error {
	return replyWithWork(w, "/v1/rollouts/"+r.ID, r.Done, Rollout(r))
}

func (r rolloutReply) VisitSubmitRolloutResponse(w http.ResponseWriter) error { return r.write(w) }
func (r rolloutReply) VisitRevertRolloutResponse(w http.ResponseWriter) error { return r.write(w) }

func readSize(in Size, pointer string) (rollout.Size, error) {
	text, _ := in.MarshalJSON()
	size, err := rollout.ParseSize(strings.Trim(string(text), `"`))
	if err != nil {
		return size, service.InvalidFields(codeInvalid, service.FieldError{Pointer: pointer, Detail: err.Error()})
	}
	return size, nil
}

func readPace(req *service.RolloutRequest, waves []Size, maxFailures *Size) error {
	for i, in := range waves {
		pointer := fmt.Sprint("/waves/", i)
		size, err := readSize(in, pointer)
		if err != nil {
			return err
		} else if size == (rollout.Size{}) {
			return service.InvalidFields(codeInvalid, service.FieldError{Pointer: pointer, Detail: "a wave cannot be empty"})
		}
		req.Waves = append(req.Waves, size)
	}
	if maxFailures == nil {
		return nil
	}
	size, err := readSize(*maxFailures, "/maxFailures")
	req.MaxFailures = &size
	return err
}

func readRollout(in *RolloutRequest) (req service.RolloutRequest, err error) {
	req = service.RolloutRequest{Targets: in.Targets, Selector: workload.FromAPI[rollout.Selector](in.Selector)}
	req.Request, err = readChange(&ChangeRequest{Reason: in.Reason, Operations: in.Operations, Labels: in.Labels, Digest: in.Digest,
		Acknowledge: in.Acknowledge, Override: in.Override, HealthGate: in.HealthGate, NotBefore: in.NotBefore, ExpiresAfterSeconds: in.ExpiresAfterSeconds}, nil)
	if err != nil {
		return req, err
	} else if req.WaveBy = workload.FromAPI[rollout.WaveBy](in.WaveBy); in.WaveBy != nil && (in.WaveBy.Tag == "") == (in.WaveBy.Label == "") {
		return req, service.InvalidFields(codeInvalid, service.FieldError{Pointer: "/waveBy", Detail: `give one of "tag" and "label"`})
	}
	if where := orDefault(in.Selector, Selector{}).Where; where != nil {
		if req.Where = (&workload.Where{Name: cmp.Or(where.Name, "*")}); where.Value != nil {
			req.Where.Value = &workload.Setting{Name: req.Where.Name, Value: where.Value}
		}
	}
	return req, readPace(&req, in.Waves, in.MaxFailures)
}

func readRolloutRevert(id string, body *RolloutRevertRequest) (req service.RolloutRequest, err error) {
	in := orDefault(body, RolloutRevertRequest{})
	req = service.RolloutRequest{Reverts: id, Force: in.Force,
		Request: service.Request{Reason: in.Reason, Digest: in.Digest, Gate: readGate(in.HealthGate), MayBlockOwner: len(in.Acknowledge) > 0, Override: in.Override}}
	err = readPace(&req, in.Waves, in.MaxFailures)
	return req, err
}

func (h *handlers) submitRollout(ctx context.Context, req service.RolloutRequest, key, prefer *string) (rolloutReply, error) {
	wait, err := readWait(prefer)
	if err != nil {
		return rolloutReply{}, err
	}
	req.IdempotencyKey = readKey(key)
	r, err := h.service.SubmitRollout(ctx, caller(ctx), req)
	if err != nil {
		return rolloutReply{}, err
	}
	return rolloutReply(h.viewRollout(caller(ctx), h.service.WaitForRollout(ctx, caller(ctx), r, wait))), nil
}

func (h *handlers) SubmitRollout(ctx context.Context, r SubmitRolloutRequestObject) (SubmitRolloutResponseObject, error) {
	req, err := readRollout(r.Body)
	if err != nil {
		return nil, err
	}
	return h.submitRollout(ctx, req, r.Params.IdempotencyKey, r.Params.Prefer)
}

func (h *handlers) RevertRollout(ctx context.Context, r RevertRolloutRequestObject) (RevertRolloutResponseObject, error) {
	req, err := readRolloutRevert(r.ID, r.Body)
	if err != nil {
		return nil, err
	}
	return h.submitRollout(ctx, req, r.Params.IdempotencyKey, r.Params.Prefer)
}

func (h *handlers) PlanRollout(ctx context.Context, r PlanRolloutRequestObject) (PlanRolloutResponseObject, error) {
	req, err := readRollout(r.Body)
	if err != nil {
		return nil, err
	}
	plan, err := h.service.PlanRollout(ctx, caller(ctx), req)
	return h.streamPlan(plan), err
}

func (h *handlers) PlanRolloutRevert(ctx context.Context, r PlanRolloutRevertRequestObject) (PlanRolloutRevertResponseObject, error) {
	req, err := readRolloutRevert(r.ID, r.Body)
	if err != nil {
		return nil, err
	}
	plan, err := h.service.PlanRollout(ctx, caller(ctx), req)
	return h.streamPlan(plan), err
}

func (h *handlers) GetRolloutPlan(ctx context.Context, r GetRolloutPlanRequestObject) (GetRolloutPlanResponseObject, error) {
	plan, err := h.service.PlanRemainder(ctx, caller(ctx), r.ID)
	return h.streamPlan(plan), err
}

func (h *handlers) GetRollout(ctx context.Context, r GetRolloutRequestObject) (GetRolloutResponseObject, error) {
	wait, err := readWait(r.Params.Prefer)
	if err != nil {
		return nil, err
	}
	found, err := h.service.Rollout(ctx, caller(ctx), r.ID)
	if err != nil {
		return nil, err
	}
	return GetRollout200JSONResponse(h.viewRollout(caller(ctx), h.service.WaitForRollout(ctx, caller(ctx), found, wait))), nil
}

func (h *handlers) ListRollouts(ctx context.Context, r ListRolloutsRequestObject) (ListRolloutsResponseObject, error) {
	var before string
	if err := readCursor(r.Params.Cursor, "rollouts", &before); err != nil {
		return nil, err
	}
	found, next, err := h.service.Rollouts(ctx, caller(ctx), change.State(orDefault(r.Params.State, "")), before, orDefault(r.Params.Limit, defaultLimit))
	page := ListRollouts200JSONResponse{Items: each(found, func(r rollout.Rollout) Rollout { return h.viewRollout(caller(ctx), r) })}
	if next != "" {
		page.NextCursor = makeCursor("rollouts", next)
	}
	return page, err
}

func (h *handlers) ListRolloutTargets(ctx context.Context, r ListRolloutTargetsRequestObject) (ListRolloutTargetsResponseObject, error) {
	after, err := readNumberCursor(r.Params.Cursor, "rollout targets", 0)
	if err != nil {
		return nil, err
	}
	limit := orDefault(r.Params.Limit, defaultLimit)
	places, err := h.service.RolloutTargets(ctx, caller(ctx), r.ID, store.RolloutTargetQuery{States: r.Params.State, After: int32(after), Limit: limit + 1})
	var page ListRolloutTargets200JSONResponse
	if len(places) > int(limit) {
		places, page.NextCursor = places[:limit], makeCursor("rollout targets", strconv.Itoa(places[limit-1].Position))
	}
	page.Items = each(places, func(p rollout.Member) RolloutTarget {
		return RolloutTarget{Target: viewTargetRef(p.Target), Wave: p.Wave, State: string(p.State), NotReached: p.NotReached, ChangeID: p.ChangeID, Error: viewFailure(p.Error)}
	})
	return page, err
}

func (h *handlers) SteerRollout(ctx context.Context, r SteerRolloutRequestObject) (SteerRolloutResponseObject, error) {
	steered, err := h.service.DecideRollout(ctx, caller(ctx), r.ID, change.Action(r.Action), reasonOf(r.Body))
	if err != nil {
		return nil, err
	}
	return SteerRollout200JSONResponse(h.viewRollout(caller(ctx), steered)), nil
}

func (h *handlers) ExtendRollout(ctx context.Context, r ExtendRolloutRequestObject) (ExtendRolloutResponseObject, error) {
	extended, err := h.service.RetimeRollout(ctx, caller(ctx), r.ID, r.Body.retiming())
	return ExtendRollout200JSONResponse(h.viewRollout(caller(ctx), extended)), err
}

func (h *handlers) KeepRollout(ctx context.Context, r KeepRolloutRequestObject) (KeepRolloutResponseObject, error) {
	kept, err := h.service.RetimeRollout(ctx, caller(ctx), r.ID, service.Retiming{Reason: reasonOf(r.Body)})
	return KeepRollout200JSONResponse(h.viewRollout(caller(ctx), kept)), err
}

func (h *handlers) viewRollout(by *access.Caller, r rollout.Rollout) Rollout {
	total, c, marked := r.Total(), r.Change, change.Target{Sensitive: r.Sensitive}
	view := Rollout{ID: r.ID, State: RolloutState(r.State), Done: r.Done(), Actor: viewActor(c.Actor), Reason: c.Reason, Labels: c.Labels, Override: c.Override,
		Reverts: r.RevertsRollout, Selector: workload.ToAPI[Selector](r.Selector), MaxFailures: r.MaxFailures, HealthGate: viewGate(c.Gate), Approval: viewApproval(r.Approval),
		Progress: RolloutProgress{Total: total.Size, Succeeded: total.Succeeded, Failed: total.Failed, Skipped: total.Skipped, Running: r.Running, Pending: r.Pending()},
		Waves: each(r.Waves, func(w rollout.Wave) Wave {
			return Wave{Size: w.Size, Succeeded: w.Succeeded, Failed: w.Failed, Skipped: w.Skipped, Group: w.Group}
		}),
		RevertedBy: r.RevertedBy, WaveBy: workload.ToAPI[WaveBy](r.WaveBy), NotBefore: viewTime(c.NotBefore), ExpiresAfterSeconds: c.ExpiresAfterSeconds,
		Warnings: viewWarnings(r.AllWarnings()),
		Error:    viewFailure(r.Error), CreatedAt: r.CreatedAt}
	view.Operations = each(c.Operations, func(op workload.Operation) ShownOperation {
		shown := h.viewOperation(by, marked, c, op)
		if shown.Fingerprint = ""; shown.Expect != nil { // they belong to one target each
			shown.Expect.Fingerprint = ""
		}
		return shown
	})
	if r.Decisions != nil {
		view.Decisions = new(each(r.Decisions, func(d rollout.Decision) RolloutDecision {
			return RolloutDecision{Action: string(d.Action), Actor: viewActor(d.By), Reason: d.Reason, Time: d.At}
		}))
	}
	if c.Where != nil {
		if view.Selector.Where = (&Where{Name: c.Where.Name}); c.Where.Value != nil {
			view.Selector.Where.Value = cmp.Or(service.ShowSearched(by, marked, c, c.Where.Value), new(secret.Redacted))
		}
	}
	if r.Done() {
		view.FinishedAt = new(r.FinishedAt.UTC())
	} else if r.ResumeAt.After(time.Now()) {
		view.ResumesAt = &r.ResumeAt
	}
	return view
}

// streamPlan writes a RolloutPlan a target at a time, since each repeats the values.
func (h *handlers) streamPlan(plan service.RolloutPlan) streamed {
	return func(w *stream) error {
		w.Header().Set("Content-Type", "application/json")
		_, err := fmt.Fprintf(w, `{"approvals":%d,"digest":%q,"waves":%s,"targets":[`, plan.Approvals, plan.Digest, jsonText(plan.Waves))
		for i := 0; i < len(plan.Targets) && err == nil; i++ {
			if i > 0 {
				fmt.Fprint(w, ",")
			}
			t := plan.Targets[i]
			err = json.NewEncoder(w).Encode(TargetPlan{Target: viewTargetRef(t.Target), Wave: t.Wave, Group: t.Group, Checks: each(t.Checks, viewCheck), Error: viewFailure(t.Problem),
				Diff: withoutNewFingerprints(h.viewDiff(t.Target, t.Edits, t.Forecast)), Warnings: viewWarnings(t.Warnings)})
		}
		fmt.Fprintln(w, "]}")
		return err
	}
}
