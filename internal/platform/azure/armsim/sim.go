// Package armsim is an HTTP server that behaves as Azure Resource Manager was
// recorded to behave for Container Apps, jobs and App Service.
//
// It shares no code with the adapter or the core, so that they cannot agree on
// a mistake. It has no goroutines: what time has brought about is worked out
// when someone looks.
package armsim

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-chi/chi/v5"
)

// Options set how the simulator behaves. With the zero value everything is instant.
type Options struct {
	// OperationTime is how long a write stays in progress, and ReadyTime how
	// long its revision then takes to start. A site's old process answers for the first, and none for the second.
	OperationTime, ReadyTime time.Duration
	// ETags makes resources give and enforce an ETag, which real ones do not.
	ETags bool
	// Unlocked takes a write to an app while another is in progress, which real ones were recorded to refuse.
	Unlocked bool
	// LocationOnly leaves out Azure-AsyncOperation for apps, as ARM does for jobs.
	LocationOnly bool
	// PageSize limits a page of a list. Zero means 100.
	PageSize int
	// Unthrottled turns ARM's request limits off.
	Unthrottled bool
	// Hourly gives them for each hour, as outside the public cloud.
	Hourly bool
	// Latency, if set, returns how long a call takes. The simulator acts halfway through.
	Latency func() time.Duration
	// Fate decides what becomes of each new template, whose references have their secrets' values. Nil means that all are healthy.
	Fate func(app string, containers []Container) Fate
	// RequestsPerMinute is how many each app and site gets from its customers.
	RequestsPerMinute int
	// MetricsDelay is how long they take to be counted.
	MetricsDelay time.Duration
	// Now replaces the clock.
	Now func() time.Time
}

// A Sim is an http.Handler. Any bearer token is accepted, and names the caller.
type Sim struct {
	opts   Options
	router chi.Router

	mu         sync.Mutex
	resources  map[string]*resource // by lower-case id
	sites      map[string]*site     // likewise
	operations map[string]*operation
	buckets    map[bucketKey]*bucket
	writes     []Write
	intercept  func(*http.Request) *Fault
	lastStamp  time.Time
	withheld   []string
}

// New returns a simulator with no resources.
func New(opts Options) *Sim {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	if opts.PageSize == 0 {
		opts.PageSize = 100
	}
	s := &Sim{opts: opts, router: chi.NewRouter(),
		resources: map[string]*resource{}, sites: map[string]*site{}, operations: map[string]*operation{}, buckets: map[bucketKey]*bucket{}}
	const (
		provider = "/providers/microsoft.app"
		group    = "/subscriptions/{subscription}/resourcegroups/{group}" + provider
		one      = group + "/{type:(?:containerapps|jobs)}/{name}"
		revision = group + "/{type:containerapps}/{name}/revisions/{revision}"
		site     = "/subscriptions/{subscription}/resourcegroups/{group}/providers/microsoft.web/sites/{name}"
		rights   = "/providers/microsoft.authorization/permissions"
	)
	routes := map[string]handler{
		"GET /subscriptions/{subscription}/resourcegroups/{group}" + rights:               s.listPermissions,
		"GET /subscriptions/{subscription}" + rights:                                      s.listPermissions,
		"GET " + site + rights:                                                            s.listPermissions,
		"GET " + site + "/slots/{slot}" + rights:                                          s.listPermissions,
		"GET /subscriptions":                                                              s.listSubscriptions,
		"GET /subscriptions/{subscription}" + provider + "/{type:(?:containerapps|jobs)}": s.listResources,
		"GET " + group + "/{type:(?:containerapps|jobs)}":                                 s.listResources,
		"GET " + one:                                   s.withResource(s.get),
		"PATCH " + one:                                 s.needs("write", s.withResource(s.patch)),
		"PUT " + one:                                   s.put,
		"DELETE " + one:                                s.remove,
		"POST " + one + "/getauthtoken":                s.withResource(getAuthToken),
		"POST " + one + "/listsecrets":                 s.needs("listSecrets/action", s.withResource(s.listSecrets)),
		"GET " + one + "/authconfigs/current":          s.needs("authConfigs/read", s.withResource(getAuthConfig)),
		"GET " + one + rights:                          s.listPermissions,
		"GET " + one + metricsPath:                     s.needs("metrics/read", s.withResource(s.appMetrics)),
		"POST " + revision + "/restart":                s.needs("revisions/restart/action", s.withRevision(s.restart)),
		"GET " + group + "/managedenvironments/{name}": s.getEnvironment,
		"GET " + one + "/revisions":                    s.withResource(s.listRevisions),
		"GET " + revision:                              s.withRevision(s.getRevision),
		"GET " + revision + "/replicas":                s.withRevision(s.listReplicas),
		"POST " + revision + "/deactivate":             s.withRevision(s.deactivate),
		"GET /subscriptions/{subscription}" + provider + "/locations/{location}/{collection}/{operation}": s.poll,
	}
	maps.Copy(routes, s.siteRoutes())
	for route, handle := range routes {
		method, pattern, _ := strings.Cut(route, " ")
		s.router.Method(method, pattern, s.serve(handle))
	}
	s.router.Get(logsPath+"/*", s.serveLog)
	s.router.Get(IdentityPath, serveToken)
	s.router.Get("/metadata/endpoints", serveCloud)
	s.router.Post("/{tenant}/oauth2/v2.0/token", serveClientToken)
	s.router.NotFound(s.serve(func(*request) reply {
		return failure(http.StatusNotFound, "InvalidResourceType", "The resource type could not be found.")
	}))
	return s
}

