package server_test

import (
	"fmt"
	"net/http"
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

func TestAHundredCallersAtOnceNeedAtMostThreeWrites(t *testing.T) {
	r := Start(t, Options{Azure: armsim.Options{OperationTime: time.Second}}) // alone, so that the callers do come at once
	app := r.App("shop", "keyname=keyvalue")
	amend, err := client.New(r.URL, Token)
	if err != nil {
		t.Fatal(err)
	}
	var callers sync.WaitGroup
	for i := range 100 {
		callers.Go(func() {
			c, err := amend.Submit(t.Context(), client.ChangeRequest{Target: app,
				Operations: []client.Operation{{Op: client.OpEnvSet, Name: fmt.Sprintf("V%d", i), Value: new("1")}}}, nil)
			if err == nil {
				c, err = amend.Wait(t.Context(), c.ID)
			}
			if err != nil || c.State != client.StateSucceeded {
				t.Errorf("caller %d got %+v, %v", i, c, err)
			}
		})
	}
	callers.Wait()
	if variables, writes := len(r.Azure.Containers(app)[0].Env), len(r.Writes(app)); variables != 101 || writes > 3 {
		t.Errorf("%d variables after %d writes", variables, writes)
	}
}

func TestAnOutsideEditSurvivesEveryKindOfRefusal(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]*armsim.Fault{
		"409":     {Status: 409, Code: "ContainerAppOperationInProgress"},
		"412":     nil, // the simulator's own, for the stale ETag
		"429":     {Status: 429, Code: "SubscriptionRequestsThrottled", RetryAfter: 1},
		"500":     {Status: 500, Code: "InternalServerError"},
		"dropped": {},
	} {
		t.Run(name, func(t *testing.T) {
			r := startWith(t, Options{Azure: armsim.Options{ETags: fault == nil}})
			app := r.App("shop", "A=1")
			patches := onPatch(r, 1, func() *armsim.Fault {
				r.Azure.Edit(app, armsim.Edit{Image: "v2", Set: []armsim.EnvVar{{Name: "THEIRS", Value: "t"}}})
				return fault
			})
			r.Apply(app, "OURS=o")
			r.WantEnv(app, "A=1 THEIRS=t OURS=o")
			if image := r.Azure.Containers(app)[0].Image; image != "v2" || patches.Load() != 2 {
				t.Errorf("the image is %s after %d tries", image, patches.Load())
			}
		})
	}
}

func TestAWriteWhoseAnswerIsLostIsNotSentAgain(t *testing.T) {
	t.Parallel()
	for _, status := range []int{0, 500} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			r := start(t)
			app := r.App("shop", "A=1")
			patches := onPatch(r, 1, func() *armsim.Fault { return &armsim.Fault{Status: status, AfterActing: true} })
			c := r.Apply(app, "A=2")
			if patches.Load() != 1 || len(c.Diff) != 1 || *c.Diff[0].Before.Value != "1" {
				t.Errorf("%d writes gave the diff %+v", patches.Load(), c.Diff)
			}
		})
	}
}

func TestAnAppThatStaysBusyFailsAtTheDeadlineAndHoldsUpNoOther(t *testing.T) {
	r := startWith(t, Options{Settings: func(s *settings.Settings) { s.Workers, s.WriteTimeout = 1, 5*time.Second }})
	stuck, other := r.App("stuck"), r.App("other")
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if req.Method == http.MethodPatch && strings.HasSuffix(req.URL.Path, "/stuck") {
			return &armsim.Fault{Status: 409, Code: "ContainerAppOperationInProgress"}
		}
		return nil
	})
	c := r.Submit(stuck, "A=1").WaitsFor("another write is in progress")
	passed := r.Apply(other, "A=1")
	c = c.Ends(client.StateFailed, "platform_busy", "gave up after 5s").WantApplied(false)
	if passed.FinishedAt.After(*c.FinishedAt) {
		t.Error("the other app waited for the stuck one")
	}
}

func TestABatchKeepsOrderAndGivesEachChangeItsVerdict(t *testing.T) {
	r := start(t)
	app := r.App("shop", "A=0")
	var first, second, stale, repeat, unrelated Change
	gathered(r, app, func() {
		first = r.Submit(app, "A=1")
		second = r.Submit(app, `{"op":"env.set","name":"A","value":"2","expect":{"value":"1"}}`)
		stale = r.Submit(app, `{"op":"env.set","name":"A","value":"3","expect":{"value":"0"}}`, "NEVER=1")
		repeat = r.Submit(app, "A=2")
		unrelated = r.Submit(app, `{"op":"env.set","name":"B","value":"1","expect":{"absent":true}}`)
	})
	first.Ends(client.StateSucceeded, "").Warns("superseded")
	second.Ends(client.StateSucceeded, "")
	stale.Ends(client.StateConflict, "expect_failed").WantApplied(false)
	repeat.Ends(client.StateSucceeded, "")
	unrelated.Ends(client.StateSucceeded, "")
	r.WantEnv(app, "A=2 B=1")
	if n := len(r.Writes(app)); n != 1 {
		t.Errorf("there were %d writes", n)
	}
}

