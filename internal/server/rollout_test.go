package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func apps(r *Rig, count int, env ...string) (ids []string) {
	for i := range count {
		ids = append(ids, r.App(fmt.Sprintf("app%03d", i), env...))
	}
	return ids
}

// everyApp returns the body of a rollout over all targets. The parts are as for Body.
func everyApp(parts ...string) string {
	return strings.Replace(Body("", parts...), `"target":""`, `"selector":{"pattern":"**"}`, 1)
}

func rolloutEnds(a API, id string, state client.RolloutState, want client.RolloutProgress) client.Rollout {
	a.T.Helper()
	got := As[client.Rollout](a.Get("/v1/rollouts/"+id, "Prefer: wait=120"))
	if got.State != state || !got.Done || got.Progress != want {
		a.T.Fatalf("the rollout is %s with %+v and %+v; want %s with %+v", got.State, got.Progress, got.Error, state, want)
	}
	return got
}

func rolloutUntil(r *Rig, id, what string, met func(client.Rollout) bool) {
	r.T.Helper()
	Until(r.T, what, func() bool { return met(As[client.Rollout](r.Get("/v1/rollouts/" + id))) })
}

// crashing makes the apps with those names go unhealthy on any value of NEW.
func crashing(names ...string) armsim.Options {
	return armsim.Options{Fate: func(app string, containers []armsim.Container) armsim.Fate {
		if slices.Contains(names, app) && containers[0].Value("NEW") != "" {
			return armsim.Fate{Crash: "it crashed"}
		}
		return armsim.Fate{}
	}}
}

func TestARolloutWhoseFirstWaveGoesUnhealthyTouchesNoOtherApp(t *testing.T) {
	r := startWith(t, Options{Azure: crashing("app000")})
	ids := apps(r, 8, "A=0")
	id := As[client.Rollout](r.Post("/v1/rollouts", everyApp("NEW=1"))).ID
	ended := rolloutEnds(r.API, id, client.RolloutStateFailed, client.RolloutProgress{Total: 8, Failed: 1, Pending: 7})
	if r.WantEnv(ids[0], "A=0"); len(r.Azure.Writes()) != len(r.Writes(ids[0])) || !strings.Contains(ended.Error.Detail, "app000 (rolled_back)") {
		t.Errorf("%d writes, and %+v", len(r.Azure.Writes()), ended.Error)
	}
	if changes := As[client.ChangeList](r.Get("/v1/changes?label=rollout%3D" + id)).Items; len(changes) != 1 || changes[0].Rollout != id {
		t.Errorf("its changes are %+v", changes)
	}
	r.Post("/v1/rollouts/"+id+"/revert", "").WantProblem(409, "nothing_to_revert")
	r.Post("/v1/rollouts/"+id+"/resume", "").WantProblem(409, "is failed")
}

func TestWavesGoInOrderWithinTheThresholdAndAreRevertedAsAWhole(t *testing.T) {
	r := startWith(t, Options{Azure: crashing("app004")})
	ids := apps(r, 8, "A=0")
	body := everyApp("NEW=1", "A", `"maxFailures":"20%"`)
	id := As[client.Rollout](r.Post("/v1/rollouts", body, "Idempotency-Key: k")).ID
	ended := rolloutEnds(r.API, id, client.RolloutStateSucceeded, client.RolloutProgress{Total: 8, Succeeded: 7, Failed: 1})
	if want := []client.Wave{{Size: 1, Succeeded: 1}, {Size: 2, Succeeded: 2}, {Size: 5, Succeeded: 4, Failed: 1}}; !slices.Equal(ended.Waves, want) || *ended.Operations[0].Value != "1" {
		t.Errorf("it is %+v", ended)
	}
	places := As[client.RolloutTargetList](r.Get("/v1/rollouts/" + id + "/targets")).Items
	for _, a := range places {
		if (a.Error == nil) != (a.State == "succeeded") {
			t.Errorf("%s is %s with %+v", a.Target.Name, a.State, a.Error)
		}
		for _, b := range places {
			if a.Wave < b.Wave && r.Change(r.Get("/v1/changes/"+a.ChangeID)).FinishedAt.After(r.Writes(b.Target.Ref)[0].At) {
				t.Errorf("%s was written before %s had ended", b.Target.Name, a.Target.Name)
			}
		}
	}
	if again := As[client.Rollout](r.Post("/v1/rollouts", body, "Idempotency-Key: k")); again.ID != id {
		t.Error("a repeat made another rollout")
	}
	r.Post("/v1/rollouts", everyApp("B=1"), "Idempotency-Key: k").WantProblem(422, "idempotency_key_reused")

	r.Apply(ids[1], "NEW=mine")
	if plan := As[client.RolloutPlan](r.Post("/v1/rollouts/"+id+"/revert/plan", "")); len(plan.Targets) != 7 || plan.Targets[1].Error == nil || len(plan.Targets[0].Diff) != 2 {
		t.Errorf("the revert's plan is %+v", plan)
	}
	rolloutEnds(r.API, As[client.Rollout](r.Post("/v1/rollouts/"+id+"/revert", "")).ID, client.RolloutStateSucceeded, client.RolloutProgress{Total: 7, Succeeded: 6, Failed: 1})
	for i, app := range ids {
		r.WantEnv(app, map[bool]string{false: "A=0", true: "NEW=mine"}[i == 1])
	}
}

