package server_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
)

func TestBothKindsOfPollingWaitForTheOperation(t *testing.T) {
	t.Parallel()
	for _, locationOnly := range []bool{false, true} {
		t.Run(fmt.Sprint("location only ", locationOnly), func(t *testing.T) {
			r := startWith(t, Options{Azure: armsim.Options{LocationOnly: locationOnly}})
			app := r.App("shop")
			var polls atomic.Int32
			r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
				if strings.Contains(req.URL.Path, map[bool]string{false: "OperationStatuses", true: "OperationResults"}[locationOnly]) {
					polls.Add(1)
				}
				return nil
			})
			r.Azure.Hold(app, true)
			c := r.Submit(app, "A=1")
			Until(t, "two polls", func() bool { return polls.Load() >= 2 })
			c.Reaches(client.StateApplying)
			r.Azure.Hold(app, false)
			c.Ends(client.StateSucceeded, "")
			if strings.Contains(r.Log.String(), armsim.Signature) {
				t.Error("the operation's signed address was logged")
			}
		})
	}
}

func TestALastingRefusalEndsTheChangeWithItsCause(t *testing.T) {
	r := start(t)
	for name, tc := range map[string]struct {
		status           int
		body, code, want string
	}{
		"nested": {400, `{"error":{"code":"Bad","message":"Too wide.","details":[{"code":"Inner","message":"By far."}]}}`, "platform_rejected", "Bad: Too wide. Inner: By far."},
		"bare":   {400, `{"code":"Bad","message":"Too wide."}`, "platform_rejected", "Bad: Too wide."},
		"upper":  {400, `{"Code":"Bad","Message":"Too wide.","Target":null}`, "platform_rejected", "Bad: Too wide."},
		"title":  {400, `{"title":"Not valid.","status":400,"errors":{"$":["Unknown field."]}}`, "platform_rejected", "Not valid. $: Unknown field."},
		"html":   {400, `<html>no</html>`, "platform_rejected", "400 Bad Request"},
		"lock":   {409, `{"error":{"code":"ScopeLocked","message":"It is locked."}}`, "platform_locked", "It is locked."},
		"denied": {403, `{"error":{"code":"AuthorizationFailed","message":"No."}}`, "platform_forbidden", "Microsoft.App/containerApps/write"},
		"linked": {403, `{"error":{"code":"LinkedAuthorizationFailed","message":"X has permission to perform action 'a/write'; however, it does not have permission to perform action 'b/join/action' on Y"}}`,
			"platform_forbidden", "role action b/join/action"},
	} {
		patches := onPatch(r, 100, func() *armsim.Fault { return &armsim.Fault{Status: tc.status, Body: []byte(tc.body)} })
		r.Submit(r.App(name), "A=1").Ends(client.StateFailed, tc.code, tc.want).WantApplied(false)
		if patches.Load() != 1 {
			t.Errorf("%s was tried %d times", name, patches.Load())
		}
	}
	r.Submit(AppID("absent"), "A=1").Ends(client.StateFailed, "target_not_found")
}

func TestOneRejectedChangeDoesNotSinkItsBatch(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if body, _ := io.ReadAll(req.Body); strings.Contains(string(body), "BAD") {
			return &armsim.Fault{Status: 400, Code: "ContainerAppInvalidEnvVarName"}
		}
		return nil
	})
	var before, bad, rests, after Change
	gathered(r, app, func() {
		before, bad = r.Submit(app, "A=1"), r.Submit(app, "BAD=1", "X=1")
		rests, after = r.Submit(app, `{"op":"env.set","name":"X","value":"2","expect":{"absent":true}}`), r.Submit(app, "B=1")
	})
	bad.Ends(client.StateFailed, "platform_rejected")
	for _, c := range []Change{before, rests, after} {
		c.Ends(client.StateSucceeded, "")
	}
	r.WantEnv(app, "A=1 X=2 B=1")
}

