package server_test

import (
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
)

const (
	urgently = `"urgent":true,"reason":"An incident"`
	longSoak = `"healthGate":{"soakSeconds":7200}`
)

func TestAnUrgentChangeNeedsTheRightToOverrideAndAReason(t *testing.T) {
	r := startWithAccess(t, `grants: [{who: {token: ann}, role: editor, targets: ["**"], allow: [override]}, {who: {token: bob}, role: editor, targets: ["**"]}]
policies: [{targets: ["**"], protectedNames: [KEEP]}]`)
	app := r.App("shop")
	as(r, "bob").Post("/v1/changes", Body(app, "A=1", urgently)).WantProblem(403, "pass the queue")
	as(r, "ann").Post("/v1/changes", Body(app, "A=1", `"urgent":true`)).WantProblem(422, "/reason")
	as(r, "ann").Post("/v1/changes", Body(app, "KEEP=1", urgently)).WantProblem(403, "protected_name")
	first, before := as(r, "ann").Apply(app, "A=1", urgently), now()
	for _, call := range [][2]string{{"/v1/changes/" + first.ID + "/revert", ""}, {"/v1/targets/shop/restore", `,"at":"` + before + `"`}, {"/v1/changes/" + first.ID + "/reapply", ""}} {
		as(r, "bob").Post(call[0], "{"+urgently+call[1]+"}").WantProblem(403)
		if c := r.Change(as(r, "ann").Post(call[0], "{"+urgently+call[1]+"}")).Ends(client.StateSucceeded, ""); !c.Urgent {
			t.Errorf("%s made no urgent change", call[0])
		}
	}
}

func TestAnUrgentChangePassesTheQueueAndNobodyElseIsBlamed(t *testing.T) {
	t.Parallel()
	for name, gate := range map[string]string{"alone": `"healthGate":{}`, "over one that is set aside": `"healthGate":{"rollback":false,"soakSeconds":9}`} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			app := r.App("shop")
			earlier := r.Submit(app, "A=0", "K=1", gate).Until("its write", func(c Change) bool { return c.Applied })
			var first, fix Change
			gathered(r, app, func() { first, fix = r.Submit(app, "A=1", "B=1"), r.Submit(app, "A=2", urgently) })
			first, fix = first.Ends(client.StateSucceeded, ""), fix.Ends(client.StateSucceeded, "")
			earlier.Ends(client.StateSucceeded, "")
			r.WantEnv(app, "A=1 K=1 B=1")
			if blame := r.Get("/v1/targets/shop/blame").Body; !fix.FinishedAt.Before(*first.FinishedAt) || strings.Count(blame, first.ID) != 2 || count(r, "target.drifted") > 0 {
				t.Errorf("the blame is %s, and the log has %v", blame, eventTypes(r))
			}
		})
	}
}

func TestASoakingChangeStaysInPlaceUnderAnUrgentOne(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	soaking := r.Submit(app, "A=1", "B=1", `"healthGate":{"soakSeconds":6}`).WaitsFor("the soak")
	fix := r.Apply(app, "B=2", urgently)
	soaking.Reaches(client.StateVerifying)
	if ended := soaking.Ends(client.StateSucceeded, "").Warns("superseded"); ended.FinishedAt.Sub(r.Writes(app)[1].At) < 6*time.Second || ended.Revision != fix.Revision {
		t.Errorf("it did not serve its soak on the urgent write: %+v", ended)
	}
	if r.WantEnv(app, "A=1 B=2"); len(r.Writes(app)) != 2 || count(r, "target.drifted") > 0 {
		t.Errorf("the log has %v", eventTypes(r))
	}

	replaced := r.Submit(app, "A=bad", longSoak).WaitsFor("the soak")
	r.Apply(app, "A=1", urgently)
	replaced.Ends(client.StateFailed, "overwritten").WantApplied(false)
}

func TestABadUrgentChangeIsToldFromTheOneThatItShared(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	soaking := r.Submit(app, "A=1", `"healthGate":{"soakSeconds":4}`).WaitsFor("the soak")
	r.Submit(app, "FATE=crash", urgently).Ends(client.StateRolledBack, "unhealthy")
	soaking.Ends(client.StateSucceeded, "")
	r.WantEnv(app, "A=1")
}

func TestAChangeThatIsNotYetHealthyIsUndoneAndQueuedBehindAnUrgentOne(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{"ordinary": `"reason":"Try it"`, "urgent itself": urgently} {
		t.Run(name, func(t *testing.T) {
			r := startFated(t)
			app := r.App("shop")
			hanging := r.Submit(app, "FATE=hang", flags).Reaches(client.StateVerifying)
			r.Apply(app, "A=1", urgently)
			hanging.Until("its second write", func(Change) bool { return r.Env(app) == "A=1 FATE=hang" })
		})
	}
}

func TestAChangeThatWritesNothingOrWillBeKeptHoldsUpNoOther(t *testing.T) {
	r := startWith(t, Options{Azure: armsim.Options{Fate: func(app string, c []armsim.Container) armsim.Fate {
		if app == "down" && c[0].Value("HOST") == "" {
			return armsim.Fate{Crash: "it has no host"}
		}
		return armsim.Fate{NeverReady: c[0].Value("HOST") != "" && c[0].Value("PORT") == ""}
	}}})
	app := r.App("shop", "FEATURE_X=on")
	noOp := r.Submit(app, "FEATURE_X=on", longSoak).WaitsFor("the soak")
	r.Apply(app, "FEATURE_X=off")
	noOp.Ends(client.StateSucceeded, "").Warns("soak_cut")

	for target, gate := range map[string]string{r.App("down"): `"healthGate":{}`, app: `"healthGate":{"rollback":false}`} {
		half := r.Submit(target, "HOST=db", gate).Reaches(client.StateVerifying)
		r.Apply(target, "PORT=5432")
		half.Ends(client.StateSucceeded, "")
	}
}

func TestWhereNothingShowsThatAnAppWasBrokenTheErrorSaysToSendTheHalvesTogether(t *testing.T) {
	r := startFated(t, func(s *settings.Settings) { s.RollbackGrace = 0 })
	r.Submit(r.App("shop", "FATE=hang"), "HALF=1", `"healthGate":{"timeoutSeconds":1}`).Ends(client.StateFailed, "rollback_incomplete", "send them together")
}