func TestARolloutIsPausedSurvivesARestartAndIsCancelled(t *testing.T) {
	r := start(t)
	ids := apps(r, 6)
	r.Azure.Hold(ids[0], true)
	r.Azure.Hold(ids[3], true)
	As[client.Target](r.Post("/v1/targets/"+strings.ReplaceAll(ids[1], "/", "%2F")+"/pause", ""))
	id := As[client.Rollout](r.Post("/v1/rollouts", everyApp(`{"op":"env.set","name":"PIN","value":"secret-7f3a","sensitive":true}`, `"waves":[2]`))).ID
	Until(t, "the first write", func() bool { return len(r.Writes(ids[0])) == 1 })
	// What is only queued is taken back, and what has been written carries on.
	if paused := As[client.Rollout](r.Post("/v1/rollouts/"+id+"/pause", "")); paused.State != client.RolloutStatePaused || paused.Progress.Running != 1 {
		t.Errorf("it is %+v", paused)
	}
	As[client.Target](r.Post("/v1/targets/app001/resume", ""))
	r.Azure.Hold(ids[0], false)
	rolloutUntil(r, id, "its write to end", func(now client.Rollout) bool { return now.Progress.Succeeded == 1 })
	wantNowhere(t, r, r.Get("/v1/rollouts").Body+r.Get("/v1/rollouts/"+id+"/plan").Body+r.Get("/v1/events").Body, "secret-7f3a")
	r.Stop()
	r.Start()
	if r.Post("/v1/rollouts/"+id+"/revert", "").WantProblem(409, "cancel it"); len(r.Azure.Writes()) != 1 {
		t.Error("it wrote while it was paused")
	}
	As[client.Rollout](r.Post("/v1/rollouts/"+id+"/resume", ""))
	Until(t, "the second wave", func() bool { return len(r.Writes(ids[2])) == 1 && len(r.Writes(ids[3])) == 1 })
	if stopping := As[client.Rollout](r.Post("/v1/rollouts/"+id+"/cancel", "")); stopping.State != client.RolloutStateStopping {
		t.Errorf("it is %s", stopping.State)
	}
	r.Azure.Hold(ids[3], false)
	rolloutEnds(r.API, id, client.RolloutStateCancelled, client.RolloutProgress{Total: 6, Succeeded: 4, Pending: 2})
	var kept int
	if err := pgtest.Connect(t, r.Settings.DatabaseURL).QueryRow(t.Context(), "SELECT count(*) FROM stored_values WHERE target_id = $1", id).Scan(&kept); err != nil || kept > 0 {
		t.Errorf("%d values outlive the rollout, where erasing cannot reach them (%v)", kept, err)
	}
}

func TestASelectorNeedsEveryConditionAndItsPlanComesFromLists(t *testing.T) {
	t.Parallel()
	r := New(t, Options{})
	apps(r, 30, "OLD=1")
	for name, tags := range map[string]string{"red": `{"Team":"red"}`, "blue": `{"team":"blue"}`} {
		r.Add(fmt.Appendf(nil, `{"id":%q,"tags":%s,"properties":{"template":{"containers":[{"name":"a"},{"name":"b"}]}}}`, AppID(name), tags))
	}
	r.Start()
	Until(t, "the scan of the apps", func() bool { return len(As[client.TargetList](r.Get("/v1/targets")).Items) == 32 })
	var reads atomic.Int32
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.Contains(req.URL.Path, "/containerApps") {
			reads.Add(1)
		}
		return nil
	})
	plan := func(selector string) Reply {
		return r.Post("/v1/rollouts/plan", `{"selector":`+selector+`,"operations":[{"op":"env.set","name":"OLD","value":"2"}]}`)
	}
	all := As[client.RolloutPlan](plan(`{"hasVariable":"OLD"}`))
	if last := all.Targets[29]; !slices.Equal(all.Waves, []int{1, 8, 21}) || last.Wave != 3 || *last.Diff[0].Before.Value != "1" || reads.Load() > 3 {
		t.Errorf("%d reads gave %+v", reads.Load(), all)
	}
	if red := As[client.RolloutPlan](plan(`{"tags":{"team":"red"}}`)).Targets; len(red) != 1 || red[0].Error.Code != "container_required" {
		t.Errorf("the tag gave %+v", red)
	}
	if some := As[client.RolloutPlan](plan(`{"pattern":"app01*","hasVariable":"OLD"}`)).Targets; len(some) != 10 {
		t.Errorf("the pattern gave %d", len(some))
	}
	plan(`{"labels":{"team":"red"}}`).WantProblem(422, "selects no target")
	plan(`{}`).WantProblem(422, "no condition")
	r.Post("/v1/rollouts", everyApp("A=1", `"waves":[1,"0%"]`)).WantProblem(422, "/waves/1")
	r.Post("/v1/rollouts", `{"targets":["`+AppID("app000")+`","nobody"],"operations":[{"op":"env.remove","name":"A"}]}`).WantProblem(422, "/targets/1")
	r.Azure.Intercept(func(*http.Request) *armsim.Fault { return &armsim.Fault{Status: 503} })
	plan(`{"pattern":"**"}`).WantProblem(503, "cannot be listed")
}

