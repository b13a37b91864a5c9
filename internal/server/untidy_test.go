package server_test

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

// onRead answers reads of an app itself with whatever fault returns, which may be nil.
func onRead(r *Rig, app string, fault func() *armsim.Fault) {
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if req.Method == http.MethodGet && strings.HasSuffix(strings.ToLower(req.URL.Path), strings.ToLower(app)) {
			return fault()
		}
		return nil
	})
}

// once returns a fault the first time that when holds.
func once(fault *armsim.Fault, when func() bool) (_ func() *armsim.Fault, struck *atomic.Bool) {
	struck = new(atomic.Bool)
	return func() *armsim.Fault {
		if when() && !struck.Swap(true) {
			return fault
		}
		return nil
	}, struck
}

func always() bool { return true }

func TestAStaleReadIsNeitherFoldedOnNorShownNorBlamed(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	before := &armsim.Fault{Status: 200, Body: r.Azure.Document(app)}
	r.Apply(app, "A=1")
	stale, struck := once(before, always)
	onRead(r, app, stale)
	r.Apply(app, "B=1")
	r.WantEnv(app, "A=1 B=1")

	struck.Store(false)
	if live := As[client.LiveTarget](r.Get("/v1/targets/shop")); len(live.Containers[0].Env) != 2 || !struck.Load() || count(r, "target.drifted") > 0 {
		t.Errorf("it shows %+v, and the log has %v", live.Containers, eventTypes(r))
	}
	onRead(r, app, func() *armsim.Fault { return before })
	r.Get("/v1/targets/shop").WantProblem(503, "platform_stale")
}

func TestAnOutsideDeployThatWasSeenIsNotWrittenOverFromAStaleRead(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	r.Apply(app, "A=1")
	stale, _ := once(&armsim.Fault{Status: 200, Body: r.Azure.Document(app)}, always)
	r.Azure.Edit(app, armsim.Edit{Image: "v2"})
	r.Get("/v1/targets/shop")
	onRead(r, app, stale)
	if r.Apply(app, "B=1", `"healthGate":{"enabled":false}`); r.Azure.Containers(app)[0].Image != "v2" {
		t.Error("the image has gone back")
	}
}

