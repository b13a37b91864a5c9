package server_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/client"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/postgres"
)

func TestBadInputIsRefusedAtTheFieldAndQueuesNothing(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	probe := func(spec string) string { return Body(app, `{"op":"probe.set","probe":"liveness","spec":`+spec+`}`) }
	for _, tc := range []struct {
		body   string
		status int
		parts  []string
	}{
		{"", 400, []string{"needs a body"}},
		{`{"target":`, 400, []string{"ends too early"}},
		{"{\n'target':1}", 400, []string{"line 2"}},
		{Body(app, "A=1") + "{}", 400, []string{"one value"}},
		{strings.Repeat("[", 5000), 400, []string{"levels"}},
		{Body(app, "A=1", `"target":"x"`), 400, []string{`"/target"`, "twice"}},
		{Body(app, `{"op":"env.set","name":"A","value":"a\u0000"}`), 400, []string{"/operations/0/value", "NUL"}},
		{Body(app, "{\"op\":\"env.set\",\"name\":\"A\",\"value\":\"\xff\"}"), 400, []string{"/operations/0/value", "UTF-8"}},
		{Body(app, `{"op":"env.set","name":"A","value":"\ud800"}`), 400, []string{"/operations/0/value", "Unicode"}},
		{Body(app, "A="+strings.Repeat("x", 1<<20)), 413, nil},
		{"null", 422, []string{"an object"}},
		{`{"target":"x"}`, 422, []string{`"/operations"`, "required"}},
		{Body(app), 422, []string{"/operations", "empty"}},
		{Body(app, "A=1", `"Reason":"x"`), 422, []string{`"/Reason"`, `"reason"`}},
		{Body(app, `{"op":"env.add","name":"A"}`), 422, []string{"/operations/0/op", "env.set"}},
		{Body(app, `{"op":"env.set","name":"A","value":1}`), 422, []string{"/operations/0/value", "in quotes"}},
		{Body(app, `{"op":"env.set","name":"A"}`), 422, []string{"/operations/0/value"}},
		{Body(app, `{"op":"env.set","name":"A","value":"","secretRef":"db"}`), 422, []string{"exactly one"}},
		{Body(app, `{"op":"env.remove","name":"A","value":"1"}`), 422, []string{"/operations/0/value", "does not take"}},
		{Body(app, `{"op":"env.remove","name":"A","expect":{}}`), 422, []string{"/operations/0/expect"}},
		{Body(app, `{"op":"env.set","name":"","value":"1"}`), 422, []string{"/operations/0/name"}},
		{Body(app, `{"op":"env.set","name":"A=B","value":"1"}`), 422, []string{"/operations/0/name"}},
		{Body(app, "A\nB=1"), 422, []string{"/operations/0/name", "line break"}},
		{Body(app, "A:B=1"), 422, []string{"/operations/0/name", "__"}},
		{Body(app, strings.Repeat("字", 1000)), 422, []string{"1024 bytes"}},
		{probe(`{"periodSeconds":1.0}`), 422, []string{"/operations/0/spec/periodSeconds"}},
		{Body(app, "A=1", "A=2"), 422, []string{"/operations/1/name"}},
		{Body(app, "A="+strings.Repeat("é", 64<<10+1)), 422, []string{"/operations/0/value", "131072"}},
		{Body(app, slices.Repeat([]string{"A=1"}, 501)...), 422, []string{"at most 500"}},
		{Body(app, "A=1", `"healthGate":{"timeoutSeconds":-1}`), 422, []string{"/healthGate/timeoutSeconds"}},
		{Body(app, "A=1", `"healthGate":{"soakSeconds":1.0}`), 422, []string{"/healthGate/soakSeconds"}},
		{probe(`{"exec":{"command":["true"]}}`), 422, []string{"httpGet", "tcpSocket"}},
		{probe(`{"exec":{"command":"a b"}}`), 422, []string{"/spec/exec/command", `["rabbitmq-diagnostics","-q","ping"]`}},
		{probe(`{}`), 422, []string{"empty"}},
		{probe(`{"httpGet":{},"tcpSocket":{}}`), 422, []string{"one handler"}},
		{probe(`{"tcpSocket":{"port":70000}}`), 422, []string{"/spec/tcpSocket/port", "65535"}},
		{probe(`{"tcpSocket":{"port":"http"}}`), 422, []string{"named ports"}},
		{probe(`{"failureThreshold":31}`), 422, []string{"at most 30"}},
		{probe(`{"periodSeconds":99999999999}`), 422, []string{"/spec/periodSeconds"}},
		{probe(`{"successThreshold":2}`), 422, []string{"must be 1"}},
		{Body("nobody", "A=1"), 422, []string{`"/target"`, "target_not_found"}},
		{Body("https://example.com", "A=1"), 422, []string{`"/target"`, "invalid_target"}},
		{Body(Group, "A=1"), 422, []string{"invalid_target"}},
		{Body(app+"/../other", "A=1"), 422, []string{"invalid_target"}},
		{Body(app+"?api-version=1", "A=1"), 422, []string{"invalid_target"}},
	} {
		r.Post("/v1/changes", tc.body).WantProblem(tc.status, tc.parts...)
	}
	for _, header := range []string{"Prefer: wait=121", "Prefer: wait=soon", `If-Match: ""`, "Idempotency-Key: \xff", "Idempotency-Key: " + strings.Repeat("k", 256)} {
		name, _, _ := strings.Cut(header, ":")
		r.Post("/v1/changes", Body(app, "A=1"), header).WantProblem(400, name)
	}
	r.Post("/v1/changes?dryRun", Body(app, "A=1")).WantProblem(400, "dryRun")
	r.Post("/v1/changes", Body(app, "A=1"), "Content-Type: text/xml").WantProblem(415)
	for _, path := range []string{"changes?limit=0", "changes?limit=x", "changes?state=good", "changes?since=monday", "changes?cursor=x",
		"changes?name=%00", "changes?name=%zz", "changes/%ff", "targets/%00", "targets?cursor=%ff", "events?after=-1", "changes?taget=shop"} {
		r.Get("/v1/" + path).WantProblem(400)
	}
	r.Get("/v2").WantProblem(404)
	r.Do(http.MethodDelete, "/v1/changes", "").WantProblem(405)
	if queued := As[client.ChangeList](r.Get("/v1/changes")).Items; len(queued) > 0 {
		t.Errorf("%+v was queued", queued[0])
	}
}

