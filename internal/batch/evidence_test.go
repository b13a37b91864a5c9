package batch_test

import (
	"slices"
	"testing"
	"time"

	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// crashedAfter returns a batch whose operation has just ended after that long, and the facts of its crash.
func crashedAfter(operation time.Duration) (batch.State, batch.Facts) {
	state, facts := open(batch.Awaiting)
	state.Batch.Operation = batch.Operation{AcceptedAt: epoch.Add(-operation), Address: "1"}
	facts.Polled = &batch.Answer[remote.Progress]{Value: remote.Progress{Done: true}, At: epoch}
	facts.Health = &batch.Answer[remote.Health]{Value: remote.Health{Status: remote.Unhealthy}}
	return state, facts
}

func TestEvidenceGetsAHeadStartOnAQuickWrite(t *testing.T) {
	state, facts := crashedAfter(time.Second)
	if _, gathers := batch.Decide(state, facts, limits).Next.(batch.Gather); !gathers {
		t.Error("the rollback began first")
	}
}

func TestEvidenceFollowsASlowWriteAndIsGatheredOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		paused bool
		sent   *batch.Answer[remote.Progress]
	}{
		"the write is accepted": {sent: &batch.Answer[remote.Progress]{Value: remote.Progress{Operation: "2"}}},
		"the write is refused":  {sent: &batch.Answer[remote.Progress]{Err: &remote.Error{Class: remote.Transient, Code: remote.CodeBusy}}},
		"writing is paused":     {paused: true},
	} {
		t.Run(name, func(t *testing.T) {
			state, facts := crashedAfter(14 * time.Second)
			decide := func() batch.Action {
				d := batch.Decide(state, facts, limits)
				if d.State.Batch != nil {
					state = d.State
					facts.Committed(d)
				}
				return d.Next
			}
			if next := decide(); !state.Undoing() {
				t.Fatalf("the rollback waits for %T", next)
			}
			facts.Polled, facts.Health = nil, nil
			if tc.paused {
				facts.Target.AllPaused = true
			} else if _, writes := decide().(batch.Write); !writes {
				t.Fatal("the write does not come first")
			}
			facts.Sent = tc.sent
			if _, gathers := decide().(batch.Gather); !gathers {
				t.Fatal("no evidence is asked for")
			}
			unread := []workload.Warning{{Code: remote.CodeEvidenceNotRead}}
			facts.Gathered = &batch.Answer[[]workload.Warning]{Value: unread}
			if decide(); !slices.Equal(facts.Loaded.Changes[0].Warnings, unread) {
				t.Errorf("the warnings are %v", facts.Loaded.Changes[0].Warnings)
			}
			facts.Gathered, facts.Sent = nil, nil
			if _, gathers := decide().(batch.Gather); gathers {
				t.Error("it is asked for again")
			}
		})
	}
}

func TestASlowWriteIsKnownWithoutAPoll(t *testing.T) {
	state, facts := crashedAfter(14 * time.Second)
	facts.Scarce, facts.Polled = true, nil
	if d := batch.Decide(state, facts, limits); !d.State.Undoing() {
		t.Errorf("the rollback waits for %T", d.Next)
	}
}

func TestEvidenceThatIsGoneIsWarnedOf(t *testing.T) {
	state, facts := open(batch.Sending)
	state.Batch.Undo = &batch.Undo{Since: epoch, Unexplained: "an earlier revision"}
	if d := batch.Decide(state, facts, limits); len(d.Changes) != 1 || summary(*d.Changes[0]) != "applying "+remote.CodeEvidenceNotRead {
		t.Errorf("got %+v", d)
	}
}

func TestASlowLookDoesNotPutOffTheNext(t *testing.T) {
	for _, status := range []remote.Status{remote.Starting, remote.Healthy} {
		for took, want := range map[time.Duration]time.Duration{0: time.Second, 600 * time.Millisecond: 400 * time.Millisecond, 3 * time.Second: 200 * time.Millisecond} {
			state, facts := open(batch.Verifying)
			state.Batch.Since, state.Batch.Watch.SoakMillis, facts.Now = epoch.Add(-20*time.Second), 15_000, epoch.Add(took)
			facts.Health = &batch.Answer[remote.Health]{Value: remote.Health{Status: status}}
			if wait, _ := batch.Decide(state, facts, limits).Next.(batch.Wait); wait.Length != want {
				t.Errorf("status %v: a look of %s is followed by %s, want %s", status, took, wait.Length, want)
			}
		}
	}
}
