package change

import (
	"fmt"
	"slices"
	"time"

	"github.com/amend/amend/internal/workload"
)

// This file has the rules of a change that is for later, or for a while.

// A Timing is stored under its JSON names, as part of a Request.
type Timing struct {
	// NotBefore keeps the change Scheduled until then.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// ExpiresAfterSeconds has it reverted that long after it has ended with its edits in place.
	ExpiresAfterSeconds int `json:"expiresAfterSeconds,omitzero"`
}

// A Proof is as much of an OIDC token as it takes to look its grants up again.
type Proof struct {
	Issuer string              `json:"issuer"`
	URL    string              `json:"url"`
	Claims map[string][]string `json:"claims"`
}

// Approved returns the state of what needs no more approvals: Scheduled, or else ready.
func (t Timing) Approved(ready State) State {
	if t.NotBefore.IsZero() {
		return ready
	}
	return Scheduled
}

// Overdue returns the failure of what has missed its time by more than grace, or nil.
func (t Timing) Overdue(now time.Time, grace time.Duration) *Failure {
	if late := now.Sub(t.NotBefore); !t.NotBefore.IsZero() && late > grace {
		return &Failure{Code: "overdue", Detail: fmt.Sprintf("it could not start until %s after its time, so it was not run; send it again if it is still wanted", late.Round(time.Second))}
	}
	return nil
}

// Expiry returns when a change that has just ended is to be reverted, or nil.
func (c *Change) Expiry(ended time.Time) *time.Time {
	if c.ExpiresAfterSeconds == 0 || !c.Revertible() {
		return nil
	}
	return new(ended.Add(time.Duration(c.ExpiresAfterSeconds) * time.Second))
}

// Expire returns the request that reverts the change when its time is up, given the changes that have taken
// effect since. One that set a key for good has made it its own, even if it only set the same value again.
func (c *Change) Expire(later []*Change) Request {
	r := Request{Actor: Actor{ID: System.ID, Name: System.Name, OnBehalfOf: c.Actor.Name}, Reason: "The time of " + c.ID + " is up", Reverts: c.ID, Expires: true,
		Operations: workload.Invert(c.Standing()), Gate: c.Gate, Labels: c.Labels, Readers: c.Readers, MayBlockOwner: true}
	for _, op := range r.Operations {
		if slices.ContainsFunc(later, func(l *Change) bool { return l.ExpiresAfterSeconds == 0 && l.Reverts == "" && l.sets(op.Key) }) {
			r.LaterEdits = append(r.LaterEdits, op.Key)
		}
	}
	return r
}

// AnyUnfinished reports whether an expiry has to wait for one of the later changes, which may yet make a key its own.
func AnyUnfinished(later []*Change) bool {
	return slices.ContainsFunc(later, func(l *Change) bool { return !l.State.Done() })
}

// Outlasted returns a later time for the change to expire, if later changes for a while have taken over all that it
// set, or nil. They put its values back when they expire, and only then can it put back those from before.
func (c *Change) Outlasted(later []*Change) (until *time.Time) {
	for _, e := range c.Standing() {
		i := slices.IndexFunc(later, func(l *Change) bool { return l.ExpiresAt != nil && l.sets(e.Key) })
		if i < 0 {
			return nil
		} else if after := later[i].ExpiresAt.Add(time.Second); until == nil || after.After(*until) {
			until = &after
		}
	}
	return until
}

func (c *Change) sets(key workload.Key) bool {
	return slices.ContainsFunc(c.Edits, func(e workload.Edit) bool { return e.Key == key }) || c.State == Succeeded && slices.ContainsFunc(c.Operations, func(op workload.Operation) bool {
		return op.Key.Kind == key.Kind && op.Key.Name == key.Name && (op.Key.Container == "" || op.Key.Container == key.Container)
	})
}

// ExpiryFailed reports whether the change is an expiry that has ended without putting everything back, and that nobody called off.
func (c *Change) ExpiryFailed() bool {
	return c.Expires && c.State.Done() && c.State != Cancelled &&
		(c.State != Succeeded || slices.ContainsFunc(c.Warnings, func(w workload.Warning) bool { return w.Code == codeLaterEdit }))
}

const codeLaterEdit = "later_edit_kept"

// sparingLaterEdits returns an expiry's operations without those that would undo a later edit. It refuses if that leaves nothing to do.
func (r Request) sparingLaterEdits(w workload.Workload) (ops []workload.Operation, warnings []workload.Warning, _ *workload.Refusal) {
	undoes := false
	for _, op := range r.Operations {
		switch live := w.Get(op.Key); {
		case workload.Equivalent(live, op.Set) && (live == nil || !live.Secret.Unread()): // it is back already
			op.Expect = nil
			ops = append(ops, op)
		case slices.Contains(r.LaterEdits, op.Key) || !workload.Equivalent(live, op.Expect.Setting):
			warnings = append(warnings, workload.Warning{Code: codeLaterEdit, Detail: op.Key.String() + " has been set again since, so it was left as it is"})
		default:
			ops, undoes = append(ops, op), true
		}
	}
	if warnings != nil && !undoes {
		return nil, nil, &workload.Refusal{Code: workload.CodeExpectFailed, Detail: warnings[0].Detail}
	}
	return ops, warnings, nil
}

// retime moves or drops the expiry of a change that has one to come.
func (c *Change) retime(d Decision) (eventType string, _ error) {
	if c.ExpiresAt == nil {
		return "", ErrWrongState
	} else if c.ExpiresAt = nil; d.Action == Keep {
		return EventKept, nil
	}
	c.ExpiresAt = &d.Until
	return EventExtended, nil
}
