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
//	refuse  the operation fails, and makes no revision
type app struct {
	// conditional is a platform like Kubernetes, which finishes a write at once and refuses one from an old read.
	// The other kind is like ARM: a write is an operation, and is refused only during another.
	conditional              bool
	operationTime, readyTime time.Duration

	// stopped runs nothing.
	stopped bool

	template
	version   int
	failed    bool
	revisions []revision
	// operationEnds is zero unless one is in progress. outcomes has the failure of each that has ended, by version.
	operationEnds time.Time
	outcomes      map[string]string
}

// A template is what a revision is made from. Its variables are replaced, never edited.
type template struct {
	env   []workload.Setting
	image string
}

type revision struct {
	template
	name  string
	ready time.Time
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
	return app{template: t, revisions: []revision{{template: t, name: "r0"}}, outcomes: map[string]string{}}
}

func (a *app) busy() bool       { return !a.operationEnds.IsZero() }
func (a *app) latest() revision { return a.revisions[len(a.revisions)-1] }

// begin shows a template at once, as ARM does, and starts the operation that may yet fail.
func (a *app) begin(t template, now time.Time, takes time.Duration) {
	if a.conditional {
		takes = 0
	}
	a.template, a.version, a.operationEnds = t, a.version+1, now.Add(takes)
	a.advance(now)
}

func (a *app) advance(now time.Time) {
	if !a.busy() || now.Before(a.operationEnds) {
		return
	}
	a.outcomes[strconv.Itoa(a.version)] = ""
	if a.failed = a.has("refuse"); a.failed {
		a.outcomes[strconv.Itoa(a.version)] = "the operation failed"
	} else if !a.same(a.latest().template) {
		a.revisions = append(a.revisions, revision{template: a.template, name: "r" + strconv.Itoa(len(a.revisions)), ready: a.operationEnds.Add(a.readyTime)})
	}
	a.operationEnds = time.Time{}
}

// A snapshot is one read.
type snapshot struct {
	state    remote.State
	revision revision
}

func (s *snapshot) State() remote.State { return s.state }

func (*snapshot) Review([]workload.Operation, workload.Result, remote.ReviewInput) (remote.Review, *workload.Refusal) {
	return remote.Review{}, nil
}

func (a *app) read() *snapshot {
	return &snapshot{revision: a.latest(), state: remote.State{Workload: workload.Workload{Containers: []workload.Container{{Name: "app", Env: a.env}}},
		Images: []string{a.image}, Version: strconv.Itoa(a.version), Revision: a.latest().name, Busy: a.busy(), Failed: a.failed && !a.busy()}}
}

var errConflict = &remote.Error{Class: remote.Transient, Code: remote.CodeBusy, Detail: "409"}

// refusal returns why the platform will not take a write that was made from a read.
func (a *app) refusal(from *snapshot, t template) *remote.Error {
	switch {
	case a.busy(), a.conditional && from.state.Version != strconv.Itoa(a.version):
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

func (a *app) health(r revision, now time.Time, restarts bool) remote.Health {
	switch {
	case a.stopped:
		return remote.Health{Status: remote.Unobservable, Warnings: []workload.Warning{remote.NotObserved("it is stopped")}}
	case now.Before(r.ready) || r.has("hang"):
		return remote.Health{Status: remote.Starting, Detail: "it is starting"}
	case r.has("crash"):
		return remote.Health{Status: remote.Unhealthy, Detail: "it has crashed"}
	case r.has("flap") && restarts && now.Sub(r.ready) > flapAfter:
		return remote.Health{Status: remote.Healthy, Restarts: map[string]remote.Restart{"app": {Count: int(now.Sub(r.ready) / flapAfter)}}}
	}
	return remote.Health{Status: remote.Healthy}
}
