package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"strconv"

	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/server/logging"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
)

const (
	codeInvalid    = "invalid_request"
	codeNoDatabase = "database_unavailable"
	codeBusy       = "server_busy"
	// statusCallerLeft is only ever logged and counted.
	statusCallerLeft = 499
)

// Error lets a handler return a Problem as it is.
func (p *Problem) Error() string { return p.Detail }

func problem(status int, code, detail string) *Problem {
	return &Problem{Status: status, Code: code, Detail: detail}
}

func badParameter(name, detail string) *Problem {
	p := problem(http.StatusBadRequest, "invalid_parameter", name+": "+detail)
	p.Errors = []FieldError{{Parameter: name, Detail: detail}}
	return p
}

var statusOf = map[service.Kind]int{
	service.Invalid:     http.StatusUnprocessableEntity,
	service.Forbidden:   http.StatusForbidden,
	service.NotFound:    http.StatusNotFound,
	service.Conflict:    http.StatusConflict,
	service.Stale:       http.StatusPreconditionFailed,
	service.Overloaded:  http.StatusTooManyRequests,
	service.Upstream:    http.StatusBadGateway,
	service.Unavailable: http.StatusServiceUnavailable,
}

// explain is the one place where errors become statuses.
func (h *handlers) explain(ctx context.Context, err error) (p Problem) {
	if own, ok := errors.AsType[*Problem](err); ok {
		p = *own
	} else if refusal, ok := errors.AsType[*service.Error](err); ok {
		p = *problem(statusOf[refusal.Kind], refusal.Code, refusal.Detail)
		for _, field := range refusal.Fields[:min(len(refusal.Fields), 50)] {
			p.Errors = append(p.Errors, FieldError{Pointer: field.Pointer, Detail: field.Detail})
		}
	} else if ctx.Err() != nil {
		p.Status = statusCallerLeft
	} else if errors.Is(err, memory.ErrFull) {
		p = *problem(http.StatusServiceUnavailable, codeBusy, "the server has no memory to spare for this now; try again, with the same Idempotency-Key if you sent one")
	} else if errors.Is(err, store.ErrUnavailable) {
		h.log.WarnContext(ctx, "the database is unavailable", "error", err)
		p = *problem(http.StatusServiceUnavailable, codeNoDatabase, "the database is unavailable; try again, with the same Idempotency-Key if you sent one")
	} else {
		h.log.ErrorContext(ctx, "a request failed", "error", err)
		p = *problem(http.StatusInternalServerError, "internal_error", "something went wrong; the server's log has more under this requestId")
	}
	p.Type, p.Title, p.RequestID = "about:blank", http.StatusText(p.Status), logging.RequestID(ctx)
	return p
}

func (h *handlers) fail(w http.ResponseWriter, r *http.Request, err error) {
	p := h.explain(r.Context(), err)
	switch refusal, _ := errors.AsType[*service.Error](err); {
	case p.Status == statusCallerLeft:
		w.WriteHeader(p.Status)
		return
	case refusal != nil && refusal.RetryAfter > 0:
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refusal.RetryAfter.Seconds()))))
	case p.Code == codeNoDatabase || p.Code == codeBusy:
		w.Header().Set("Retry-After", "2")
	case p.Status == http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="amend"`)
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p)
}
