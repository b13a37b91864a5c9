package batch

import (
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
}

const (
	// settleTime is the least wait after a write whose outcome is unknown.
	settleTime = time.Second
	// staleReadTime is how long a read may go on showing the version from before a finished write.
	staleReadTime = 3 * time.Second

	minPollDelay, maxPollDelay = 200 * time.Millisecond, 5 * time.Second
	// For its first minute, when most writes end, a phase is looked at each second at least.
	eagerTime, eagerDelay = time.Minute, time.Second
	// These bound the wait between looks when reads are scarce.
	minSparingDelay, maxSparingDelay = time.Second, 15 * time.Second
)

func (b *Batch) soak() time.Duration    { return time.Duration(b.Watch.SoakMillis) * time.Millisecond }
func (b *Batch) timeout() time.Duration { return time.Duration(b.Gate.TimeoutSeconds) * time.Second }

func (d *decider) since(t time.Time) time.Duration { return d.facts.Now.Sub(t) }

func (d *decider) operationOverdue() bool {
	return d.since(d.Batch.Since) > d.limits.WriteTimeout || d.Undoing() && d.rollbackOverdue()
}

func (d *decider) gateOverdue() bool { return d.since(d.Batch.Since) > d.Batch.timeout() }

// blindGateOverdue is the later deadline of a gate that cannot read health through no fault of the workload's.
func (d *decider) blindGateOverdue() bool {
	return d.since(d.Batch.Since) > d.Batch.timeout()+d.Batch.soak()+d.limits.WriteTimeout
}

func (d *decider) rollbackOverdue() bool {
	return d.since(d.Batch.Undo.Since) > d.Batch.timeout()+d.limits.RollbackGrace
}

// mayBeStale reports whether the latest read may yet be followed by one that shows the write.
func (d *decider) mayBeStale() bool {
	return d.live.Version == d.Batch.Intent.Version && d.since(d.Batch.Since) < staleReadTime
}

// blockedTooLong notes that the platform is in the way, and reports whether it has been for too long.
// Time in which Amend was not trying, because it was paused or down, does not count against the platform.
func (d *decider) blockedTooLong() bool {
	if d.Blocked.Since.IsZero() || d.since(d.Blocked.NextTry) > time.Minute {
		d.Blocked.Since = d.facts.Now
	}
	return d.since(d.Blocked.Since) > d.limits.WriteTimeout
}

// waitForResume waits out a pause, which does not count against a rollback.
func (d *decider) waitForResume() Action {
	if d.Undoing() {
		d.Batch.Undo.Since = d.facts.Now
	}
	return Wait{Length: maxPollDelay, WaitingFor: change.WaitingForResume}
}

// backOff waits for longer, the longer the platform has been in the way.
func (d *decider) backOff(cause *remote.Error, detail string) Action {
	least, most := 250*time.Millisecond, 10*time.Second
	if cause.Code == remote.CodeBusy {
		most = 4 * time.Second
	}
	if cause.Class == remote.Uncertain {
		least = settleTime
	}
	length := max(min(d.since(d.Blocked.Since)/2, most), least, cause.RetryAfter)
	d.Blocked.NextTry = d.facts.Now.Add(length)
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

func (w Wait) atLeast(length time.Duration) Wait {
	w.Length = max(w.Length, length)
	return w
}

// untilUsual returns how much of a write's usual time is left.
func (d *decider) untilUsual() time.Duration {
	return max(d.facts.UsualTime, minPollDelay) - d.since(d.Batch.Operation.SentAt)
}
