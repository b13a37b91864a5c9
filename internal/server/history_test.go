package server_test

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
)

func now() string { return time.Now().UTC().Format(time.RFC3339Nano) }

// summary writes a diff as "A:old>new".
func summary(diff []client.DiffEntry) string {
	text := func(v *client.Value) string {
		if v == nil || v.Value == nil {
			return map[bool]string{false: "*"}[v == nil]
		}
		return *v.Value
	}
	var parts []string
	for _, e := range diff {
		parts = append(parts, e.Name+":"+text(e.Before)+">"+text(e.After))
	}
	return strings.Join(parts, " ")
}

func TestChangesAreFoundByPatternWordsAndLabelsAndExported(t *testing.T) {
	r := start(t)
	a := r.Apply(r.App("web-a"), "X==cmd()", `"reason":"@Turn on the new Checkout"`, `"labels":{"ticket":"INC-7"}`)
	b := r.Apply(r.App("web-b"), "X=1", "DB_PASSWORD=hidden-2a6c", `"reason":"new cache"`)
	r.Apply(r.App("worker"), "Y=1")
	for query, want := range map[string][]string{
		"target=web-*": {b.ID, a.ID}, "target=" + url.QueryEscape("/SUBSCRIPTIONS/**/web-a"): {a.ID}, "target=none-*": nil, "q=%21": nil, "q=new": {b.ID, a.ID},
		"q=checkout+NEW": {a.ID}, "label=ticket%3DINC-7": {a.ID}, "label=ticket%3DINC-7&name=Y": nil, "name=X&actor=admin&state=succeeded&target=web-b": {b.ID},
	} {
		var got []string
		for _, c := range As[client.ChangeList](r.Get("/v1/changes?" + query)).Items {
			got = append(got, c.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s gave %v, want %v", query, got, want)
		}
	}
	table := r.Get("/v1/changes?format=csv&name=X").Body
	rows, err := csv.NewReader(strings.NewReader(table)).ReadAll()
	if err != nil || len(rows) != 4 || !slices.Contains(rows[3], "'=cmd()") || !slices.Contains(rows[3], "'@Turn on the new Checkout") || strings.Contains(table, "2a6c") {
		t.Errorf("the CSV is %s", table)
	}
	if lines := r.Get("/v1/changes?format=jsonl").Body; strings.Count(lines, "\n") != 3 {
		t.Errorf("the JSON Lines are %s", lines)
	}
	if steps := As[client.EventList](r.Get("/v1/changes/" + a.ID + "/timeline")).Items; len(steps) != 5 || steps[2].CorrelationID == "" {
		t.Errorf("the timeline is %+v", steps)
	}
}

func TestBlameAndThePastCoverOutsideEditsAndCanBeRestored(t *testing.T) {
	r := start(t)
	app := r.App("shop", "OLD=o", "A=0", "GONE=g", "Z=z")
	r.Get("/v1/targets/"+r.Apply(app, "OLD=o").Target.ID+"?at=2020-01-01T00:00:00Z").WantProblem(404, "not_seen_yet")
	original := now()
	c := r.Apply(app, "A=1", "GONE", `"reason":"why"`)
	between := now()
	r.Azure.Edit(app, armsim.Edit{By: "dana", Set: set("Z", "theirs")})
	var blamed []string
	for _, b := range As[client.BlameList](r.Get("/v1/targets/shop/blame")).Items {
		blamed = append(blamed, strings.Join(strings.Fields(fmt.Sprint(b.Name, " ", b.Source, " ", b.Actor.Name, " ", b.ChangeID, " ", b.Reason)), " "))
	}
	if want := []string{"OLD initial", "A change admin " + c.ID + " why", "Z outside dana"}; !slices.Equal(blamed, want) {
		t.Errorf("the blame is %q", blamed)
	}
	wantJSON(t, []byte(r.Get("/v1/targets/shop?at="+between).Body), "containers/0/env", `[{"name":"OLD","value":"o"},{"name":"A","value":"1"},{"name":"Z","value":"z"}]`)
	staging := r.App("staging", "OLD=o", "A=2", "Z=theirs")
	for path, want := range map[string]string{"?from=" + original + "&to=" + between: "A:0>1 GONE:g>", "?from=" + between: "Z:z>theirs", "?other=" + url.QueryEscape(staging): "A:1>2"} {
		if got := summary(As[client.Plan](r.Get("/v1/targets/shop/diff" + path)).Diff); got != want {
			t.Errorf("%s gave %s", path, got)
		}
	}
	body := `{"at":"` + original + `"}`
	if got := summary(As[client.Plan](r.Post("/v1/targets/shop/restore/plan", body)).Diff); got != "A:1>0 GONE:>g Z:theirs>z" {
		t.Errorf("the plan is %s", got)
	}
	for range 2 {
		r.Change(r.Post("/v1/targets/shop/restore", body, "Idempotency-Key: k")).Ends(client.StateSucceeded, "")
	}
	r.WantEnv(app, "OLD=o A=0 GONE=g Z=z")
}

func TestAScanSeesAnOutsideEditOnceAndNothingElseAsDrift(t *testing.T) {
	r := startFated(t, func(s *settings.Settings) { s.DriftInterval = 50 * time.Millisecond })
	app := r.App("shop", "A=0")
	c := r.Apply(app, "A=1", "EMPTY=")
	r.Submit(app, "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
	r.Azure.Edit(app, armsim.Edit{Image: "v2"})
	if r.Get("/v1/targets/shop"); count(r, "target.drifted") > 0 {
		t.Fatalf("got %s", r.Get("/v1/drift").Body)
	}
	writes := len(r.Writes(app))
	r.Azure.Edit(app, armsim.Edit{By: "pipeline", Set: set("A", "0")})
	c.Until("it to be undone", func(c Change) bool { return c.UndoneAt != nil })
	r.Get("/v1/targets/shop")
	drifts := As[client.DriftList](r.Get("/v1/drift?target=shop")).Items
	if len(drifts) != 1 || summary(drifts[0].Diff) != "A:1>0" || drifts[0].Actor.Name != "pipeline" || drifts[0].Undoes[0] != c.ID || len(r.Writes(app)) != writes {
		t.Errorf("got %+v", drifts)
	}
	r.Change(r.Post("/v1/changes/"+c.ID+"/reapply", "")).Ends(client.StateSucceeded, "")
	r.WantEnv(app, "A=1 EMPTY=")

	at := now()
	r.Azure.Remove(app)
	Until(t, "the app to go", func() bool { return len(As[client.TargetList](r.Get("/v1/targets")).Items) == 0 })
	if len(As[client.ChangeList](r.Get("/v1/changes?target=shop")).Items) != 3 || r.Get("/v1/targets/shop?at="+at).Status != 200 || count(r, "target.drifted") != 1 {
		t.Error("its history went with it")
	}
}

func TestAScanGivesWayWhenReadsRunLow(t *testing.T) {
	r := startWith(t, Options{Settings: func(s *settings.Settings) { s.DriftInterval = 50 * time.Millisecond }})
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.HasSuffix(req.URL.Path, "/jobs") {
			return &armsim.Fault{Status: 200, Body: []byte(`{}`), Header: map[string]string{"x-ms-ratelimit-remaining-subscription-reads": "20"}}
		}
		return nil
	})
	Until(t, "a scan to be held", func() bool { return !strings.Contains(r.Get("/metrics").Body, `amend_arm_held_total{class="read"} 0`) })
	r.Apply(r.App("shop"), "A=1")
}

