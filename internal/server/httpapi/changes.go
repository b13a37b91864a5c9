package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
)

// changeReply answers every route that acts on a change: 200 if it is done, and 202 if not.
type changeReply Change

func (c changeReply) write(w http.ResponseWriter) error {
	return replyWithWork(w, "/v1/changes/"+c.ID, c.Done, Change(c))
}

func replyWithWork[T Change | Rollout](w http.ResponseWriter, location string, done bool, body T) error {
	status := http.StatusAccepted
	if done {
		status = http.StatusOK
	}
	w.Header().Set("Location", location)
	reply(w, status, body)
	return nil
}

func (c changeReply) VisitSubmitChangeResponse(w http.ResponseWriter) error  { return c.write(w) }
func (c changeReply) VisitCancelChangeResponse(w http.ResponseWriter) error  { return c.write(w) }
func (c changeReply) VisitRevertChangeResponse(w http.ResponseWriter) error  { return c.write(w) }
func (c changeReply) VisitApproveChangeResponse(w http.ResponseWriter) error { return c.write(w) }
func (c changeReply) VisitRejectChangeResponse(w http.ResponseWriter) error  { return c.write(w) }
func (c changeReply) VisitReapplyChangeResponse(w http.ResponseWriter) error { return c.write(w) }
func (c changeReply) VisitRestoreTargetResponse(w http.ResponseWriter) error { return c.write(w) }
func (c changeReply) VisitPromoteTargetResponse(w http.ResponseWriter) error { return c.write(w) }
func (c changeReply) VisitImportEnvResponse(w http.ResponseWriter) error     { return c.write(w) }

// await runs a use case, and then waits for its change as long as the Prefer header asks.
func (h *handlers) await(ctx context.Context, prefer *string, do func() (change.Change, error)) (change.Change, error) {
	wait, err := readWait(prefer)
	if err != nil {
		return change.Change{}, err
	}
	c, err := do()
	if err != nil {
		return c, err
	}
	return h.service.Await(ctx, caller(ctx), c, wait), nil
}

// act answers with that change.
func (h *handlers) act(ctx context.Context, prefer *string, do func() (change.Change, error)) (changeReply, error) {
	c, err := h.await(ctx, prefer, do)
	if err != nil {
		return changeReply{}, err
	}
	return changeReply(h.viewChange(caller(ctx), &c)), nil
}

func (h *handlers) SubmitChange(ctx context.Context, r SubmitChangeRequestObject) (SubmitChangeResponseObject, error) {
	req, err := readChange(r.Body, r.Params.IfMatch)
	if err != nil {
		return nil, err
	}
	return h.submit(ctx, req, r.Params.IdempotencyKey, r.Params.Prefer)
}

func (h *handlers) ImportEnv(ctx context.Context, r ImportEnvRequestObject) (ImportEnvResponseObject, error) {
	p := r.Params
	ifMatch, err := readIfMatch(p.IfMatch)
	if err != nil {
		return nil, err
	}
	in := service.Import{File: []byte(orDefault(r.Body, "")), Container: p.Container, Prune: p.Prune,
		Request: service.Request{Target: r.ID, Reason: p.Reason, Gate: change.DefaultGate, IfMatch: ifMatch, IdempotencyKey: readKey(p.IdempotencyKey)}}
	return h.act(ctx, p.Prefer, func() (change.Change, error) { return h.service.Import(ctx, caller(ctx), in) })
}

func (h *handlers) GetChange(ctx context.Context, r GetChangeRequestObject) (GetChangeResponseObject, error) {
	c, err := h.await(ctx, r.Params.Prefer, func() (change.Change, error) { return h.service.Get(ctx, caller(ctx), r.ID) })
	if err != nil {
		return nil, err
	}
	view := h.viewChange(caller(ctx), &c)
	evidence, err := h.service.Evidence(ctx, caller(ctx), &c)
	if len(evidence) > 0 {
		view.Error.Evidence = new(each(evidence, func(e remote.Evidence) Evidence { return Evidence(e) }))
	}
	return GetChange200JSONResponse(view), err
}

func (h *handlers) EraseEvidence(ctx context.Context, r EraseEvidenceRequestObject) (EraseEvidenceResponseObject, error) {
	erased, err := h.service.EraseEvidence(ctx, caller(ctx), r.ID)
	return EraseEvidence200JSONResponse{Erased: erased}, err
}

