package change

import (
	"errors"
	"time"
)

// An Action is what can be done to a change or a rollout.
type Action string

// The actions. Only a rollout can be paused and resumed.
const (
	Approve Action = "approve"
	Reject  Action = "reject"
	Cancel  Action = "cancel"
	Pause   Action = "pause"
	Resume  Action = "resume"
	// Release is the server's own, when the time of what is Scheduled has come. With a Cause it is rejected instead.
	Release Action = "release"
	// Extend and Keep are for a change that has ended, and is yet to expire.
	Extend Action = "extend"
	Keep   Action = "keep"
)

// A Decision is an action, with who takes it, why and when.
type Decision struct {
	Action Action
	By     Actor
	Reason string
	At     time.Time
	// Cause, if set, is the failure that a rejection ends with.
	Cause *Failure
	// Until is the new time of an expiry that is extended.
	Until time.Time
}

// ErrWrongState means that a change or a rollout is not in a state for a decision.
var ErrWrongState = errors.New("it is in another state")

// Cancellation returns the failure of what someone has cancelled.
func Cancellation(by string) *Failure {
	return &Failure{Code: CodeCancelled, Detail: "cancelled by " + by}
}

// Take applies a decision, and returns the type of its event, or "" if it made no difference.
// The last approval queues the change, or schedules it.
// A running change that is cancelled stays running until it has been undone.
func (c *Change) Take(d Decision) (eventType string, _ error) {
	switch {
	case d.Action == Extend || d.Action == Keep:
		return c.retime(d)
	case d.Action == Release && c.State == Scheduled && d.Cause != nil:
		c.State, c.Error = Rejected, d.Cause
		return EventRejected, nil
	case d.Action == Release && c.State == Scheduled:
		c.State = Queued
		return EventDue, nil
	case d.Action == Cancel:
		if c.State.Done() && c.State != Cancelled {
			return "", ErrWrongState
		} else if c.CancelledBy != "" {
			return "", nil
		}
		if c.CancelledBy = d.By.Name; !c.State.Running() {
			c.State, c.Error = Cancelled, Cancellation(d.By.Name)
		}
		return EventCancelRequested, nil
	}
	switch counted, rejection, err := c.Approval.Take(d, c.State); {
	case !counted:
		return "", err
	case rejection != nil:
		c.State, c.Error = Rejected, rejection
		return EventRejected, nil
	case c.Approval.Granted():
		c.State = c.Approved(Queued)
	}
	return EventApproved, nil
}
