package httpapi

import (
	"cmp"
	"context"
)

func reasonOf(note *Note) string { return orDefault(note, Note{}).Reason }

func (h *handlers) GetStatus(ctx context.Context, _ GetStatusRequestObject) (GetStatusResponseObject, error) {
	paused, err := h.service.Paused(ctx)
	warnings, reviewErr := h.service.RuleWarnings(ctx, caller(ctx))
	status := GetStatus200JSONResponse{Paused: paused}
	if len(warnings) > 0 {
		status.Warnings = new(viewWarnings(warnings))
	}
	return status, cmp.Or(err, reviewErr)
}

func (h *handlers) PauseAll(ctx context.Context, r PauseAllRequestObject) (PauseAllResponseObject, error) {
	return PauseAll200JSONResponse{Paused: true}, h.service.SetPaused(ctx, caller(ctx), true, reasonOf(r.Body))
}

func (h *handlers) ResumeAll(ctx context.Context, r ResumeAllRequestObject) (ResumeAllResponseObject, error) {
	return ResumeAll200JSONResponse{}, h.service.SetPaused(ctx, caller(ctx), false, reasonOf(r.Body))
}

func (h *handlers) PauseTarget(ctx context.Context, r PauseTargetRequestObject) (PauseTargetResponseObject, error) {
	t, err := h.service.SetTargetPaused(ctx, caller(ctx), r.ID, true, reasonOf(r.Body))
	return PauseTarget200JSONResponse(viewTarget(t)), err
}

func (h *handlers) ResumeTarget(ctx context.Context, r ResumeTargetRequestObject) (ResumeTargetResponseObject, error) {
	t, err := h.service.SetTargetPaused(ctx, caller(ctx), r.ID, false, reasonOf(r.Body))
	return ResumeTarget200JSONResponse(viewTarget(t)), err
}

func (h *handlers) AbandonWrite(ctx context.Context, r AbandonWriteRequestObject) (AbandonWriteResponseObject, error) {
	changes, err := h.service.Abandon(ctx, caller(ctx), r.ID, reasonOf(r.Body))
	return AbandonWrite200JSONResponse{Items: h.viewChanges(caller(ctx), changes)}, err
}