func TestRetryAfterIsKeptForTheWholeSubscription(t *testing.T) {
	r := start(t)
	a, b := r.App("a"), r.App("b")
	var refusedAt time.Time
	onPatch(r, 1, func() *armsim.Fault {
		refusedAt = time.Now()
		return &armsim.Fault{Status: 429, RetryAfter: 4}
	})
	first := r.Submit(a, "A=1").WaitsFor("throttl")
	r.Apply(b, "A=1")
	first.Ends(client.StateSucceeded, "")
	if early := r.Azure.Writes()[0].At.Sub(refusedAt); early < 4*time.Second {
		t.Errorf("a write came %v after the 429", early)
	}
	if metrics := r.Get("/metrics").Body; !strings.Contains(metrics, `amend_arm_throttled_total{class="write"} 1`) {
		t.Error("the 429 was not counted")
	}
}

func TestTheTokenGoesOnlyToARM(t *testing.T) {
	t.Parallel()
	elsewhere := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { t.Errorf("it called %s", req.URL) }))
	defer elsewhere.Close()
	r := New(t, Options{})
	app := r.App("shop")
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		switch {
		case req.Method == http.MethodPatch:
			return &armsim.Fault{Status: 202, AfterActing: true, Header: map[string]string{"Location": elsewhere.URL, "Azure-AsyncOperation": elsewhere.URL}}
		case strings.HasSuffix(req.URL.Path, "/containerApps"):
			return &armsim.Fault{Status: 200, Body: []byte(`{"value":[],"nextLink":"` + elsewhere.URL + `"}`)}
		case strings.HasSuffix(req.URL.Path, "/jobs"):
			return &armsim.Fault{Status: 307, Header: map[string]string{"Location": elsewhere.URL}}
		}
		return nil
	})
	r.Start()
	r.Apply(app, "A=1")
}

func TestDiscoveryPagesWithinTheScopes(t *testing.T) {
	t.Parallel()
	const other = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/shop2"
	r := New(t, Options{Azure: armsim.Options{PageSize: 2}, Settings: func(s *settings.Settings) { s.DriftInterval = time.Second }})
	for _, name := range []string{"a", "b", "c", "d", "e"} {
		r.App(name)
	}
	outside := other + "/providers/Microsoft.App/containerApps/a"
	r.Add([]byte(`{"id":"` + outside + `"}`))
	r.Start()
	names := func() (names string) {
		for cursor := ""; ; {
			page := As[client.TargetList](r.Get("/v1/targets?limit=2&cursor=" + cursor))
			for _, target := range page.Items {
				names += target.Name
			}
			if cursor = page.NextCursor; cursor == "" {
				return names
			}
		}
	}
	Until(t, "discovery", func() bool { return names() == "abcde" })
	r.Apply("A", "A=1")
	r.Post("/v1/changes", Body(outside, "A=1")).WantProblem(422, "target_out_of_scope", "/target")
	r.Azure.Remove(AppID("e"))
	Until(t, "the deleted app to go", func() bool { return names() == "abcd" })

	r.Stop()
	r.Settings.AzureScopes = nil
	r.Start()
	Until(t, "discovery of every subscription", func() bool { return names() == "aabcd" })
	r.Post("/v1/changes", Body("a", "A=1")).WantProblem(422, "target_ambiguous", "shop2")
}

func TestChangesAreAcceptedWhileAzureIsUnreachable(t *testing.T) {
	t.Parallel()
	r := New(t, Options{})
	app := r.App("shop")
	r.Azure.Intercept(func(*http.Request) *armsim.Fault { return &armsim.Fault{} })
	r.Start()
	c := r.Submit(app, "A=1").WaitsFor("did not answer")
	if history := As[client.ChangeList](r.Get("/v1/changes?state=queued")); len(history.Items) != 1 || r.Get("/readyz").Status != 200 {
		t.Errorf("the history is %+v", history)
	}
	r.Get("/v1/targets/shop").WantProblem(503, "platform_unavailable")
	r.Azure.Intercept(nil)
	c.Ends(client.StateSucceeded, "")
}

