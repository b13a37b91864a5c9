package httpapi

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

func (h *handlers) GetTimeline(ctx context.Context, r GetTimelineRequestObject) (GetTimelineResponseObject, error) {
	entries, err := h.service.Timeline(ctx, caller(ctx), r.ID)
	return GetTimeline200JSONResponse{Items: each(entries, viewEvent)}, err
}

func (h *handlers) GetBlame(ctx context.Context, r GetBlameRequestObject) (GetBlameResponseObject, error) {
	t, blamed, err := h.service.Blame(ctx, caller(ctx), r.ID)
	return GetBlame200JSONResponse{Items: each(blamed, func(b service.Blamed) Blame {
		view := Blame{Container: b.Key.Container, Kind: Kind(b.Key.Kind), Name: b.Key.Name, Current: *h.viewValue(t, &b.Setting), Source: BlameSourceInitial, Time: b.Since.UTC()}
		if c := b.Change; c != nil {
			view.Source, view.ChangeID, view.Actor, view.Reason = BlameSourceChange, c.ID, viewActor(c.Actor), c.Reason
		} else if b.Outside {
			view.Source, view.Actor = BlameSourceOutside, viewActor(change.Outsider(b.By))
		}
		return view
	})}, err
}

func (h *handlers) GetUndo(ctx context.Context, r GetUndoRequestObject) (GetUndoResponseObject, error) {
	undo, err := h.service.ToUndo(ctx, caller(ctx), r.ID)
	if err != nil {
		return nil, err
	}
	return GetUndo200JSONResponse{Change: h.viewChange(caller(ctx), undo.Change), Warnings: viewWarnings(undo.Passed)}, nil
}

func (h *handlers) GetDiff(ctx context.Context, r GetDiffRequestObject) (GetDiffResponseObject, error) {
	p := r.Params
	plan, err := h.service.Compare(ctx, caller(ctx), service.Side{Target: r.ID, At: p.From}, service.Side{Target: cmp.Or(p.Other, r.ID), At: p.To})
	view := h.viewPlan(plan)
	for _, entry := range view.Diff {
		if entry.Before != nil {
			entry.Before.Fingerprint = "" // it would be made as if it were the other target's
		}
	}
	return GetDiff200JSONResponse(view), err
}

func readRestore(target string, in *RestoreRequest) service.Request {
	return service.Request{Target: target, RestoreTo: &in.At, Digest: in.Digest, Reason: in.Reason, Gate: readGate(in.HealthGate), MayBlockOwner: len(in.Acknowledge) > 0, Override: in.Override, Urgent: in.Urgent}
}

func (h *handlers) RestoreTarget(ctx context.Context, r RestoreTargetRequestObject) (RestoreTargetResponseObject, error) {
	return h.submit(ctx, readRestore(r.ID, r.Body), r.Params.IdempotencyKey, r.Params.Prefer)
}

func (h *handlers) PlanRestore(ctx context.Context, r PlanRestoreRequestObject) (PlanRestoreResponseObject, error) {
	plan, err := h.service.Plan(ctx, caller(ctx), readRestore(r.ID, r.Body))
	return PlanRestore200JSONResponse(h.viewPlan(plan)), err
}

func (h *handlers) ReapplyChange(ctx context.Context, r ReapplyChangeRequestObject) (ReapplyChangeResponseObject, error) {
	in := orDefault(r.Body, ReapplyRequest{})
	return h.submit(ctx, service.Request{Reapplies: r.ID, Reason: in.Reason, Gate: readGate(in.HealthGate),
		MayBlockOwner: len(in.Acknowledge) > 0, Override: in.Override, Urgent: in.Urgent}, r.Params.IdempotencyKey, r.Params.Prefer)
}

func (h *handlers) ListDrift(ctx context.Context, r ListDriftRequestObject) (ListDriftResponseObject, error) {
	before, err := readNumberCursor(r.Params.Cursor, "drift", 0)
	if err != nil {
		return nil, err
	}
	drifts, next, err := h.service.Drifts(ctx, caller(ctx), r.Params.Target, before, orDefault(r.Params.Limit, defaultLimit))
	page := ListDrift200JSONResponse{Items: each(drifts, h.viewDrift)}
	if next > 0 {
		page.NextCursor = makeCursor("drift", strconv.FormatInt(next, 10))
	}
	return page, err
}

