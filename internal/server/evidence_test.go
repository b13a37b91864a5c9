package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

func evidenceOf(a API, id string) (text string) {
	if evidence := a.Change(a.Get("/v1/changes/" + id)).Error.Evidence; evidence != nil {
		return fmt.Sprint(*evidence)
	}
	return ""
}

func TestEvidenceIsScrubbedEncryptedErasableAndOnlyForThoseWhoMayReadLogs(t *testing.T) {
	r := startWithAccess(t, `grants: [{who: {token: ann}, role: viewer, targets: ["**"], allow: [logs]}, {who: {token: bob}, role: editor, targets: ["**"], allow: [reveal]}]`)
	app := r.App("shop", "DB_PASSWORD=quoted-91c7e2ab", "A=1")
	fail := func() Change {
		c := r.Submit(app, "FATE=loop").Ends(client.StateRolledBack, "unhealthy")
		Until(t, "the evidence", func() bool { return evidenceOf(r.API, c.ID) != "" })
		return c
	}
	c := fail()
	text := evidenceOf(as(r, "ann"), c.ID)
	for part, want := range map[string]bool{"starting\nfatal: cannot use [masked]": true, "ContainerTerminated: A container of shop--0000001": true, "Connecting": false, "ContainerStarted": false} {
		if strings.Contains(text, part) != want {
			t.Errorf("%q in %s is not %v", part, text, want)
		}
	}
	elsewhere := evidenceOf(as(r, "bob"), c.ID) + r.Get("/v1/changes").Body + r.Get("/v1/changes?format=jsonl").Body + r.Get("/v1/changes/"+c.ID+"/timeline").Body
	wantNowhere(t, r, elsewhere, "fatal: cannot use")
	wantNowhere(t, r, text, armsim.LogToken)

	as(r, "ann").Do(http.MethodDelete, "/v1/changes/"+c.ID+"/evidence", "").WantProblem(403)
	if erased := As[client.Erasure](r.Do(http.MethodDelete, "/v1/changes/"+c.ID+"/evidence", "")).Erased; erased != 1 || evidenceOf(r.API, c.ID) != "" {
		t.Errorf("%d were erased", erased)
	}
	c = fail()
	if As[client.Erasure](r.Post("/v1/targets/shop/erase", `{"name":"A"}`)); evidenceOf(r.API, c.ID) != "" {
		t.Error("it has outlived the erasure of a value")
	}
}

func TestLackingEvidenceChangesNoVerdictAndDelaysNoRollback(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.HasSuffix(req.URL.Path, "/getAuthToken") {
			return &armsim.Fault{Status: 403}
		}
		return nil
	})
	if c := r.Submit(app, "FATE=loop").Ends(client.StateRolledBack, "unhealthy").Warns("evidence_not_read"); !strings.Contains(fmt.Sprint(c.Warnings), "getAuthToken/action") {
		t.Errorf("got %+v", c.Warnings)
	}

	var gaveUp atomic.Bool
	undone := make(chan struct{})
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.HasPrefix(req.URL.Path, "/logs/") {
			select {
			case <-undone:
			case <-req.Context().Done():
				gaveUp.Store(true)
			}
		}
		return nil
	})
	c := r.Submit(app, "FATE=loop")
	Until(t, "the undoing write", func() bool { return len(r.Writes(app)) == 4 })
	if close(undone); gaveUp.Load() {
		t.Error("the rollback waited for the logs")
	}
	c.Ends(client.StateRolledBack, "unhealthy")
	Until(t, "the late evidence", func() bool { return strings.Contains(evidenceOf(r.API, c.ID), "ContainerTerminated") })
}

func TestASlowPlatformStillGivesEvidenceOrAWarning(t *testing.T) {
	r := startWith(t, Options{Azure: armsim.Options{Fate: byFate, OperationTime: 6 * time.Second, Latency: func() time.Duration { return 400 * time.Millisecond }}})
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.HasSuffix(req.URL.Path, "/barred/getAuthToken") {
			return &armsim.Fault{Status: 403}
		}
		return nil
	})
	open, barred := r.Submit(r.App("open"), "FATE=loop"), r.Submit(r.App("barred"), "FATE=loop")
	barred.Ends(client.StateRolledBack, "unhealthy").Warns("evidence_not_read")
	if open.Ends(client.StateRolledBack, "unhealthy"); !strings.Contains(evidenceOf(r.API, open.ID), "fatal: cannot use") {
		t.Errorf("the evidence is %q", evidenceOf(r.API, open.ID))
	}
}

func TestTheLogTokenGoesToNoOtherHost(t *testing.T) {
	r := startFated(t)
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another host was called") }))
	defer other.Close()
	app := r.AppWith("shop", `{"eventStreamEndpoint":"`+other.URL+`","template":{"containers":[{"name":"app"}]}}`)
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.HasPrefix(req.URL.Path, "/logs/") {
			return &armsim.Fault{Status: http.StatusFound, Header: map[string]string{"Location": other.URL}}
		}
		return nil
	})
	r.Submit(app, "FATE=loop", `"healthGate":{"rollback":false}`).Ends(client.StateFailed, "unhealthy").Warns("evidence_not_read")
}

func TestARollbackSaysHowItEnded(t *testing.T) {
	r := startWith(t, Options{Azure: armsim.Options{Fate: byFate, ReadyTime: time.Second}})
	c := r.Submit(r.App("shop"), "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
	if got := c.Recovery; got == nil || !got.Healthy || got.Revision != "shop--0000002" || got.LiveSeconds < 2 || float64(got.LiveSeconds) > c.FinishedAt.Sub(c.CreatedAt).Seconds()+1 {
		t.Fatalf("got %+v", got)
	}
	Until(t, "the timeline", func() bool {
		return strings.Contains(r.Get("/v1/changes/"+c.ID+"/timeline").Body, "healthy again, on shop--0000002. The change was live for at most")
	})
}

func TestATargetsHealthIsGivenLive(t *testing.T) {
	r := startFated(t)
	health := func(app string) client.TargetHealth {
		return As[client.TargetHealth](r.Get("/v1/targets/" + url.PathEscape(app) + "/health"))
	}
	for fate, want := range map[string]string{"none": "healthy", "crash": "unhealthy", "loop": "unhealthy", "hang": "starting", "zero": "not_running"} {
		if got := health(r.App(fate, "FATE="+fate)); got.State != want || !strings.Contains(got.Detail, fate+"--initial") {
			t.Errorf("%s is %+v", fate, got)
		}
	}
	r.Get("/v1/targets/" + url.PathEscape(AppID("absent")) + "/health").WantProblem(404)
	r.Azure.Intercept(func(*http.Request) *armsim.Fault { return &armsim.Fault{Status: 503} })
	if got := health(AppID("none")); got.State != "unknown" || !strings.Contains(got.Detail, "503") {
		t.Errorf("got %+v", got)
	}
}