func TestIfMatchFollowsVariablesAndNothingElse(t *testing.T) {
	r := start(t)
	app := r.App("shop", "A=0")
	etag := As[client.LiveTarget](r.Get("/v1/targets/" + strings.ReplaceAll(app, "/", "%2F")))
	ifMatch := "If-Match: " + r.Get("/v1/targets/"+strings.ReplaceAll(etag.Ref, "/", "%2F")).Header.Get("ETag")
	r.Azure.Edit(app, armsim.Edit{Image: "v2"})
	var winner, loser Change
	gathered(r, app, func() {
		winner = r.Change(r.Post("/v1/changes", Body(app, "A=1"), ifMatch, "Idempotency-Key: k"))
		loser = r.Change(r.Post("/v1/changes", Body(app, "B=1"), ifMatch))
	})
	winner.Ends(client.StateSucceeded, "")
	loser.Ends(client.StateConflict, "etag_mismatch")
	r.Post("/v1/changes", Body(app, "B=1"), ifMatch).WantProblem(412)
	if again := r.Change(r.Post("/v1/changes", Body(app, "A=1"), ifMatch, "Idempotency-Key: k")); again.ID != winner.ID {
		t.Error("a repeat made another change")
	}
	r.WantEnv(app, "A=1")
}

func TestOneIdempotencyKeyMakesOneChange(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	ids := make([]string, 10)
	var callers sync.WaitGroup
	for i := range ids {
		callers.Go(func() { ids[i] = r.Change(r.Post("/v1/changes", Body(app, "A=1"), "Idempotency-Key: deploy-7")).ID })
	}
	callers.Wait()
	if all := As[client.ChangeList](r.Get("/v1/changes")).Items; len(all) != 1 || strings.Count(strings.Join(ids, " "), all[0].ID) != len(ids) {
		t.Errorf("the callers got %v", ids)
	}
	r.Post("/v1/changes", Body(app, "A=2"), "Idempotency-Key: deploy-7").WantProblem(422, "idempotency_key_reused")
}

func TestAWaitingChangeCanBeCancelled(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	var kept Change
	gathered(r, app, func() {
		dropped := r.Submit(app, "A=1")
		kept = r.Submit(app, "B=1")
		for _, body := range []string{`{"reason":"wrong app"}`, ""} {
			r.Change(r.Post("/v1/changes/"+dropped.ID+"/cancel", body)).Ends(client.StateCancelled, "cancelled")
		}
	})
	kept.Ends(client.StateSucceeded, "")
	r.WantEnv(app, "B=1")
	r.Post("/v1/changes/"+kept.ID+"/cancel", "").WantProblem(409, "succeeded")
	r.Post("/v1/changes/chg_unknown/cancel", "").WantProblem(404)
}

func TestAPollHoldsNoWorkerAndOutlivesARestart(t *testing.T) {
	r := startWith(t, Options{Settings: func(s *settings.Settings) { s.Workers = 1 }})
	slow, quick := r.App("slow"), r.App("quick")
	r.Azure.Hold(slow, true)
	c := r.Submit(slow, "A=1")
	Until(t, "the write", func() bool { return len(r.Writes(slow)) == 1 })
	r.Apply(quick, "A=1")
	r.Stop()
	r.Azure.Hold(slow, false)
	r.Start()
	r.Change(r.Get("/v1/changes/"+c.ID)).Ends(client.StateSucceeded, "")
	if n := len(r.Writes(slow)); n != 1 {
		t.Errorf("there were %d writes", n)
	}
}

func TestAReadThatWasSlowToArriveIsNotWrittenBack(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	stale := r.Azure.Document(app)
	var once sync.Once
	r.Azure.Intercept(func(*http.Request) (fault *armsim.Fault) {
		once.Do(func() {
			r.Azure.Edit(app, armsim.Edit{Set: []armsim.EnvVar{{Name: "THEIRS", Value: "t"}}})
			<-time.After(2100 * time.Millisecond) // the slowness is the fault
			fault = &armsim.Fault{Status: 200, Body: stale}
		})
		return fault
	})
	r.Apply(app, "OURS=o", `"healthGate":{"enabled":false}`)
	r.WantEnv(app, "THEIRS=t OURS=o")
}

func TestAnEditThatLandedUnansweredIsStillRolledBack(t *testing.T) {
	r := startFated(t)
	app := r.App("shop")
	var patched, crossed atomic.Bool
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if req.Method == http.MethodPatch && !patched.Swap(true) {
			return &armsim.Fault{Status: 500, AfterActing: true}
		}
		if patched.Load() && !crossed.Swap(true) {
			r.Azure.Edit(app, armsim.Edit{Remove: []string{"A"}})
		}
		return nil
	})
	r.Submit(app, "A=1", "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
	r.WantEnv(app, "")
}

func TestAFullQueueRefusesAllButARepeat(t *testing.T) {
	r := startWithAccess(t, `grants: [{who: {token: ann}, role: editor, targets: ["**"]}]`)
	body := Body(r.App("shop"), "A=1")
	r.Post("/v1/pause", "")
	first := r.Change(r.Post("/v1/changes", body, "Idempotency-Key: k"))
	if _, err := pgtest.Connect(t, r.Settings.DatabaseURL).Exec(t.Context(), "UPDATE targets SET unfinished = 10000"); err != nil {
		t.Fatal(err)
	}
	r.Post("/v1/changes", body).WantProblem(http.StatusTooManyRequests, "queue_full")
	if again := r.Change(r.Post("/v1/changes", body, "Idempotency-Key: k")); again.ID != first.ID {
		t.Error("the repeat made another change")
	}
	as(r, "ann").Post("/v1/changes", body, "Idempotency-Key: k").WantProblem(http.StatusTooManyRequests, "queue_full")
	r.Submit(AppID("shop"), "A=1", urgently)
}
