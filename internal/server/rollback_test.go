package server_test

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

const multipleMode = `{"configuration":{"activeRevisionsMode":"Multiple"},"template":{"containers":[{"name":"app"}]}}`

func TestWhatAnOutsiderSetsAfterTheUndoStays(t *testing.T) {
	r := startWith(t, Options{Azure: armsim.Options{ReadyTime: 4 * time.Second, Fate: func(_ string, c []armsim.Container) armsim.Fate {
		return map[string]armsim.Fate{"v1new": {Crash: "crashed"}}[c[0].Image+c[0].Value("A")]
	}}})
	app := r.App("shop", "A=old")
	c := r.Submit(app, "A=new").WaitsFor("health after the rollback")
	r.Azure.Edit(app, armsim.Edit{Image: "v2", Set: set("A", "new")})
	c.Ends(client.StateRolledBack, "unhealthy")
	r.WantEnv(app, "A=new")
}

func TestARevisionThatKeepsFlappingTimesOut(t *testing.T) {
	r := start(t)
	var looks atomic.Int32
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.HasSuffix(req.URL.Path, "--0000001") && looks.Add(1)%3 == 0 {
			return &armsim.Fault{Status: 200, Body: []byte(`{"properties":{"provisioningState":"Provisioned","runningState":"Activating"}}`)}
		}
		return nil
	})
	r.Submit(r.App("shop"), "A=1", `"healthGate":{"timeoutSeconds":1,"soakSeconds":3}`).Ends(client.StateRolledBack, "health_timeout")
}

func TestSendingAFailedProbeAgainMentionsItsRestarts(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	const probe = `{"op":"probe.set","probe":"liveness","spec":{"httpGet":{"path":"/bad","port":80}}}`
	r.Submit(app, probe, `"healthGate":{"rollback":false}`).Ends(client.StateFailed, "unhealthy")
	r.Apply(app, probe).Warns("restarts_seen")
}

func TestRemovingAStartupProbeWatchesTheLivenessProbe(t *testing.T) {
	r := startFated(t)
	app := r.AppWith("shop", `{"template":{"containers":[{"name":"app","probes":[
		{"type":"Startup","tcpSocket":{"port":80}},{"type":"Liveness","httpGet":{"path":"/bad","port":80}}]}]}}`)
	r.Submit(app, `{"op":"probe.remove","probe":"startup"}`).Ends(client.StateRolledBack, "unhealthy", "restarted")
}

func TestAnOutsidersRevisionIsNeverDeactivated(t *testing.T) {
	r := startFated(t)
	app := r.AppWith("shop", multipleMode)
	var deployed atomic.Bool
	r.Azure.Intercept(func(*http.Request) *armsim.Fault {
		if len(r.Writes(app)) > 0 && !deployed.Swap(true) {
			r.Azure.Edit(app, armsim.Edit{Image: "v2"})
		}
		return nil
	})
	r.Submit(app, "FATE=crash").Ends(client.StateRolledBack, "unhealthy").Warns("revision_left_active")
	if active := r.Azure.ActiveRevisions(app); !slices.Contains(active, "shop--0000002") {
		t.Errorf("only %v are active", active)
	}
}

func TestANeighbourIsNotTriedAgainOverAnOutsideValue(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	const gate = `"healthGate":{"timeoutSeconds":3}`
	var bad, neighbour Change
	gathered(r, app, func() { bad, neighbour = r.Submit(app, "FATE=hang", gate), r.Submit(app, "A=1", "B=1", gate) })
	bad.Reaches(client.StateVerifying)
	r.Azure.Edit(app, armsim.Edit{Set: set("A", "theirs")})
	neighbour.Ends(client.StateFailed, "overwritten")
	bad.Ends(client.StateRolledBack, "health_timeout")
	r.WantEnv(app, "A=theirs")
}

func TestACancelUndoesEvenAChangeWithoutRollback(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	r.Azure.Hold(app, true)
	c := r.Submit(app, "FATE=refuse", `"healthGate":{"rollback":false}`)
	Until(t, "the write", func() bool { return len(r.Writes(app)) == 1 })
	r.Post("/v1/changes/"+c.ID+"/cancel", "")
	r.Azure.Hold(app, false)
	c.Ends(client.StateCancelled, "cancelled")
	r.WantEnv(app, "")
}

func TestAPauseJustBeforeARollbackHoldsItAndItCanBeAbandoned(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	var paused atomic.Bool
	r.Azure.Intercept(func(*http.Request) *armsim.Fault {
		if slices.Contains(eventTypes(r), "rollback.started") && !paused.Swap(true) {
			r.Post("/v1/targets/shop/pause", "")
		}
		return nil
	})
	c := r.Submit(app, "FATE=crash").WaitsFor("paused")
	r.Azure.Intercept(nil)
	r.Post("/v1/targets/shop/abandon", "")
	c.Ends(client.StateFailed, "abandoned")
	r.WantEnv(app, "FATE=crash")
}
