// Package rollout is the pure part of changing many targets: which they are, how they
// fall into waves, and what to do next. Its JSON tags are a stored form.
package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/workload"
)

// The states that a rollout has beside AwaitingApproval, Scheduled, Succeeded, Failed, Cancelled and Rejected.
const (
	Running change.State = "running"
	Paused  change.State = "paused"
	// Stopping is on the way to Failed or Cancelled, while changes that have been written end.
	Stopping change.State = "stopping"
	// Pending is a target of a rollout that has no change. One whose change is not done is Running.
	Pending change.State = "pending"
	// Skipped is one that no longer matched when its turn came.
	Skipped change.State = "skipped"
)

// A Rollout is one request over many targets, each of which gets an ordinary change when its turn comes.
type Rollout struct {
	// RevertedBy is the id of the latest rollout that reverts it, if any does.
	RevertedBy string
	ID         string
	Request
	State change.State
	Progress
	// Sensitive has the names of all its targets.
	Sensitive  secret.SensitiveNames
	CreatedAt  time.Time
	FinishedAt *time.Time
}

// A Request is what a caller asked for.
type Request struct {
	// Change is what each target is asked. In a revert it has no operations.
	Change   change.Request `json:"change"`
	Selector *Selector      `json:"selector,omitzero"`
	WaveBy   *WaveBy        `json:"waveBy,omitzero"`
	// Blind has the ids of the targets on which Change.Reveals does not hold, if it does on others.
	Blind []string `json:"blind,omitempty"`
	// MaxFailures is how many may fail without stopping it.
	MaxFailures int `json:"maxFailures"`
	// RevertsRollout is the id of the rollout that this one undoes, and Force is as for one change.
	RevertsRollout string `json:"reverts,omitzero"`
	Force          bool   `json:"force,omitzero"`
	// Unwatched is true when none of its targets is of a kind that a gate can watch, so that there is no proof to wait for.
	Unwatched bool `json:"unwatched,omitzero"`
	// Undone names what a revert undoes.
	Undone []workload.Key `json:"undone,omitempty"`
}

// Progress is how far a rollout has come.
type Progress struct {
	Approval change.Approval `json:"approval,omitzero"`
	Waves    []Wave          `json:"waves"`
	// Lanes name the request limits that its targets are under.
	Lanes []string `json:"lanes"`
	// Decisions are the latest that were taken on it, oldest first.
	Decisions []Decision `json:"decisions,omitempty"`
	// ResumeAt is when the next group may start.
	ResumeAt time.Time `json:"resumeAt,omitzero"`
	// Running counts the changes that are not done.
	Running int `json:"running,omitzero"`
	// Wrote is true once a change has left an edit in place, and Proved once such a change has been seen healthy.
	Wrote  bool `json:"wrote,omitzero"`
	Proved bool `json:"proved,omitzero"`
	// FirstChange is one of its changes, which shows the operations once the rollout's own values have gone.
	FirstChange  string          `json:"firstChange,omitzero"`
	FirstFailure string          `json:"firstFailure,omitzero"`
	Error        *change.Failure `json:"error,omitzero"`
	// Warnings has one for each code among those of its changes.
	Warnings []Warning `json:"warnings,omitempty"`
}

// A Warning is that of the first Target to have its code, with a Count of all that did.
type Warning struct {
	Code   string `json:"code"`
	Detail string `json:"detail"`
	Target string `json:"target"`
	Count  int    `json:"count"`
}

func (w Warning) String() string {
	if w.Count > 1 {
		return fmt.Sprintf("%s and %d more: %s", w.Target, w.Count-1, w.Detail)
	}
	return w.Target + ": " + w.Detail
}

// A Wave counts its targets.
type Wave struct {
	Size      int `json:"size"`
	Succeeded int `json:"succeeded,omitzero"`
	Failed    int `json:"failed,omitzero"`
	Skipped   int `json:"skipped,omitzero"`
	// Group is its targets' under a WaveBy.
	Group string `json:"group,omitzero"`
}

