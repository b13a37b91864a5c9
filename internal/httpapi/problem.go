package httpapi

import (
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"strconv"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/logging"
	"github.com/amend/amend/internal/store"
)

const (
	codeInvalid = "invalid_request"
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

var statusOf = map[change.Kind]int{
	change.Invalid:     http.StatusUnprocessableEntity,
	change.Forbidden:   http.StatusForbidden,
	change.NotFound:    http.StatusNotFound,
	change.Conflict:    http.StatusConflict,
	change.Stale:       http.StatusPreconditionFailed,
	change.Overloaded:  http.StatusTooManyRequests,
	change.Upstream:    http.StatusBadGateway,
	change.Unavailable: http.StatusServiceUnavailable,
}

// fail is the one place where errors become statuses.
func (h *handlers) fail(w http.ResponseWriter, r *http.Request, err error) {
	ctx := r.Context()
	var p Problem
	if own, ok := errors.AsType[*Problem](err); ok {
		p = *own
	} else if refusal, ok := errors.AsType[*change.Error](err); ok {
		p = *problem(statusOf[refusal.Kind], refusal.Code, refusal.Detail)
		for _, field := range refusal.Fields[:min(len(refusal.Fields), 50)] {
			p.Errors = append(p.Errors, FieldError{Pointer: field.Pointer, Detail: field.Detail})
		}
		if refusal.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(refusal.RetryAfter.Seconds()))))
		}
	} else if ctx.Err() != nil {
		w.WriteHeader(statusCallerLeft)
		return
	} else if errors.Is(err, store.ErrUnavailable) {
		h.log.WarnContext(ctx, "the database is unavailable", "error", err)
		w.Header().Set("Retry-After", "2")
		p = *problem(http.StatusServiceUnavailable, "database_unavailable", "the database is unavailable; try again, with the same Idempotency-Key if you sent one")
	} else {
		h.log.ErrorContext(ctx, "a request failed", "error", err)
		p = *problem(http.StatusInternalServerError, "internal_error", "something went wrong; the server's log has more under this requestId")
	}
	if p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", `Bearer realm="amend"`)
	}
	p.Type, p.Title, p.RequestID = "about:blank", http.StatusText(p.Status), logging.RequestID(ctx)
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p)
}
