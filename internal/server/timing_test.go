package server_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

func in(length time.Duration) string {
	return fmt.Sprintf(`"notBefore":%q`, time.Now().Add(length).Format(time.RFC3339Nano))
}

func lasting(seconds int) string { return fmt.Sprint(`"expiresAfterSeconds":`, seconds) }

// expiryOf waits for the change that reverts one whose time is up.
func expiryOf(r *Rig, c Change) Change {
	r.T.Helper()
	Until(r.T, "its expiry", func() bool {
		c = r.Change(r.Get("/v1/changes/" + c.ID))
		return c.ExpiredBy != ""
	})
	return r.Change(r.Get("/v1/changes/" + c.ExpiredBy))
}

func TestAScheduledChangeWaitsWithoutHoldingTheQueue(t *testing.T) {
	r := startWithAccess(t, fleetGrants+`policies: [{targets: ["**/guarded"], approvals: 1}]`)
	ann, bob, app, guarded := as(r, "ann"), as(r, "bob"), r.App("shop", "A=0"), r.App("guarded")
	far, soon, approved := ann.Submit(app, "FAR=1", in(time.Hour)), ann.Submit(app, "A=1", in(3*time.Second)), ann.Submit(guarded, "A=1", in(5*time.Second))
	if c := bob.Change(bob.Post("/v1/changes/"+approved.ID+"/approve", "{}")); c.State != client.StateScheduled || c.Done || far.State != client.StateScheduled {
		t.Errorf("they are %s and %s", c.State, far.State)
	}
	ann.Apply(app, "B=1")
	for _, c := range []Change{soon, approved} {
		if c = c.Ends(client.StateSucceeded, ""); c.FinishedAt.Before(*c.NotBefore) {
			t.Errorf("%s ended before its time", c.ID)
		}
	}
	ann.Change(ann.Post("/v1/changes/"+far.ID+"/cancel", "{}")).Ends(client.StateCancelled, "cancelled")
	r.WantEnv(app, "A=1 B=1")
	ann.Post("/v1/changes", Body(app, "A=2", in(-2*time.Hour))).WantProblem(422, "has passed")
}

func TestWhatIsDueIsHeldToTheGrantsAndPoliciesOfItsTime(t *testing.T) {
	r := startWithAccess(t, fleetGrants)
	revoked, frozen, guarded, when := r.App("shop-revoked"), r.App("frozen"), r.App("guarded"), in(8*time.Second)
	changes := map[string]Change{"forbidden": as(r, "cat").Submit(revoked, "CACHE=1", when), "frozen": as(r, "ann").Submit(frozen, "A=1", when), "approval_required": as(r, "ann").Submit(guarded, "A=1", when)}
	rollout := As[client.Rollout](as(r, "cat").Post("/v1/rollouts", everyApp("CACHE=1", when)))
	reload(r, `grants: [{who: {token: ann}, role: editor, targets: ["**"]}, {who: {token: cat}, role: viewer, targets: ["**"]}]
policies: [{targets: ["**/guarded"], approvals: 1}, {targets: ["**/frozen"], freezes: [{from: "2020-01-01 00:00", to: "2100-01-01 00:00", timeZone: UTC}]}]`, "config.loaded")
	for code, c := range changes {
		c.Ends(client.StateRejected, code, "when its time came")
	}
	rolloutEnds(r.API, rollout.ID, client.RolloutStateRejected, client.RolloutProgress{Total: 1, Pending: 1})
}

func TestAfterAnOutageWhatIsOverdueDoesNotRunAndWhatHasExpiredIsReverted(t *testing.T) {
	t.Parallel()
	r := newWithAccess(t, armsim.Options{}, fleetGrants+`policies: [{targets: ["**"], approvals: 1}]`)
	r.Settings.ScheduleGrace, r.Settings.ValueRetention = time.Second, time.Second
	r.Start()
	app, bob := r.App("shop", "LEVEL=info"), as(r, "bob")
	brief := as(r, "ann").Submit(app, "LEVEL=debug", lasting(5))
	brief = bob.Change(bob.Post("/v1/changes/"+brief.ID+"/approve", "{}")).Ends(client.StateSucceeded, "")
	as(r, "ann").Post("/v1/changes/"+brief.ID+"/keep", "{}").WantProblem(403, "an approver")
	late := r.Submit(app, "LATE=1", in(3*time.Second), `"override":true,"reason":"x"`)
	r.Stop()
	Until(t, "the outage to pass", func() bool {
		return time.Since(*brief.ExpiresAt) > time.Second && time.Since(*late.NotBefore) > 2*time.Second
	})
	r.Start()
	r.Change(r.Get("/v1/changes/"+late.ID)).Ends(client.StateRejected, "overdue")
	if expiry := expiryOf(r, r.Change(r.Get("/v1/changes/"+brief.ID))).Ends(client.StateSucceeded, ""); expiry.Reverts != brief.ID || expiry.Approval.By[0].Name != "bob" {
		t.Errorf("the expiry is %+v", expiry)
	}
	r.WantEnv(app, "LEVEL=info")
}

