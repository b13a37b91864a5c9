package change

import (
	"cmp"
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
func (r Request) Overdue(now time.Time, grace time.Duration) *Failure {
	due := cmp.Or(r.NotBefore, r.RolloutDue)
	if late := now.Sub(due); !due.IsZero() && late > grace {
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

// Expire returns the request that reverts the change when its time is up, given the later changes that have taken effect or are
// on their way. One that set a key for good has made it its own, even if it only set the same value again.
//
// A key is held while a later change may yet do so, or has it for a while and will put this one's value back. The request
// leaves those out, and the change must then expire again. It has no operations if there is nothing to do for now.
func (c *Change) Expire(later []*Change) (r Request, held bool) {
	r = Request{Actor: Actor{ID: System.ID, Name: System.Name, OnBehalfOf: c.Actor.Name}, Reason: "The time of " + c.ID + " is up", Reverts: c.ID, Expires: true,
		Gate: c.Gate, Labels: c.Labels, Readers: c.Readers, MayBlockOwner: true}
	if slices.ContainsFunc(later, func(l *Change) bool { return !l.State.Done() }) {
		return r, true
	}
	for _, op := range workload.Invert(c.Standing()) {
		if slices.ContainsFunc(later, func(l *Change) bool { return l.ExpiresAt != nil && l.edits(op.Key) }) {
			held = true
			continue
		}
		if r.Operations = append(r.Operations, op); slices.ContainsFunc(later, func(l *Change) bool { return l.lasts(later) && l.sets(op.Key) }) {
			r.LaterEdits = append(r.LaterEdits, op.Key)
		}
	}
	if held && c.ExpiredBy != "" { // the other keys have had their turn
		r.Operations = nil
	}
	return r, held
}

// lasts reports whether a change that has ended was for good, or has been kept, and none of some others has reverted it.
func (c *Change) lasts(others []*Change) bool {
	kept := c.Revertible() && c.ExpiresAt == nil && c.ExpiredBy == ""
	return (c.ExpiresAfterSeconds == 0 || kept) && c.Reverts == "" && !slices.ContainsFunc(others, func(o *Change) bool { return o.Reverts == c.ID })
}

func (c *Change) edits(key workload.Key) bool {
	return slices.ContainsFunc(c.Edits, func(e workload.Edit) bool { return e.Key == key })
}

func (c *Change) sets(key workload.Key) bool {
	return c.edits(key) || c.State == Succeeded && slices.ContainsFunc(c.Operations, func(op workload.Operation) bool {
		return op.Key.Kind == key.Kind && op.Key.Name == key.Name && (op.Key.Container == "" || op.Key.Container == key.Container)
	})
}

// ExpiryFailed reports whether the change is an expiry that has ended without putting everything back.
func (c *Change) ExpiryFailed() bool {
	return c.Expires && c.State.Done() && (c.State != Succeeded || slices.ContainsFunc(c.Warnings, func(w workload.Warning) bool { return w.Code == codeLaterEdit }))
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
