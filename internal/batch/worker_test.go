package batch_test

import (
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

const lease = 10 * time.Second

// run visits the target until nothing is left to do.
func (w *world) run() {
	for len(w.broken) == 0 {
		// A paused target is visited only to follow its open write.
		wanted := !w.idle() && (!w.paused || w.state.Writing())
		if w.due.Before(w.downUntil) {
			w.due = w.downUntil
		}
		switch {
		case w.now.Sub(epoch) > 3*time.Hour:
			w.breaks("something waits for ever")
		case wanted && !w.due.After(w.now):
			w.visit()
		case len(w.agenda) > 0 && (!wanted || w.agenda[0].at.Before(w.due)):
			w.pass(w.agenda[0].at.Sub(w.now))
		case wanted:
			w.pass(w.due.Sub(w.now))
		default:
			w.checkEnd()
			return
		}
	}
}

// A worker does what the engine's loop does, on the model.
type worker struct {
	*world
	facts batch.Facts
	// loaded are copies of the changes as they were read, or last committed.
	loaded   map[string]change.Change
	snapshot *snapshot
}

func hash(scope string, w workload.Workload) string {
	for _, c := range w.Containers {
		scope += template{env: c.Env}.String()
	}
	return scope
}

func (w *world) visit() {
	k := &worker{world: w, facts: batch.Facts{Target: change.Target{Paused: w.paused}, Scarce: w.scarce, Contended: w.scarce, UsualTime: w.app.operationTime, Hash: hash, Checks: w.checks}}
	w.due = w.now.Add(lease)
	for steps := 0; !k.dies(); steps++ {
		if steps > 20 {
			w.breaks("a visit does not end")
			return
		}
		k.facts.Now = w.now
		facts := k.facts
		if w.IntN(20) == 0 || steps > 6 { // it is slow, and the model quotes no secret
			facts = facts.Scrubbed()
		}
		d := batch.Decide(w.state, facts, limits)
		switch next := d.Next.(type) {
		case batch.Wait:
			if w.note("wait %s for %q", next.Length, next.WaitingFor); !k.dies() && k.commit(d) {
				w.due = w.now.Add(next.Length)
			}
			w.pass(time.Millisecond)
			return
		case batch.Write:
			if w.paused { // the database refuses it
				w.due = w.now
				return
			} else if !k.commit(d) || k.dies() {
				return
			}
		}
		k.act(d.Next)
	}
}

func (k *worker) dies() bool {
	if k.now.After(k.calm) || k.IntN(1000) >= k.crashes {
		return false
	}
	k.note("the worker dies")
	k.due = k.now.Add(lease)
	return true
}

// commit stores a decision, unless one of its changes has been cancelled since it was read.
func (k *worker) commit(d batch.Decision) bool {
	for _, c := range d.Changes {
		if stored := k.changes[c.Seq-1]; stored.State != k.loaded[c.ID].State || stored.CancelledBy != c.CancelledBy {
			k.due = k.now
			return false
		}
	}
	for _, c := range d.Changes {
		k.checkMove(k.changes[c.Seq-1], c)
		k.changes[c.Seq-1].Change, k.loaded[c.ID] = *c, *c
		k.setTimer(k.changes[c.Seq-1])
	}
	if k.state = d.State; k.IntN(200) == 0 { // now and then, since it is slow
		k.state = batch.State{Newest: d.State.Newest}
		if data, err := json.Marshal(d.State); err != nil || json.Unmarshal(data, &k.state) != nil {
			k.breaks("the state cannot be stored")
		}
	}
	if k.snapshot != nil {
		k.seen = max(k.seen, k.snapshot.version)
	}
	if k.facts.Health != nil && k.facts.Health.Value.Status == remote.Healthy && !d.State.Undoing() && (!k.app.inPlace || d.State.Batch != nil && d.State.Batch.Watch.CameUp && k.deployed != k.snapshot.version) { // after a deploy, a site's old process answers
		for _, c := range k.changes {
			c.cameUp = c.cameUp || c.State == change.Verifying
		}
	}
	k.facts.Committed(d)
	return true
}

var (
	errThrottled = &remote.Error{Class: remote.Transient, Code: remote.CodeThrottled, Detail: "429", RetryAfter: time.Second}
	errLost      = &remote.Error{Class: remote.Uncertain, Code: remote.CodeUnavailable, Detail: "no answer"}
	errForbidden = &remote.Error{Class: remote.Denied, Code: remote.CodeForbidden, Detail: "403"}
	errNotFound  = &remote.Error{Class: remote.Denied, Code: remote.CodeNotFound, Detail: "404"}
)

// call makes one request, which takes time on its way there and back, and can go wrong on either.
func call[T any](k *worker, what string, serve func() (T, *remote.Error)) *batch.Answer[T] {
	var answer batch.Answer[T]
	faulty := func() bool { return k.now.Before(k.calm) && k.IntN(1000) < k.faults }
	if k.pass(k.upTo(40 * time.Millisecond)); faulty() {
		answer.Err = pick(k.world, errThrottled, errThrottled, errLost, errLost, errForbidden, errNotFound)
	} else if answer.Value, answer.Err = serve(); faulty() {
		answer = batch.Answer[T]{Err: errLost}
	}
	if k.pass(k.upTo(40 * time.Millisecond)); faulty() {
		k.pass(k.upTo(3 * time.Second))
	}
	if answer.At = k.now; k.tracing {
		k.note("%s: %+v, %v", what, answer.Value, answer.Err)
	}
	return &answer
}

func (k *worker) act(action batch.Action) {
	health := func(look remote.Look) *batch.Answer[remote.Health] {
		return call(k, "health", func() (remote.Health, *remote.Error) {
			if !k.app.inPlace && k.snapshot.revision != len(k.app.revisions)-1 {
				return remote.Health{}, remote.Stale()
			}
			return k.app.health(k.now, look), nil
		})
	}
	switch f := &k.facts; a := action.(type) {
	case batch.Load:
		k.load()
	case batch.Reserve:
		f.Reserved = &batch.Answer[struct{}]{}
	case batch.Read:
		f.BeginRead(k.now)
		if !a.ListedSince.IsZero() && k.lists {
			k.readFromList(a.ListedSince)
			return
		}
		answer := call(k, "read", func() (*snapshot, *remote.Error) { return k.read(), nil })
		if k.snapshot, f.Read.Err = answer.Value, answer.Err; answer.Err == nil {
			f.Read.Snapshot = answer.Value
		}
	case batch.Open:
		k.open(a.Need)
	case batch.CheckReaders:
		f.ReaderHealth = &batch.Answer[[]remote.Health]{Value: k.readerHealth(a.Refs)}
	case batch.RestartReaders:
		f.Restarts = &batch.Answer[[]change.Change]{Value: k.restartReaders(a)}
	case batch.ReadBaseline:
		f.Baseline = health(remote.Look{Sure: true})
	case batch.ReadHealth:
		f.Health = health(a.Look)
	case batch.Ask:
		f.Readings = k.ask(a)
	case batch.Poll:
		f.Polled = call(k, "poll", func() (remote.Progress, *remote.Error) { return k.app.poll(a.Address), nil })
	case batch.Write:
		f.Sent = call(k, "write", func() (remote.Progress, *remote.Error) { return k.write(a) })
	case batch.Gather:
		if k.state.Undoing() {
			k.pass(k.upTo(a.Patience))
		}
		f.Gathered = &batch.Answer[[]workload.Warning]{}
	case batch.Clean:
		f.Cleaned[a.Kind] = call(k, "clean", func() (string, *remote.Error) { return "", k.app.cleanupFailure })
	default:
		k.breaks("the model has no %T", action)
	}
}

func (k *worker) load() {
	f := &k.facts
	f.Loaded, k.loaded = &batch.Loaded{}, map[string]change.Change{}
	for _, c := range k.changes {
		if c.State.Running() || c.State == change.Queued && (c.Urgent || k.state.Yields()) {
			f.Loaded.Changes, k.loaded[c.ID] = append(f.Loaded.Changes, new(c.Change)), c.Change
		}
	}
}

// readFromList shows the app as it was when the list began, or some time before that.
func (k *worker) readFromList(since time.Time) {
	read := k.facts.Read
	if read.Listed, read.NextList = true, time.Second; k.chance(70) {
		read.Began = k.now.Add(-k.upTo(k.now.Sub(since)))
		shown := read.Began
		if k.now.Before(k.calm) && k.chance(k.staleReads) {
			shown = shown.Add(-k.upTo(k.lag))
		}
		k.snapshot = k.app.readAsOf(shown)
		read.Snapshot = k.snapshot
		k.note("a list shows %s", k.snapshot)
	}
}

func (k *worker) read() *snapshot {
	if k.now.Before(k.calm) && k.chance(k.staleReads) {
		return k.app.readAsOf(k.now.Add(-k.upTo(k.lag)))
	}
	return k.app.read()
}

func (k *worker) write(a batch.Write) (remote.Progress, *remote.Error) {
	t := k.templateOf(a.Desired)
	if k.facts.Read.Listed {
		k.breaks("a write was built from a list")
	}
	part := k.app.firstPart(t)
	partial := k.partial > 0 && !part.same(k.app.template) && !part.same(t)
	if partial {
		t = part
	}
	if a.MaxAge > 0 && k.now.Sub(k.facts.Read.Began) > a.MaxAge {
		return remote.Progress{}, remote.Late()
	} else if refusal := k.app.refusal(k.snapshot, t); refusal != nil {
		return remote.Progress{}, refusal
	} else if k.app.deploys {
		return k.deploy(t)
	}
	k.note("Amend writes [%s]", t)
	k.raced = k.raced || k.deployed > k.seen
	k.checkWrite(t)
	k.writes++
	k.app.begin(t, k.now, k.app.operationTime)
	if partial {
		k.partial--
		return remote.Progress{}, errLost
	} else if k.app.conditional {
		return remote.Progress{Done: true}, nil
	}
	return remote.Progress{Operation: strconv.Itoa(k.app.version), RetryAfter: time.Second}, nil
}

func (s *snapshot) String() string {
	return fmt.Sprintf("version %s, %s, busy %t, [%s]", s.state.Version, s.state.Revision, s.state.Busy, template{env: s.state.Workload.Containers[0].Env})
}
