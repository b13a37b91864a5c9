package batch

import (
	"cmp"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
)

// Limits are the operator's bounds on time.
type Limits struct {
	// WriteTimeout is the time allowed to get a write accepted, and then the
	// time allowed for the platform to finish it.
	WriteTimeout time.Duration
	// Soak is how long a healthy revision is watched by default, and MaxProbeSoak
	// the most that a probe's timings can raise that to.
	Soak, MaxProbeSoak time.Duration
	// RollbackGrace is the time that a rollback gets beyond the gate's timeout.
	RollbackGrace time.Duration
	// ReadLag is how long a read may go on showing a target as it was before a write.
	ReadLag time.Duration
	// ScheduleGrace is how long after its time a scheduled change may still start.
	ScheduleGrace time.Duration
	// RestartTime is how long the old process of a target that is InPlace may go on answering after one.
	RestartTime time.Duration
}

const (
	// settleTime is the least wait after a write whose outcome is unknown.
	settleTime = time.Second
	// outageAfter is how late a visit must be for Amend to have been away.
	outageAfter = time.Minute
	// failingAfter is how long a revision must have been unready for that to count once it has been scaled to zero.
	failingAfter = 2 * time.Minute
	// unreadyPatience is the least that a workload is watched before it has timed out.
	unreadyPatience = 30 * time.Second

	minPollDelay, maxPollDelay = 200 * time.Millisecond, 5 * time.Second
	// For as long as the default timeout, a phase is looked at each second at least.
	eagerTime, eagerDelay = 10 * time.Minute, time.Second
	// These bound the wait between looks when reads are scarce.
	minSparingDelay, maxSparingDelay = time.Second, 15 * time.Second
)

func (b *Batch) soak() time.Duration {
	if b.Undo != nil && !b.Undo.OnTrial {
		return 0
	}
	return time.Duration(b.Watch.SoakMillis) * time.Millisecond
}

func (b *Batch) timeout() time.Duration { return time.Duration(b.Gate.TimeoutSeconds) * time.Second }

func (d *decider) since(t time.Time) time.Duration { return d.facts.Now.Sub(t) }

func (d *decider) operationOverdue() bool {
	return d.since(d.Batch.Since) > d.limits.WriteTimeout || d.Undoing() && d.rollbackOverdue()
}

// healthOverdue reports whether the batch, or its rollback, has had its time to become healthy.
func (d *decider) healthOverdue() bool {
	if d.Undoing() {
		return d.rollbackOverdue()
	}
	return d.since(d.Batch.Since) > d.Batch.timeout()+d.Batch.restart()
}

func (d *decider) rollbackOverdue() bool {
	return d.since(d.Batch.Undo.Since) > d.Batch.timeout()+d.Batch.restart()+d.limits.RollbackGrace
}

// blockedTooLong notes that the platform is in the way, and reports whether it has been for too long.
func (d *decider) blockedTooLong() bool {
	d.Blocked.Since = cmp.Or(d.Blocked.Since, d.facts.Now)
	return d.since(d.Blocked.Since) > d.limits.WriteTimeout
}

// discountOutage starts the clocks again that have run while Amend was down or paused, and so was not trying.
func (d *decider) discountOutage() {
	if d.Blocked.NextTry.IsZero() || d.since(d.Blocked.NextTry) < outageAfter {
		return
	}
	if d.Blocked.Since, d.Blocked.Denials = (time.Time{}), (Denials{}); d.Undoing() {
		d.Batch.Undo.Since = d.facts.Now
	}
}

// waitForResume waits out a pause, which does not count against a rollback.
func (d *decider) waitForResume() Action {
	if d.Blocked.Since = (time.Time{}); d.Undoing() {
		d.Batch.Undo.Since = d.facts.Now
	}
	return Wait{Length: maxPollDelay, WaitingFor: change.WaitingForResume}
}

// backOff waits for longer, the longer the platform has been in the way.
func (d *decider) backOff(cause *remote.Error, detail string) Action {
	least, most := 250*time.Millisecond, 10*time.Second
	if cause.Code == remote.CodeBusy || cause.Code == remote.CodeStale {
		most = 4 * time.Second
	} else if isDenial(cause) {
		most = 2 * time.Second
	}
	if cause.Class == remote.Uncertain {
		least = settleTime
	}
	length := max(min(d.since(d.Blocked.Since)/2, most), least, cause.RetryAfter)
	return Wait{Length: length, WaitingFor: "the platform: " + detail, Spread: true}
}

// lookAgain waits for a share of the time that the phase has taken, so that looking adds at
// most that much. It heeds what the platform asks for, within bounds.
func (d *decider) lookAgain(asked time.Duration, waitingFor string) Wait {
	wait := Wait{Length: maxPollDelay, WaitingFor: waitingFor}
	if elapsed := d.since(d.Batch.Since); d.facts.Scarce {
		wait.Length = min(max(elapsed/4, asked, minSparingDelay, d.untilUsual()), maxSparingDelay)
	} else if elapsed < eagerTime {
		wait.Length = min(max(min(elapsed/10, eagerDelay), asked, minPollDelay), maxPollDelay)
	}
	return wait
}

// fromLookStart counts the wait between two eager looks at health from the start of the first, so that slow calls do not make them rarer.
func (d *decider) fromLookStart(length time.Duration) time.Duration {
	if d.facts.Scarce || length > eagerDelay {
		return length
	}
	return max(length-d.since(d.facts.Read.Began), minPollDelay)
}

func (w Wait) atLeast(length time.Duration) Wait {
	w.Length = max(w.Length, length)
	return w
}

// untilUsual returns how much of a write's usual time is left.
func (d *decider) untilUsual() time.Duration {
	return max(d.facts.UsualTime, minPollDelay) - d.since(d.Batch.Operation.AcceptedAt)
}
