package batch_test

import (
	"slices"
	"strconv"
	"time"

	"github.com/amend/amend/internal/batch"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// This file is the simulation's model of secrets, and of the readers of a shared target.

func setSecret(name, value string) workload.Operation {
	return workload.Operation{Key: workload.Key{Kind: workload.KindSecret, Name: name}, Set: &workload.Setting{Name: name, Secret: &workload.Secret{Value: []byte(value)}}}
}

func (k *worker) open(need remote.Need) {
	read, answer := k.facts.Read, call(k, "open", func() (*snapshot, *remote.Error) { return k.opened(need) })
	if k.snapshot, read.Snapshot, read.Err = answer.Value, nil, answer.Err; answer.Err == nil {
		read.Snapshot, read.Opened = answer.Value, true
	}
}

// opened lists the secrets between two reads. The list can lag by itself.
func (k *worker) opened(need remote.Need) (*snapshot, *remote.Error) {
	s := *k.snapshot
	for _, r := range k.app.readers {
		s.state.Readers = append(s.state.Readers, remote.Reader{Target: remote.Target{Ref: r.ref}, Uses: []remote.Use{{By: "a volume"}}})
	}
	if !need.Values {
		return &s, nil
	}
	listed := k.read().secrets
	if k.read().version != s.version {
		return nil, remote.Stale()
	}
	stale := !listed.same(s.secrets)
	k.listsAgreeWrongly = stale && k.staleLists[listed.String()]
	k.staleLists[listed.String()] = k.staleLists[listed.String()] || stale
	s.secrets, s.state.Workload.Secrets = listed, slices.Clone(s.state.Workload.Secrets)
	for i, secret := range listed.env {
		if s.state.SecretValues = append(s.state.SecretValues, *secret.Value); slices.Contains(need.Keys, setSecret(secret.Name, "").Key) {
			s.state.Workload.Secrets[i] = *setSecret(secret.Name, *secret.Value).Set
		}
	}
	return &s, nil
}

// templateOf returns what a write makes of the app. One that edits a secret sends the others back as they were listed.
func (k *worker) templateOf(desired workload.Workload) template {
	secrets := k.app.only(true)
	if k.listsAgreeWrongly && k.facts.Read.Opened { // which can bring back a bad value too
		k.raced, k.unsound = true, true
		for _, c := range k.changes {
			listed, _ := k.snapshot.secrets.value(c.own)
			c.relisted = c.relisted || listed == c.fate && c.State == change.Queued
		}
	}
	if !workload.Identical(desired.Secrets, k.snapshot.state.Workload.Secrets) {
		if secrets = k.snapshot.secrets; k.snapshot.state.SecretValues == nil {
			k.breaks("secrets were written without being read")
		}
		for _, s := range desired.Secrets {
			if !s.Secret.Unread() {
				secrets = secrets.with(s.Name, string(s.Secret.Value))
			}
		}
	}
	return template{env: slices.Concat(desired.Containers[0].Env, secrets.env), image: k.snapshot.state.Images[0], restarted: desired.Restarted}
}

// A reader runs the values that the shared target had when it last started.
type reader struct {
	ref  string
	runs template
}

func (w *world) addReaders() {
	for i := range 1 + w.IntN(3) {
		w.app.readers = append(w.app.readers, &reader{ref: "reader" + strconv.Itoa(i), runs: w.app.template})
	}
}

func (t template) fails() bool { return t.has("crash") || t.has("hang") || t.has("flap") }

// restartReaders stands for their queues, in which a restart waits, is made, and is judged.
func (w *world) restartReaders(a batch.RestartReaders) (restarts []change.Change) {
	for _, ref := range a.Refs {
		key := a.Round + ref
		switch c := w.restarts[key]; {
		case c == nil && a.Withdraw:
			w.restarts[key] = &change.Change{}
		case c == nil:
			w.restarts[key] = &change.Change{ID: key, State: change.Queued, Target: change.Target{Target: remote.Target{Ref: ref}}}
			w.within(2*time.Second, func() { w.restartReader(w.restarts[key]) })
		case a.Withdraw && !c.State.Done():
			c.State, c.Error = change.Cancelled, change.Cancellation("")
		}
		restarts = append(restarts, *w.restarts[key])
	}
	return restarts
}

func (w *world) restartReader(c *change.Change) {
	if c.State.Done() {
		return
	}
	r := w.app.readers[slices.IndexFunc(w.app.readers, func(r *reader) bool { return r.ref == c.Target.Ref })]
	r.runs, c.State, c.Applied = w.app.template, change.Verifying, true
	w.note("%s restarts with [%s]", r.ref, r.runs)
	fails := r.runs.fails()
	if fails && !w.unsound && slices.ContainsFunc(w.app.readers, func(other *reader) bool { return other != r && other.runs.same(r.runs) }) {
		w.breaks("a second reader was restarted with a bad value")
	}
	w.within(5*time.Second, func() {
		if !c.State.Done() && fails {
			c.State, c.Error = change.Failed, &change.Failure{Code: "unhealthy"}
		} else if !c.State.Done() {
			c.State = change.Succeeded
		}
	})
}

func (w *world) readerHealth(refs []string) (all []remote.Health) {
	for _, r := range refs {
		h := remote.Health{Status: remote.Healthy}
		if slices.ContainsFunc(w.app.readers, func(known *reader) bool { return known.ref == r && known.runs.fails() }) {
			h = remote.Health{Status: remote.Unhealthy, Broken: true}
		}
		all = append(all, h)
	}
	return all
}

// checkRunning holds a change that has ended to what the replicas, or the readers, really started with.
func (k *worker) checkRunning(c *tracked, end *change.Change) {
	running := []template{k.app.latest().template}
	if k.app.readers != nil {
		running = nil
	}
	for _, r := range k.app.readers {
		running = append(running, r.runs)
	}
	urgent := slices.ContainsFunc(k.changes, func(other *tracked) bool { return other.Urgent })
	for _, t := range running {
		switch value, _ := t.value(c.own); {
		case k.wiped > 0 || k.raced:
		case end.State == change.Succeeded && value != c.fate && !k.app.failed:
			k.breaks("%s has succeeded, and [%s] runs", c.ID, t)
		case end.State == change.RolledBack && value == c.fate && !urgent:
			k.breaks("%s is rolled back, and [%s] runs", c.ID, t)
		}
	}
}
