package httpapi

import (
	"context"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store"
)

func (h *handlers) done(c store.Change) ChangeDoneJSONResponse {
	return ChangeDoneJSONResponse{Body: h.viewChange(&c), Headers: ChangeDoneResponseHeaders{Location: "/v1/changes/" + c.ID}}
}

func (h *handlers) underWay(c store.Change) ChangeUnderWayJSONResponse {
	return ChangeUnderWayJSONResponse{Body: h.viewChange(&c), Headers: ChangeUnderWayResponseHeaders{Location: "/v1/changes/" + c.ID}}
}

func (h *handlers) SubmitChange(ctx context.Context, r SubmitChangeRequestObject) (SubmitChangeResponseObject, error) {
	wait, err := readWait(r.Params.Prefer)
	if err != nil {
		return nil, err
	}
	req, err := readChange(r.Body, r.Params.IfMatch)
	if err != nil {
		return nil, err
	}
	req.IdempotencyKey = orDefault(r.Params.IdempotencyKey, "")
	c, err := h.service.Submit(ctx, caller(ctx), req)
	if err != nil {
		return nil, err
	}
	if c = h.service.Wait(ctx, c, wait); c.State.Done() {
		return SubmitChange200JSONResponse{h.done(c)}, nil
	}
	return SubmitChange202JSONResponse{h.underWay(c)}, nil
}

func (h *handlers) GetChange(ctx context.Context, r GetChangeRequestObject) (GetChangeResponseObject, error) {
	wait, err := readWait(r.Params.Prefer)
	if err != nil {
		return nil, err
	}
	c, err := h.service.Get(ctx, r.ID)
	if err != nil {
		return nil, err
	}
	c = h.service.Wait(ctx, c, wait)
	return GetChange200JSONResponse(h.viewChange(&c)), nil
}

func (h *handlers) ListChanges(ctx context.Context, r ListChangesRequestObject) (ListChangesResponseObject, error) {
	p := r.Params
	query := store.ChangeQuery{Name: p.Name, Actor: p.Actor, State: store.State(orDefault(p.State, "")),
		Since: orDefault(p.Since, time.Time{}), Until: orDefault(p.Until, time.Time{}), Limit: orDefault(p.Limit, defaultLimit)}
	if err := readCursor(p.Cursor, "changes", &query.BeforeID); err != nil {
		return nil, err
	}
	changes, more, err := h.service.List(ctx, p.Target, query)
	if err != nil {
		return nil, err
	}
	page := ListChanges200JSONResponse{Items: each(changes, h.viewChange)}
	if more {
		page.NextCursor = makeCursor("changes", changes[len(changes)-1].ID)
	}
	return page, nil
}

func (h *handlers) CancelChange(ctx context.Context, r CancelChangeRequestObject) (CancelChangeResponseObject, error) {
	wait, err := readWait(r.Params.Prefer)
	if err != nil {
		return nil, err
	}
	c, err := h.service.Cancel(ctx, caller(ctx), r.ID, reasonOf(r.Body))
	if err != nil {
		return nil, err
	}
	if c = h.service.Wait(ctx, c, wait); c.State.Done() {
		return CancelChange200JSONResponse{h.done(c)}, nil
	}
	return CancelChange202JSONResponse{h.underWay(c)}, nil
}

func readRevert(id string, body *RevertRequest) change.Revert {
	in := orDefault(body, RevertRequest{})
	return change.Revert{ChangeID: id, Reason: in.Reason, Force: in.Force, Gate: readGate(in.HealthGate), MayBlockOwner: len(in.Acknowledge) > 0}
}

func (h *handlers) RevertChange(ctx context.Context, r RevertChangeRequestObject) (RevertChangeResponseObject, error) {
	wait, err := readWait(r.Params.Prefer)
	if err != nil {
		return nil, err
	}
	req := readRevert(r.ID, r.Body)
	req.IdempotencyKey = orDefault(r.Params.IdempotencyKey, "")
	c, err := h.service.Revert(ctx, caller(ctx), req)
	if err != nil {
		return nil, err
	}
	if c = h.service.Wait(ctx, c, wait); c.State.Done() {
		return RevertChange200JSONResponse{h.done(c)}, nil
	}
	return RevertChange202JSONResponse{h.underWay(c)}, nil
}

func (h *handlers) PlanRevert(ctx context.Context, r PlanRevertRequestObject) (PlanRevertResponseObject, error) {
	plan, err := h.service.PlanRevert(ctx, caller(ctx), readRevert(r.ID, r.Body))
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
