package change

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/workload"
)

// An Action is what a caller can do to a change or a rollout that has not ended.
type Action string

// The actions. Only a rollout can be paused and resumed.
const (
	Approve Action = "approve"
	Reject  Action = "reject"
	Cancel  Action = "cancel"
	Pause   Action = "pause"
	Resume  Action = "resume"
)

// A Decision is an action, with who takes it, why and when.
type Decision struct {
	Action Action
	By     Actor
	Reason string
	At     time.Time
	// Cause, if set, is the failure that a rejection ends with.
	Cause *Failure
}

// ErrWrongState means that a change or a rollout is not in a state for a decision.
var ErrWrongState = errors.New("it is in another state")

// ApprovalExpired is the failure of what was not approved in time.
var ApprovalExpired = Failure{Code: "approval_expired", Detail: "it was not approved in time; send it again"}

// Cancellation returns the failure of what someone has cancelled.
func Cancellation(by string) *Failure {
	return &Failure{Code: CodeCancelled, Detail: "cancelled by " + by}
}

// An Approval is what a policy asked of a change or a rollout, and how far that has come.
type Approval struct {
	Required  int       `json:"required,omitzero"`
	ExpiresAt time.Time `json:"expiresAt,omitzero"`
	By        []Actor   `json:"by,omitempty"`
	// Shown is the diff that a change's approvers see, with one step for each operation. It is fixed once it has been made.
	Shown []workload.Edit `json:"shown,omitempty"`
}

// Require raises what is needed to the stricter of the two.
func (a *Approval) Require(other Approval) {
	if other.Required > 0 && (a.Required == 0 || other.ExpiresAt.Before(a.ExpiresAt)) {
		a.ExpiresAt = other.ExpiresAt
	}
	a.Required = max(a.Required, other.Required)
}

// Granted reports whether no more approvals are needed.
func (a Approval) Granted() bool { return len(a.By) >= a.Required }

// Has reports whether someone has approved already.
func (a Approval) Has(by Actor) bool { return slices.ContainsFunc(a.By, by.Overlaps) }

// Take applies an approval or a rejection to something in a state. It reports whether
// that made a difference, and returns the failure that a rejection ends with.
func (a *Approval) Take(d Decision, state State) (counted bool, rejection *Failure, _ error) {
	switch {
	case state != AwaitingApproval || d.Action != Approve && d.Action != Reject || d.Action == Approve && d.At.After(a.ExpiresAt):
		return false, nil, ErrWrongState
	case d.Action == Reject:
		return true, cmp.Or(d.Cause, &Failure{Code: "rejected", Detail: strings.TrimSuffix("rejected by "+d.By.Name+": "+d.Reason, ": ")}), nil
	case a.Has(d.By):
		return false, nil, nil
	}
	a.By = append(a.By, d.By)
	return true, nil, nil
}

// Take applies a decision, and returns the type of its event, or "" if it made no difference.
// The last approval queues the change, expecting the old values that the approvers saw.
// A running change that is cancelled stays running until it has been undone.
func (c *Change) Take(d Decision) (eventType string, _ error) {
	if d.Action == Cancel {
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
		c.State, c.Operations = Queued, workload.Expecting(c.Operations, c.Approval.Shown)
	}
	return EventApproved, nil
}

// Proposed returns the edits that approvers are shown.
func (c *Change) Proposed() []workload.Edit {
	return slices.DeleteFunc(slices.Clone(c.Approval.Shown), func(step workload.Edit) bool { return !c.Target.Shows(step) })
}
