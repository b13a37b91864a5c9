package batch_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// open returns a batch in a phase, whose one change has set A to a secret, and a read that shows it.
func open(phase batch.Phase) (batch.State, batch.Facts) {
	op := set("A", "hunter2-secret")
	op.Key.Container, op.Sensitive = "app", true
	c := &change.Change{ID: "chg_1", State: change.Applying, Request: change.Request{Operations: []workload.Operation{op}},
		Outcome: change.Outcome{Edits: []workload.Edit{{Key: op.Key, After: op.Set}}}}
	c.Target.Sensitive = c.Target.Sensitive.With(c.Operations)
	a := newApp(template{}.with("A", "hunter2-secret"))
	a.version = 1
	return batch.State{Batch: &batch.Batch{Phase: phase, Since: epoch, Gate: change.DefaultGate, Intent: batch.Intent{Writes: true, Version: "0"}}},
		batch.Facts{Now: epoch, Hash: hash, Loaded: &batch.Loaded{Changes: []*change.Change{c}}, Read: &batch.Reading{Snapshot: a.read(), Began: epoch}}
}

func TestWhatThePlatformSaysIsStoredWithoutSecrets(t *testing.T) {
	const quote = "it cannot use hunter2-secret"
	failure := &remote.Error{Class: remote.Transient, Detail: quote}
	for name, tc := range map[string]struct {
		phase batch.Phase
		says  func(*batch.Facts)
	}{
		"a write": {batch.Sending, func(f *batch.Facts) { f.Sent = &batch.Answer[remote.Progress]{Err: failure} }},
		"a read":  {batch.Verifying, func(f *batch.Facts) { f.Read = &batch.Reading{Err: failure} }},
		"a poll": {batch.Awaiting, func(f *batch.Facts) {
			f.Polled = &batch.Answer[remote.Progress]{Value: remote.Progress{Done: true, Failure: quote}}
		}},
		"a health": {batch.Verifying, func(f *batch.Facts) {
			f.Health = &batch.Answer[remote.Health]{Value: remote.Health{Status: remote.Unhealthy, Detail: quote}}
		}},
	} {
		state, facts := open(tc.phase)
		facts.Gathered = &batch.Answer[[]workload.Warning]{}
		tc.says(&facts)
		d := batch.Decide(state, facts.Scrubbed(), limits)
		if stored := fmt.Sprint(d.Next, string(must(json.Marshal([]any{d.State, d.Events})))); strings.Contains(stored, "hunter2") || !strings.Contains(stored, "it cannot use [masked]") {
			t.Errorf("%s gave %s", name, stored)
		}
	}
}

func TestAPauseHoldsEveryWriteAndCleanUpAndStopsTheRollbacksClock(t *testing.T) {
	for _, restored := range []bool{false, true} {
		state, facts := open(batch.Sending)
		state.Batch.Undo, facts.Now = &batch.Undo{Since: epoch, Restored: restored}, epoch.Add(time.Minute)
		facts.Read.Began = facts.Now
		facts.Read.Snapshot.(*snapshot).state.Cleanups = []remote.CleanupKind{remote.ReleaseFields}
		facts.Health = &batch.Answer[remote.Health]{Value: remote.Health{Status: remote.Healthy}}
		if _, waits := batch.Decide(state, facts, limits).Next.(batch.Wait); waits {
			t.Fatal("it waits without a pause")
		}
		facts.Target.AllPaused = true
		d := batch.Decide(state, facts, limits)
		if wait, _ := d.Next.(batch.Wait); wait.WaitingFor != change.WaitingForResume || d.State.Batch.Undo.Since != facts.Now || d.Events != nil {
			t.Errorf("got %+v", d)
		}
	}
}

func TestDecidingLeavesItsArgumentsAsTheyWere(t *testing.T) {
	state, facts := open(batch.Verifying)
	facts.Health = &batch.Answer[remote.Health]{Value: remote.Health{Status: remote.Unhealthy}}
	facts.Gathered = &batch.Answer[[]workload.Warning]{}
	before := string(must(json.Marshal([]any{state, facts.Loaded.Changes[0].State, facts.Loaded.Changes[0].Outcome})))
	if d := batch.Decide(state, facts, limits); !d.State.Undoing() || len(d.Changes) != 1 {
		t.Fatalf("got %+v", d)
	}
	if after := string(must(json.Marshal([]any{state, facts.Loaded.Changes[0].State, facts.Loaded.Changes[0].Outcome}))); after != before {
		t.Errorf("%s became %s", before, after)
	}
}

