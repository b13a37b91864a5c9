package ask_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/check/ask"
)

func TestWhatAServerDoesBecomesAReading(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect to another host was followed") }))
	defer elsewhere.Close()
	routes := http.NewServeMux()
	routes.HandleFunc("/ok", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "all ready") })
	routes.HandleFunc("/other", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hunter2") })
	routes.HandleFunc("/slow", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	routes.HandleFunc("/endless", func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, strings.Repeat("x", 1<<16))
		}
	})
	routes.Handle("/moved", http.RedirectHandler("/ok", http.StatusFound))
	routes.Handle("/loop", http.RedirectHandler("/loop", http.StatusFound))
	routes.Handle("/away/", http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
	routes.HandleFunc("/signed/api/v1/query", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"status":"success","data":{"resultType":"scalar","result":[1,"2"]}}`)
	})
	server := httptest.NewServer(routes)
	defer server.Close()
	get := func(path string) check.Check {
		return check.Check{HTTP: &check.HTTP{URL: check.Template("http://{{ host }}" + path + "?key=hunter2"), Contains: "ready"}}
	}
	query := func(address, token string) check.Check {
		return check.Check{Prometheus: &check.Prometheus{URL: address, Query: "2", Max: new(3.0), Token: token}}
	}
	slow := get("/slow")
	slow.Timeout = 50 * time.Millisecond
	for _, c := range []struct {
		check.Check
		want string
	}{
		{get("/ok"), "passed it answered 200"}, {get("/moved"), "passed it answered 200"},
		{get("/other"), "failed it answered 200, without the expected text"}, {get("/endless"), "failed it answered 200, without the expected text"},
		{get("/absent"), "failed it answered 404"}, {get("/away/"), "failed it answered 307"}, {get("/loop"), "failed it answered 302"},
		{slow, "failed it did not answer: the time ran out"},
		{get("/{{ namespace }}"), "no_data this target has no {{ namespace }}"},
		{query(server.URL+"/signed", "hunter2"), "passed the query gave 2"}, {query(server.URL+"/signed", ""), "no_data Prometheus did not answer the query: client_error"},
		{query(server.URL+"/away", "hunter2"), "no_data Prometheus did not answer the query"}, {query("http://127.0.0.1:1", ""), "no_data Prometheus did not answer: dial"},
		{check.Check{ErrorRate: &check.ErrorRate{}}, "no_data this target's platform does not count"},
	} {
		r := ask.Client{Transport: http.DefaultTransport}.Read(t.Context(), c.WithDefaults(), ask.Subject{Names: check.Names{"host": server.Listener.Addr().String()}})
		if got := string(r.Outcome) + " " + r.Detail; !strings.HasPrefix(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
