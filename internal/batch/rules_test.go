package batch_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A rule is one sentence of docs/health.md, played on the model with no faults.
type rule struct {
	// fates are those of the changes, which arrive together. Change N sets CN to its fate.
	fates string
	gate  func(*change.Gate)
	// before sets the scene, and meanwhile happens a second and a half after the first write.
	before, meanwhile func(*world)
	// ends has each change's state, with its error, its warnings, and whether it is applied.
	ends string
	// live is what the app ends with, and writes how many Amend made.
	live   string
	writes int
}

func alreadyHas(name, value string) func(*world) {
	return func(w *world) {
		w.app.template = w.app.with(name, value)
		w.app.revisions[0].template = w.app.template
	}
}

func outsiderSets(name, value string) func(*world) {
	return func(w *world) { w.app.begin(w.app.with(name, value), w.now, 0) }
}

func cancels(n int) func(*world) {
	return func(w *world) { must(w.changes[n-1].Take(change.Decision{Action: change.Cancel, By: change.System})) }
}

func arrives(urgent bool) func(*world) {
	return func(w *world) {
		c := w.newChange("ok")
		c.Urgent = urgent
		w.accept(c)
	}
}

func stumblesWhileScarce(lateBy time.Duration) func(*world) {
	return func(w *world) {
		w.scarce, w.app.stumbles = true, true
		w.agenda = []happening{{epoch.Add(time.Second / 4), func() { w.downUntil = w.now.Add(lateBy) }}}
	}
}

func soaks(seconds int) func(*change.Gate) {
	return func(g *change.Gate) { g.SoakGiven, g.SoakSeconds = true, seconds }
}

