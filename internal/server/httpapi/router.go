// Package httpapi is the REST edge: it turns requests into calls on the use
// cases, and their results into the replies that api/openapi.yaml describes.
package httpapi

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/go-chi/chi/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/swaggest/swgui"
	"github.com/swaggest/swgui/v5emb"

	"github.com/amend/amend/api"
	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/service"
)

// Options are what the API serves.
type Options struct {
	Service *service.Service
	Keeper  *access.Keeper
	// RateLimit is requests a second for each caller, or 0 for no limit.
	RateLimit int
	Memory    Memory
	// Console adds the routes that are not the API's.
	Console func(chi.Router, Edge)
	// Ready fails when requests could not be served.
	Ready   func(context.Context) error
	Metrics *prometheus.Registry
	Log     *slog.Logger
}

// An Edge is what the console shares with the API.
type Edge struct {
	Memory Memory
	// Admit holds a caller to the rate limit.
	Admit func(*access.Caller) error
	// Export writes all that a search finds. After an error that it returns, nothing has been written.
	Export func(ctx context.Context, w http.ResponseWriter, by *access.Caller, search service.HistorySearch, asCSV bool) error
	// Explain logs an error if it is no caller's fault, and says how to show it.
	Explain func(context.Context, error) Problem
	// These are the API's answers to a request for no route, which the console is to install.
	NotFound, MethodNotAllowed http.HandlerFunc
}

// handlers implements StrictServerInterface.
type handlers struct {
	service *service.Service
	keeper  *access.Keeper
	limits  *limits
	memory  Memory
	spec    *openapi3.T
	log     *slog.Logger
}

// New returns the handler for every route.
func New(opts Options) (http.Handler, error) {
	spec, err := openapi3.NewLoader().LoadFromData(api.Spec)
	if err != nil {
		return nil, fmt.Errorf("loading the API description: %w", err)
	}
	h := &handlers{service: opts.Service, keeper: opts.Keeper, limits: &limits{perSecond: opts.RateLimit}, memory: opts.Memory, spec: spec, log: opts.Log}
	r := chi.NewRouter()
	r.Use(h.observe(opts.Metrics))
	notFound := func(w http.ResponseWriter, r *http.Request) {
		h.fail(w, r, problem(http.StatusNotFound, "route_not_found", "there is no such route; /docs lists them"))
	}
	notAllowed := func(w http.ResponseWriter, req *http.Request) {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			if r.Match(chi.NewRouteContext(), method, req.URL.EscapedPath()) {
				w.Header().Add("Allow", method)
			}
		}
		h.fail(w, req, problem(http.StatusMethodNotAllowed, "method_not_allowed", "this route does not take that method; see the Allow header"))
	}

	r.Get("/healthz", serveBytes("text/plain; charset=utf-8", []byte("ok\n")))
	r.Get("/readyz", func(w http.ResponseWriter, r *http.Request) {
		if err := opts.Ready(r.Context()); err != nil {
			h.fail(w, r, err)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	})
	r.Get("/metrics", promhttp.HandlerFor(opts.Metrics, promhttp.HandlerOpts{}).ServeHTTP)
	r.Get("/openapi.yaml", serveBytes("application/yaml", api.Spec))
	docs := v5emb.NewHandlerWithConfig(swgui.Config{Title: "Amend API", SwaggerJSON: "/openapi.yaml", BasePath: "/docs/",
		AppendHead: `<meta name="viewport" content="width=device-width, initial-scale=1">`, SettingsUI: map[string]string{"showExtensions": "false"}})
	r.Get("/docs", docs.ServeHTTP)
	r.Get("/docs/*", docs.ServeHTTP)
	r.Post("/v1/hooks/{name}", h.receiveHook)
	opts.Console(r, Edge{Memory: opts.Memory, Admit: h.limits.admit, Explain: h.explain, NotFound: notFound, MethodNotAllowed: notAllowed,
		Export: func(ctx context.Context, w http.ResponseWriter, by *access.Caller, search service.HistorySearch, asCSV bool) error {
			return streamed(func(w *stream) error { return h.exportHistory(ctx, w, by, search, asCSV) }).write(w)
		}})

	// Every generated route is in this group, so none can be added without a token.
	r.Group(func(r chi.Router) {
		r.Use(h.authenticate, h.knownParameters(spec), h.screen, h.validate(spec))
		malformed := func(w http.ResponseWriter, r *http.Request, err error) { h.fail(w, r, undecodable(err)) }
		strict := NewStrictHandlerWithOptions(h, nil, StrictHTTPServerOptions{RequestErrorHandlerFunc: malformed, ResponseErrorHandlerFunc: h.fail})
		HandlerWithOptions(strict, ChiServerOptions{BaseRouter: r, ErrorHandlerFunc: malformed})
	})
	return r, nil
}

func serveBytes(contentType string, body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(body)
	}
}