func (h *handlers) ListChanges(ctx context.Context, r ListChangesRequestObject) (ListChangesResponseObject, error) {
	p := r.Params
	query := store.ChangeQuery{Text: p.Q, Labels: p.Label, Name: p.Name, Actor: p.Actor, State: change.State(orDefault(p.State, "")),
		Since: orDefault(p.Since, time.Time{}), Until: orDefault(p.Until, time.Time{}), Limit: orDefault(p.Limit, defaultLimit)}
	if err := readCursor(p.Cursor, "changes", &query.BeforeID); err != nil {
		return nil, err
	}
	search := service.Search{ChangeQuery: query, Target: p.Target}
	if p.Format != nil {
		return streamed(func(w *stream) error { return h.export(ctx, w, caller(ctx), search, *p.Format == "csv") }), nil
	}
	changes, next, err := h.service.List(ctx, caller(ctx), search)
	page := ListChanges200JSONResponse{Items: h.viewChanges(caller(ctx), changes)}
	if next != "" {
		page.NextCursor = makeCursor("changes", next)
	}
	return page, err
}

func (h *handlers) decide(ctx context.Context, id string, action change.Action, note *Note, prefer *string) (changeReply, error) {
	return h.act(ctx, prefer, func() (change.Change, error) {
		return h.service.DecideChange(ctx, caller(ctx), id, action, reasonOf(note))
	})
}

func (h *handlers) CancelChange(ctx context.Context, r CancelChangeRequestObject) (CancelChangeResponseObject, error) {
	return h.decide(ctx, r.ID, change.Cancel, r.Body, r.Params.Prefer)
}

func (h *handlers) ApproveChange(ctx context.Context, r ApproveChangeRequestObject) (ApproveChangeResponseObject, error) {
	return h.decide(ctx, r.ID, change.Approve, r.Body, r.Params.Prefer)
}

func (h *handlers) RejectChange(ctx context.Context, r RejectChangeRequestObject) (RejectChangeResponseObject, error) {
	return h.decide(ctx, r.ID, change.Reject, r.Body, nil)
}

func (e *Extension) retiming() service.Retiming {
	return service.Retiming{After: time.Duration(e.ExpiresAfterSeconds) * time.Second, Reason: e.Reason}
}

func (h *handlers) ExtendChange(ctx context.Context, r ExtendChangeRequestObject) (ExtendChangeResponseObject, error) {
	c, err := h.service.RetimeChange(ctx, caller(ctx), r.ID, r.Body.retiming())
	return ExtendChange200JSONResponse(h.viewChange(caller(ctx), &c)), err
}

func (h *handlers) KeepChange(ctx context.Context, r KeepChangeRequestObject) (KeepChangeResponseObject, error) {
	c, err := h.service.RetimeChange(ctx, caller(ctx), r.ID, service.Retiming{Reason: reasonOf(r.Body)})
	return KeepChange200JSONResponse(h.viewChange(caller(ctx), &c)), err
}

func (h *handlers) submit(ctx context.Context, req service.Request, key, prefer *string) (changeReply, error) {
	req.IdempotencyKey = readKey(key)
	return h.act(ctx, prefer, func() (change.Change, error) { return h.service.Submit(ctx, caller(ctx), req) })
}

func readRevert(id string, body *RevertRequest) service.Request {
	in := orDefault(body, RevertRequest{})
	return service.Request{Reverts: id, Reason: in.Reason, Force: in.Force, Digest: in.Digest, Gate: readGate(in.HealthGate), MayBlockOwner: len(in.Acknowledge) > 0, Override: in.Override, Urgent: in.Urgent}
}

func (h *handlers) RevertChange(ctx context.Context, r RevertChangeRequestObject) (RevertChangeResponseObject, error) {
	return h.submit(ctx, readRevert(r.ID, r.Body), r.Params.IdempotencyKey, r.Params.Prefer)
}

func (h *handlers) PlanRevert(ctx context.Context, r PlanRevertRequestObject) (PlanRevertResponseObject, error) {
	plan, err := h.service.Plan(ctx, caller(ctx), readRevert(r.ID, r.Body))
	return PlanRevert200JSONResponse(h.viewPlan(plan)), err
}

func (h *handlers) PlanChange(ctx context.Context, r PlanChangeRequestObject) (PlanChangeResponseObject, error) {
	req, err := readChange(r.Body, r.Params.IfMatch)
	if err != nil {
		return nil, err
	}
	plan, err := h.service.Plan(ctx, caller(ctx), req)
	return PlanChange200JSONResponse(h.viewPlan(plan)), err
}
