package batch_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/workload"
)

var limits = batch.Limits{WriteTimeout: 25 * time.Minute, Soak: 3 * time.Second, MaxProbeSoak: 10 * time.Minute, RollbackGrace: time.Minute}

// A world is one run of the simulation: an app, the people who change it, and Amend's database. All of it follows from the seed.
type world struct {
	*rand.Rand
	now time.Time
	app app
	// agenda is what others will do, in order of time.
	agenda []happening
	// faults is how many of a thousand calls go wrong, and crashes how many of a thousand steps a worker dies at, until calm.
	faults, crashes int
	calm            time.Time
	scarce          bool

	state   batch.State
	changes []*tracked
	paused  bool
	due     time.Time

	// wiped is the version that an outside deploy made when it last dropped the variables that callers had set.
	wiped   int
	writes  int
	tracing bool
	trace   []string
	broken  []string
}

type happening struct {
	at time.Time
	do func()
}

// A tracked change is one in the database, with what the model knows of it. It signs itself
// with a variable of its own, whose value is its fate, and contends with others for a shared one.
type tracked struct {
	change.Change
	own, fate string
	shared    workload.Operation
	alreadySo bool
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), now: epoch, calm: epoch.Add(time.Minute)}
	w.faults, w.crashes, w.scarce = pick(w, 0, 30, 150), pick(w, 0, 5, 40), w.chance(20)
	w.app = newApp(template{image: "v0"}.with("BASE", "ok").with("OUT", "0").with("K0", "0"))
	w.app.conditional, w.app.operationTime, w.app.readyTime = w.chance(40), w.upTo(3*time.Second), w.upTo(time.Second)
	for range 1 + w.IntN(4) {
		w.within(pick(w, 0, 10*time.Second), w.submit)
	}
	for range w.IntN(3) {
		w.within(20*time.Second, w.deployFromOutside)
	}
	if w.chance(10) {
		w.within(10*time.Second, w.cancel)
	}
	if w.chance(10) {
		w.within(10*time.Second, w.pause)
	}
	return w
}

func pick[T any](w *world, choices ...T) T          { return choices[w.IntN(len(choices))] }
func (w *world) chance(percent int) bool            { return w.IntN(100) < percent }
func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.Int64N(int64(d) + 1)) }

func (w *world) note(format string, args ...any) {
	if w.tracing {
		w.trace = append(w.trace, fmt.Sprintf("%8.3fs ", w.now.Sub(epoch).Seconds())+fmt.Sprintf(format, args...))
	}
}

func (w *world) within(d time.Duration, do func()) {
	w.agenda = append(w.agenda, happening{w.now.Add(w.upTo(d)), do})
	slices.SortStableFunc(w.agenda, func(a, b happening) int { return a.at.Compare(b.at) })
}

// pass lets time go by, and others act in it.
func (w *world) pass(d time.Duration) {
	until := w.now.Add(d)
	for len(w.agenda) > 0 && !w.agenda[0].at.After(until) {
		next := w.agenda[0]
		w.agenda, w.now = w.agenda[1:], next.at
		w.app.advance(w.now)
		next.do()
	}
	w.now = until
	w.app.advance(w.now)
}

func set(name, value string) workload.Operation {
	return workload.Operation{Key: workload.Key{Kind: workload.KindEnv, Name: name}, Set: &workload.Setting{Name: name, Value: &value}}
}

func (w *world) newChange(fate string) *tracked {
	n := len(w.changes) + 1
	c := &tracked{own: "C" + strconv.Itoa(n), fate: fate}
	c.Change = change.Change{ID: "chg_" + strconv.Itoa(n), Seq: int64(n), State: change.Queued, ReadyAt: w.now,
		Request: change.Request{Operations: []workload.Operation{set(c.own, fate)}, Gate: change.Gate{Enabled: true, TimeoutSeconds: 30, Rollback: true}}}
	return c
}

func (w *world) submit() {
	c := w.newChange(pick(w, "ok", "ok", "ok", "ok", "ok", "ok", "ok", "ok", "crash", "crash", "hang", "flap", "refuse"))
	switch c.shared = set(pick(w, "K0", "K1"), c.own); w.IntN(6) {
	case 0:
		c.shared.Set = nil
	case 1:
		c.shared.Expect = &workload.Expect{}
	}
	if c.Operations = append(c.Operations, c.shared); w.chance(8) {
		c.own, c.fate, c.shared, c.Operations = "BASE", "ok", workload.Operation{}, []workload.Operation{set("BASE", "ok")}
	}
	c.Gate.TimeoutSeconds += pick(w, 0, 0, 0, 1) // another gate makes another batch
	w.accept(c)
}

func (w *world) accept(c *tracked) {
	if _, c.alreadySo = w.app.value(c.own); w.idle() {
		w.due = w.now
	}
	w.changes = append(w.changes, c)
	w.note("%s is accepted: %s=%s, and %s", c.ID, c.own, c.fate, c.shared.Key.Name)
}

func (w *world) idle() bool {
	return !slices.ContainsFunc(w.changes, func(c *tracked) bool { return !c.State.Done() })
}

func (w *world) cancel() {
	if len(w.changes) > 0 {
		c := pick(w, w.changes...)
		if event, _ := c.Take(change.Decision{Action: change.Cancel, By: change.System}); event != "" {
			w.due = w.now
			w.note("%s is cancelled", c.ID)
		}
	}
}

func (w *world) pause() {
	w.paused = true
	w.note("writing is paused")
	w.within(3*time.Minute, func() {
		w.paused, w.due = false, w.now
		w.note("writing is resumed")
	})
}

// outsideOperation is the shortest that was recorded.
const outsideOperation = 7 * time.Second

// deployFromOutside sets a new image and a variable. Some pipelines send their own list of variables, which drops the rest.
func (w *world) deployFromOutside() {
	a := &w.app
	t := a.with("OUT", strconv.Itoa(a.version))
	if t.image = "v" + strconv.Itoa(a.version+1); a.busy() || a.conditional && t.has("refuse") {
		return
	}
	if w.chance(15) {
		t.env, w.wiped = slices.DeleteFunc(t.env, func(v workload.Setting) bool { return v.Name != "BASE" && v.Name != "OUT" }), a.version+1
	}
	a.begin(t, w.now, outsideOperation)
	w.note("an outsider deploys [%s]", t)
}
