package server_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/server"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/keyring"
)

func TestARevertUndoesOnlyItsChangeMaskedValuesIncluded(t *testing.T) {
	r := start(t)
	app := r.App("shop", "GONE=g", "DB_PASSWORD=old-3c9d41f7", "Z=z")
	c := r.Apply(app, "GONE", "DB_PASSWORD=new-8e2a75b0", "NEW=n")
	r.Apply(app, "LATER=l")
	plan := r.Post("/v1/changes/"+c.ID+"/revert/plan", "")
	if diff := As[client.Plan](plan).Diff; len(diff) != 3 || len(r.Writes(app)) != 2 {
		t.Errorf("the plan is %+v", diff)
	}
	reply := r.Post("/v1/changes/"+c.ID+"/revert", "", "Prefer: wait=60")
	revert := r.Change(reply).Ends(client.StateSucceeded, "")
	if revert.Reverts != c.ID || revert.ID == c.ID {
		t.Errorf("the revert is %+v", revert)
	}
	r.WantEnv(app, "GONE=g DB_PASSWORD=old-3c9d41f7 Z=z LATER=l")
	wantNowhere(t, r, plan.Body+reply.Body, "old-3c9d41f7", "new-8e2a75b0")
	r.Change(r.Post("/v1/changes/"+revert.ID+"/revert", "")).Ends(client.StateSucceeded, "")
	r.WantEnv(app, "DB_PASSWORD=new-8e2a75b0 Z=z NEW=n LATER=l")
}

func TestARevertOfWhatHasMovedIsAConflictUnlessForced(t *testing.T) {
	r := startFated(t)
	app := r.App("shop", "A=0")
	revert := "/v1/changes/" + r.Apply(app, "A=1", "B=1").ID + "/revert"
	r.Apply(app, "A=2")
	r.Post(revert+"/plan", "").WantProblem(409, "expect_failed")
	r.Change(r.Post(revert, "")).Ends(client.StateConflict, "expect_failed", `"A"`)
	r.WantEnv(app, "A=2 B=1")
	r.Change(r.Post(revert, `{"force":true}`)).Ends(client.StateSucceeded, "")
	r.WantEnv(app, "A=0")

	onPatch(r, 1, func() *armsim.Fault { return &armsim.Fault{Status: 403} })
	refused := r.Submit(app, "A=1").Ends(client.StateFailed, "platform_forbidden")
	r.Post("/v1/changes/"+refused.ID+"/revert", "").WantProblem(409, "nothing_to_revert")
	undone := r.Submit(app, "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
	r.Post("/v1/changes/"+undone.ID+"/revert", "").WantProblem(409, "nothing_to_revert")
	r.Post("/v1/changes/"+r.Submit(app, "FATE=hang").ID+"/revert", "").WantProblem(409, "change_not_done")
}

func TestAPauseHoldsWritesUntilItIsLifted(t *testing.T) {
	r := start(t)
	a, b := r.App("a"), r.App("b")
	target := "/v1/targets/" + r.Apply(a, "A=0").Target.ID
	if !As[client.Target](r.Post(target+"/pause", `{"reason":"incident"}`)).Paused {
		t.Error("the target does not say that it is paused")
	}
	onA := r.Submit(a, "A=1").WaitsFor("paused")
	r.Apply(b, "A=0")
	r.Post("/v1/pause", "")
	onB := r.Submit(b, "A=1").WaitsFor("paused")
	if !As[client.Status](r.Get("/v1/status")).Paused {
		t.Error("the status does not say so")
	}
	r.Post("/v1/resume", "")
	onB.Ends(client.StateSucceeded, "")
	r.WantEnv(a, "A=0")
	r.Post(target+"/resume", "")
	onA.Ends(client.StateSucceeded, "")
	controls := slices.DeleteFunc(eventTypes(r), func(name string) bool {
		return !strings.HasSuffix(name, "paused") && !strings.HasSuffix(name, "resumed")
	})
	if !slices.Equal(controls, []string{"target.paused", "service.paused", "service.resumed", "target.resumed"}) {
		t.Errorf("the events are %v", controls)
	}
}

func TestStartingPausedReplaysNothing(t *testing.T) {
	r := start(t)
	app := r.App("shop", "A=0")
	patches := onPatch(r, 1000, func() *armsim.Fault { return &armsim.Fault{Status: 500} })
	open := r.Submit(app, "A=old").WaitsFor("500")
	queued := r.Submit(app, "A=older")
	r.Stop()
	tries := patches.Load()
	r.Azure.Edit(app, armsim.Edit{Set: set("A", "newer")})

	r.Settings.StartPaused = true
	r.Start()
	for _, c := range []Change{queued, open} {
		r.Change(r.Get("/v1/changes/" + c.ID)).WaitsFor("paused")
		r.Change(r.Post("/v1/changes/"+c.ID+"/cancel", "")).Ends(client.StateCancelled, "cancelled")
	}
	r.WantEnv(app, "A=newer")
	if patches.Load() != tries || !slices.Contains(eventTypes(r), "service.paused") {
		t.Error("it wrote, or did not log the pause")
	}
}

func TestAStuckWriteCanBeAbandoned(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	r.Azure.Hold(app, true)
	stuck := r.Submit(app, "A=1")
	Until(t, "the write", func() bool { return len(r.Writes(app)) == 1 })
	next := r.Submit(app, "B=1").WaitsFor("an earlier change")
	if abandoned := As[client.ChangeList](r.Post("/v1/targets/shop/abandon", "")).Items; len(abandoned) != 1 {
		t.Errorf("it abandoned %+v", abandoned)
	}
	stuck.Ends(client.StateFailed, "abandoned")
	r.Post("/v1/targets/shop/abandon", "").WantProblem(http.StatusConflict, "no_open_write")
	r.Azure.Hold(app, false)
	next.Ends(client.StateSucceeded, "")
	if !slices.Contains(eventTypes(r), "write.abandoned") {
		t.Error("it is not in the log")
	}
}

func TestRotatingTheKeyKeepsValuesFingerprintsAndETags(t *testing.T) {
	r := start(t)
	app := r.App("shop", "DB_PASSWORD=first")
	c := r.Apply(app, "DB_PASSWORD=second")
	view := func() string { return r.Get("/v1/changes/"+c.ID).Body + r.Get("/v1/targets/shop").Header.Get("ETag") }
	before, oldKey, newKey := view(), r.Settings.EncryptionKey, keyring.NewKey().Base64()
	startsWith := func(current string, extra ...string) bool {
		r.Stop()
		r.Settings.EncryptionKey, r.Settings.ExtraEncryptionKeys = current, extra
		err := r.TryStart()
		if err != nil && !strings.Contains(err.Error(), "AMEND_ENCRYPTION_KEY is the wrong key") {
			t.Fatal(err)
		}
		return err == nil
	}
	if startsWith(newKey) || !startsWith(newKey, oldKey) {
		t.Fatal("the old key should be needed, and enough")
	}
	r.Apply(r.App("other"), "A=1")
	if startsWith(oldKey) || !startsWith(newKey, oldKey) {
		t.Fatal("now the new key should be needed too")
	}
	if err := (server.Server{Settings: r.Settings, Log: io.Discard, Out: io.Discard}).RotateKeys(t.Context()); err != nil {
		t.Fatal(err)
	}
	if !startsWith(newKey) || view() != before {
		t.Fatal("the new key alone should show all as it was")
	}
	r.Change(r.Post("/v1/changes/"+c.ID+"/revert", "")).Ends(client.StateSucceeded, "")
	r.WantEnv(app, "DB_PASSWORD=first")
}
