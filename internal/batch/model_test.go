package batch_test

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// An app is the simulation's model of one workload on a platform. A variable's value decides its fate:
//
//	crash   a revision fails in place of becoming ready
//	hang    it never becomes ready
//	flap    it becomes ready, and restarts soon after
//	err     it runs, and answers its customers with errors
//	refuse  the operation fails, and makes no revision
type app struct {
	// conditional is a platform like Kubernetes, which finishes a write at once and refuses one from an old read.
	// The other kind is like ARM: a write is an operation, it is refused only during another, and reads can lag.
	conditional              bool
	operationTime, readyTime time.Duration
	// inPlace is a conditional one like a site, whose old process answers for the operationTime. If it is private, Amend cannot reach it.
	inPlace, private bool
	// deploys is one like an ECS service, which only the adapter's own read makes conditional. If it goesBack,
	// it undoes a revision that crashes, and if it tells, it says so in retreat.
	deploys, goesBack, tells bool
	retreat                  *remote.Retreat

	// A stopped app runs nothing, and one that is asleep runs nothing until it wakes.
	stopped, asleep bool
	// stumbles makes each replica restart once on its way up.
	stumbles bool
	// scalingEnds is when the replicas that were last added are ready.
	scalingEnds time.Time
	// cleanups are those that it needs, and cleanupFailure is what each is answered with.
	cleanups       []remote.CleanupKind
	cleanupFailure *remote.Error
	// skew is how far the platform's clock is from Amend's.
	skew time.Duration

	// readers, if it has any, make it a shared target such as a ConfigMap.
	readers []*reader

	template
	version  int
	modified time.Time
	// past has what a read would have shown, each with when that ended.
	past      []pastRead
	failed    bool
	revisions []revision
	// operationEnds is zero unless one is in progress. outcomes has the failure of each that has ended, by version.
	operationEnds time.Time
	outcomes      map[string]string
}

// A template is what a revision is made from. Its variables are replaced, never edited.
// Those whose names start with S stand for secrets, which a replica reads when it starts.
type template struct {
	env       []workload.Setting
	image     string
	restarted time.Time
}

func isSecret(s workload.Setting) bool { return s.Name[0] == 'S' }

func (t template) only(secrets bool) template {
	t.env = slices.DeleteFunc(slices.Clone(t.env), func(s workload.Setting) bool { return isSecret(s) != secrets })
	return t
}

type revision struct {
	template
	name string
	// replica numbers its oldest replica, which is ready at that time. A later one than the first has had a cold start.
	replica int
	ready   time.Time
	// serves is when it took over the requests.
	serves time.Time
	// leftover keeps a failed replica beside it.
	leftover bool
}

type pastRead struct {
	*snapshot
	until time.Time
}

func (t template) value(name string) (string, bool) {
	for _, v := range t.env {
		if v.Name == name {
			return *v.Value, true
		}
	}
	return "", false
}

func (t template) has(value string) bool {
	return slices.ContainsFunc(t.env, func(v workload.Setting) bool { return *v.Value == value })
}

func (t template) same(other template) bool {
	return t.image == other.image && slices.EqualFunc(t.env, other.env, func(a, b workload.Setting) bool { return a.Name == b.Name && *a.Value == *b.Value })
}

func (t template) with(name, value string) template {
	i := slices.IndexFunc(t.env, func(v workload.Setting) bool { return v.Name == name })
	if t.env = slices.Clone(t.env); i < 0 {
		t.env = append(t.env, workload.Setting{Name: name, Value: &value})
	} else {
		t.env[i].Value = &value
	}
	return t
}

func (t template) String() string {
	words := []string{t.image}
	for _, v := range t.env {
		words = append(words, v.Name+"="+*v.Value)
	}
	return strings.Join(words, " ")
}

func newApp(t template) app {
	return app{template: t, revisions: []revision{{template: t, name: "r0"}}, modified: epoch.Add(-time.Hour), outcomes: map[string]string{}}
}

func (a *app) busy() bool        { return !a.operationEnds.IsZero() }
func (a *app) lags() bool        { return !a.conditional || a.inPlace || a.deploys }
func (a *app) latest() *revision { return &a.revisions[len(a.revisions)-1] }

// begin shows a template at once, as ARM does, and starts the operation that may yet fail.
func (a *app) begin(t template, now time.Time, takes time.Duration) {
	if a.conditional {
		takes = 0
	}
	if a.inPlace {
		t.env = slices.Clone(t.env)
		workload.SortByName(t.env)
	}
	a.past = append(a.past, pastRead{a.read(), now})
	a.template, a.version, a.modified, a.operationEnds = t, a.version+1, now, now.Add(takes)
	a.advance(now)
}

func (a *app) advance(now time.Time) {
	if !a.busy() || now.Before(a.operationEnds) {
		return
	}
	a.past, a.outcomes[strconv.Itoa(a.version)] = append(a.past, pastRead{a.read(), a.operationEnds}), ""
	if a.failed = a.has("refuse"); a.failed {
		a.outcomes[strconv.Itoa(a.version)] = "the operation failed"
	} else if a.inPlace {
		serves := a.operationEnds.Add(a.operationTime)
		a.revisions = append(a.revisions, revision{template: a.template, serves: serves, ready: serves.Add(a.readyTime)})
	} else if !a.only(false).same(a.latest().only(false)) || !a.restarted.Equal(a.latest().restarted) {
		ready := a.operationEnds.Add(a.readyTime)
		a.revisions = append(a.revisions, revision{template: a.template, name: "r" + strconv.Itoa(len(a.revisions)), ready: ready, serves: ready})
	}
	a.operationEnds = time.Time{}
}

