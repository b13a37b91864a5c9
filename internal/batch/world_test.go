package batch_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

var limits = batch.Limits{WriteTimeout: 25 * time.Minute, Soak: 3 * time.Second, MaxProbeSoak: 10 * time.Minute, RollbackGrace: time.Minute, ReadLag: 75 * time.Second, RestartTime: 10 * time.Second, ScheduleGrace: time.Minute}

// A world is one run of the simulation: an app, the people who change it, and Amend's database. All of it follows from the seed.
type world struct {
	// outage is when requests fail whatever the app holds.
	outage [2]time.Time
	*rand.Rand
	now time.Time
	app app
	// agenda is what others will do, in order of time.
	agenda []happening
	// faults is how many of a thousand calls go wrong, and crashes how many of a thousand steps a worker dies at, until calm.
	faults, crashes int
	calm            time.Time
	// When calls are scarce, lists may stand in for reads.
	scarce, lists bool
	// Until then too, this many of a hundred reads show the app as it was up to lag ago.
	staleReads int
	lag        time.Duration
	// checks are the operator's. They can have blips, and a metric can have noData.
	checks        []check.Check
	blips, noData bool
	sinceBlip     map[string]int
	// partial is how many more writes in place are cut off after their first part. With alsoShared, every change has one.
	partial    int
	alsoShared bool
	// downUntil is when Amend is back from an outage.
	downUntil time.Time

	state   batch.State
	changes []*tracked
	paused  bool
	due     time.Time

	// wiped is the version that an outside deploy made when it last dropped the variables that callers had set.
	wiped int
	// deployed is the version that the last outside deploy made, and seen the newest that Amend has read.
	deployed, seen int
	// raced is true once Amend has written over an outside deploy that no read had shown, which nothing can prevent.
	raced bool
	// unsound is true once the app has a fault that Amend was not there to keep out.
	unsound bool
	// staleLists are the lists of secrets that have been given too late. If one is given twice, nothing can tell that it is.
	staleLists        map[string]bool
	listsAgreeWrongly bool
	// restarts are the changes in the readers' queues.
	restarts map[string]*change.Change
	// turns counts the times that a change was folded.
	turns   int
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
	// shown is the app as its approvers saw it, if it needed any.
	shown *template
	// expires is the change that this one reverts, because its time is up.
	expires *tracked
	// turn is its latest, and cameUp is true if Amend has seen it healthy since.
	turn   int
	cameUp bool
	// deployments counts the restarts that Amend has made for it since it left the queue. retreated is true if the platform has undone it.
	deployments int
	retreated   bool
	// revived is true if the platform went back to its edit after Amend had undone that, which is an outside edit like any other.
	revived bool
	// relisted is true if a stale list of secrets, served twice, brought its value back while it was queued.
	relisted bool
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), now: epoch, calm: epoch.Add(2 * time.Minute)}
	w.faults, w.crashes, w.scarce = pick(w, 0, 30, 150), pick(w, 0, 5, 40), w.chance(20)
	w.staleReads, w.lag = pick(w, 0, 5, 40, 100), pick(w, 5*time.Second, time.Minute)
	w.app, w.staleLists, w.restarts = w.drawApp(), map[string]bool{}, map[string]*change.Change{}
	if !w.app.conditional && seed%8 == 0 { // as slow as ARM's quickest
		w.app.operationTime += 5 * time.Second
	}
	if w.app.conditional && w.chance(25) {
		w.addReaders()
	} else if w.app.conditional && w.chance(40) {
		w.app.inPlace, w.app.private, w.app.operationTime, w.partial = true, w.chance(5), w.upTo(limits.RestartTime-time.Second), pick(w, 0, 0, 1, 3)
		w.app.cleanups, w.app.skew = nil, 0
		workload.SortByName(w.app.env)
	} else if w.app.conditional && w.chance(50) {
		w.app.deploys, w.app.goesBack, w.app.tells, w.app.cleanups = true, w.chance(70), w.chance(70), nil
	}
	if w.sinceBlip = map[string]int{}; w.app.readers == nil {
		w.checks, w.blips = pick(w, nil, nil, []check.Check{request}, []check.Check{metric}, []check.Check{request, metric}), w.chance(30)
	}
	w.lists = !w.app.conditional && w.chance(70)
	for range 1 + w.IntN(4) {
		w.within(pick(w, 0, 10*time.Second, 30*time.Second), w.submit)
	}
	for range w.IntN(3) {
		w.within(30*time.Second, w.deployFromOutside)
	}
	for range pick(w, 0, 0, 1, 4) {
		w.within(30*time.Second, pick(w, w.scale, w.scale, w.evict, w.sleep))
	}
	for _, rare := range []func(){w.cancel, w.pause, w.goDown} {
		if w.chance(10) {
			w.within(15*time.Second, rare)
		}
	}
	return w
}

func (w *world) drawApp() app {
	t := template{image: "v0"}.with("BASE", "ok").with("OUT", "0").with("K0", "0")
	for _, secret := range []string{"S1", "S2", "S3", "S4", "SOUT"} {
		t = t.with(secret, "old")
	}
	if w.unsound = w.chance(3); w.unsound {
		t = t.with("FAULT", "crash")
	}
	a := newApp(t)
	a.conditional, a.operationTime, a.readyTime = w.chance(40), w.upTo(3*time.Second), w.upTo(pick(w, time.Second, 8*time.Second))
	a.skew, a.asleep, a.latest().leftover = pick(w, 0, 0, 0, -time.Hour, a.operationTime/2), !a.conditional && w.chance(10), w.chance(5)
	if a.stumbles = w.chance(30); w.chance(10) {
		a.startCold(w.now)
	}
	if w.chance(20) {
		a.cleanups, a.cleanupFailure = []remote.CleanupKind{remote.ReleaseFields, remote.Deactivate}, pick(w, nil, errLost, errForbidden)
	}
	return a
}