var rules = map[string]rule{
	"a change succeeds when its revision has become healthy and stayed so": {fates: "ok", ends: "succeeded applied", live: "C1=ok", writes: 1},
	"a revision that crashes is rolled back":                               {fates: "crash", ends: "rolled_back unhealthy", writes: 2},
	"one that is not healthy within the timeout is rolled back":            {fates: "hang", ends: "rolled_back health_timeout", writes: 2},
	"a container that restarts during the soak fails the gate":             {fates: "flap", ends: "rolled_back unhealthy", writes: 2},
	"a fault that shows after the soak is not caught": {fates: "flap", gate: func(g *change.Gate) { g.SoakGiven = true },
		ends: "succeeded applied", live: "C1=flap", writes: 1},
	"a restart before a late first look is not forgiven": {fates: "ok", gate: soaks(15), before: stumblesWhileScarce(10 * time.Second), ends: "rolled_back unhealthy", writes: 2},
	"one before a timely look is":                        {fates: "ok", gate: soaks(15), before: stumblesWhileScarce(0), ends: "succeeded restarts_seen applied", live: "C1=ok", writes: 1},
	"a failed operation is rolled back":                  {fates: "refuse", ends: "rolled_back operation_failed", writes: 2},
	"with the gate off, a change succeeds once it is read back": {fates: "crash", gate: func(g *change.Gate) { g.Enabled = false },
		ends: "succeeded applied", live: "C1=crash", writes: 1},
	"with the gate off, a failed operation is still rolled back": {fates: "refuse", gate: func(g *change.Gate) { g.Enabled = false },
		ends: "rolled_back operation_failed", writes: 2},
	"with rollback off, a failed change stays, and shares no write": {fates: "ok crash", gate: func(g *change.Gate) { g.Rollback = false },
		ends: "succeeded applied, failed unhealthy applied", live: "C1=ok C2=crash", writes: 2},
	"what runs nothing succeeds with a warning": {fates: "crash", before: func(w *world) { w.app.stopped = true },
		ends: "succeeded health_not_observed applied", live: "C1=crash", writes: 1},
	"a change with nothing to write succeeds if the workload is healthy": {fates: "ok", before: alreadyHas("C1", "ok"), ends: "succeeded applied", live: "C1=ok"},
	"and fails if it is not": {fates: "crash", before: alreadyHas("C1", "crash"), ends: "failed unhealthy applied", live: "C1=crash"},
	"a workload that was already unhealthy keeps the edit": {fates: "ok", before: alreadyHas("OLD", "crash"),
		ends: "failed unhealthy applied", live: "OLD=crash C1=ok", writes: 1},
	"after an outside deploy, the change is judged by the new revision": {fates: "ok", meanwhile: outsiderSets("OUT", "1"),
		ends: "succeeded applied", live: "C1=ok OUT=1", writes: 1},
	"if that has replaced its edit, it fails":      {fates: "ok", meanwhile: outsiderSets("C1", "theirs"), ends: "failed overwritten", live: "C1=theirs", writes: 1},
	"a rollback leaves what someone set meanwhile": {fates: "hang", meanwhile: outsiderSets("OUT", "1"), ends: "rolled_back health_timeout", live: "OUT=1", writes: 2},
	"a rollback whose restored revision fails too is incomplete": {fates: "hang", meanwhile: outsiderSets("OUT", "crash"),
		ends: "failed rollback_incomplete", live: "OUT=crash", writes: 2},
	"an edit that came up is kept when a later deploy does not": {fates: "ok", meanwhile: outsiderSets("OUT", "crash"),
		ends: "failed later_deploy_unhealthy applied", live: "C1=ok OUT=crash", writes: 1},
	"if that restarts, the edit is undone, and put back when the restarts go on": {fates: "ok", meanwhile: outsiderSets("OUT", "flap"),
		ends: "failed unhealthy applied", live: "OUT=flap C1=ok", writes: 3},
	"and is rolled back when they stop":                        {fates: "flap", meanwhile: outsiderSets("OUT", "1"), ends: "rolled_back unhealthy", live: "OUT=1", writes: 2},
	"a workload that is only starting is not taken for broken": {fates: "crash", before: func(w *world) { w.app.startCold(w.now) }, ends: "rolled_back unhealthy", writes: 2},
	"nor is one with a failed replica among sound ones":        {fates: "crash", before: func(w *world) { w.app.latest().leftover = true }, ends: "rolled_back unhealthy", writes: 2},
	"scaling that never ends is said, and not held against the edit": {fates: "ok", before: func(w *world) { w.app.scalingEnds = epoch.Add(time.Hour) },
		ends: "succeeded still_scaling applied", live: "C1=ok", writes: 1},
	"an app that sleeps through the soak is not observed": {fates: "crash", before: func(w *world) { w.app.asleep = true },
		ends: "succeeded health_not_observed applied", live: "C1=crash", writes: 1},
	"one that never came up is not cleared by going to sleep": {fates: "hang", meanwhile: func(w *world) {
		w.agenda = []happening{{epoch.Add(29 * time.Second), func() { w.app.asleep = true }}}
	}, ends: "rolled_back unhealthy health_not_observed", writes: 2},
	"a clean-up that keeps failing is a warning": {fates: "crash", before: func(w *world) {
		w.app.cleanups, w.app.cleanupFailure = []remote.CleanupKind{remote.ReleaseFields}, errLost
	}, ends: "rolled_back unhealthy fields_not_released", writes: 2},
	"an outage of Amend's undoes nothing": {fates: "ok", meanwhile: func(w *world) { w.goDown(); w.faults = 300 }, ends: "succeeded applied", live: "C1=ok", writes: 1},
	"a soaking change shares an urgent write": {fates: "ok", gate: soaks(600), meanwhile: arrives(true),
		ends: "succeeded applied, succeeded applied", live: "C1=ok C2=ok", writes: 2},
	"if that fails, each is tried alone, the urgent one first": {fates: "flap", meanwhile: arrives(true),
		ends: "rolled_back unhealthy, succeeded applied", live: "C2=ok", writes: 6},
	"one that is not yet healthy is undone and queued behind it": {fates: "hang", meanwhile: arrives(true),
		ends: "rolled_back health_timeout, succeeded applied", live: "C2=ok", writes: 5},
	"a change that writes nothing holds up no other": {fates: "ok", gate: soaks(7200), before: alreadyHas("C1", "ok"), meanwhile: arrives(false),
		ends: "succeeded soak_cut applied, succeeded applied", live: "C1=ok C2=ok", writes: 1},
	"changes that arrive together share a write": {fates: "ok ok", ends: "succeeded applied, succeeded applied", live: "C1=ok C2=ok", writes: 1},
	"a shared write that fails is undone and tried in halves": {fates: "ok crash ok",
		ends: "succeeded applied, rolled_back unhealthy, succeeded applied", live: "C1=ok C3=ok", writes: 8},
	"a cancelled change is rolled back without waiting, and the others are applied again": {fates: "hang ok", meanwhile: cancels(1),
		ends: "cancelled cancelled, succeeded applied", live: "C2=ok", writes: 3},
}