func TestARolloutIsHeldToGrantsAndOneApprovalCoversIt(t *testing.T) {
	r := startWithAccess(t, `grants:
  - {who: {token: ann}, role: approver, targets: ["**/app*"]}
  - {who: {token: ann}, role: viewer, targets: ["**"]}
  - {who: {token: bob}, role: approver, targets: ["**"]}
policies: [{targets: ["**/app001", "**/app002"], approvals: 1}]`)
	apps(r, 3)
	r.App("other")
	ann, bob := as(r, "ann"), as(r, "bob")
	ann.Post("/v1/rollouts", everyApp("A=1")).WantProblem(403, "other: ann is not an editor")
	body := strings.Replace(everyApp("A=1"), "**", "app*", 1)
	waiting := As[client.Rollout](ann.Post("/v1/rollouts", body))
	ann.Post("/v1/rollouts/"+waiting.ID+"/approve", "").WantProblem(403, "own_change")
	if plan := As[client.RolloutPlan](bob.Get("/v1/rollouts/" + waiting.ID + "/plan")); waiting.State != client.RolloutStateAwaitingApproval || len(plan.Targets) != 3 || len(r.Azure.Writes()) > 0 {
		t.Errorf("it is %s, with the plan %+v", waiting.State, plan)
	}
	As[client.Rollout](bob.Post("/v1/rollouts/"+waiting.ID+"/approve", ""))
	rolloutEnds(ann, waiting.ID, client.RolloutStateSucceeded, client.RolloutProgress{Total: 3, Succeeded: 3})
	if c := As[client.ChangeList](r.Get("/v1/changes?target=app002")).Items[0]; c.Actor.Name != "ann" || c.Approval.By[0].Name != "bob" {
		t.Errorf("its change is %+v", c)
	}
	revert := As[client.Rollout](ann.Post("/v1/rollouts/"+waiting.ID+"/revert", ""))
	As[client.Rollout](bob.Post("/v1/rollouts/"+revert.ID+"/reject", `{"reason":"keep it"}`))
	rolloutEnds(ann, revert.ID, client.RolloutStateRejected, client.RolloutProgress{Total: 3, Pending: 3})
}

// The fleet is larger than both buckets, so this takes as long as they need to refill.
func TestTwoReplicasShareTheBudget(t *testing.T) {
	r := start(t)
	second := Start(t, Options{Settings: func(s *settings.Settings) { *s = r.Settings }})
	ids := apps(r, 150)
	r.Post("/v1/pause", "")
	id := As[client.Rollout](r.Post("/v1/rollouts", everyApp("A=1", `"waves":["100%"]`))).ID
	spendElsewhere(t, r, http.MethodPost, ids[0]+"/listSecrets", 120)
	r.Post("/v1/resume", "")
	rolloutEnds(second.API, id, client.RolloutStateSucceeded, client.RolloutProgress{Total: 150, Succeeded: 150})
	for _, replica := range []*Rig{r, second} {
		if metrics := replica.Get("/metrics").Body; strings.Contains(metrics, `code="429"`) || !strings.Contains(metrics, `code="202",method="patch"`) {
			t.Error("a replica was throttled, or did no work")
		}
	}
}

// spendElsewhere calls ARM as another program with the same identity would.
func spendElsewhere(t *testing.T, r *Rig, method, path string, times int) {
	for range times {
		req, _ := http.NewRequestWithContext(t.Context(), method, r.Settings.ARMEndpoint+path+"?api-version=1", nil)
		req.Header.Set("Authorization", "Bearer "+Principal)
		if resp, err := http.DefaultClient.Do(req); err == nil {
			resp.Body.Close()
		}
	}
}

