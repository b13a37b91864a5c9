package httpapi

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"

	"github.com/amend/amend/internal/store"
)

type callerKey struct{}

func caller(ctx context.Context) store.Actor { return ctx.Value(callerKey{}).(store.Actor) }

func (h *handlers) authenticate(adminToken string) func(http.Handler) http.Handler {
	want := sha256.Sum256([]byte(adminToken))
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			got := sha256.Sum256([]byte(strings.TrimSpace(token)))
			if !strings.EqualFold(scheme, "Bearer") || token == "" || subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
				w.Header().Set("WWW-Authenticate", `Bearer realm="amend"`)
				h.fail(w, r, problem(http.StatusUnauthorized, "unauthorized", `send a valid token as "Authorization: Bearer TOKEN"`))
				return
			}
			w.Header().Set("Cache-Control", "no-store")
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, store.Actor{ID: "token:admin", Name: "admin"})))
		})
	}
}
