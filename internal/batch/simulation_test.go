package batch_test

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the simulation's first run")
	runs      = flag.Uint64("runs", 3000, "how many runs to simulate")
)

func TestThePromisesHoldInEverySimulatedRun(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // almost nothing stays live, so the default spends half the time collecting
	var next, failed, changes atomic.Uint64
	var workers sync.WaitGroup
	began := time.Now()
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for n := next.Add(1) - 1; n < *runs; n = next.Add(1) - 1 {
				w := newWorld(*firstSeed + n)
				w.run()
				if changes.Add(uint64(len(w.changes))); len(w.broken) > 0 && failed.Add(1) == 1 {
					again := newWorld(*firstSeed + n)
					again.tracing = true
					again.run()
					t.Errorf("with -seed %d -runs 1: %s\n%s", *firstSeed+n, w.broken[0], strings.Join(again.trace, "\n"))
				} else if len(w.broken) > 0 && failed.Load() <= 20 {
					t.Errorf("with -seed %d -runs 1: %s", *firstSeed+n, w.broken[0])
				}
			}
		})
	}
	workers.Wait()
	t.Logf("%d of %d runs failed. They had %d changes, and took %s", failed.Load(), *runs, changes.Load(), time.Since(began).Round(time.Millisecond))
}

// These are too rare for the default seeds.
func TestThePromisesHoldInRareRuns(t *testing.T) {
	for seed, what := range map[uint64]string{
		95154:  "a list of secrets is ahead of its read, and hides an unanswered write",
		123254: "the platform goes back from the rollback, to a revision with the edit",
		33719:  "the platform has picked out the failing change, over one that was set aside",
		287039: "a stale read and a skewed clock hide a deployment",
		80442:  "all that is left of two changes is a variable that one added and the other removed",
		134108: "a rollback runs out of time with only a failed operation left to clear",
		218330: "a rollback's second write is refused, and so makes no revision",
		391509: "a pause holds up the end of a change whose check has blips",
		12446:  "an outsider wipes a change that was set aside, after the platform went back from a later one",
		224170: "a metric tells of an edit that an outsider has replaced",
		248419: "a key is overwritten while its readers' restarts are queued",
		281309: "a change that was set aside is cancelled, under one that found its edit to be so",
		348508: "a second read is older than the first, and an outsider has made a part of the edit",
		397277: "the platform goes back from a later write than the one that was set aside",
		46061:  "the platform undoes the later of two changes to one variable, during the rollback of both",
	} {
		w := newWorld(seed)
		if w.run(); len(w.broken) > 0 {
			t.Errorf("when %s: %s", what, w.broken[0])
		}
	}
}

func BenchmarkASimulatedRun(b *testing.B) {
	for seed := uint64(1); b.Loop(); seed++ {
		newWorld(seed).run()
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "runs/s")
}

func (w *world) breaks(format string, args ...any) {
	w.note("BROKEN: "+format, args...)
	w.broken = append(w.broken, fmt.Sprintf(format, args...))
}

// checkWrite holds a write of Amend's to the template that it replaces.
func (k *worker) checkWrite(next template) {
	was := k.app.template
	named := map[string]bool{}
	for _, c := range k.changes {
		if c.State.Running() {
			named[c.own], named[c.shared.Key.Name] = true, true
		}
		if c.State == change.Queued && slices.ContainsFunc(k.changes[c.Seq:], func(later *tracked) bool { return later.State.Running() && !later.Urgent }) {
			k.breaks("%s was overtaken", c.ID)
		}
	}
	k.checkApprovals(was, next)
	k.checkTimedWrite(was, next)
	unnamed := func(t template) template {
		t.env = slices.DeleteFunc(slices.Clone(t.env), func(v workload.Setting) bool { return named[v.Name] && v.Name != "BASE" })
		return t
	}
	if was, next := unnamed(was), unnamed(next); (!was.only(false).same(next.only(false)) || !was.only(true).same(next.only(true))) && !k.raced {
		k.breaks("a write moved what nobody named: [%s] became [%s]", was, next)
	}
}

// checkApprovals holds a write to what approvers were shown. Another change of the same write may have put that in place.
func (k *worker) checkApprovals(was, next template) {
	for _, c := range k.changes {
		key := c.shared.Key.Name
		if c.shown == nil || c.State != change.Applying || c.Error != nil || k.state.Undoing() || k.raced ||
			slices.ContainsFunc(k.changes, func(other *tracked) bool { return other != c && other.State.Running() && other.shared.Key.Name == key }) {
			continue
		}
		old, _ := was.value(key)
		written, _ := next.value(key)
		if shown, _ := c.shown.value(key); written != old && old != shown {
			k.breaks("%s replaced %s=%q, and its approvers were shown %q", c.ID, key, old, shown)
		}
	}
}

