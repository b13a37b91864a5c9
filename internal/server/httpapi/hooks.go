package httpapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-chi/chi/v5"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/server/webhook"
	"github.com/amend/amend/internal/service"
)

// receiveHook is not generated, since the signature is over the raw body.
func (h *handlers) receiveHook(w http.ResponseWriter, r *http.Request) {
	rules := h.keeper.Rules()
	forged := problem(http.StatusUnauthorized, "unauthorized", "there is no such hook, or the signature or the secret does not match")
	i := slices.IndexFunc(rules.Hooks, func(hook access.Hook) bool { return hook.Name == chi.URLParam(r, "name") })
	if i < 0 {
		h.fail(w, r, forged)
		return
	}
	ctx, release, err := h.memory.Open(r, nil)
	defer release()
	var body []byte
	if err == nil {
		body, err = readBody(w, r.WithContext(ctx), maxEventMiB, 2)
	}
	if err == nil && !webhook.Authentic(rules.Hooks[i], r, body) {
		err = forged
	}
	if err != nil {
		h.fail(w, r, err)
		return
	}
	h.deliver(w, r, rules.Hooks[i], rules.HookCaller(rules.Hooks[i].Name), body)
}

// deliver makes the change that an authentic delivery asks for.
func (h *handlers) deliver(w http.ResponseWriter, r *http.Request, hook access.Hook, by *access.Caller, body []byte) {
	ctx, release, err := h.memory.Open(r, by)
	defer release()
	if err = cmp.Or(err, memory.Charge(ctx, 2*len(body))); err != nil {
		h.fail(w, r, err)
		return
	}
	r = r.WithContext(ctx)
	delivery, err := webhook.Receive(hook, r, body)
	switch {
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
	if err := chargeForParsing(r.Context(), delivery.Change[:min(len(delivery.Change), maxBodyMiB<<20)]); err != nil {
		return change.Change{}, err
	}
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