// ServeHTTP matches paths in any letter case, as ARM does.
func (s *Sim) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	route := chi.NewRouteContext()
	route.RoutePath = strings.ToLower(r.URL.Path)
	s.router.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), chi.RouteCtxKey, route)))
}

type request struct {
	*http.Request
	caller string
	body   []byte
	now    time.Time
	lag    time.Duration
}

func (r *request) param(name string) string { return chi.URLParam(r.Request, name) }

// origin is the simulator's address as the caller knows it.
func (r *request) origin() string {
	if r.TLS != nil {
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

type reply struct {
	status int
	header map[string]string
	body   any
}

// A handler runs under the simulator's lock.
type handler func(*request) reply

func ok(body any) reply { return reply{status: http.StatusOK, body: body} }

func failure(status int, code, message string) reply {
	return reply{status: status, body: object{"error": object{"code": code, "message": message}}}
}

func (s *Sim) serve(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return // the caller gave up in the middle, and ARM would not act either
		}
		var halfway time.Duration
		if s.opts.Latency != nil {
			halfway = s.opts.Latency() / 2
		}
		time.Sleep(halfway)
		fault := s.faultFor(r, body)
		var status int
		var payload []byte
		var lag time.Duration
		if fault != nil && fault.Lag > 0 {
			lag, fault = fault.Lag, nil
		}
		if fault == nil || fault.AfterActing {
			status, payload = s.act(w.Header(), handle, &request{Request: r, body: body, lag: lag})
		}
		if time.Sleep(halfway); fault != nil {
			fault.serve(w)
			return
		}
		if payload != nil {
			w.Header().Set("Content-Type", "application/json; charset=utf-8")
		}
		w.WriteHeader(status)
		_, _ = w.Write(payload)
	}
}

func (s *Sim) act(header http.Header, handle handler, r *request) (status int, payload []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.now = s.opts.Now()
	caller, authenticated := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	r.caller = callerOf(caller)
	var answer reply
	switch {
	case !authenticated:
		answer = failure(http.StatusUnauthorized, "AuthenticationFailed", "The Authorization header is missing.")
	case r.URL.Query().Get("api-version") == "":
		answer = failure(http.StatusBadRequest, "MissingApiVersionParameter", "The api-version query parameter is required.")
	default:
		answer = s.throttled(header, r, handle)
	}
	header.Set("x-ms-correlation-request-id", newID())
	for name, value := range answer.header {
		header.Set(name, value)
	}
	if answer.body != nil {
		payload, _ = json.Marshal(answer.body) // it holds only what JSON can
	}
	return answer.status, payload
}
