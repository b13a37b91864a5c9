package batch_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A request tells of the moment, and a metric of the whole of its window.
var (
	request = check.Check{Name: "request", HTTP: &check.HTTP{}, Interval: time.Second}.WithDefaults()
	metric  = check.Check{Name: "metric", Prometheus: &check.Prometheus{}, Interval: 2 * time.Second, Window: 12 * time.Second}.WithDefaults()
)

// metricDelay is how long a request takes to be counted.
const metricDelay = 4 * time.Second

// ask reads the checks. Where there are blips, at most one of any five readings is one.
func (k *worker) ask(a batch.Ask) *batch.Answer[map[string]check.Reading] {
	k.pass(k.upTo(pick(k.world, 50*time.Millisecond, 50*time.Millisecond, 3*time.Second)))
	readings := map[string]check.Reading{}
	for _, c := range a.Checks {
		outcome := check.Passed
		if k.app.errs(k.now, c.Window) || c.Window == 0 && !k.now.Before(k.outage[0]) && k.now.Before(k.outage[1]) {
			outcome = check.Failed
		}
		if k.sinceBlip[c.Name]++; k.blips && k.sinceBlip[c.Name] > 5 && k.chance(50) {
			outcome, k.sinceBlip[c.Name] = check.Failed, 0
		}
		if k.noData && c.Window > 0 {
			outcome = check.NoData
		}
		readings[c.Name] = check.Reading{Outcome: outcome, Detail: string(outcome)}
	}
	k.note("the checks say %v", readings)
	return &batch.Answer[map[string]check.Reading]{Value: readings, At: k.now}
}

// errs reports whether customers get errors now or, with a window, have been counted getting some in that.
func (a *app) errs(now time.Time, window time.Duration) bool {
	if window == 0 {
		return a.serving(now).has("err")
	}
	for back := metricDelay; back <= window; back += 100 * time.Millisecond {
		if a.serving(now.Add(-back)).has("err") {
			return true
		}
	}
	return false
}

func (a *app) serving(at time.Time) *revision {
	for i, r := range slices.Backward(a.revisions) {
		if !r.serves.After(at) {
			return &a.revisions[i]
		}
	}
	return &a.revisions[0]
}

func checked(checks ...check.Check) func(*world) {
	return func(w *world) { w.checks = checks }
}

func all(steps ...func(*world)) func(*world) {
	return func(w *world) {
		for _, step := range steps {
			step(w)
		}
	}
}

func withoutData(noData string) func(*world) {
	return func(w *world) {
		w.checks, w.noData, w.unsound = []check.Check{metric}, true, true
		w.checks[0].NoData = noData
	}
}

func init() {
	maps.Copy(rules, map[string]rule{
		"without a check, a value that only breaks the answers succeeds": {fates: "err", ends: "succeeded applied", live: "C1=err", writes: 1},
		"a request that keeps failing rolls it back":                     {fates: "err", before: checked(request), ends: "rolled_back check_failed", writes: 2},
		"so does a metric, although the soak is over before it shows":    {fates: "err", before: checked(metric), ends: "rolled_back check_failed", writes: 2},
		"a blip does not": {fates: "ok", gate: soaks(60), before: all(checked(request, metric), func(w *world) { w.blips = true }),
			ends: "succeeded applied", live: "C1=ok", writes: 1},
		"a check that was failing before is said, and does not count": {fates: "ok", before: all(checked(request), alreadyHas("OLD", "err")),
			ends: "succeeded check_failing_before applied", live: "OLD=err C1=ok", writes: 1},
		"a blip before the write excuses nothing": {fates: "err", ends: "rolled_back check_failed", writes: 2,
			before: all(checked(check.Check{Name: "slow", HTTP: &check.HTTP{}, Interval: 10 * time.Second}.WithDefaults()), errsBetween(0, 9*time.Second))},
		"a change that mends it says so": {fates: "ok", before: all(checked(request), alreadyHas("C1", "err")),
			ends: "succeeded check_recovered applied", live: "C1=ok", writes: 1},
		"no data is a warning":                        {fates: "ok", before: withoutData(check.Warn), ends: "succeeded check_no_data applied", live: "C1=ok", writes: 1},
		"or a failure, if the operator has chosen so": {fates: "ok", before: withoutData(check.Fail), ends: "rolled_back check_failed", writes: 2},
		"a soak under the default cuts a check short, and says so": {fates: "err", gate: soaks(0), before: checked(metric),
			ends: "succeeded check_no_data applied", live: "C1=err", writes: 1},
		"one that is not under it does not": {fates: "err", gate: soaks(3), before: checked(metric), ends: "rolled_back check_failed", writes: 2},
		"what a metric still shows of a rolled-back write excuses none of its halves": {fates: "err ok", before: checked(metric),
			ends: "rolled_back check_failed, succeeded applied", live: "C2=ok", writes: 5},
		"nothing is asked of what is stopped": {fates: "err", before: all(checked(request), func(w *world) { w.app.stopped = true }),
			ends: "succeeded health_not_observed check_no_data applied", live: "C1=err", writes: 1},
		"if a later deploy is what fails a check, the edit is undone and made again": {fates: "ok", before: checked(request), meanwhile: outsiderSets("OUT", "err"),
			ends: "succeeded check_failing_before applied", live: "OUT=err C1=ok", writes: 3},
	})
}