func (w *world) scale() {
	w.app.scalingEnds = w.now.Add(w.upTo(pick(w, 6*time.Second, time.Minute)))
	w.note("the app scales out")
}

// evict also wakes an app that sleeps.
func (w *world) evict() {
	if !w.app.inPlace {
		w.app.startCold(w.now)
		w.note("the app starts cold")
	}
}

func (w *world) sleep() {
	if w.app.asleep = !w.app.conditional; w.app.asleep {
		w.note("the app scales to zero")
		w.within(20*time.Second, w.evict)
	}
}

// goDown stops Amend for longer than any deadline. The platform is still awkward when it comes back.
func (w *world) goDown() {
	w.downUntil = w.now.Add(30 * time.Minute)
	w.calm = w.downUntil.Add(time.Minute)
	w.note("Amend goes down")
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
	if fate == "flap" && w.app.inPlace {
		fate = "crash"
	}
	c := &tracked{own: "C" + strconv.Itoa(n), fate: fate}
	c.Change = change.Change{ID: "chg_" + strconv.Itoa(n), Seq: int64(n), State: change.Queued, ReadyAt: w.now,
		Request: change.Request{Operations: []workload.Operation{set(c.own, fate)}, Gate: change.Gate{Enabled: true, TimeoutSeconds: 30, Rollback: true}}}
	if w.alsoShared {
		c.shared = set("K1", c.own)
		c.Operations = append(c.Operations, c.shared)
	}
	return c
}

func (w *world) submit() {
	fate := pick(w, "ok", "ok", "ok", "ok", "ok", "ok", "ok", "ok", "crash", "crash", "hang", "flap", "refuse")
	if w.checks != nil && w.chance(25) {
		fate = "err"
	}
	c := w.newChange(fate)
	if !w.app.conditional && len(w.changes) < 4 && w.chance(25) { // the app uses four secrets
		c.own = "S" + c.own[1:]
		c.Operations[0] = setSecret(c.own, c.fate)
	} else if w.app.readers == nil && w.chance(5) {
		c.Operations = append(c.Operations, workload.Operation{Key: workload.Restart})
	}
	switch c.shared = set(pick(w, "K0", "K1"), c.own); w.IntN(6) {
	case 0:
		c.shared.Set = nil
	case 1:
		c.shared.Expect = &workload.Expect{}
	}
	if c.Operations = append(c.Operations, c.shared); w.chance(8) {
		c.own, c.fate, c.shared, c.Operations = "BASE", "ok", workload.Operation{}, []workload.Operation{set("BASE", "ok")}
	}
	if c.own == "BASE" && w.app.readers == nil && w.chance(50) {
		c.Operations = []workload.Operation{{Key: workload.Restart}}
	}
	for _, r := range w.app.readers {
		c.Readers = append(c.Readers, r.ref)
	}
	c.Gate.TimeoutSeconds += pick(w, 0, 0, 0, 1) // another gate makes another batch
	if c.Urgent, c.Gate.Rollback = w.chance(12), !w.chance(5); w.chance(10) {
		c.Reverts = "chg_0"
	}
	if w.chance(10) {
		c.Gate.SoakGiven, c.Gate.SoakSeconds = true, 20
	}
	if w.drawTiming(c); w.chance(15) {
		w.approve(c)
	}
	w.release(c)
	w.unsound = w.unsound || !c.Gate.Rollback && c.fate != "ok"
	w.accept(c)
}

// approve has a change go through approvers, who saw the app as it was up to half a minute ago.
func (w *world) approve(c *tracked) {
	seen := w.app.readAsOf(w.now.Add(-w.upTo(30 * time.Second))).state.Workload
	result, _ := workload.Apply(seen, workload.Unconditional(c.Operations))
	c.shown, c.State = &template{env: seen.Containers[0].Env}, change.AwaitingApproval
	c.Approval = change.Approval{Required: 1, ExpiresAt: w.now, Preview: change.Preview{Shown: result.Steps, Warnings: result.Warnings, Made: true}}
	must(c.Take(change.Decision{Action: change.Approve, By: change.System, At: w.now}))
}

func (w *world) accept(c *tracked) {
	if value, _ := w.app.value(c.own); value == c.fate {
		c.alreadySo = true
	}
	if w.idle() || c.Urgent {
		w.due = w.now
	}
	w.changes = append(w.changes, c)
	w.note("%s is accepted: %s=%s, and %s; urgent %t, %+v", c.ID, c.own, c.fate, c.shared.Key.Name, c.Urgent, c.Gate)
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

// deployFromOutside sets a new image and a variable. Some pipelines send their own list of variables, which drops the rest. Some deploys are broken.
func (w *world) deployFromOutside() {
	a := &w.app
	t := a.with("OUT", strconv.Itoa(a.version)).with("SOUT", strconv.Itoa(a.version))
	if t.image = "v" + strconv.Itoa(a.version+1); a.busy() || a.conditional && t.has("refuse") {
		return
	}
	if w.chance(15) {
		t.env, w.wiped = slices.DeleteFunc(t.env, func(v workload.Setting) bool { return v.Name[0] == 'C' || v.Name[0] == 'K' }), a.version+1
	}
	if _, has := t.value("FAULT"); !has && w.chance(8) {
		t, w.unsound = t.with("FAULT", pick(w, "crash", "hang", "flap")), true
	}
	a.begin(t, w.now, outsideOperation)
	w.deployed = a.version
	w.armBreaker()
	w.note("an outsider deploys [%s]", t)
}
