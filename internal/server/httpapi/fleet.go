package httpapi

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/workload"
)

func readQuery(p FindVariablesParams) (q service.Query, err error) {
	q = service.Query{Target: p.Target, Limit: int(orDefault(p.Limit, defaultLimit)),
		Query: remote.Query{Name: cmp.Or(p.Name, "*"), Value: p.Value, Secret: p.Secret, Probe: p.Probe, Tags: map[string]string{}}}
	if p.Probe != "" && (p.Name+p.Secret != "" || p.Value != nil) {
		return q, badParameter("probe", `it finds probes and not variables, so it does not go with "name", "value" or "secret"`)
	} else if p.Secret != "" && p.Value != nil {
		return q, badParameter("secret", `Amend does not look inside a secret, so it does not go with "value"`)
	}
	for _, tag := range p.Tag {
		name, pattern, _ := strings.Cut(tag, "=")
		q.Tags[name] = pattern
	}
	skip := "0"
	err = readCursor(p.Cursor, "variables", &q.From.AfterName, &q.From.AfterID, &skip)
	if q.From.Skip, _ = strconv.Atoi(skip); q.From.Skip < 0 {
		err = errBadCursor
	}
	return q, err
}

func (h *handlers) FindVariables(ctx context.Context, r FindVariablesRequestObject) (FindVariablesResponseObject, error) {
	q, err := readQuery(r.Params)
	if err != nil {
		return nil, err
	}
	found, err := h.service.Find(ctx, caller(ctx), q)
	page := FindVariables200JSONResponse{PassedOver: found.PassedOver, Unread: found.Unread, OldestSeenAt: viewTime(found.Oldest), Items: each(found.Items, func(m service.Match) Match {
		v := orDefault(h.viewValue(m.Target, m.Setting), Value{})
		return Match{Target: viewTargetRef(m.Target), Container: m.Key.Container, Kind: Kind(m.Key.Kind), Name: m.Key.Name, UsedBy: m.UsedBy, SeenAt: m.SeenAt,
			Value: v.Value, SecretRef: v.SecretRef, ValueFrom: v.ValueFrom, Spec: v.Spec, Masked: v.Masked}
	})}
	if next := found.Next; next != nil {
		page.NextCursor = makeCursor("variables", next.AfterName, next.AfterID, strconv.Itoa(next.Skip))
	}
	return page, err
}

func (h *handlers) CompareEnvironments(ctx context.Context, r CompareEnvironmentsRequestObject) (CompareEnvironmentsResponseObject, error) {
	p := r.Params
	c := service.Comparison{Environments: p.Env, By: cmp.Or(p.By, "env"), Name: p.Name, Limit: int(orDefault(p.Limit, defaultLimit))}
	if err := readCursor(p.Cursor, "comparison", &c.After); err != nil {
		return nil, err
	}
	pairings, more, err := h.service.CompareEnvironments(ctx, caller(ctx), c)
	page := CompareEnvironments200JSONResponse{Items: each(pairings, func(pairing service.Pairing) Pairing { return h.viewPairing(pairing, p.Env, p.All) })}
	if more {
		page.NextCursor = makeCursor("comparison", pairings[len(pairings)-1].Name)
	}
	return page, err
}

func (h *handlers) viewPairing(p service.Pairing, environments []string, all bool) Pairing {
	view := Pairing{Name: p.Name, OldestSeenAt: p.Oldest}
	for i, t := range p.Targets {
		if t != nil {
			view.Targets = append(view.Targets, PairedTarget{Env: environments[i], Target: viewTargetRef(*t)})
		}
	}
	rows := slices.DeleteFunc(p.Rows, func(row workload.Row) bool { return !all && !row.Differs && (!row.Masked || len(view.Targets) == 1) })
	view.Rows = each(rows, func(row workload.Row) PairedRow {
		shown := PairedRow{Container: row.Key.Container, Kind: Kind(row.Key.Kind), Name: row.Key.Name, Differs: row.Differs}
		for i, t := range p.Targets {
			if t != nil {
				v := orDefault(h.viewValue(change.Target{Sensitive: p.Marks}, row.Settings[i]), Value{Absent: true})
				v.Fingerprint = "" // they would be made as if of one target, and so compare the values
				shown.Values = append(shown.Values, v)
			}
		}
		return shown
	})
	return view
}

func readPromotion(target string, in *PromoteRequest) (service.Request, error) {
	req, err := readChange(&ChangeRequest{Target: target, Reason: in.Reason, Labels: in.Labels, Acknowledge: in.Acknowledge, Override: in.Override, Urgent: in.Urgent, Digest: in.Digest,
		HealthGate: in.HealthGate, NotBefore: in.NotBefore, ExpiresAfterSeconds: in.ExpiresAfterSeconds}, nil)
	req.Promotes = &service.Promotion{From: in.From, Except: in.Except, Include: in.Include, Prune: in.Prune}
	return req, err
}

func (h *handlers) PromoteTarget(ctx context.Context, r PromoteTargetRequestObject) (PromoteTargetResponseObject, error) {
	req, err := readPromotion(r.ID, r.Body)
	if err != nil {
		return nil, err
	}
	return h.submit(ctx, req, r.Params.IdempotencyKey, r.Params.Prefer)
}

func (h *handlers) PlanPromotion(ctx context.Context, r PlanPromotionRequestObject) (PlanPromotionResponseObject, error) {
	req, err := readPromotion(r.ID, r.Body)
	if err != nil {
		return nil, err
	}
	plan, err := h.service.PlanPromotion(ctx, caller(ctx), req)
	view := h.viewPlan(plan.Plan)
	view.LeftOut = each(plan.LeftOut, func(o workload.Omission) Omission {
		return Omission{Container: o.Key.Container, Kind: Kind(o.Key.Kind), Name: o.Key.Name, Why: o.Why}
	})
	return PlanPromotion200JSONResponse(view), err
}