func TestOneOddReplyLeavesNoCrashingValueLive(t *testing.T) {
	t.Parallel()
	for _, reply := range []string{"stale", "403", "404"} {
		for _, event := range []string{"write.accepted", "write.verifying", "rollback.started"} {
			t.Run(reply+" after "+event, func(t *testing.T) {
				r := startWith(t, Options{Azure: armsim.Options{Fate: byFate, ReadyTime: 2 * time.Second}})
				app := r.App("shop")
				database := pgtest.Connect(t, r.Settings.DatabaseURL)
				var mu sync.Mutex
				fault := map[string]*armsim.Fault{"stale": {Status: 200, Body: r.Azure.Document(app)}, "403": {Status: 403}, "404": {Status: 404}}[reply]
				odd, struck := once(fault, func() (logged bool) {
					mu.Lock()
					defer mu.Unlock()
					return database.QueryRow(t.Context(), "SELECT bool_or(strpos(convert_from(body, 'UTF8'), $1) > 0) FROM events", event).Scan(&logged) == nil && logged
				})
				onRead(r, app, odd)
				r.Submit(app, "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
				if r.WantEnv(app, ""); !struck.Load() {
					t.Error("the reply was never given")
				}
			})
		}
	}
}

func TestReadsThatLagAConfirmedWriteAreWaitedFor(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	onRead(r, app, func() *armsim.Fault { return &armsim.Fault{Lag: 5 * time.Second} })
	r.Apply(app, "A=1").WantApplied(true)
	r.Submit(app, "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
	r.WantEnv(app, "A=1")
}

func TestScalingAndWakingAreNeitherAFaultNorASignOfOne(t *testing.T) {
	t.Parallel()
	for name, activity := range map[string]armsim.Activity{"scaling": armsim.Scaling, "waking": armsim.Waking} {
		t.Run(name, func(t *testing.T) {
			r := startFated(t)
			app := r.App("shop")
			r.Azure.SetActivity(app, activity)
			bad := r.Submit(app, "FATE=crash")
			Until(t, "the write", func() bool { return len(r.Writes(app)) > 0 })
			r.Azure.SetActivity(app, armsim.Steady)
			bad.Ends(client.StateRolledBack, "unhealthy")

			good := r.Submit(app, "A=1", `"healthGate":{"timeoutSeconds":3,"soakSeconds":5}`).WaitsFor("the soak")
			var looks atomic.Int32
			onRead(r, app, func() *armsim.Fault {
				r.Azure.SetActivity(app, []armsim.Activity{armsim.Steady, activity}[looks.Add(1)%2])
				return nil
			})
			good.Ends(client.StateSucceeded, "")
		})
	}
}

func TestABadValueThatWakesDuringTheSoakIsUndone(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	r.Azure.SetActivity(app, armsim.Asleep)
	c := r.Submit(app, "FATE=crash", `"healthGate":{"soakSeconds":60}`).WaitsFor("asleep")
	r.Azure.SetActivity(app, armsim.Steady)
	c.Ends(client.StateRolledBack, "unhealthy")
}

func TestAReplicaThatEndsInTheSoakFailsItWhateverItsRevisionSays(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	c := r.Submit(app, "A=1", `"healthGate":{"soakSeconds":60,"rollback":false}`).WaitsFor("the soak")
	r.Azure.SetActivity(app, armsim.Restarting)
	c.Ends(client.StateFailed, "unhealthy", "restarted", "exit code: 1")
	if got := As[client.TargetHealth](r.Get("/v1/targets/shop/health")); got.State != "starting" {
		t.Errorf("got %+v", got)
	}
}

func TestAnUnhealthyRevisionIsNotBrokenIfItsReplicaIsOnlyRestartingOrUnread(t *testing.T) {
	t.Parallel()
	for name, replicas := range map[string]*armsim.Fault{"restarting": nil, "unread": {Status: 500}} {
		t.Run(name, func(t *testing.T) {
			r := startFated(t)
			app := r.App("shop")
			r.Azure.SetActivity(app, armsim.Restarting)
			r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
				switch {
				case strings.HasSuffix(req.URL.Path, "--initial"):
					return &armsim.Fault{Status: 200, Body: []byte(`{"properties":{"provisioningState":"Provisioned","healthState":"Unhealthy","runningState":"Degraded"}}`)}
				case strings.HasSuffix(req.URL.Path, "--initial/replicas"):
					return replicas
				case req.Method == http.MethodPatch:
					r.Azure.SetActivity(app, armsim.Steady)
				}
				return nil
			})
			r.Submit(app, "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
		})
	}
}

func TestAGoodEditOutlivesAnOutsidersBrokenDeploy(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	c := r.Submit(app, "A=1", `"healthGate":{"soakSeconds":60}`).WaitsFor("the soak")
	r.Azure.Edit(app, armsim.Edit{Image: "broken"})
	c.Ends(client.StateFailed, "later_deploy_unhealthy", "Image pull failed").WantApplied(true)
	r.WantEnv(app, "A=1")
}

func TestACrashLoopThatStaysActivatingFailsEarlyAndShowsThatAnAppWasBroken(t *testing.T) {
	r := startFated(t)
	r.Submit(r.App("sound"), "FATE=loop").Ends(client.StateRolledBack, "unhealthy", "restarted 4 times", "exit code: 1")
	r.Submit(r.App("broken", "FATE=loop"), "HALF=1").Ends(client.StateFailed, "unhealthy", "half of a repair").WantApplied(true)
}

func TestAFailedOperationIsNoSignThatTheAppIsBroken(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	r.Azure.Edit(app, armsim.Edit{Set: set("FATE", "refuse")})
	r.Submit(app, "FATE=crash").Ends(client.StateFailed, "rollback_incomplete").WantApplied(false)
}

func TestAnAppThatKeepsOneRevisionsNameIsJudgedByItsReplicas(t *testing.T) {
	r := startWith(t, Options{Azure: armsim.Options{Fate: byFate, ReadyTime: time.Second}})
	app := r.AppWith("shop", `{"latestRevisionName":"shop--latest","template":{"containers":[{"name":"app"}]}}`)
	if c := r.Apply(app, "A=1"); len(c.Warnings) > 0 || c.FinishedAt.Sub(r.Writes(app)[0].At) < time.Second {
		t.Errorf("it ended at %s with %+v", c.FinishedAt, c.Warnings)
	}
	r.Submit(app, "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
	r.Submit(app, "FATE=loop").Ends(client.StateRolledBack, "unhealthy")
}

func TestARevisionThatIsInactiveAlreadyNeedsNoDeactivating(t *testing.T) {
	r := startFated(t)
	app := r.AppWith("shop", multipleMode)
	var lost atomic.Bool
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.HasSuffix(req.URL.Path, "/deactivate") && !lost.Swap(true) {
			return &armsim.Fault{Status: 500, AfterActing: true}
		}
		return nil
	})
	c := r.Submit(app, "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
	if slices.ContainsFunc(c.Warnings, func(w client.Notice) bool { return w.Code == "revision_left_active" }) || !lost.Load() {
		t.Errorf("got %+v", c.Warnings)
	}
}

func TestAReplacedRevisionIsWarnedOfOrDeactivatedByPolicy(t *testing.T) {
	r := startWithAccess(t, `policies: [{targets: ["**/tidy*"], deactivateReplaced: true}]`)
	worker := r.AppWith("worker", multipleMode)
	if plan := r.Post("/v1/plans", Body(worker, "A=1")).Body; !strings.Contains(plan, "worker--initial stays active") {
		t.Errorf("the plan is %s", plan)
	}
	r.Apply(worker, "A=1").Warns("old_revision_active")
	tidy := r.AppWith("tidy", multipleMode)
	r.Submit(tidy, "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
	if c := r.Apply(tidy, "A=1"); len(c.Warnings) > 0 || !slices.Equal(r.Azure.ActiveRevisions(tidy), []string{c.Revision}) {
		t.Errorf("%v are active, and it warns of %+v", r.Azure.ActiveRevisions(tidy), c.Warnings)
	}
	labelled := r.AppWith("tidy-blue", `{"configuration":{"activeRevisionsMode":"Multiple","ingress":{"traffic":[
		{"latestRevision":true,"weight":100},{"revisionName":"tidy-blue--initial","weight":0,"label":"blue"}]}},"template":{"containers":[{"name":"app"}]}}`)
	if r.Apply(labelled, "A=1").Warns("old_revision_active"); len(r.Azure.ActiveRevisions(labelled)) != 2 {
		t.Error("a labelled revision was deactivated")
	}
}

func TestTheReadAndThePlanSayWhichRevisionIsEditedAndWhichServes(t *testing.T) {
	r := start(t)
	app := r.AppWith("shop", `{"latestRevisionName":"shop--staging","configuration":{"activeRevisionsMode":"Labels","targetLabel":"next","ingress":{"traffic":[
		{"revisionName":"shop--live","weight":100,"label":"prod"},{"revisionName":"shop--staging","weight":0,"label":"next"}]}},"template":{"containers":[{"name":"app"}]}}`)
	live := As[client.LiveTarget](r.Get("/v1/targets/" + url.PathEscape(app)))
	if live.Revision != "shop--staging" || len(live.Traffic) != 2 || live.Traffic[0] != (client.Route{Revision: "shop--live", Weight: 100, Label: "prod"}) {
		t.Errorf("got %+v", live)
	}
	if w := As[client.Plan](r.Post("/v1/plans", Body(app, "A=1"))).Warnings[0]; w.Code != "no_traffic" ||
		!strings.Contains(w.Detail, "template of shop--staging") || !strings.Contains(w.Detail, "served by shop--live (100%)") {
		t.Errorf("got %+v", w)
	}
}

func TestATargetThatRanNothingProvesNothingToARollout(t *testing.T) {
	r := startFated(t)
	ids := apps(r, 6)
	r.Azure.SetActivity(ids[0], armsim.Asleep)
	r.Azure.SetActivity(ids[1], armsim.Asleep)
	id := As[client.Rollout](r.Post("/v1/rollouts", everyApp("FATE=crash", `"waves":[1,"100%"]`))).ID
	ended := rolloutEnds(r.API, id, client.RolloutStateFailed, client.RolloutProgress{Total: 6, Succeeded: 2, Failed: 1, Pending: 3})
	if len(ended.Warnings) != 1 || ended.Warnings[0].Code != "health_not_observed" || !strings.HasPrefix(ended.Warnings[0].Detail, "app000 and 1 more") {
		t.Errorf("got %+v", ended.Warnings)
	}
}

func TestAVisitThatAlwaysFailsGivesItsChangeUp(t *testing.T) {
	r := startFated(t, func(s *settings.Settings) { s.Lease = time.Second })
	app := r.App("shop")
	c := r.Submit(app, "A=1", `"healthGate":{"soakSeconds":600}`).WaitsFor("the soak")
	database := pgtest.Connect(t, r.Settings.DatabaseURL)
	Until(t, "a moment between visits", func() bool {
		tag, err := database.Exec(t.Context(), `WITH f AS (SELECT set_config('amend.format', '99', true)) UPDATE targets SET progress = '{"batch":1}' FROM f WHERE NOT leased AND writing`)
		return err == nil && tag.RowsAffected() > 0
	})
	c.Ends(client.StateFailed, "internal_error").WantApplied(true)
	r.Apply(app, "B=1")
}