func TestABodyIsReadAsPeopleSendIt(t *testing.T) {
	r := start(t)
	body := Body(r.App("shop"), "A=1") + "\r\n"
	utf16 := "\xff\xfe" + strings.Join(strings.Split(body, ""), "\x00") + "\x00"
	for _, sent := range []string{"\ufeff" + body, utf16} {
		if plan := As[client.Plan](r.Post("/v1/plans", sent, "Content-Type: application/x-www-form-urlencoded")); len(plan.Diff) != 1 {
			t.Errorf("the plan is %+v", plan)
		}
	}
}

func TestEveryRouteNeedsATokenUnlessTheSpecSaysOtherwise(t *testing.T) {
	r := start(t)
	r.Apply(r.App("private-app"), "A=1")
	for path, item := range Spec().Paths.Map() {
		for method, op := range item.Operations() {
			for _, authorization := range []string{"", "Bearer", "Bearer wrong", "Basic " + Token} {
				reply := r.Do(method, strings.ReplaceAll(path, "{id}", "private-app"), "", "Authorization: "+authorization)
				if op.Security == nil || len(*op.Security) > 0 {
					reply.WantProblem(401)
				} else if reply.Status != 200 || strings.Contains(reply.Body, "private-app") {
					t.Errorf("%s answers %d, or names a target", path, reply.Status)
				}
			}
		}
	}
	if page := r.Get("/docs").Body; strings.Contains(page, `src="http`) || r.Get("/docs/swagger-ui-bundle.js").Status != 200 {
		t.Error("the docs page does not bring its own script")
	}
}

