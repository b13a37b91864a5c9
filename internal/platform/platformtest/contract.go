// Package platformtest is the contract that every adapter must meet.
package platformtest

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/workload"
)

// A Harness is an adapter with a real or simulated platform behind it.
type Harness struct {
	Platform platform.Platform
	// Create makes a healthy workload and returns its reference. Its container
	// "app" has D=1, A=1 and D=2, and a liveness probe with periodSeconds 30. It
	// also has an init container "init". A template with FATE=crash must crash.
	Create func(t *testing.T, name string) string
}

// Run holds an adapter to the contract.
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

func (s subject) read() (live platform.Live) {
	servertest.Until(s, "a settled read", func() bool {
		var err error
		if live, err = s.Read(s.Context(), s.ref); err != nil {
			s.Fatal(err)
		}
		return !live.State().Busy
	})
	return live
}

// write does as the engine does, and returns the edits that it made.
func (s subject) write(ops ...workload.Operation) (edits []workload.Edit) {
	var progress platform.Progress
	servertest.Until(s, "the write to be taken", func() bool {
		live := s.read()
		trial, refusal := platform.Try(live, live.State().Workload, ops, platform.Recall{})
		if refusal != nil {
			s.Fatal(refusal)
		}
		var err error
		progress, err = live.Write(s.Context(), trial.Workload, time.Now().Add(time.Minute))
		if err != nil && !platform.AsError(err).Retryable() {
			s.Fatal(err)
		}
		edits = trial.Edits
		return err == nil
	})
	servertest.Until(s, "the operation", func() bool {
		if !progress.Done {
			progress, _ = s.Poll(s.Context(), progress.Operation)
		}
		return progress.Done
	})
	return edits
}

func (s subject) becomes(want platform.Status) (health platform.Health) {
	servertest.Until(s, "the expected health", func() bool {
		health, _ = s.read().Health(s.Context(), true)
		return health.Status == want
	})
	return health
}

func (s subject) discovery() {
	target, err := s.Resolve(s.ref)
	if err != nil || !s.Owns(s.ref) || s.Owns("shop") || s.read().State().Target.Key != target.Key {
		s.Fatalf("it resolves to %+v, %v", target, err)
	}
	if !slices.ContainsFunc(s.Discover(s.Context()), func(area platform.Area) bool {
		return area.Err == nil && strings.HasPrefix(target.Key, area.KeyPrefix) && slices.Contains(area.Targets, target)
	}) {
		s.Error("it was not discovered")
	}
	if _, err := s.Read(s.Context(), s.ref+"-absent"); err == nil || platform.AsError(err).Code != platform.CodeNotFound {
		s.Errorf("an absent one gave %v", err)
	}
	if _, err := s.Resolve(s.ref + "/../other"); err == nil {
		s.Error("a path that climbs was taken")
	}
}

func (s subject) writes() {
	before := s.read().State()
	timeout := workload.Operation{Key: workload.Key{Kind: workload.KindProbe, Name: workload.Liveness},
		Set: &workload.Setting{Name: workload.Liveness, Probe: &workload.Probe{TimeoutSeconds: new(int32(5))}}}
	edits := s.write(workload.Operation{Key: workload.Key{Kind: workload.KindEnv, Name: "A"}}, set("", "EMPTY", ""), set("init", "I", "1"), timeout)
	after := s.read().State()
	diff := workload.Diff(before.Workload, after.Workload)
	if len(diff) != 4 || len(edits) != 4 || slices.ContainsFunc(edits, func(e workload.Edit) bool { return !after.Workload.Holds(e) }) {
		s.Errorf("the write made %+v", diff)
	}
	if app := after.Workload.Container("app"); len(app.Env) != 3 || *app.Probes[0].Probe.PeriodSeconds != 30 {
		s.Errorf("the duplicate or the timing is gone from %+v", app)
	}
	if after.Version == before.Version || after.Revision == before.Revision {
		s.Errorf("%s and %s have not moved", after.Version, after.Revision)
	}
	s.write(workload.Invert(edits)...)
	if restored := s.read().State().Workload; !restored.Identical(before.Workload) {
		s.Errorf("the inverse gave %+v", restored)
	}
}

func (s subject) staleWrites() {
	stale := s.read()
	trial, _ := platform.Try(stale, stale.State().Workload, []workload.Operation{set("", "STALE", "1")}, platform.Recall{})
	refused := func(notAfter time.Time) {
		if _, err := stale.Write(s.Context(), trial.Workload, notAfter); err == nil || platform.AsError(err).Class != platform.Transient {
			s.Errorf("got %v", err)
		}
	}
	refused(time.Now().Add(-time.Millisecond))
	s.write(set("", "THEIRS", "1"))
	refused(time.Now().Add(time.Minute))
	if now := s.read().State().Workload; now.Holds(trial.Edits[0]) {
		s.Error("it landed")
	}
}

func (s subject) health() {
	s.becomes(platform.Healthy)
	edits := s.write(set("", "FATE", "crash"))
	if health := s.becomes(platform.Unhealthy); !strings.Contains(strings.ToLower(health.Detail), "crash") {
		s.Errorf("%q does not give the reason", health.Detail)
	}
	s.write(workload.Invert(edits)...)
	s.becomes(platform.Healthy)
}
