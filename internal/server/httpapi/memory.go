package httpapi

import (
	"context"
	"net/http"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/memory"
)

// Memory is what requests may hold. Those that have not proved who sent them have a share of their own, and so cannot use up the callers'.
type Memory struct{ Strangers, Callers *memory.Budget }

// requestBytes covers a request's connection, its stack and its headers.
const requestBytes = 40 << 10

// Open returns the context of a request, with an account for its caller, who is nil for a stranger. Call release whatever the error.
func (m Memory) Open(r *http.Request, by *access.Caller) (_ context.Context, release func(), _ error) {
	budget := m.Callers
	if by == nil {
		budget = m.Strangers
	}
	ctx, release := budget.Open(r.Context())
	return ctx, release, memory.Charge(ctx, requestBytes)
}