func TestTheRulesOfHealthAndRollback(t *testing.T) {
	for name, r := range rules {
		t.Run(name, func(t *testing.T) {
			w := r.play()
			var ends []string
			for _, c := range w.changes {
				ends = append(ends, summary(c.Change))
			}
			if got, live := strings.Join(ends, ", "), strings.TrimSpace(w.app.String()); got != r.ends || live != r.live || w.writes != r.writes || w.broken != nil {
				t.Errorf("it ended %q with [%s] after %d writes:\n%s", got, live, w.writes, strings.Join(w.trace, "\n"))
			}
		})
	}
}

func TestOneBadChangeAmong32CostsAtMost17WritesWhereverItIs(t *testing.T) {
	most := 0
	for bad := range 32 {
		w := rule{fates: strings.Repeat("ok ", bad) + "crash" + strings.Repeat(" ok", 31-bad)}.play()
		if most = max(most, w.writes); len(w.app.env) != 31 || w.changes[bad].State != change.RolledBack {
			t.Errorf("at %d it is %s, and the app has [%s]", bad, w.changes[bad].State, w.app.template)
		}
	}
	if most != 17 {
		t.Errorf("the worst case took %d writes", most)
	}
}

func (r rule) play() *world {
	w := &world{Rand: rand.New(rand.NewPCG(1, 0)), now: epoch, tracing: true, app: newApp(template{}), sinceBlip: map[string]int{}}
	w.app.operationTime, w.app.readyTime = time.Second/2, time.Second/2
	w.unsound = strings.Contains(r.live, "crash") || strings.Contains(r.live, "flap") || strings.Contains(r.ends, "check_recovered") || strings.Contains(r.ends, check.CodeFailingBefore)
	if r.before != nil {
		r.before(w)
	}
	for fate := range strings.FieldsSeq(r.fates) {
		c := w.newChange(fate)
		if r.gate != nil {
			r.gate(&c.Gate)
		}
		w.accept(c)
	}
	if r.meanwhile != nil {
		w.agenda = []happening{{epoch.Add(1700 * time.Millisecond), func() { r.meanwhile(w) }}}
	}
	w.run()
	return w
}

func summary(c change.Change) string {
	words := []string{string(c.State)}
	if c.Error != nil {
		words = append(words, c.Error.Code)
	}
	for _, warning := range c.Warnings {
		words = append(words, warning.Code)
	}
	if c.Applied {
		words = append(words, "applied")
	}
	return strings.Join(words, " ")
}

func TestAConflictWithAnEditThatWasThenLostIsWorkedOutAgain(t *testing.T) {
	w := rule{before: func(w *world) {
		guarded := set("C1", "mine")
		guarded.Expect = &workload.Expect{}
		for _, ops := range [][]workload.Operation{nil, {guarded}, nil} {
			c := w.newChange("ok")
			c.Operations, c.shared = append(c.Operations, ops...), guarded
			w.accept(c)
		}
	}, meanwhile: func(w *world) {
		w.app.begin(template{}.with("C3", "ok"), w.now, 0)
	}}.play()
	if got := summary(w.changes[1].Change); got != "succeeded applied" {
		t.Errorf("it ended %q:\n%s", got, strings.Join(w.trace, "\n"))
	}
}