// checkMove holds a change's next state to the platform as it really is.
func (k *worker) checkMove(c *tracked, next *change.Change) {
	if k.note("%s is %s, applied %t, %+v", c.ID, next.State, next.Applied, next.Error); c.State.Done() {
		k.breaks("%s ended twice", c.ID)
	}
	if k.checkTimedMove(c, next); next.State == change.Applying {
		k.turns++
		c.turn, c.cameUp = k.turns, false
	} else if next.State == change.Queued {
		c.deployments, c.retreated = 0, false
	}
	if !next.State.Done() || c.alreadySo {
		return
	}
	own, _ := k.app.value(c.own)
	live := own == c.fate
	value, shared := k.app.value(c.shared.Key.Name)
	removalStands := (k.wiped > 0 || k.app.inPlace) && !shared && slices.ContainsFunc(k.changes, func(other *tracked) bool { // an outside deploy has left that part of it, or only that was written
		return other.shared.Set == nil && other.shared.Key == c.shared.Key
	})
	wipedSinceRead := k.snapshot != nil && k.wiped > k.snapshot.version
	revived := c.cameBack(next) || k.app.goesBack && wipedSinceRead
	if !next.Applied && live && !revived || next.Applied && !live && value != c.own && !wipedSinceRead && !removalStands {
		k.breaks("%s says that applied is %t, and the app has [%s]", c.ID, next.Applied, k.app.template)
	}
	k.checkVerdict(c, next, live)
	k.checkRunning(c, next)
	k.checkExcuse(next)
	k.checkRetreat(c, next)
}

// cameBack reports whether a change's value is live again through none of its own doing.
func (c *tracked) cameBack(end *change.Change) bool {
	return c.relisted || c.revived && end.State == change.Conflict
}

// checkVerdict holds a change's end to what its value really does.
func (k *worker) checkVerdict(c *tracked, end *change.Change, live bool) {
	if c.fate != "ok" && live {
		k.checkBadValue(c, end)
	} else if c.fate == "ok" && (!k.scarce || !k.app.stumbles) && (end.State == change.RolledBack || end.Error != nil && end.Error.Code == change.CodeRollbackIncomplete) {
		k.checkUndone(c)
	}
}

// checkBadValue holds the end of a change whose bad value is live to what could be known of it.
func (k *worker) checkBadValue(c *tracked, end *change.Change) {
	switch ending := summary(*end); {
	case strings.Contains(ending, remote.CodeNotObserved) || strings.Contains(ending, remote.CodeSoakInterrupted):
		k.unsound = true
	case c.fate == "err" && (k.checks == nil || strings.Contains(ending, check.CodeFailingBefore) && k.unsound):
	case c.fate == "err" && c.revived && len(end.Edits) == 0 && strings.Contains(ending, check.CodeNoData): // it wrote nothing, and says that nothing is proved
	case c.Gate.Shortens(limits.Soak) && (k.app.inPlace || c.fate == "err"):
	case end.State == change.Succeeded && c.Gate.Enabled && (!c.Gate.SoakGiven || c.Gate.SoakSeconds > 0):
		k.breaks("the bad %s has succeeded", c.ID)
	case !k.unsound:
		k.breaks("the bad %s is left on a sound app", c.ID)
	}
}

// checkUndone looks for something that a good change, which has ended undone, could not be told from.
func (k *worker) checkUndone(c *tracked) {
	suspect := slices.ContainsFunc(k.changes, func(c *tracked) bool { return c.fate != "ok" || c.CancelledBy != "" })
	if !k.unsound {
		k.breaks("the good %s has ended undone", c.ID)
	} else if c.cameUp && !k.noData && k.wiped == 0 && !k.app.has("flap") && !suspect {
		k.breaks("the good %s came up, and has been undone for what came after it", c.ID)
	}
}

// checkEnd folds the changes that were applied, in order, and compares that with the app.
func (w *world) checkEnd() {
	want := map[string]string{}
	want["K0"], _ = w.app.revisions[0].value("K0")
	for _, c := range slices.SortedFunc(slices.Values(w.changes), func(a, b *tracked) int { return a.turn - b.turn }) {
		key := c.shared.Key.Name
		if (c.Urgent || c.Expires) && !slices.ContainsFunc(c.Edits, func(e workload.Edit) bool { return e.Key.Name == key }) {
			continue // it found that so, perhaps by a change that was still unproved
		} else if c.Applied && c.shared.Set != nil {
			want[key] = *c.shared.Set.Value
		} else if c.Applied {
			delete(want, key)
		}
	}
	for _, key := range []string{"K0", "K1"} {
		if got, _ := w.app.value(key); got != want[key] && w.wiped == 0 {
			w.breaks("in order, %s would be %q, and the app has [%s]", key, want[key], w.app.template)
		}
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