func TestSecretsAreMaskedEverywhere(t *testing.T) {
	r := start(t)
	secrets := []string{"marked-4f9a1c7e", "already-77d2b9e0", "inurl-0c5e8a13", "header-9b3d6f21", "later-5e7c2a94"}
	app := r.App("shop", "DB_PASSWORD="+secrets[1], "PLAIN=plain-2d8f4b60")
	var replies strings.Builder
	keep := func(reply Reply) []byte {
		replies.WriteString(reply.Body)
		return []byte(reply.Body)
	}
	body := Body(app, `{"op":"env.set","name":"A","value":"`+secrets[0]+`","sensitive":true}`, "URL=amqp://u:"+secrets[2]+"@h",
		`{"op":"probe.set","probe":"readiness","spec":{"httpGet":{"port":80,"httpHeaders":[{"name":"Authorization","value":"`+secrets[3]+`"}]}}}`,
		`"reason":"ran set A=`+secrets[0]+`"`)
	keep(r.Post("/v1/plans", body))
	reply := r.Post("/v1/changes", body, "Prefer: wait=60")
	c := r.Change(reply).Ends(client.StateSucceeded, "").Warns("secret_literal")
	fingerprint, _ := json.Marshal(c.Diff[0].After.Fingerprint)
	wantJSON(t, keep(reply), "diff/0/after", `{"masked":true,"fingerprint":`+string(fingerprint)+`}`)
	wantJSON(t, keep(r.Get("/v1/targets/shop")), "containers/0/env/2", `{"name":"A","masked":true,"fingerprint":`+string(fingerprint)+`}`)

	// Each request has a digest of its own, so that of a right guess must not be that of any other which changes nothing.
	digest := regexp.MustCompile(`"digest":"\w+"`)
	right, wrong := keep(r.Post("/v1/plans", Body(app, "A="+secrets[0]))), keep(r.Post("/v1/plans", Body(app, "A=guess")))
	if idle := r.Post("/v1/plans", Body(app, "PLAIN=plain-2d8f4b60")).Body; strings.Contains(idle, string(digest.Find(right))) ||
		string(digest.ReplaceAll(right, nil)) != string(digest.ReplaceAll(wrong, nil)) {
		t.Errorf("a plan tells a right guess %s from a wrong one %s", right, wrong)
	}
	onPatch(r, 1, func() *armsim.Fault {
		return &armsim.Fault{Status: 400, Code: "Bad", Message: "Cannot take " + strings.Join(secrets, " or ")}
	})
	r.Submit(app, "A="+secrets[4], `"reason":"now `+secrets[4]+`"`).Ends(client.StateFailed, "platform_rejected", "Cannot take [masked] or")
	keep(r.Post("/v1/changes", Body(app, `{"op":"env.set","name":"A=`+secrets[0]+`","value":["`+secrets[0]+`"]}`)))
	for _, path := range []string{"/v1/changes", "/v1/events", "/metrics"} {
		keep(r.Get(path))
	}
	wantNowhere(t, r, replies.String(), secrets...)
	wantNowhere(t, r, r.Get("/v1/events").Body, "plain-2d8f4b60")
}

func TestAMistypedIDDoesNotTakeAShortName(t *testing.T) {
	t.Parallel()
	r := New(t, Options{Settings: func(s *settings.Settings) { s.AzureScopes = nil }})
	app := r.App("shop")
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.Contains(req.URL.Path, "/subscriptions/1") {
			return &armsim.Fault{Status: 403, Code: "AuthorizationFailed"}
		}
		return nil
	})
	r.Start()
	r.Submit(strings.Replace(app, "/subscriptions/0", "/subscriptions/1", 1), "A=1").Ends(client.StateFailed, "platform_forbidden")
	r.Apply("shop", "A=1")
}

func TestAWriteThatCannotBeReadBackIsReportedAsApplied(t *testing.T) {
	r := startWith(t, Options{Settings: func(s *settings.Settings) { s.WriteTimeout = 2 * time.Second }})
	app := r.App("shop")
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if len(r.Writes(app)) > 0 && strings.HasSuffix(req.URL.Path, "/shop") {
			return &armsim.Fault{Status: 503}
		}
		return nil
	})
	r.Submit(app, "A=1").Ends(client.StateFailed, "platform_unavailable", "could not be verified").WantApplied(true)
}
