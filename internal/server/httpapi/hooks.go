package httpapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-chi/chi/v5"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/server/webhook"
	"github.com/amend/amend/internal/service"
)

// receiveHook is not generated, since the signature is over the raw body.
func (h *handlers) receiveHook(w http.ResponseWriter, r *http.Request) {
	ctx, rules := r.Context(), h.keeper.Rules()
	forged := problem(http.StatusUnauthorized, "unauthorized", "there is no such hook, or "+webhook.ErrForged.Error())
	i := slices.IndexFunc(rules.Hooks, func(hook access.Hook) bool { return hook.Name == chi.URLParam(r, "name") })
	if i < 0 {
		h.fail(w, r, forged)
		return
	}
	body, err := readBody(w, r, maxEventMiB)
	if err != nil {
		h.fail(w, r, err)
		return
	}
	delivery, err := webhook.Receive(rules.Hooks[i], r, body)
	by := rules.HookCaller(rules.Hooks[i].Name)
	switch {
	case errors.Is(err, webhook.ErrForged):
		err = forged
	case err != nil:
		err = h.service.Refuse(ctx, by, nil, &service.Error{Kind: service.Forbidden, Code: "callback_refused", Detail: err.Error()})
	case delivery.Ignored != "" && delivery.Callback != nil: // the task would wait for ever
		err = problem(http.StatusUnprocessableEntity, "event_ignored", "the hook makes no change of this: "+delivery.Ignored)
	default:
		err = h.limits.admit(by)
	}
	if err != nil {
		h.fail(w, r, err)
		return
	}
	if delivery.Ignored != "" {
		reply(w, http.StatusOK, ignored{delivery.Ignored})
		return
	}
	delivery.Origin.ID, delivery.Origin.Name = by.Actor.ID, by.Actor.Name
	by.Actor = delivery.Origin
	c, err := h.submitDelivery(r, by, delivery)
	if refusal, ok := errors.AsType[*service.Error](err); ok && refusal.RetryAfter == 0 && !delivery.Awaited {
		reply(w, http.StatusOK, ignored{"it was refused: " + refusal.Detail})
		return
	} else if err != nil {
		h.fail(w, r, err)
		return
	}
	if view := h.viewChange(by, &c); delivery.Callback != nil { // Azure Pipelines asks for 200
		reply(w, http.StatusOK, view)
	} else {
		_ = changeReply(view).write(w)
	}
}

type ignored struct {
	Ignored string `json:"ignored"`
}

func reply[T ignored | Change | Rollout](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func (h *handlers) submitDelivery(r *http.Request, by *access.Caller, delivery webhook.Delivery) (change.Change, error) {
	req, err := h.parseChange(delivery.Change)
	if err == nil {
		req.IdempotencyKey, req.Callback = delivery.Key, delivery.Callback
		var c change.Change
		if c, err = h.service.Submit(r.Context(), by, req); err == nil {
			return c, nil
		}
	}
	// Nobody may be reading the answer, so a change that is invalid is logged too.
	refusal, ok := errors.AsType[*service.Error](err)
	if p, malformed := errors.AsType[*Problem](err); malformed {
		refusal, ok = &service.Error{Kind: service.Invalid, Code: p.Code, Detail: p.Detail}, true
	}
	if ok && refusal.Kind == service.Invalid && refusal.Code != access.CodeReasonRequired {
		err = h.service.Refuse(r.Context(), by, nil, refusal)
	}
	return change.Change{}, err
}

// parseChange checks a change's body as the middleware does for POST /v1/changes.
func (h *handlers) parseChange(body []byte) (service.Request, error) {
	if len(body) > maxBodyMiB<<20 {
		return service.Request{}, problem(http.StatusRequestEntityTooLarge, "body_too_large", "the change is over 1 MiB; split it")
	}
	if err := scanJSON(body); err != nil {
		return service.Request{}, err
	}
	var document any
	var typed ChangeRequest
	_ = json.Unmarshal(body, &document) // the scan has passed it
	if fields := fieldErrors(h.spec.Components.Schemas["ChangeRequest"].Value.VisitJSON(document, openapi3.MultiErrors())); len(fields) > 0 {
		return service.Request{}, service.InvalidFields(codeInvalid, fields...)
	}
	if err := json.Unmarshal(body, &typed); err != nil {
		return service.Request{}, undecodable(err)
	}
	return readChange(&typed, nil)
}