func TestAnExpiryNeverUndoesALaterEdit(t *testing.T) {
	r := startWithAccess(t, "")
	app, again, nested := r.App("shop", "A=0", "B=0"), r.App("again", "A=0"), r.App("nested", "A=0")
	edited, repeated, outer := r.Apply(app, "A=1", "B=1", lasting(3600)), r.Apply(again, "A=1", lasting(3600)), r.Apply(nested, "A=1", lasting(3600))
	r.Apply(app, "A=2")
	r.Apply(again, "A=1", lasting(1)).Warns("nothing_to_expire")
	r.Apply(again, "A=1")
	r.Apply(nested, "A=2", lasting(3))
	for _, c := range []Change{edited, repeated, outer} {
		r.Post("/v1/changes/"+c.ID+"/extend", "{"+lasting(1)+"}")
	}
	expiryOf(r, edited).Ends(client.StateSucceeded, "").Warns("later_edit_kept")
	expiryOf(r, repeated).Ends(client.StateConflict, "expect_failed")
	expiryOf(r, outer).Ends(client.StateSucceeded, "")
	r.WantEnv(app, "A=2 B=0")
	r.WantEnv(again, "A=1")
	r.WantEnv(nested, "A=0")
	Until(t, "two alarms", func() bool {
		return count(r, "change.expiry_failed") == 2 && strings.Contains(r.Get("/metrics").Body, "amend_expiries_failed_total 2")
	})
}

func TestWhatIsKeptOrRevertedByHandDoesNotExpire(t *testing.T) {
	r := startWithAccess(t, "")
	app := r.App("shop")
	kept, reverted := r.Apply(app, "A=1", lasting(3600)), r.Apply(app, "B=1", lasting(3600))
	r.Post("/v1/targets/shop/erase", `{"name":"A"}`).WantProblem(409, "yet to expire")
	r.Post("/v1/changes/"+kept.ID+"/keep", "{}")
	r.Change(r.Post("/v1/changes/"+reverted.ID+"/revert", "{}")).Ends(client.StateSucceeded, "")
	for _, c := range []Change{kept, reverted} {
		r.Post("/v1/changes/"+c.ID+"/extend", "{"+lasting(1)+"}").WantProblem(409, "no_expiry")
	}
	r.WantEnv(app, "A=1")
}

func TestARolloutCanBeForLaterAndForAWhile(t *testing.T) {
	r := startWithAccess(t, "")
	ids := apps(r, 3, "LEVEL=info")
	made := As[client.Rollout](r.Post("/v1/rollouts", everyApp("LEVEL=debug", in(2*time.Second), lasting(3600))))
	if done := rolloutEnds(r.API, made.ID, client.RolloutStateSucceeded, client.RolloutProgress{Total: 3, Succeeded: 3}); made.State != client.RolloutStateScheduled || done.FinishedAt.Before(*made.NotBefore) {
		t.Errorf("it began %s, and ended at %s", made.State, done.FinishedAt)
	}
	r.Post("/v1/rollouts/"+made.ID+"/extend", "{"+lasting(1)+"}")
	for _, id := range ids {
		Until(t, "the expiry", func() bool { return r.Env(id) == "LEVEL=info" })
	}
}

func TestChangesForAWhileThatOverlapUnwindToTheFirstValue(t *testing.T) {
	r := startWithAccess(t, "")
	app, other := r.App("shop", "LEVEL=info", "B=0"), r.App("other", "A=0")
	first, overtaken := r.Apply(app, "LEVEL=debug", "B=1", lasting(3600)), r.Apply(other, "A=1", lasting(3600))
	second, kept := r.Apply(app, "LEVEL=trace", lasting(3600)), r.Apply(other, "A=1", "B=1", lasting(3600))
	r.Post("/v1/changes/"+kept.ID+"/keep", "{}")
	for _, c := range []Change{first, overtaken} {
		r.Post("/v1/changes/"+c.ID+"/extend", "{"+lasting(1)+"}")
	}
	expiryOf(r, first).Ends(client.StateSucceeded, "")
	r.WantEnv(app, "LEVEL=trace B=0")
	r.Change(r.Post("/v1/changes/"+second.ID+"/revert", "{}")).Ends(client.StateSucceeded, "")
	Until(t, "the rest of the first to expire", func() bool { return r.Env(app) == "LEVEL=info B=0" })
	expiryOf(r, overtaken).Ends(client.StateConflict, "expect_failed")
	if again := r.Change(r.Post("/v1/changes/"+first.ID+"/reapply", "{}")); again.ExpiresAfterSeconds != 3600 {
		t.Errorf("made again, it lasts %d s", again.ExpiresAfterSeconds)
	}
}

func TestAPauseLetsNeitherARolloutRunLateNorAnAuthorCancelAnExpiry(t *testing.T) {
	t.Parallel()
	r := newWithAccess(t, armsim.Options{}, fleetGrants+`policies: [{targets: ["**/guarded"], approvals: 1}]`)
	r.Settings.ScheduleGrace = 2 * time.Second
	r.Start()
	ann, bob, app := as(r, "ann"), as(r, "bob"), r.App("shop")
	brief := ann.Submit(r.App("guarded"), "A=1", lasting(3600))
	bob.Change(bob.Post("/v1/changes/"+brief.ID+"/approve", "{}")).Ends(client.StateSucceeded, "")
	r.Post("/v1/pause", "{}")
	bob.Post("/v1/changes/"+brief.ID+"/extend", "{"+lasting(1)+"}")
	late := As[client.Rollout](r.Post("/v1/rollouts", fmt.Sprintf(`{"targets":[%q],"operations":[{"op":"env.set","name":"A","value":"1"}],%s}`, app, in(time.Second))))
	expiry := expiryOf(r, brief)
	ann.Post("/v1/changes/"+expiry.ID+"/cancel", "{}").WantProblem(403, "an approver")
	bob.Post("/v1/changes/"+expiry.ID+"/cancel", "{}")
	Until(t, "the grace to pass", func() bool { return time.Since(*late.NotBefore) > 3*time.Second })
	r.Post("/v1/resume", "{}")
	if ended := As[client.Rollout](r.Get("/v1/rollouts/"+late.ID, "Prefer: wait=60")); ended.Error == nil || len(r.Writes(app)) > 0 || count(r, "change.expiry_failed") != 1 {
		t.Errorf("the rollout ended %s, and there were %d alarms", ended.State, count(r, "change.expiry_failed"))
	}
}