func TestARollbackSaysWhenTheCheckFailsWithoutTheChangeToo(t *testing.T) {
	w := rule{fates: "ok", before: func(w *world) {
		w.checks, w.unsound = []check.Check{request}, true
		w.agenda = []happening{{epoch.Add(700 * time.Millisecond), func() { // as when a database goes down
			w.app.template = w.app.with("DOWN", "err")
			for i := range w.app.revisions {
				w.app.revisions[i].template = w.app.revisions[i].with("DOWN", "err")
			}
		}}}
	}}.play()
	if got := summary(w.changes[0].Change); got != "rolled_back check_failed check_still_failing" {
		t.Errorf("it ended %q:\n%s", got, strings.Join(w.trace, "\n"))
	}
}

func TestWhatWasUndoneUnwatchedExcusesNoLaterChange(t *testing.T) {
	w := rule{fates: "err", before: func(w *world) {
		w.checks, w.app.readyTime = []check.Check{metric}, 8*time.Second
		w.agenda = []happening{
			{epoch.Add(1700 * time.Millisecond), func() { arrives(true)(w) }},
			{epoch.Add(2500 * time.Millisecond), func() { w.paused = true }},
			{epoch.Add(16 * time.Second), func() { w.paused = false }},
		}
	}}.play()
	if got := summary(w.changes[1].Change); got != "succeeded applied" {
		t.Errorf("it ended %q:\n%s", got, strings.Join(w.trace, "\n"))
	}
}

func TestAnUrgentChangeKeepsTheExcuseOfTheOneThatMadeWay(t *testing.T) {
	w := rule{fates: "ok", before: func(w *world) {
		w.checks, w.app.readyTime, w.unsound = []check.Check{metric}, 8*time.Second, true
		alreadyHas("OLD", "err")(w)
		w.agenda = []happening{
			{epoch.Add(6 * time.Second), func() { arrives(true)(w) }},
			{epoch.Add(6800 * time.Millisecond), func() { w.paused = true }},
			{epoch.Add(25 * time.Second), func() { w.paused = false }},
		}
	}}.play()
	if got := summary(w.changes[1].Change); got != "succeeded check_failing_before applied" {
		t.Errorf("it ended %q:\n%s", got, strings.Join(w.trace, "\n"))
	}
}

func TestWhatWasUndoneMayStillAnswerForARevisionThatSleeps(t *testing.T) {
	for ago, blamed := range map[time.Duration]bool{5 * time.Second: false, time.Minute: true} {
		state, facts := open(batch.Verifying)
		state.UndoneAt, state.Batch.Watch.SoakMillis, facts.Checks = epoch.Add(-ago), 15_000, []check.Check{request}
		facts.Health = &batch.Answer[remote.Health]{Value: remote.Health{Status: remote.Asleep}}
		facts.Gathered = &batch.Answer[[]workload.Warning]{}
		for i := 0; i < 5 && !state.Undoing(); i++ {
			facts.Now = facts.Now.Add(request.Interval)
			facts.Readings = &batch.Answer[map[string]check.Reading]{Value: map[string]check.Reading{request.Name: {Outcome: check.Failed}}, At: facts.Now}
			state = batch.Decide(state, facts, limits).State
		}
		if state.Undoing() != blamed {
			t.Errorf("%s after a rollback, the change is blamed: %t", ago, !blamed)
		}
	}
}

// checkExcuse holds a change that a check has excused to what the app really did.
func (k *worker) checkExcuse(end *change.Change) {
	if ending := summary(*end); !k.unsound && (strings.Contains(ending, check.CodeFailingBefore) || strings.Contains(ending, "check_recovered")) {
		k.breaks("%s was excused on a sound app", end.ID)
	}
}

// errsBetween has the app's answers fail for a while, whatever its values.
func errsBetween(from, to time.Duration) func(*world) {
	return func(w *world) { w.outage, w.unsound = [2]time.Time{epoch.Add(from), epoch.Add(to)}, true }
}

func TestACheckThatHasPassedGoesOnWhileAnotherIsAwaited(t *testing.T) {
	long := check.Check{Name: "long", Prometheus: &check.Prometheus{}, Window: time.Minute}.WithDefaults()
	w := rule{fates: "ok", before: all(checked(request, long), errsBetween(30*time.Second, time.Hour))}.play()
	if got := summary(w.changes[0].Change); got != "rolled_back check_failed check_still_failing" {
		t.Errorf("it ended %q:\n%s", got, strings.Join(w.trace, "\n"))
	}
}
