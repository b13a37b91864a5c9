package batch_test

import (
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// deploy reads again, as the adapter does, and that read can be stale too.
func (k *worker) deploy(t template) (remote.Progress, *remote.Error) {
	restart := t.same(k.app.readAt(k.snapshot.version))
	if k.read().version != k.snapshot.version {
		return remote.Progress{}, errConflict
	} else if !restart && t.same(k.app.template) { // it names the revision that runs
		return remote.Progress{Done: true}, nil
	} else if restart {
		t = k.app.template
		k.checkRestart()
	}
	k.note("Amend deploys [%s]", t)
	k.raced = k.raced || k.deployed > k.seen
	k.checkWrite(t)
	k.writes++
	t.restarted = k.now
	k.app.retreat = nil
	k.app.begin(t, k.now, 0)
	k.armBreaker()
	return remote.Progress{Done: true}, nil
}

// readAt returns the template of a version.
func (a *app) readAt(version int) template {
	if i := slices.IndexFunc(a.past, func(p pastRead) bool { return p.version == version }); i >= 0 {
		s := a.past[i].snapshot
		return template{env: slices.Concat(s.state.Workload.Containers[0].Env, s.secrets.env), image: s.state.Images[0]}
	}
	return template{env: slices.Concat(a.only(false).env, a.only(true).env), image: a.image}
}

// checkRestart holds a deployment that edits nothing to the restarts that were asked for.
func (k *worker) checkRestart() {
	asked := false
	for _, c := range k.changes {
		if c.State.Running() && workload.Involves(c.Operations, workload.KindRestart) {
			c.deployments++
			asked = asked || c.deployments == 1
		}
	}
	if !asked {
		k.breaks("the service was deployed twice for one thing")
	}
}

// armBreaker has the platform go back from a revision that crashes, to the last that came up.
func (w *world) armBreaker() {
	a, version := &w.app, w.app.version
	if !a.goesBack || !a.has("crash") {
		return
	}
	w.within(a.readyTime+2*time.Second, func() {
		i := len(a.revisions) - 2
		for i >= 0 && (a.revisions[i].has("crash") || a.revisions[i].has("hang") || a.revisions[i].ready.After(a.revisions[i+1].ready.Add(-a.readyTime))) {
			i--
		}
		if a.version != version || i < 0 {
			return
		}
		from, back := a.read().state.Workload, a.revisions[i].template
		for _, c := range w.changes {
			own, _ := a.value(c.own)
			inBack := slices.ContainsFunc(back.env, func(s workload.Setting) bool { return s.Name == c.own })
			c.retreated = c.retreated || own == c.fate && !inBack
			c.revived = c.revived || own != c.fate && inBack && c.State == change.Queued
		}
		if w.deployed == version || i < len(a.revisions)-2 || w.unsound { // it takes more with it than the write that is being watched
			w.wiped, w.deployed, w.unsound = version+1, version+1, true
		}
		back.restarted = w.now
		if a.begin(back, w.now, 0); a.tells {
			a.retreat = &remote.Retreat{At: w.now.Add(a.skew), From: from}
		}
		w.note("the platform goes back to [%s]", back)
	})
}

// checkRetreat holds a change that the platform has undone, and nobody else, to saying so.
func (k *worker) checkRetreat(c *tracked, end *change.Change) {
	if c.retreated && k.app.tells && k.deployed == 0 && end.Error != nil && (end.Error.Code == "overwritten" || end.Error.Code == "not_applied") {
		k.breaks("the platform undid %s, which ends %s", c.ID, summary(*end))
	}
}