func TestTheFeedResumesAfterARestartWithNoGapOrRepeat(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	last := 0
	for i := range 2 {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, r.URL+"/v1/events", nil)
		req.Header = http.Header{"Authorization": {"Bearer " + Token}, "Accept": {"text/event-stream"}, "Last-Event-Id": {fmt.Sprint(last)}}
		resp, err := http.DefaultClient.Do(req)
		if err != nil || resp.Header.Get("Content-Type") != "text/event-stream" {
			t.Fatal(resp, err)
		}
		r.Apply(app, fmt.Sprint("A=", i))
		for lines := bufio.NewScanner(resp.Body); last < 4+5*i && lines.Scan(); { // it leaves one event unread
			if id, ok := strings.CutPrefix(lines.Text(), "id: "); ok {
				if last++; id != fmt.Sprint(last) {
					t.Fatalf("event %s came in place of %d", id, last)
				}
			}
		}
		r.Stop()
		resp.Body.Close()
		r.Start()
	}
	if last != 9 {
		t.Errorf("the feed ended at %d", last)
	}
}

func TestAReadThatIsSlowToBeRecordedStillCountsAsAfterTheChange(t *testing.T) {
	r := start(t)
	app, began := r.App("shop", "Z=z"), time.Now()
	r.Apply(app, "A=1")
	r.Get("/v1/targets/shop?at=" + now())
	r.Azure.Edit(app, armsim.Edit{By: "dana", Set: set("Z", "theirs")})
	conn, err := pgx.Connect(t.Context(), r.Settings.DatabaseURL)
	if err == nil {
		defer conn.Close(t.Context())
		_, err = conn.Exec(t.Context(), "BEGIN; SELECT FROM targets FOR NO KEY UPDATE")
	}
	if err != nil {
		t.Fatal(err)
	}
	// The target stays locked for longer than the change is old.
	var holder sync.WaitGroup
	defer holder.Wait()
	holder.Go(func() {
		_, _ = conn.Exec(t.Context(), fmt.Sprintf("SELECT pg_sleep(%f); COMMIT", time.Since(began).Seconds()+0.5))
	})
	if blame := As[client.BlameList](r.Get("/v1/targets/shop/blame")).Items; blame[0].Actor.Name != "dana" {
		t.Errorf("the blame is %+v", blame)
	}
}