func TestAProbeThatRestartsContainersIsWatchedForAsLongAsItNeedsToFail(t *testing.T) {
	for _, tc := range []struct {
		probe  string
		period int32
		soak   time.Duration
		cut    bool
	}{{workload.Liveness, 30, 90 * time.Second, false}, {workload.Startup, 240, 10 * time.Minute, true}, {workload.Readiness, 30, limits.Soak, false}} {
		_, facts := open(batch.Sending)
		op := workload.Operation{Key: workload.Key{Kind: workload.KindProbe, Name: tc.probe},
			Set: &workload.Setting{Name: tc.probe, Probe: &workload.Probe{PeriodSeconds: &tc.period, Exec: &workload.Exec{Command: []string{"true"}}}}}
		facts.Loaded.Changes = []*change.Change{{State: change.Queued, Request: change.Request{Operations: []workload.Operation{op}, Gate: change.DefaultGate}}}
		facts.Reserved, facts.Baseline = &batch.Answer[struct{}]{}, &batch.Answer[remote.Health]{Value: remote.Health{Status: remote.Healthy}}
		d := batch.Decide(batch.State{}, facts, limits)
		if d.State.Batch.Watch.SoakMillis != tc.soak.Milliseconds() || strings.Contains(summary(*d.Changes[0]), "soak_cut") != tc.cut {
			t.Errorf("%+v gave %+v and %s", tc, d.State.Batch.Watch, summary(*d.Changes[0]))
		}
	}
}

func TestAReadFromBeforeThePollIsMadeAgain(t *testing.T) {
	state, facts := open(batch.Awaiting)
	facts.Polled = &batch.Answer[remote.Progress]{Value: remote.Progress{Done: true}, At: epoch.Add(time.Second)}
	if d := batch.Decide(state, facts, limits); d.Next != (batch.Read{}) {
		t.Errorf("got %+v", d)
	}
}

func TestAPausedRevertIsStillWatched(t *testing.T) {
	state, facts := open(batch.Verifying)
	facts.Target.Paused, facts.Loaded.Changes[0].Reverts = true, "chg_0"
	facts.Read.Snapshot.(*snapshot).state.Cleanups = []remote.CleanupKind{remote.ReleaseFields}
	if d := batch.Decide(state, facts, limits); reflect.TypeOf(d.Next) != reflect.TypeFor[batch.ReadHealth]() {
		t.Errorf("got %+v", d)
	}
}

func TestAPausedWriteThatDidNotLandIsNotFoldedAgain(t *testing.T) {
	state, facts := open(batch.Sending)
	state.Batch.Intent.Version, facts.Target.Paused, facts.Frozen = "1", true, &change.Failure{Code: "frozen"}
	facts.Baseline = &batch.Answer[remote.Health]{}
	if d := batch.Decide(state, facts, limits); d.Changes != nil || d.State.Batch == nil {
		t.Errorf("got %+v", d)
	}
}

func TestAnOperationsErrorIsNotKeptWithoutAReadToScrubItBy(t *testing.T) {
	state, facts := open(batch.Awaiting)
	state.Blocked.Since, facts.Read = epoch.Add(-time.Hour), &batch.Reading{Err: errLost, Began: epoch}
	facts.Polled = &batch.Answer[remote.Progress]{Value: remote.Progress{Done: true, Failure: "it quotes another-secret"}}
	if d := batch.Decide(state, facts.Scrubbed(), limits); !d.State.Undoing() || strings.Contains(string(must(json.Marshal([]any{d.State, d.Events}))), "another-secret") {
		t.Errorf("got %+v", d)
	}
}

func TestAConfirmedWriteIsNotUndoneBecauseAReadFailsLongAfterIt(t *testing.T) {
	state, facts := open(batch.Awaiting)
	state.Batch.Operation.Confirmed, facts.Now, facts.Read = true, epoch.Add(time.Hour), &batch.Reading{Err: errLost}
	if d := batch.Decide(state, facts, limits); d.State.Batch == nil || d.State.Undoing() {
		t.Errorf("got %+v", d)
	}
}
