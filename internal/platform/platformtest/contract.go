// Package platformtest is the contract that every adapter must meet.
package platformtest

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/workload"
)

// A Harness is an adapter with a real or simulated platform behind it.
type Harness struct {
	Platform platform.Platform
	// Create makes a healthy workload and returns its reference. Its container "app" has A=1. Where the platform
	// allows, that is between D=1 and D=2, and there are an init container "init" and a liveness probe with
	// periodSeconds 30. A template with FATE=crash must crash.
	Create func(t *testing.T, name string) string
}

// Run holds an adapter to the contract, as far as its description and its optional interfaces go.
func Run(t *testing.T, h Harness) {
	for name, test := range map[string]func(subject){
		"discovery finds it under its one key": subject.discovery,
		"a write changes only what was named":  subject.writes,
		"a stale or late write does not land":  subject.staleWrites,
		"health follows the newest revision":   subject.health,
	} {
		t.Run(name, func(t *testing.T) {
			test(subject{t, h.Platform, h.Create(t, strings.ReplaceAll(name, " ", "-")[:12]+"x")})
		})
	}
}

type subject struct {
	*testing.T
	platform.Platform
	ref string
}

func set(container, name, value string) workload.Operation {
	return workload.Operation{Key: workload.Key{Container: container, Kind: workload.KindEnv, Name: name}, Set: &workload.Setting{Name: name, Value: &value}}
}

func (s subject) read() (live platform.Snapshot) {
	servertest.Until(s, "a settled read", func() bool {
		var err error
		if live, err = s.Read(s.Context(), s.ref); err != nil {
			s.Fatal(err)
		}
		return !live.State().Busy
	})
	return live
}

func (s subject) plan(live platform.Snapshot, ops ...workload.Operation) remote.Plan {
	plan, refusal := remote.NewPlan(live, live.State().Workload, ops, remote.ReviewInput{}, workload.Edit.Changed)
	if refusal != nil {
		s.Fatal(refusal)
	}
	return plan
}

// send does as the engine does until a write is taken, and returns the edits that it made.
func (s subject) send(ops ...workload.Operation) (edits []workload.Edit, progress remote.Progress) {
	servertest.Until(s, "the write to be taken", func() bool {
		live := s.read()
		plan := s.plan(live, ops...)
		var err error
		if progress, err = live.Write(s.Context(), plan.Workload, time.Now().Add(time.Minute)); err != nil && !remote.AsError(err).Retryable() {
			s.Fatal(err)
		}
		edits = plan.Edits
		return err == nil
	})
	return edits, progress
}

func (s subject) await(progress remote.Progress) {
	poller, polls := s.Platform.(platform.Poller)
	if !polls && !progress.Done {
		s.Fatal("the write goes on, and cannot be polled")
	}
	servertest.Until(s, "the operation", func() bool {
		if !progress.Done {
			progress, _ = poller.Poll(s.Context(), progress.Operation)
		}
		return progress.Done
	})
}

func (s subject) write(ops ...workload.Operation) []workload.Edit {
	edits, progress := s.send(ops...)
	s.await(progress)
	return edits
}

func (s subject) becomes(want remote.Status) (health remote.Health) {
	servertest.Until(s, "the expected health", func() bool {
		health, _ = s.read().Health(s.Context(), remote.Look{Restarts: true})
		return health.Status == want
	})
	return health
}

func (s subject) discovery() {
	target, err := s.Resolve(s.ref)
	if err != nil || s.read().State().Target.Key != target.Key {
		s.Fatalf("it resolves to %+v, %v", target, err)
	}
	d := s.Describe()
	if whole, misspelt := d.Fits(strings.ToLower(target.Ref)); !whole || misspelt != nil || target.Platform != d.Name || d.Kinds[target.Kind] == "" ||
		!strings.HasPrefix(target.Key, d.KeyPrefix) || !strings.Contains(target.Ref, d.Place(target.Ref)) {
		s.Errorf("%+v does not fit its description", target)
	}
	areas, err := s.Areas(s.Context())
	discovered := false
	for _, area := range areas {
		err = errors.Join(err, area.List(s.Context(), func(page platform.Page) error {
			discovered = discovered || strings.HasPrefix(target.Key, area.KeyPrefix) && slices.Contains(page.Targets, target)
			return nil
		}))
	}
	if !discovered || err != nil {
		s.Errorf("discovered is %t, with %v", discovered, err)
	}
	if _, err := s.Read(s.Context(), s.ref+"-absent"); err == nil || remote.AsError(err).Code != remote.CodeNotFound {
		s.Errorf("an absent one gave %v", err)
	}
	for _, ref := range []string{s.ref + "/../other", "shop", strings.TrimPrefix(s.ref, d.KeyPrefix)} {
		if _, err := s.Resolve(ref); err == nil {
			s.Errorf("%q was taken", ref)
		}
	}
}