func TestHistoryIsFilteredAndPagedNewestFirst(t *testing.T) {
	r := start(t)
	a, b := r.App("a"), r.App("b")
	first, second := r.Apply(a, "X=1"), r.Apply(b, "X=1")
	third := r.Submit(a, `{"op":"env.set","name":"Y","value":"1","expect":{"value":"0"}}`).Ends(client.StateConflict, "expect_failed")
	at := url.QueryEscape(second.CreatedAt.Format(time.RFC3339Nano))
	for query, want := range map[string][]string{
		"":                             {third.ID, second.ID, first.ID},
		"actor=admin":                  {third.ID, second.ID, first.ID},
		"actor=nobody":                 nil,
		"target=" + first.Target.ID:    {third.ID, first.ID},
		"target=" + url.QueryEscape(b): {second.ID},
		"name=X":                       {second.ID, first.ID},
		"state=conflict":               {third.ID},
		"since=" + at:                  {third.ID, second.ID},
		"until=" + at:                  {first.ID},
	} {
		var got []string
		for cursor := ""; ; {
			page := As[client.ChangeList](r.Get("/v1/changes?limit=2&" + query + "&cursor=" + cursor))
			for _, c := range page.Items {
				got = append(got, c.ID)
			}
			if cursor = page.NextCursor; cursor == "" {
				break
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q gave %v, want %v", query, got, want)
		}
	}
}

func TestAChangeShowsInTheFeedTheLogAndTheMetrics(t *testing.T) {
	r := start(t)
	c := r.Change(r.Post("/v1/changes", Body(r.App("shop"), "A=1"), "X-Request-Id: portal-request-1")).Ends(client.StateSucceeded, "")
	var types []string
	for i, e := range r.Events() {
		if types = append(types, e.Type); e.Position != int64(i+1) || e.ChangeID != c.ID && !slices.Contains(e.ChangeIds, c.ID) {
			t.Errorf("event %d is %+v", i+1, e)
		}
	}
	if want := []string{"change.accepted", "write.started", "write.accepted", "write.verifying", "change.finished"}; !slices.Equal(types, want) {
		t.Errorf("the events are %v", types)
	}
	if rest := As[client.EventList](r.Get("/v1/events?after=4")).Items; len(rest) != 1 || rest[0].State != client.StateSucceeded {
		t.Errorf("after 4 come %+v", rest)
	}
	if !slices.ContainsFunc(strings.Split(r.Log.String(), "\n"), func(line string) bool {
		return strings.Contains(line, `"request":"portal-request-1"`) && strings.Contains(line, c.ID)
	}) {
		t.Error("no log line ties the request to the change")
	}
	for _, want := range []string{`amend_changes_finished_total{state="succeeded"} 1`, `amend_change_duration_seconds_count{state="succeeded"} 1`,
		"amend_queue_depth 0", "amend_queue_oldest_seconds 0", `amend_arm_requests_total{code="202",method="patch"} 1`,
		`amend_http_requests_total{code="200",route="GET /v1/changes/{id}"} 1`} {
		Until(t, want, func() bool { return strings.Contains(r.Get("/metrics").Body, want) })
	}
}

func TestWithPostgresDownTheAnswerIs503(t *testing.T) {
	t.Parallel()
	opts := postgres.Options{Dir: t.TempDir()}
	startDatabase := func() *postgres.Server {
		db, err := postgres.Start(t.Context(), opts)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(db.Stop)
		opts.Port = db.Port
		return db
	}
	db := startDatabase()
	r := Start(t, Options{Settings: func(s *settings.Settings) { s.DatabaseURL = db.URL }})
	app := r.App("shop")
	db.Crash()
	for _, reply := range []Reply{r.Post("/v1/changes", Body(app, "A=1")), r.Get("/v1/changes"), r.Get("/v1/events"), r.Get("/readyz")} {
		if reply.WantProblem(503, "database_unavailable"); reply.Header.Get("Retry-After") == "" {
			t.Error("there is no Retry-After")
		}
	}
	if r.Get("/healthz").Status != 200 || !strings.Contains(r.Get("/metrics").Body, "amend_database_up 0") {
		t.Error("the process should still be alive, and say what is wrong")
	}
	startDatabase()
	Until(t, "readiness", func() bool { return r.Get("/readyz").Status == 200 })
	r.Apply(app, "A=1")
	r.Stop()
}
