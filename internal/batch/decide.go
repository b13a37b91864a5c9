package batch

import (
	"cmp"
	"slices"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
)

// Decide returns what to do next. It does not modify its arguments.
func Decide(s State, f Facts, l Limits) Decision {
	d := newDecider(s, f, l)
	next := d.step()
	switch next.(type) {
	case Write, Clean:
		if f.Target.WritingPaused() { // nothing on the platform may be touched, so the step is left for later
			d = newDecider(s, f, l)
			next = d.waitForResume()
		}
	}
	switch next.(type) {
	case Write, Wait:
		d.out.Next, d.out.State = next, d.State
		return d.out
	}
	return Decision{Next: next}
}

func (d *decider) step() Action {
	switch b := d.Batch; {
	case d.facts.Sent != nil:
		return d.afterWrite()
	case b != nil && b.Phase == Awaiting:
		return d.await()
	case d.facts.Loaded == nil:
		return Load{}
	case b == nil:
		return d.start()
	case b.Undo != nil:
		return d.rollBack()
	case d.facts.Read == nil:
		return Read{}
	case b.Phase == Sending:
		return d.recover()
	}
	return d.verify()
}

// A decider works out one decision, on its own copy of the state and of the changes.
type decider struct {
	State
	facts  Facts
	limits Limits
	out    Decision
	// members are the unfinished changes at hand, in order.
	members []*change.Change
	// live is what the latest read found, if wasRead.
	live    remote.State
	wasRead bool
}

func newDecider(s State, f Facts, l Limits) *decider {
	d := &decider{State: s.clone(), facts: f, limits: l}
	for _, c := range cmp.Or(f.Loaded, &Loaded{}).Changes {
		if s.Batch == nil || c.State.Running() {
			own := *c
			own.Warnings, d.members = slices.Clip(own.Warnings), append(d.members, &own)
		}
	}
	if d.wasRead = f.Read != nil && f.Read.Err == nil; d.wasRead {
		d.live = f.Read.Snapshot.State()
	}
	// What has been done is logged, whatever is decided now.
	if done := f.Cleaned[remote.Unblock]; done != nil && done.Value != "" {
		d.log(change.EventRollbackUnstuck, nil).Reason = done.Value
	}
	if done := f.Cleaned[remote.Deactivate]; done != nil && done.Err == nil {
		d.log(change.EventRevisionRetired, nil).Revision = s.Batch.Result.Revision
	}
	return d
}

var errBusy = &remote.Error{Class: remote.Transient, Code: remote.CodeBusy, Detail: "another write is in progress"}

// unsettled returns why the latest read cannot be acted on, or nil.
func (d *decider) unsettled() *remote.Error {
	if d.live.Busy {
		return errBusy
	}
	return d.facts.Read.Err
}

// clean asks for a clean-up that the workload can need and that has not been tried. Otherwise it returns how that went.
func (d *decider) clean(c remote.Cleanup) (ask Action, _ *remote.Error) {
	if done := d.facts.Cleaned[c.Kind]; done != nil {
		return nil, done.Err
	} else if slices.Contains(d.live.Cleanups, c.Kind) {
		return Clean{Cleanup: c, Input: d.reviewInput()}, nil
	}
	return nil, nil
}

// reviewInput has the notes as this decision has left them so far.
func (d *decider) reviewInput() remote.ReviewInput {
	input := d.facts.Read.Input
	input.Notes = d.Notes
	return input
}

func (d *decider) enter(p Phase) { d.Batch.Phase, d.Batch.Since = p, d.facts.Now }

// log adds an event about the batch's write.
func (d *decider) log(eventType string, failure *change.Failure) *change.Event {
	event := d.facts.Target.Event(eventType)
	event.Error = failure
	for _, c := range d.writers() {
		event.ChangeIDs = append(event.ChangeIDs, c.ID)
	}
	d.out.Events = append(d.out.Events, event)
	return &d.out.Events[len(d.out.Events)-1]
}