func TestTheBudgetHeedsWhatOthersHaveSpent(t *testing.T) {
	r := start(t)
	ids := apps(r, 30)
	spendElsewhere(t, r, http.MethodGet, ids[0], 245)
	rolloutEnds(r.API, As[client.Rollout](r.Post("/v1/rollouts", everyApp("A=1", `"waves":["100%"]`))).ID, client.RolloutStateSucceeded, client.RolloutProgress{Total: 30, Succeeded: 30})
	if strings.Contains(r.Get("/metrics").Body, `code="429"`) {
		t.Error("it was throttled")
	}
}

func TestAFloodOfLiveReadsDoesNotStarveAChange(t *testing.T) {
	r := Start(t, Options{}) // not in parallel, since it must read faster than the bucket refills
	app := r.App("shop")
	r.Apply(app, "A=0")
	Until(t, "the budget to run out", func() bool {
		spendElsewhere(t, r, http.MethodGet, app, 20)
		for range 20 {
			r.Get("/v1/targets/shop")
		}
		return r.Get("/v1/targets/shop").Status == http.StatusServiceUnavailable
	})
	r.Submit(app, "A=1").Until("success during the flood", func(c Change) bool {
		for range 5 {
			r.Get("/v1/targets/shop")
		}
		return c.State == client.StateSucceeded
	})
}

func TestACancelledRolloutDoesNotSendAFailedWriteAgain(t *testing.T) {
	r := start(t)
	apps(r, 1)
	var id atomic.Pointer[string]
	patches := onPatch(r, 1, func() *armsim.Fault {
		Until(t, "its id", func() bool { return id.Load() != nil })
		r.Post("/v1/rollouts/"+*id.Load()+"/cancel", "")
		return &armsim.Fault{Status: 500}
	})
	id.Store(new(As[client.Rollout](r.Post("/v1/rollouts", everyApp("A=1"))).ID))
	if rolloutEnds(r.API, *id.Load(), client.RolloutStateCancelled, client.RolloutProgress{Total: 1, Pending: 1}); patches.Load() != 1 {
		t.Errorf("it sent %d writes", patches.Load())
	}
}

func TestAFirstWaveThatWritesNothingProvesNothing(t *testing.T) {
	r := startWith(t, Options{Azure: crashing("app000", "app001", "app002")})
	apps(r, 3)
	r.App("already", "NEW=1")
	id := As[client.Rollout](r.Post("/v1/rollouts", everyApp("NEW=1", `"waves":[1,"100%"]`))).ID
	rolloutEnds(r.API, id, client.RolloutStateFailed, client.RolloutProgress{Total: 4, Succeeded: 1, Failed: 1, Pending: 2})
}

func TestARolloutsSecretIsMaskedInTheReasonsOfItAndItsRevert(t *testing.T) {
	r := start(t)
	apps(r, 1)
	made := r.Post("/v1/rollouts", everyApp(`{"op":"env.set","name":"PIN","value":"secret-7f3a","sensitive":true}`, `"reason":"set secret-7f3a"`), "Prefer: wait=60")
	reverted := r.Post("/v1/rollouts/"+As[client.Rollout](made).ID+"/revert", `{"reason":"secret-7f3a was wrong"}`, "Prefer: wait=60")
	if reason := As[client.Rollout](reverted).Reason; reason != "[masked] was wrong" {
		t.Errorf("the reason is %q", reason)
	}
	wantNowhere(t, r, made.Body+reverted.Body, "secret-7f3a")
}

func TestASecretIsMaskedInTheReasonsOfAllWhoKnowIt(t *testing.T) {
	r := startWithAccess(t, `grants:
  - {who: {token: ann}, role: editor, targets: ["**"]}
  - {who: {token: bob}, role: editor, targets: ["**/app000"], allow: [reveal]}`)
	const op = `{"op":"env.set","name":"PIN","value":"secret-7f3a","sensitive":true}`
	ann, app := as(r, "ann"), apps(r, 1)[0]
	reverted := ann.Post("/v1/changes/"+ann.Apply(app, op).ID+"/revert", `{"reason":"secret-7f3a was wrong"}`, "Prefer: wait=60")
	r.Post("/v1/pause", "")
	cancelled := as(r, "bob").Post("/v1/rollouts/"+As[client.Rollout](ann.Post("/v1/rollouts", everyApp(op))).ID+"/cancel", `{"reason":"secret-7f3a is wrong"}`)
	if events := r.Get("/v1/events").Body; !strings.Contains(reverted.Body, "[masked] was wrong") || !strings.Contains(events, "[masked] is wrong") {
		t.Errorf("the revert is %s, and the events are %s", reverted.Body, events)
	}
	wantNowhere(t, r, reverted.Body+cancelled.Body, "secret-7f3a")
}
