package httpapi

import (
	"cmp"
	"context"

	"github.com/amend/amend/internal/service"
)

func reasonOf(note *Note) string { return orDefault(note, Note{}).Reason }

func (h *handlers) GetStatus(ctx context.Context, _ GetStatusRequestObject) (GetStatusResponseObject, error) {
	paused, err := h.service.Paused(ctx)
	warnings, reviewErr := h.service.RuleWarnings(ctx, caller(ctx))
	causes, causesErr := h.service.Causes(ctx, caller(ctx))
	status := GetStatus200JSONResponse{Paused: paused}
	if warnings = append(warnings, causes...); len(warnings) > 0 {
		status.Warnings = new(viewWarnings(warnings))
	}
	return status, cmp.Or(err, reviewErr, causesErr)
}

func (h *handlers) GetDoctor(ctx context.Context, _ GetDoctorRequestObject) (GetDoctorResponseObject, error) {
	findings, ready := h.service.Doctor(ctx, caller(ctx))
	return GetDoctor200JSONResponse{Ready: ready, Findings: each(findings, func(f service.Finding) Finding {
		return Finding{Level: string(f.Level), Subject: f.Subject, Detail: f.Detail, Remedy: f.Remedy}
	})}, nil
}

func (h *handlers) TryTarget(ctx context.Context, r TryTargetRequestObject) (TryTargetResponseObject, error) {
	seen, err := h.service.Try(ctx, caller(ctx), r.ID, r.Body.Container, r.Body.Confirm)
	return TryTarget200JSONResponse{Items: each(seen, func(o service.Observation) Observation {
		return Observation{Behaviour: o.Behaviour, Assumed: o.Assumed, Observed: o.Observed, Agrees: o.Agrees}
	})}, err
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
