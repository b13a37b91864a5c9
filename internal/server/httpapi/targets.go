package httpapi

import (
	"context"
	"strconv"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

func (h *handlers) ListTargets(ctx context.Context, r ListTargetsRequestObject) (ListTargetsResponseObject, error) {
	query := store.TargetQuery{Search: r.Params.Q, Limit: orDefault(r.Params.Limit, defaultLimit)}
	if err := readCursor(r.Params.Cursor, "targets", &query.AfterName, &query.AfterID); err != nil {
		return nil, err
	}
	targets, more, err := h.service.Targets(ctx, caller(ctx), query)
	if err != nil {
		return nil, err
	}
	page := ListTargets200JSONResponse{Items: each(targets, viewTarget)}
	if more {
		last := targets[len(targets)-1]
		page.NextCursor = makeCursor("targets", last.Name, last.ID)
	} else if len(targets) == 0 {
		var causes []workload.Warning
		if causes, err = h.service.Causes(ctx, caller(ctx)); causes != nil {
			page.Warnings = new(viewWarnings(causes))
		}
	}
	return page, err
}

func (h *handlers) ListSecretUsers(ctx context.Context, r ListSecretUsersRequestObject) (ListSecretUsersResponseObject, error) {
	users, err := h.service.UsersOf(ctx, caller(ctx), r.Name)
	return ListSecretUsers200JSONResponse{Items: each(users, viewTarget)}, err
}

func (h *handlers) GetTarget(ctx context.Context, r GetTargetRequestObject) (GetTargetResponseObject, error) {
	reading, err := h.service.ReadAt(ctx, caller(ctx), r.ID, r.Params.At)
	if err != nil {
		return nil, err
	}
	t, state := reading.Target, reading.State
	return GetTarget200JSONResponse{
		Headers: GetTarget200ResponseHeaders{ETag: strconv.Quote(reading.ETag)},
		Body: LiveTarget{ID: t.ID, Ref: t.Ref, Name: t.Name, Platform: t.Platform, Kind: t.Kind, Paused: t.Paused, Unfinished: t.Unfinished, WaitingFor: t.WaitingFor,
			Traffic: each(state.Traffic, func(r remote.Route) Route { return Route{Revision: r.Revision, Weight: r.Weight, Label: r.Label} }),
			Secrets: each(state.Workload.Secrets, viewSecret), Uses: each(state.Uses, viewUse), Readers: each(state.Readers, viewReader),
			Owner: viewOwner(state.Owner), Revision: state.Revision, Busy: state.Busy, LastWriteFailed: state.Failed, Containers: h.viewContainers(t, state)},
	}, nil
}

func (h *handlers) GetTargetHealth(ctx context.Context, r GetTargetHealthRequestObject) (GetTargetHealthResponseObject, error) {
	state, detail, err := h.service.Health(ctx, caller(ctx), r.ID)
	return GetTargetHealth200JSONResponse{State: string(state), Detail: detail}, err
}

func (h *handlers) RevealValue(ctx context.Context, r RevealValueRequestObject) (RevealValueResponseObject, error) {
	key := workload.Key{Container: r.Body.Container, Kind: workload.Kind(orDefault(r.Body.Kind, KindEnv)), Name: r.Body.Name}
	s, err := h.service.Reveal(ctx, caller(ctx), service.RevealRequest{Target: r.ID, Key: key, ProposedBy: r.Body.ProposedBy, Reason: r.Body.Reason})
	if err != nil {
		return nil, err
	}
	view := RevealValue200JSONResponse{SecretRef: s.SecretRef, ValueFrom: workload.ToAPI[ValueFrom](s.ValueFrom), Spec: workload.ToAPI[Probe](s.Probe)}
	if text, ok := s.Literal(); ok {
		view.Value = &text
	}
	return view, nil
}