func (h *handlers) viewDrift(d change.Drift) Drift {
	return Drift{Target: viewTargetRef(d.Target), Time: d.SeenAt.UTC(), Actor: viewActor(change.Outsider(d.By)), Undoes: d.Undoes, Diff: h.viewDiff(d.Target, d.Edits, owner.Forecast{})}
}

func (h *handlers) ListHistory(ctx context.Context, r ListHistoryRequestObject) (ListHistoryResponseObject, error) {
	p := r.Params
	search := service.HistorySearch{Target: p.Target, HistoryQuery: store.HistoryQuery{Type: string(orDefault(p.Type, "")), IDPart: p.ID, Pending: p.Pending,
		ChangeQuery: store.ChangeQuery{Text: p.Q, Labels: p.Label, Name: p.Name, Actor: p.Actor, State: change.State(p.State),
			Since: orDefault(p.Since, time.Time{}), Until: orDefault(p.Until, time.Time{}), Limit: orDefault(p.Limit, defaultLimit)}}}
	at := time.Time{}.Format(time.RFC3339Nano)
	if readCursor(p.Cursor, "history", &at, &search.From.ID) != nil || search.From.At.UnmarshalText([]byte(at)) != nil {
		return nil, errBadCursor
	} else if p.Format != "" {
		return streamed(func(w *stream) error { return h.exportHistory(ctx, w, caller(ctx), search, p.Format == "csv") }), nil
	}
	items, next, err := h.service.History(ctx, caller(ctx), search)
	page := ListHistory200JSONResponse{Items: each(items, func(item store.Item) HistoryItem { return h.viewItem(caller(ctx), item) })}
	if next != nil {
		page.NextCursor = makeCursor("history", next.At.UTC().Format(time.RFC3339Nano), next.ID)
	}
	return page, err
}

func (h *handlers) viewItem(by *access.Caller, item store.Item) HistoryItem {
	view := HistoryItem{Type: HistoryType(item.Type), Time: item.Time()}
	switch d := item.Deploy; {
	case item.Change != nil:
		view.Change = new(h.viewChange(by, item.Change))
	case item.Rollout != nil:
		view.Rollout = new(h.viewRollout(by, *item.Rollout))
	case item.Drift != nil:
		view.OutsideEdit = new(h.viewDrift(*item.Drift))
	default:
		view.Deploy = &Deploy{Target: viewTargetRef(d.Target), Actor: viewActor(change.Outsider(d.By)), Before: d.Before, After: d.After}
	}
	return view
}

func (h *handlers) EraseValues(ctx context.Context, r EraseValuesRequestObject) (EraseValuesResponseObject, error) {
	erased, err := h.service.Erase(ctx, caller(ctx), r.ID, r.Body.Name, r.Body.ChangeID, r.Body.Reason)
	return EraseValues200JSONResponse{Erased: erased}, err
}

func (h *handlers) GetCheckpoint(ctx context.Context, _ GetCheckpointRequestObject) (GetCheckpointResponseObject, error) {
	c, err := h.service.Checkpoint(ctx)
	return GetCheckpoint200JSONResponse{Size: c.N, Root: c.Hash.String(), Note: c.Note, Key: c.Key}, err
}

func (h *handlers) GetProof(ctx context.Context, r GetProofRequestObject) (GetProofResponseObject, error) {
	p := r.Params
	n := orDefault(cmp.Or(p.From, p.Position), 0)
	if p.From != nil && p.Position != nil {
		n = 0
	}
	proof, err := h.service.Prove(ctx, p.From != nil, n, p.Size)
	return GetProof200JSONResponse{Hashes: each(proof, tlog.Hash.String)}, err
}

func (h *handlers) ListLeaves(ctx context.Context, r ListLeavesRequestObject) (ListLeavesResponseObject, error) {
	leaves, unlogged, err := h.service.Leaves(ctx, caller(ctx), r.Params.After, orDefault(r.Params.Limit, defaultLimit))
	return ListLeaves200JSONResponse{Unlogged: unlogged, Items: each(leaves, func(l store.Leaf) Leaf {
		return Leaf{Position: l.Position, Body: l.Body, Hash: l.Hash.String(), Done: l.Done, History: workload.ToAPI[Event](l.History)}
	})}, err
}
