// Package console is the edge for people: pages rendered on the server, which
// call the same use cases as the API. They work without their one script.
//
// Every way of making a change goes the same way. A form is posted to /review, and kept as a proposal. The proposal's
// own page shows its plan, and applying it sends that plan's digest. No page that leads anywhere is the answer to a POST.
package console

//go:generate go tool -modfile=../../../tools/go.mod templ generate -log-level=warn

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/server/httpapi"
	"github.com/amend/amend/internal/service"
	"github.com/amend/amend/internal/store"
)

const (
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	// A form holds a target's every value, percent-encoded.
	maxFormBytes = 8 << 20
	pageSize     = 50
)

//go:embed assets
var assets embed.FS

// assetVersion changes with the assets, so that browsers can keep them.
var assetVersion = sync.OnceValue(func() string {
	sum := sha256.New()
	names, _ := fs.Glob(assets, "assets/*") // they are compiled in
	for _, name := range names {
		data, _ := assets.ReadFile(name)
		sum.Write(data)
	}
	return hex.EncodeToString(sum.Sum(nil)[:6])
})

// Options are what the console serves.
type Options struct {
	Service *service.Service
	Keeper  *access.Keeper
	// Store keeps the sessions and the drafts.
	Store *store.Store
	Log   *slog.Logger
	// LinkSignsIn takes a token from the address, which is only for one that is public.
	LinkSignsIn bool
}

type console struct {
	Options
	httpapi.Edge
}

// A visit is one request. Its caller is nil until someone has signed in.
type visit struct {
	*console
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	by  *access.Caller
	// secret is the session's cookie.
	secret string
}

// Mount adds the console's routes.
func (o Options) Mount(router chi.Router, edge httpapi.Edge) {
	c := &console{Options: o, Edge: edge}
	router.Group(func(r chi.Router) {
		r.Use(protect)
		r.Get("/assets/{name}", func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Cache-Control", "public, max-age=86400")
			http.ServeFileFS(w, r, assets, "assets/"+chi.URLParam(r, "name"))
		})
		r.Get("/signin", c.serve((*visit).signInPage, false))
		r.Post("/signin", c.serve((*visit).signInWithToken, false))
		r.Get("/signin/with/{issuer}", c.serve((*visit).beginSignIn, false))
		r.Get("/signin/callback", c.serve((*visit).finishSignIn, false))
		// Every other route needs a session, and every other form its token.
		for route, handle := range map[string]func(*visit) error{
			"POST /signout":             (*visit).signOut,
			"GET /":                     (*visit).targets,
			"GET /targets/{id}":         (*visit).target,
			"POST /targets/{id}":        (*visit).control,
			"GET /targets/{id}/past":    (*visit).past,
			"GET /targets/{id}/export":  (*visit).exportTarget,
			"POST /targets/{id}/reveal": (*visit).reveal,
			"GET /probe-meaning":        (*visit).probeMeaning,
			"GET /variables":            (*visit).variables,
			"GET /environments":         (*visit).environments,
			"POST /review":              (*visit).propose,
			"GET /review/{id}":          (*visit).review,
			"POST /review/{id}":         (*visit).apply,
			"GET /changes/{id}":         (*visit).change,
			"POST /changes/{id}":        (*visit).decide,
			"GET /edits/{id}":           (*visit).outsideEdit,
			"GET /history":              (*visit).history,
			"GET /history/export":       (*visit).exportHistory,
			"GET /approvals":            (*visit).approvals,
			"GET /rollouts":             (*visit).rollouts,
			"GET /rollouts/new":         (*visit).newRollout,
			"GET /rollouts/{id}":        (*visit).rollout,
			"GET /rollouts/{id}/plan":   (*visit).rolloutPlan,
			"POST /rollouts/{id}":       (*visit).steer,
			"GET /doctor":               (*visit).doctor,
			"POST /doctor":              (*visit).pauseAll,
		} {
			method, pattern, _ := strings.Cut(route, " ")
			r.Method(method, pattern, c.serve(handle, true))
		}
	})
	router.NotFound(c.forBrowsers(edge.NotFound))
	router.MethodNotAllowed(c.forBrowsers(edge.MethodNotAllowed))
}

// forBrowsers answers a browser's request for no page with one that says so, and leaves any other request to the API.
func (c *console) forBrowsers(api http.HandlerFunc) http.HandlerFunc {
	page := protect(c.serve(func(*visit) error { return &service.Error{Kind: service.NotFound, Detail: "there is no such page"} }, true))
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("Accept"), "text/html") && r.Method == http.MethodGet && !strings.HasPrefix(r.URL.Path, "/v1/") {
			page.ServeHTTP(w, r)
		} else {
			api(w, r)
		}
	}
}

func protect(next http.Handler) http.Handler {
	guarded := http.NewCrossOriginProtection().Handler(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		guarded.ServeHTTP(w, r)
	})
}

func invalid(detail string) *service.Error {
	return &service.Error{Kind: service.Invalid, Detail: detail}
}

// serve serves a page, to anyone or only with a session, and shows any error as one.
func (c *console) serve(handle func(*visit) error, needsSession bool) http.HandlerFunc {
	if needsSession {
		handle = signedIn(handle)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{console: c, w: w, r: r, ctx: r.Context()}
		var err error
		if needsSession {
			err = v.findSession()
		}
		ctx, release, full := c.Memory.Open(r, v.by)
		defer release()
		if v.ctx, err = ctx, cmp.Or(err, full); err == nil {
			err = v.readForm()
		}
		if err == nil {
			err = handle(v)
		}
		if err != nil {
			problem := c.Explain(v.ctx, err)
			_ = v.render(problem.Status, problemPage(v, problem)) // there is nothing left to try
		}
	}
}

func (v *visit) readForm() error {
	const copies = 6
	v.r.Body = memory.Reader(v.ctx, http.MaxBytesReader(v.w, v.r.Body, maxFormBytes), copies)
	err := v.r.ParseForm()
	if !errors.Is(err, memory.ErrFull) && (err != nil || !isText(v.r.Form) || !isText(url.Values{v.r.URL.Path: nil})) {
		return invalid("The form is too large, or holds something other than text.")
	}
	return err
}

func isText(form url.Values) bool {
	for name, values := range form {
		if text := name + " " + strings.Join(values, " "); !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			return false
		}
	}
	return true
}

// render writes a page as it is made, since it can be far larger than what it is made from.
func (v *visit) render(status int, page templ.Component) error {
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	return page.Render(v.ctx, v.w)
}

func (v *visit) show(page templ.Component) error { return v.render(http.StatusOK, page) }

func (v *visit) redirect(address string) error {
	http.Redirect(v.w, v.r, address, http.StatusSeeOther)
	return nil
}

func (v *visit) id() string { return chi.URLParam(v.r, "id") }

// field returns a field of the form or the query, without the spaces round it.
func (v *visit) field(name string) string { return strings.TrimSpace(v.r.Form.Get(name)) }

// polling reports whether the script is asking, to bring the page's live parts up to date.
func (v *visit) polling() bool { return v.r.Header.Get("Amend-Poll") != "" }

// note returns the reason of a decision, which has the API's limit.
func (v *visit) note() (string, error) {
	if utf8.RuneCountInString(v.field("reason")) > maxReason {
		return "", invalid("The note is over 4,000 characters.")
	}
	return v.field("reason"), nil
}

const maxReason = 4000

// link returns a path with a query from pairs of name and value, leaving out the empty ones.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}