// A snapshot is one read.
type snapshot struct {
	state             remote.State
	version, revision int
	// secrets are all of them, as a list that came with it would have them.
	secrets template
}

func (s *snapshot) State() remote.State { return s.state }

func (s *snapshot) Review(ops []workload.Operation, _ workload.Result, _ remote.ReviewInput) (review remote.Review, _ *workload.Refusal) {
	for _, r := range s.state.Readers {
		review.Restarts = append(review.Restarts, r.Target.Ref)
	}
	if workload.Involves(ops, workload.KindSecret) || workload.Involves(ops, workload.KindRestart) {
		review.Restarts = []string{"itself"}
	}
	return review, nil
}

func (a *app) read() *snapshot {
	s := &snapshot{version: a.version, revision: len(a.revisions) - 1, secrets: a.only(true), state: remote.State{
		Workload: workload.Workload{Containers: []workload.Container{{Name: "app", Env: a.only(false).env}}, Secrets: []workload.Setting{}, Restarted: a.restarted},
		Images:   []string{a.image}, Version: strconv.Itoa(a.version), Revision: a.latest().name, Busy: a.busy(), Failed: a.failed && !a.busy(), Cleanups: a.cleanups, Shared: a.readers != nil}}
	for _, secret := range s.secrets.env {
		s.state.Workload.Secrets = append(s.state.Workload.Secrets, workload.UnreadSecret(secret.Name))
	}
	if a.inPlace {
		w := &s.state.Workload
		w.IsSite, w.Restarted, s.state.InPlace, s.state.Revision = true, time.Time{}, true, ""
		workload.SortByName(w.Containers[0].Env)
	}
	if a.deploys {
		s.state.Deploys, s.state.GoesBack, s.state.Retreat, s.state.Revision, s.state.Workload.Restarted = true, a.goesBack, a.retreat, a.String(), time.Time{}
	}
	if a.lags() {
		s.state.Modified = a.modified.Add(a.skew)
	}
	return s
}

// readAsOf returns what a read showed at an earlier time, where reads can lag.
func (a *app) readAsOf(then time.Time) *snapshot {
	if i := slices.IndexFunc(a.past, func(p pastRead) bool { return p.until.After(then) }); i >= 0 && a.lags() {
		return a.past[i].snapshot
	}
	return a.read()
}

var errConflict = &remote.Error{Class: remote.Transient, Code: remote.CodeBusy, Detail: "409"}

// refusal returns why the platform will not take a write that was made from a read.
func (a *app) refusal(from *snapshot, t template) *remote.Error {
	switch {
	case a.busy(), a.conditional && !a.deploys && from.state.Version != strconv.Itoa(a.version):
		return errConflict
	case a.conditional && t.has("refuse"):
		return &remote.Error{Class: remote.Rejected, Code: remote.CodeRejected, Detail: "it is not valid"}
	}
	return nil
}

func (a *app) poll(operation string) remote.Progress {
	failure, done := a.outcomes[operation]
	return remote.Progress{Operation: operation, Done: done, Failure: failure, RetryAfter: time.Second}
}

// flapAfter is within the soak.
const flapAfter = 2 * time.Second

// startCold replaces the replicas, as waking or an eviction does.
func (a *app) startCold(now time.Time) {
	r := a.latest()
	r.env = slices.Concat(r.only(false).env, a.only(true).env)
	a.asleep, r.replica, r.ready = false, r.replica+1, now.Add(a.readyTime)
}

func (a *app) health(now time.Time, look remote.Look) remote.Health {
	if a.inPlace {
		return a.answer(now, look)
	}
	r := a.latest()
	h := remote.Health{Status: remote.Starting, Detail: "it is starting"}
	switch starting := now.Before(r.ready) || r.has("hang"); {
	case a.stopped:
		h = remote.NotObserved(remote.Stopped, "it is stopped")
	case a.asleep:
		h = remote.NotObserved(remote.Asleep, "it is scaled to zero")
	case starting && now.Sub(r.ready) > remote.OverdueStart:
		h.Status, h.Broken = remote.Degraded, true
	case starting && (a.conditional || r.replica > 0):
		h.Status = remote.Settling
	case starting:
	case r.has("crash") || r.leftover:
		h.Status, h.Broken, h.Detail = remote.Unhealthy, r.has("crash"), "it has crashed"
	default:
		h = r.running(now, look, a.stumbles)
		if now.Before(a.scalingEnds) {
			h.Status, h.Detail = remote.Settling, "it is scaling"
		}
	}
	h.Revision = r.name
	return h
}

func (r *revision) running(now time.Time, look remote.Look, stumbles bool) remote.Health {
	h, restarts := remote.Health{Status: remote.Healthy, Oldest: r.name + "-" + strconv.Itoa(r.replica)}, 0
	if r.has("flap") {
		restarts = int(now.Sub(r.ready) / flapAfter)
	}
	if stumbles {
		restarts++
	}
	if restarts > 0 && look.Restarts {
		h.Restarts = map[string]remote.Restart{h.Oldest: {Count: restarts}}
	}
	return h
}
