package servertest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"

	"github.com/amend/amend/api"
	"github.com/amend/amend/client"
)

// Spec returns the API's description, checked.
var Spec = sync.OnceValue(func() *openapi3.T {
	loader := openapi3.NewLoader()
	spec, err := loader.LoadFromData(api.Spec)
	if err == nil {
		err = spec.Validate(loader.Context)
	}
	if err != nil {
		panic(err)
	}
	return spec
})

var routes = sync.OnceValue(func() routers.Router {
	router, err := gorillamux.NewRouter(Spec())
	if err != nil {
		panic(err)
	}
	return router
})

// An API calls a server as one caller, and holds every reply to the spec.
type API struct {
	T     testing.TB
	URL   string
	Token string
}

// A Reply is an answer of any status.
type Reply struct {
	t      testing.TB
	Status int
	Header http.Header
	Body   string
}

// Do sends a request. Headers are given as "Name: value".
func (a API) Do(method, path, body string, headers ...string) Reply {
	a.T.Helper()
	req, err := http.NewRequestWithContext(a.T.Context(), method, a.URL+path, strings.NewReader(body))
	if err != nil {
		a.T.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer "+a.Token)
	req.Header.Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		a.T.Fatal(err)
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		a.T.Fatal(err)
	}
	if route, params, err := routes().FindRoute(req); err == nil {
		check := &openapi3filter.ResponseValidationInput{Status: resp.StatusCode, Header: resp.Header,
			RequestValidationInput: &openapi3filter.RequestValidationInput{Request: req, PathParams: params, Route: route},
			Options:                &openapi3filter.Options{IncludeResponseStatus: true}}
		if err := openapi3filter.ValidateResponse(req.Context(), check.SetBodyBytes(data)); err != nil {
			a.T.Errorf("%s %s breaks the spec: %v", method, path, err)
		}
	}
	return Reply{t: a.T, Status: resp.StatusCode, Header: resp.Header, Body: string(data)}
}

// Get sends a GET.
func (a API) Get(path string, headers ...string) Reply {
	a.T.Helper()
	return a.Do(http.MethodGet, path, "", headers...)
}

// Post sends a POST.
func (a API) Post(path, body string, headers ...string) Reply {
	a.T.Helper()
	return a.Do(http.MethodPost, path, body, headers...)
}

// As decodes a successful reply.
func As[T any](r Reply) (v T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Body), &v); err != nil || r.Status/100 != 2 {
		r.t.Fatalf("got %d %s (%v)", r.Status, r.Body, err)
	}
	return v
}

// WantProblem fails the test unless the reply is a problem with that status whose JSON has each of the parts.
func (r Reply) WantProblem(status int, parts ...string) {
	r.t.Helper()
	var p client.Problem
	if json.Unmarshal([]byte(r.Body), &p) != nil || r.Status != status || p.Status != status || p.Code == "" {
		r.t.Errorf("got %d %.600s, want a problem with status %d", r.Status, r.Body, status)
	}
	for _, part := range parts {
		if !strings.Contains(r.Body, part) && !strings.Contains(p.Detail, part) {
			r.t.Errorf("%.600s lacks %q", r.Body, part)
		}
	}
}

// Body returns a change's body. Each part is an operation's JSON, a further
// field such as `"reason":"why"`, NAME=VALUE to set a variable, or NAME to remove one.
func Body(target string, parts ...string) string {
	var ops []string
	fields := []string{fmt.Sprintf(`"target":%q`, target)}
	for _, part := range parts {
		name, value, set := strings.Cut(part, "=")
		quoted, _ := json.Marshal(value)
		switch {
		case part[0] == '"':
			fields = append(fields, part)
		case part[0] == '{':
			ops = append(ops, part)
		case set:
			ops = append(ops, fmt.Sprintf(`{"op":"env.set","name":%q,"value":%s}`, name, quoted))
		default:
			ops = append(ops, fmt.Sprintf(`{"op":"env.remove","name":%q}`, name))
		}
	}
	return fmt.Sprintf(`{%s,"operations":[%s]}`, strings.Join(fields, ","), strings.Join(ops, ","))
}

// A Change is a reply that can be checked.
type Change struct {
	client.Change
	api API
}

// Change decodes a reply as a change.
func (a API) Change(r Reply) Change {
	a.T.Helper()
	return Change{Change: As[client.Change](r), api: a}
}

// Submit submits the change that Body describes, and does not wait.
func (a API) Submit(target string, parts ...string) Change {
	a.T.Helper()
	return a.Change(a.Post("/v1/changes", Body(target, parts...)))
}

// Apply submits a change and fails the test unless it succeeds.
func (a API) Apply(target string, parts ...string) Change {
	a.T.Helper()
	return a.Submit(target, parts...).Ends(client.StateSucceeded, "")
}

// Events returns the whole log.
func (a API) Events() (events []client.Event) {
	a.T.Helper()
	for cursor := ""; ; {
		page := As[client.EventList](a.Get("/v1/events?limit=1000&cursor=" + cursor))
		if events, cursor = append(events, page.Items...), page.NextCursor; cursor == "" {
			return events
		}
	}
}

// Until reads the change again until it meets a condition.
func (c Change) Until(what string, met func(Change) bool) Change {
	c.api.T.Helper()
	wasDone := c.Done
	Until(c.api.T, what, func() bool {
		c = c.api.Change(c.api.Get("/v1/changes/" + c.ID))
		if c.Done && !wasDone && !met(c) {
			c.api.T.Fatalf("waiting for %s, the change ended %s: %+v", what, c.State, c.Error)
		}
		return met(c)
	})
	return c
}

// Reaches waits for the change to be in a state.
func (c Change) Reaches(state client.State) Change {
	c.api.T.Helper()
	return c.Until(string(state), func(c Change) bool { return c.State == state })
}

// WaitsFor waits until the change says that it is waiting for something.
func (c Change) WaitsFor(text string) Change {
	c.api.T.Helper()
	return c.Until(text, func(c Change) bool { return strings.Contains(c.WaitingFor, text) })
}

// Ends waits for the change to be done, in that state and with that error code, whose detail has each of the parts.
func (c Change) Ends(state client.State, code string, parts ...string) Change {
	t := c.api.T
	t.Helper()
	c = c.api.Change(c.api.Get("/v1/changes/"+c.ID, "Prefer: wait=90"))
	failure := client.Failure{}
	if c.Error != nil {
		failure = *c.Error
	}
	if c.State != state || failure.Code != code {
		t.Fatalf("the change is %s with %+v, waiting for %q; want %s with %q", c.State, failure, c.WaitingFor, state, code)
	}
	for _, part := range parts {
		if !strings.Contains(failure.Detail, part) {
			t.Errorf("%q lacks %q", failure.Detail, part)
		}
	}
	return c
}

// Warns fails the test unless the change has a warning with each code.
func (c Change) Warns(codes ...string) Change {
	c.api.T.Helper()
	for _, code := range codes {
		if !slices.ContainsFunc(c.Warnings, func(w client.Notice) bool { return w.Code == code }) {
			c.api.T.Errorf("the warnings %+v lack %q", c.Warnings, code)
		}
	}
	return c
}

// WantApplied fails the test unless the change's applied field is want.
func (c Change) WantApplied(want bool) Change {
	c.api.T.Helper()
	if c.Applied != want {
		c.api.T.Errorf("applied is %v", c.Applied)
	}
	return c
}
