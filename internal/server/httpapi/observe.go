package httpapi

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/amend/amend/internal/server/logging"
)

var usableRequestID = regexp.MustCompile(`^[\w.-]{8,64}$`)

// observe gives each request an id, a log line and metrics. They name the
// route's pattern, never its path or query, which hold the caller's own text.
func (h *handlers) observe(registry prometheus.Registerer) func(http.Handler) http.Handler {
	requests := promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "amend_http_requests_total", Help: "Requests that were answered."}, []string{"route", "code"})
	duration := promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
		Name: "amend_http_request_duration_seconds", Help: "Time to answer, including any Prefer: wait."}, []string{"route"})
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(plain http.ResponseWriter, r *http.Request) {
			began, id := time.Now(), r.Header.Get("X-Request-Id")
			if !usableRequestID.MatchString(id) {
				id = "req_" + strings.ToLower(rand.Text()[:16])
			}
			ctx := logging.WithRequestID(r.Context(), id)
			w, r := middleware.NewWrapResponseWriter(plain, r.ProtoMajor), r.WithContext(ctx)
			w.Header().Set("X-Request-Id", id)
			w.Header().Set("X-Content-Type-Options", "nosniff")
			defer func() {
				if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too
					panic(cause)
				} else if cause != nil {
					h.fail(w, r, fmt.Errorf("panic: %v\n%s", cause, debug.Stack()))
				}
				route, level := "unmatched", slog.LevelDebug
				if pattern := chi.RouteContext(ctx).RoutePattern(); pattern != "" && w.Status() != http.StatusMethodNotAllowed {
					route = r.Method + " " + pattern
				}
				if strings.Contains(route, "/v1/") {
					level = slog.LevelInfo
				}
				status, took := cmp.Or(w.Status(), http.StatusOK), time.Since(began).Seconds()
				requests.WithLabelValues(route, strconv.Itoa(status)).Inc()
				duration.WithLabelValues(route).Observe(took)
				h.log.Log(ctx, level, "request", "route", route, "status", status, "seconds", took)
			}()
			next.ServeHTTP(w, r)
		})
	}
}
