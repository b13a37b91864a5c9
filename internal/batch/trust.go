package batch

import (
	"cmp"
	"time"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// This file decides which of the platform's answers to believe. The phases see only those.

// A patience is how long a 403 or a 404 must last to be believed, and how often it must be met.
type patience struct {
	length time.Duration
	count  int
}

// The first is for the middle of a write's life, and the second for where less is at stake.
var fullPatience, briefPatience = patience{30 * time.Second, 8}, patience{time.Second, 3}

// takeRead accepts the latest read, or puts an error in its place if it is stale.
func (d *decider) takeRead() {
	if d.facts.Modified.After(d.Newest.Modified) {
		d.Newest = d.Newest.With(d.facts.Modified, d.facts.Now)
	}
	if d.facts.Read == nil || d.facts.Read.Err != nil {
		return
	}
	d.live, d.wasRead = d.facts.Read.Snapshot.State(), true
	now := d.facts.Now
	if d.Batch != nil { // an open write is never judged on an older read, however long that takes
		now = d.Newest.At
	}
	outdated := d.Newest.Outdates(d.live, now) && !d.mayHaveGoneBack()
	if !outdated {
		d.Newest = d.Newest.With(d.live.Modified, d.facts.Now)
	}
	if d.facts.Sent == nil && (outdated || d.mayHideWrite()) {
		d.live, d.wasRead, d.facts.Read = remote.State{}, false, &Reading{Err: remote.Stale(), Began: d.facts.Read.Began}
	}
}

// mayHideWrite reports whether the latest read lacks the latest write, and could be from before it.
func (d *decider) mayHideWrite() bool {
	switch b := d.Batch; {
	case d.MayFold() || !d.mayPredateWrite() || d.open() != nil || d.toldOfRetreat() && (b.Undo == nil || b.Undo.Writes == 0):
		return false
	case b.Undo == nil:
		return len(d.missing()) > 0 || d.lacksRestart()
	case b.Undo.Restored:
		return false
	case b.Undo.Writes == 0:
		return d.restored() && !workload.OnlyRestarts(d.netEdits()) || d.lacksSecret() && !b.Undo.Sweeping
	}
	return !d.restored()
}

// mayPredateWrite reports whether the latest read could be from before the latest write, although it is
// the newest so far: a write that Amend has not seen may have come between. A platform whose clock
// is behind only makes Amend wait. A list of secrets or of settings can be older than the read that it came with,
// and a deployment that the write replaced can be too recent for the clocks to tell apart.
func (d *decider) mayPredateWrite() bool {
	sent := d.Batch.Intent.SentAt
	undatable := d.live.InPlace || d.live.Deploys && !d.Batch.Result.Seen || d.editsSecrets() && d.facts.Read.Opened
	return !d.live.Modified.IsZero() && (d.live.Modified.Before(sent) || undatable) && d.facts.Read.Began.Sub(sent) < d.limits.ReadLag
}

func isDenial(err *remote.Error) bool {
	return err != nil && (err.Code == remote.CodeForbidden || err.Code == remote.CodeNotFound)
}

// doubtDenials makes a 403 or a 404 a passing error until it has lasted.
func (d *decider) doubtDenials() {
	f, p := &d.facts, briefPatience
	if d.Writing() {
		p = fullPatience
	}
	doubt := func(err *remote.Error) *remote.Error {
		if isDenial(err) && !d.deniedFor(p) {
			return &remote.Error{Class: remote.Transient, Code: err.Code, Detail: err.Detail}
		}
		return err
	}
	if f.Read != nil && f.Read.Err != nil {
		f.Read = &Reading{Err: doubt(f.Read.Err), Began: f.Read.Began}
	}
	f.Baseline, f.Health = doubted(f.Baseline, doubt), doubted(f.Health, doubt)
	if d.Undoing() || d.Batch != nil && d.Batch.Intent.Partly { // a refusal of the first write leaves nothing to be wrong about
		f.Sent = doubted(f.Sent, doubt)
	}
}

func doubted[T any](a *Answer[T], doubt func(*remote.Error) *remote.Error) *Answer[T] {
	if a == nil || a.Err == nil {
		return a
	}
	return &Answer[T]{Err: doubt(a.Err), At: a.At}
}

// deniedFor counts this visit among the denials, and reports whether they have lasted.
func (d *decider) deniedFor(p patience) bool {
	earlier := d.Blocked.Denials
	d.denials = Denials{Since: cmp.Or(earlier.Since, d.facts.Now), Count: earlier.Count + 1}
	return d.denials.Count >= p.count && d.since(d.denials.Since) >= p.length
}

// believesUnseen reports whether what a look was refused can be done without.
func (d *decider) believesUnseen(h remote.Health) bool {
	w := &d.Batch.Watch
	if len(h.Unseen) == 0 {
		w.SawAll = w.SawAll || h.Status == remote.Healthy
		return true
	} else if w.SawAll {
		return d.deniedFor(fullPatience)
	}
	return d.deniedFor(briefPatience) // Amend may never have been given the right
}
