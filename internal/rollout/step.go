package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/check"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// laneWindow is how many of a rollout's changes may be queued under one request limit. The
// rest are not made yet, so they can be stopped, and no single change waits behind them.
const laneWindow = 50

// A Step is what a rollout is to do now.
type Step struct {
	// Ended are the members whose changes have just been counted.
	Ended []Member
	// Withdraw are those whose queued changes are to be cancelled. They get new ones if the rollout goes on.
	Withdraw []Member
	// Start is the most changes to make in the current wave, and Room the most in each lane.
	Start int
	Room  []int32
}

// Advance takes the members that have changes, each in its change's state. It counts those that have ended, and says what to do next.
func (r *Rollout) Advance(started []Member, now time.Time) (step Step) {
	var queued []Member
	undoing, wave := 0, r.Current()
	for _, m := range started {
		switch {
		case m.State.Done():
			r.Running, r.Wrote, r.Proved = r.Running-1, r.Wrote || m.Wrote, r.Proved || r.proves(m)
			if m.Error != nil && m.Error.Code == change.CodeSkipped {
				m.State = Skipped
			}
			r.Count(m)
			step.Ended = append(step.Ended, m)
		case m.State == change.Queued:
			queued = append(queued, m)
		case m.Target.Undoing:
			undoing++
		}
	}
	total := r.Total()
	r.restBetweenGroups(wave, now)
	switch {
	case r.State == change.AwaitingApproval && now.After(r.Approval.ExpiresAt):
		r.State, r.Error = change.Rejected, &change.ApprovalExpired
	case total.Failed > r.MaxFailures && (r.State == Running || r.State == Paused):
		r.State, r.Error = Stopping, &change.Failure{Code: "too_many_failures",
			Detail: fmt.Sprintf("it was stopped when %d of its %d targets had failed, and it tolerates %d. The first was %s", total.Failed, total.Size, r.MaxFailures, r.FirstFailure)}
	}
	// A rollback takes as long as a write, which is too long to carry on as if all were well.
	if r.State != Running || total.Failed+undoing > r.MaxFailures || now.Before(r.ResumeAt) {
		step.Withdraw = queued
		return step
	}
	if step.Start, step.Room = r.Pending(), slices.Repeat([]int32{laneWindow}, len(r.Lanes)); !r.Proved {
		step.Start = max(r.Waves[0].Size-r.Running, 0) // a first wave that wrote nothing, or ran nothing, has shown nothing
	}
	for _, m := range queued {
		lane := slices.Index(r.Lanes, m.Lane)
		step.Room[lane] = max(step.Room[lane]-1, 0)
	}
	return step
}

// restBetweenGroups begins the wait, if the wave that was current has just ended its group.
func (r *Rollout) restBetweenGroups(was int, now time.Time) {
	if next := r.Current(); next > was && next < len(r.Waves) && r.Waves[next].Group != r.Waves[was].Group {
		r.ResumeAt = now.Add(time.Duration(r.WaveBy.WaitSeconds) * time.Second).UTC()
	}
}

func (r *Rollout) proves(m Member) bool {
	observed := !slices.ContainsFunc(m.Warnings, func(w workload.Warning) bool {
		return slices.Contains([]string{remote.CodeNotObserved, remote.CodeSoakInterrupted, change.CodeSoakCut, check.CodeNoData, check.CodeFailingBefore}, w.Code)
	})
	return m.Wrote && m.State == change.Succeeded && (observed || r.Unwatched)
}

// Count adds a member that has ended to the current wave. The next wave begins only after all have.
func (r *Rollout) Count(m Member) {
	counted := map[string]bool{}
	for _, w := range m.Warnings {
		if i := slices.IndexFunc(r.Warnings, func(known Warning) bool { return known.Code == w.Code }); i < 0 {
			r.Warnings = append(r.Warnings, Warning{Code: w.Code, Detail: w.Detail, Target: m.Target.Name, Count: 1})
		} else if !counted[w.Code] {
			r.Warnings[i].Count++
		}
		counted[w.Code] = true
	}
	if wave := &r.Waves[r.Current()]; m.State == change.Succeeded {
		wave.Succeeded++
	} else if m.State == Skipped {
		wave.Skipped++
	} else {
		wave.Failed++
		r.FirstFailure = cmp.Or(r.FirstFailure, fmt.Sprintf("%s (%s): %s", m.Target.Name, m.State, cmp.Or(m.Error, &change.Failure{}).Detail))
	}
}

// Finish ends a rollout that has nothing left to do or to wait for, and reports whether it did.
func (r *Rollout) Finish(now time.Time) bool {
	switch {
	case r.Running > 0:
		return false
	case r.State == Stopping && r.Error.Code == change.CodeCancelled:
		r.State = change.Cancelled
	case r.State == Stopping:
		r.State = change.Failed
	case r.Current() == len(r.Waves) && r.Total().Failed > 0 && r.Total().Succeeded == 0:
		r.State, r.Error = change.Failed, &change.Failure{Code: "all_failed", Detail: "none of its targets succeeded. The first was " + r.FirstFailure}
	case r.Current() == len(r.Waves) && r.Total().Failed <= r.MaxFailures:
		r.State = change.Succeeded
	case r.State != change.Rejected:
		return false
	}
	r.FinishedAt = &now
	return true
}

// Take applies a decision, and returns the type of its event, or "" if it made no difference.
// After a cancel, the changes that have been written still run to their end.
func (r *Rollout) Take(d change.Decision) (eventType string, _ error) {
	switch a := d.Action; {
	case a == change.Pause && r.State == Paused, a == change.Resume && r.State == Running, a == change.Cancel && (r.State == Stopping || r.State == change.Cancelled):
		return "", nil
	case a == change.Pause && r.State == Running:
		r.State = Paused
		return change.EventRolloutPaused, nil
	case a == change.Resume && r.State == Paused:
		r.State = Running
		return change.EventRolloutResumed, nil
	case a == change.Release && r.State == change.Scheduled && d.Cause != nil:
		r.State, r.Error = change.Rejected, d.Cause
		return change.EventRolloutRejected, nil
	case a == change.Release && r.State == change.Scheduled:
		r.State = Running
		return change.EventRolloutDue, nil
	case a == change.Cancel && !r.Done():
		r.State, r.Error = Stopping, change.Cancellation(d.By.Name)
		return change.EventRolloutCancelRequested, nil
	}
	return r.takeApproval(d)
}

func (r *Rollout) takeApproval(d change.Decision) (eventType string, _ error) {
	switch counted, rejection, err := r.Approval.Take(d, r.State); {
	case !counted:
		return "", err
	case rejection != nil:
		r.State, r.Error = change.Rejected, rejection
		return change.EventRolloutRejected, nil
	case r.Approval.Granted():
		r.State = r.Change.Approved(Running)
	}
	return change.EventRolloutApproved, nil
}