func (s subject) writes() {
	live := s.read()
	before := live.State()
	ops := []workload.Operation{{Key: workload.Key{Kind: workload.KindEnv, Name: "A"}}, set("", "EMPTY", "")}
	if before.Workload.Container("init") != nil {
		ops = append(ops, set("init", "I", "1"))
	}
	hasProbes := len(s.Describe().ProbeHandlers) > 0 && !before.Workload.IsSite
	if before.Workload.IsSite {
		ops = append(ops, workload.Operation{Key: workload.Key{Kind: workload.KindProbe, Name: workload.Readiness}, Set: workload.HealthPath("/healthz")})
	} else if hasProbes {
		ops = append(ops, workload.Operation{Key: workload.Key{Kind: workload.KindProbe, Name: workload.Liveness},
			Set: &workload.Setting{Name: workload.Liveness, Probe: &workload.Probe{TimeoutSeconds: new(int32(5))}}})
	}
	if runner, ok := live.(platform.DryRunner); ok {
		if _, err := runner.DryRun(s.Context(), s.plan(live, ops...).Workload); err != nil && !remote.AsError(err).Retryable() || s.read().State().Version != before.Version {
			s.Errorf("a dry run wrote, or gave %v", err)
		}
	}
	edits := s.write(ops...)
	after := s.read().State()
	diff := workload.Diff(before.Workload, after.Workload)
	if len(diff) != len(ops) || len(edits) != len(ops) || slices.ContainsFunc(edits, func(e workload.Edit) bool { return !after.Workload.Holds(e) }) {
		s.Errorf("the write made %+v", diff)
	}
	if app := after.Workload.Container("app"); len(app.Env) != len(before.Workload.Container("app").Env) || hasProbes && *app.Probes[0].Probe.PeriodSeconds != 30 {
		s.Errorf("the duplicate or the timing is gone from %+v", app)
	}
	if _, cleans := live.(platform.Cleaner); len(after.Cleanups) > 0 && !cleans {
		s.Error("it lists clean-ups, and cannot do them")
	}
	if after.Version == before.Version || before.Revision != "" && after.Revision == before.Revision {
		s.Errorf("%s and %s have not moved", after.Version, after.Revision)
	}
	s.write(workload.Invert(edits)...)
	if restored := s.read().State().Workload; !restored.Identical(before.Workload) {
		s.Errorf("the inverse gave %+v", restored)
	}
}

func (s subject) staleWrites() {
	stale := s.read()
	trial := s.plan(stale, set("", "STALE", "1"))
	refused := func(notAfter time.Time) {
		if _, err := stale.Write(s.Context(), trial.Workload, notAfter); err == nil || remote.AsError(err).Class != remote.Transient {
			s.Errorf("got %v", err)
		}
	}
	refused(time.Now().Add(-time.Millisecond))
	_, theirs := s.send(set("", "THEIRS", "1"))
	refused(time.Now().Add(time.Minute))
	if s.await(theirs); s.Describe().Guard != remote.OneAtATime {
		refused(time.Now().Add(time.Minute))
	}
	if now := s.read().State().Workload; now.Holds(trial.Edits[0]) {
		s.Error("it landed")
	}
}

func (s subject) health() {
	s.becomes(remote.Healthy)
	edits := s.write(set("", "FATE", "crash"))
	if s.read().State().InPlace { // only its answers tell, and whether those last is for the gate to judge
		servertest.Until(s, "an error", func() bool { return s.becomes(remote.Degraded).Erring })
	} else if health := s.becomes(remote.Unhealthy); !strings.Contains(strings.ToLower(health.Detail), "crash") {
		s.Errorf("%q does not give the reason", health.Detail)
	}
	s.write(workload.Invert(edits)...)
	s.becomes(remote.Healthy)
}