// A Decision is the record of one.
type Decision struct {
	Action change.Action `json:"action"`
	By     change.Actor  `json:"by"`
	Reason string        `json:"reason,omitzero"`
	At     time.Time     `json:"at"`
}

// Note records a decision that has made a difference.
func (r *Rollout) Note(d change.Decision) {
	const most = 20
	if d.Action != change.Release {
		r.Decisions = append(r.Decisions[max(len(r.Decisions)-most+1, 0):], Decision{Action: d.Action, By: d.By, Reason: d.Reason, At: d.At.UTC()})
	}
}

// Ended counts those that have had their turn.
func (w Wave) Ended() int { return w.Succeeded + w.Failed + w.Skipped }

// Done reports whether the rollout has ended.
func (r *Rollout) Done() bool { return r.FinishedAt != nil }

// Total adds the waves up.
func (r *Rollout) Total() (total Wave) {
	for _, w := range r.Waves {
		total = Wave{Size: total.Size + w.Size, Succeeded: total.Succeeded + w.Succeeded, Failed: total.Failed + w.Failed, Skipped: total.Skipped + w.Skipped}
	}
	return total
}

// Pending counts the targets that have no change.
func (r *Rollout) Pending() int {
	total := r.Total()
	return total.Size - total.Ended() - r.Running
}

// Names returns an operation for each thing that the rollout edits, which is all that a grant looks at.
func (r *Request) Names() []workload.Operation {
	ops := slices.Clone(r.Change.Operations)
	for _, key := range r.Undone {
		ops = append(ops, workload.Operation{Key: key})
	}
	return ops
}

// Current returns the index of the first wave that has not ended, or the number of waves.
func (r *Rollout) Current() (wave int) {
	for wave < len(r.Waves) && r.Waves[wave].Ended() == r.Waves[wave].Size {
		wave++
	}
	return wave
}

// A Member is one target's place in a rollout.
type Member struct {
	Target change.Target
	// Position and Wave start at 1.
	Position, Wave int
	Lane, Group    string
	NeedsApproval  bool
	// NotReached is true if it is Pending, and the rollout has ended.
	NotReached bool
	// Preview is what the rollout's approvers are shown of it.
	Preview change.Preview
	// Reverts is the change to undo, in a revert.
	Reverts  string
	State    change.State
	ChangeID string
	// Wrote is true if its change has left an edit that may be in place.
	Wrote    bool
	Error    *change.Failure
	Warnings []workload.Warning
}

// Event starts an event about the rollout.
func (r *Rollout) Event(eventType string, by change.Actor, reason string) change.Event {
	return change.Event{Type: eventType, RolloutID: r.ID, State: r.State}.By(by, reason)
}

// For returns what a target is asked, but for its operations.
func (r *Request) For(t change.Target) change.Request {
	req := r.Change
	req.Reveals = req.Reveals && !slices.Contains(r.Blind, t.ID)
	return req
}

// Operations returns what one target is asked. In a revert, undone is the change that it had.
func (r *Request) Operations(undone *change.Change) []workload.Operation {
	if undone != nil {
		return undone.Inverse(r.Force)
	}
	return r.Change.Operations
}

// AllWarnings returns what the rollout's readers are warned of. Until it is decided, that is what its approvers must know.
func (r *Rollout) AllWarnings() (warnings []workload.Warning) {
	if r.State == change.AwaitingApproval {
		warnings = slices.Concat(r.Change.Cautions(), r.Change.Notices, r.Approval.Warnings)
	} else {
		warnings = slices.DeleteFunc(slices.Clone(r.Change.Notices), func(w workload.Warning) bool { return w.Code != workload.CodePassedOver && w.Code != CodeKindsLeftOut })
	}
	if total := r.Total(); r.State == change.Succeeded && total.Failed > 0 {
		warnings = append(warnings, workload.Warning{Code: "some_failed", Detail: fmt.Sprintf("%d of its %d targets failed, which it tolerates", total.Failed, total.Size)})
	}
	for _, w := range r.Warnings {
		warnings = append(warnings, workload.Warning{Code: w.Code, Detail: w.String()})
	}
	return warnings
}
