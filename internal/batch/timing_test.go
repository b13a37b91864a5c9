package batch_test

import (
	"slices"
	"strconv"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/workload"
)

// This file does on the model what the timers do, and holds changes that are for later or for a while to their promises.

// drawTiming makes some changes ones whose time has come, perhaps during an outage, and some ones for a while.
func (w *world) drawTiming(c *tracked) {
	if w.chance(12) {
		c.NotBefore, c.State = w.now.Add(-pick(w, 0, 0, w.upTo(2*limits.ScheduleGrace))), change.Scheduled
	}
	if c.fate == "ok" && c.own[0] == 'C' && c.Reverts == "" && w.chance(20) {
		c.ExpiresAfterSeconds = pick(w, 1, 10, 60)
	}
}

func (w *world) release(c *tracked) {
	if c.State == change.Scheduled {
		must(c.Take(change.Decision{Action: change.Release, By: change.System, Cause: c.Overdue(w.now, limits.ScheduleGrace)}))
	}
}

// setTimer has a change that has just ended expire, if it is to.
func (w *world) setTimer(c *tracked) {
	if !c.State.Done() {
		return
	} else if c.ExpiresAt = c.Expiry(w.now); c.ExpiresAt != nil {
		w.expireAt(c, *c.ExpiresAt)
	}
}

func (w *world) expireAt(c *tracked, at time.Time) {
	w.agenda = append(w.agenda, happening{at, func() { w.expire(c) }})
	slices.SortStableFunc(w.agenda, func(a, b happening) int { return a.at.Compare(b.at) })
}

func (w *world) expire(c *tracked) {
	var later []*change.Change
	for _, l := range w.changes[c.Seq:] {
		if l.shared.Key.Name == c.shared.Key.Name && (l.Applied || !l.State.Done()) {
			later = append(later, &l.Change)
		}
	}
	req, held := c.Expire(later)
	if c.ExpiresAt = nil; held {
		c.ExpiresAt = new(w.now.Add(5 * time.Second))
		w.expireAt(c, *c.ExpiresAt)
	}
	if req.Operations == nil {
		return
	}
	n := len(w.changes) + 1
	revert := &tracked{own: c.own, fate: "ok", alreadySo: true, expires: c, shared: workload.Operation{Key: c.shared.Key},
		Change: change.Change{ID: "chg_" + strconv.Itoa(n), Seq: int64(n), State: change.Queued, ReadyAt: w.now, Request: req}}
	for _, op := range revert.Operations {
		if op.Key.Name == c.shared.Key.Name {
			revert.shared.Set = op.Set
		}
	}
	c.ExpiredBy = revert.ID
	w.note("%s expires", c.ID)
	w.accept(revert)
}

// checkTimedWrite holds an expiry that writes alone to the edits that came after the original.
func (k *worker) checkTimedWrite(was, next template) {
	running := slices.DeleteFunc(slices.Clone(k.changes), func(c *tracked) bool { return !c.State.Running() })
	if len(running) != 1 || running[0].expires == nil || k.state.Undoing() || k.raced {
		return
	}
	original, key := running[0].expires, running[0].shared.Key.Name
	old, _ := was.value(key)
	if written, _ := next.value(key); written == old {
		return
	} else if old != "" && old != original.own {
		k.breaks("the expiry of %s replaced %s=%q, which it had not set", original.ID, key, old)
	}
	for _, l := range k.changes[original.Seq : running[0].Seq-1] {
		if l.State == change.Succeeded && l.shared.Key.Name == key && l.ExpiresAfterSeconds == 0 && l.Reverts == "" {
			k.breaks("the expiry of %s wrote over %s, which set %s for good", original.ID, l.ID, key)
		}
	}
}

func (k *worker) checkTimedMove(c *tracked, next *change.Change) {
	_, remains := k.app.value(c.own)
	switch late := k.facts.Now.Sub(c.NotBefore); {
	case !c.NotBefore.IsZero() && late > limits.ScheduleGrace && c.turn == 0 && len(next.Edits) > 0:
		k.breaks("%s ran unasked, %s after its time", c.ID, late)
	case c.expires == nil || !next.State.Done() || next.State == change.Cancelled || k.raced:
	case remains && !next.ExpiryFailed():
		k.breaks("%s has expired, and is still live with no alarm", c.expires.ID)
	}
}
