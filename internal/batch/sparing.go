package batch

import (
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
)

// This file saves calls when they are scarce, as in a large rollout. One list then stands in for
// the reads of many targets, but only for good news: whatever else it shows is read again.

const (
	// maxListAge is the oldest list that will do.
	maxListAge = 13 * time.Second
	// listPatience is how long after a write lists may go on showing it under way, and readyPatience how long after that they may show it starting.
	listPatience, readyPatience = time.Minute, 5 * time.Second
	// quickestWrite is the shortest operation that has been recorded.
	quickestWrite = 7 * time.Second
	// soakPatience is how long the end of a soak gives way to other targets' reads. They are at the start of theirs, which nothing can hurry.
	soakPatience = 30 * time.Second
)

// read asks for the target of an open batch.
func (d *decider) read() Action {
	b := d.Batch
	if !d.facts.Scarce || b.Phase == Sending || !b.Intent.Writes || len(d.Aside) > 0 {
		return Read{}
	}
	since := []time.Time{b.Since, d.facts.Now.Add(-maxListAge)}
	end, soaking := d.soakEnd()
	if soaking && !end.After(d.facts.Now) {
		since = append(since, end)
	}
	return Read{ListedSince: slices.MaxFunc(since, time.Time.Compare), CanWait: soaking || b.Phase == Awaiting && d.since(b.Since) < quickestWrite}
}

func (d *decider) soakEnd() (_ time.Time, soaking bool) {
	began := d.Batch.Watch.HealthySince
	return began.Add(d.Batch.soak()), !began.IsZero()
}

// restsOnList reports whether a decision would take more than good news from a list.
func (d *decider) restsOnList(next Action) bool {
	if d.given.Read == nil || !d.given.Read.Listed {
		return false
	}
	switch next.(type) {
	case Load:
		return false
	case Wait, ReadHealth, Ask:
	default:
		return true
	}
	was := d.stored.Batch
	if slices.ContainsFunc(d.out.Changes, func(c *change.Change) bool { return c.State != change.Verifying && c.State != change.Succeeded }) || d.Undoing() {
		return true
	} else if d.given.Read.Snapshot == nil {
		return false
	} else if !d.wasRead || d.live.Busy || d.live.Version == was.Intent.Version {
		return was.Phase != Awaiting || d.since(was.Since) > listPatience
	}
	// Where a replaced revision stays active, its health would not show that the list is behind.
	return d.live.Failed || slices.Contains(d.live.Cleanups, remote.Deactivate)
}

// readInsteadOfPoll saves a call when they are scarce: once the write has had its usual
// time, one read is both the poll and the read-back. It returns nil if only a poll can tell more.
func (d *decider) readInsteadOfPoll() Action {
	if d.facts.Read == nil && d.untilUsual() > minPollDelay {
		return Wait{Length: d.untilUsual(), WaitingFor: d.awaited()}
	} else if d.facts.Read == nil {
		return d.read()
	}
	switch failure := d.facts.Read.Err; {
	case d.given.Read.Listed && d.given.Read.Snapshot != nil && (!d.wasRead || d.live.Busy || d.live.Version == d.Batch.Intent.Version):
		d.seenStarting()
		return Wait{Length: d.given.Read.NextList, WaitingFor: d.awaited()}
	case d.live.Busy:
		d.seenStarting()
		d.out.TooEarly = d.since(d.Batch.Operation.AcceptedAt)
		return d.lookAgain(0, d.awaited())
	case failure != nil && failure.Code == remote.CodeThrottled:
		return Wait{Length: max(failure.RetryAfter, minPollDelay), WaitingFor: d.awaited()}
	case failure != nil || d.live.Failed || d.live.Version == d.Batch.Intent.Version:
		return nil
	case d.facts.Loaded == nil:
		return Load{}
	}
	d.Batch.Operation.Slow, d.Batch.Operation.Address = d.tookLong(), ""
	d.enter(Verifying)
	return d.checkReadBack()
}

// spare makes a look cost less, or puts it off if it would be too early.
func (d *decider) spare(look ReadHealth) Action {
	b := d.Batch
	end, soaking := d.soakEnd()
	if d.facts.Read.Listed && !d.live.CameUp && !b.Watch.CameUp && d.since(b.Since) < readyPatience {
		d.seenStarting()
		return Wait{Length: d.facts.Read.NextList, WaitingFor: "health: it is starting"}
	}
	look.Brief = !soaking && !b.Watch.Slept && b.soak() > 0
	look.CanWait = soaking && d.since(end) < soakPatience
	return look
}

func (d *decider) seenStarting() {
	if d.facts.Scarce {
		d.Batch.Watch.SeenStarting = d.facts.Read.Began
	}
}

// looksLate reports whether saving reads has left a revision unwatched for so long that a restart may have come after it was up.
func (d *decider) looksLate() bool {
	b := d.Batch
	unwatched := min(d.since(b.Watch.SeenStarting), d.since(b.Intent.SentAt)-d.facts.UsualTime)
	return d.facts.Scarce && b.Intent.Writes && b.Undo == nil && !b.Watch.CameUp && b.soak() > 0 && unwatched > max(b.soak()/2, readyPatience)
}

// leastPollDelay leaves to others the polls that would almost surely come too early.
func (d *decider) leastPollDelay() time.Duration {
	if !d.facts.Contended {
		return 0
	}
	return max(quickestWrite-d.since(d.Batch.Since), 2*minSparingDelay)
}
