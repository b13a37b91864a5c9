package batch

import (
	"cmp"
	"slices"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
)

// Decide returns what to do next. It does not modify its arguments.
func Decide(s State, f Facts, l Limits) Decision {
	if f.Read != nil && f.Read.Listed && f.Read.Snapshot == nil {
		f.Read = &Reading{Listed: true, Began: f.Read.Began, Err: &remote.Error{Class: remote.Transient, Code: remote.CodeThrottled, Detail: "its turn in a list", RetryAfter: f.Read.NextList}}
	}
	d := newDecider(s, f, l)
	gather := d.gatherLate()
	next := d.step()
	if d.restsOnList(next) {
		return Decision{Next: Read{}}
	}
	switch next.(type) {
	case Write, Clean:
		if f.Target.WritingPaused() { // nothing on the platform may be touched, so the step is left for later
			d.startOverWithReadings()
			next = d.waitForResume()
		}
	}
	switch next := next.(type) {
	case Wait:
		if gather != nil { // the visit has done all that it could
			return Decision{Next: gather}
		}
		if d.Blocked.Denials = d.denials; d.Writing() || !d.Blocked.Since.IsZero() {
			d.Blocked.NextTry = f.Now.Add(next.Length)
		}
	case Write:
		d.Blocked.NextTry = f.Now
	default:
		return Decision{Next: next}
	}
	d.out.Next, d.out.State = next, d.State
	return d.out
}

func (d *decider) step() Action {
	switch b := d.Batch; {
	case d.facts.Sent != nil:
		return d.afterWrite()
	case b != nil && d.open() != nil:
		return d.open()
	case b != nil && b.Phase == Awaiting:
		return d.await()
	case d.facts.Loaded == nil:
		return Load{}
	case b == nil:
		return d.start()
	case b.Undo != nil:
		return d.rollBack()
	case d.facts.Read == nil:
		return d.read()
	case b.Phase == Sending:
		return d.recover()
	}
	return d.verify()
}

// A decider works out one decision, on its own copy of the state and of the changes.
type decider struct {
	State
	// facts are the given ones, as far as they are believed.
	facts, given Facts
	stored       State
	limits       Limits
	out          Decision
	// changes are all that were loaded, and members the unfinished ones of the batch at hand, in order.
	changes, members []*change.Change
	// denials include this visit's.
	denials Denials
	// live is what the latest read found, if wasRead.
	live    remote.State
	wasRead bool
}

func newDecider(s State, f Facts, l Limits) *decider {
	d := &decider{State: s.clone(), stored: s, facts: f, given: f, limits: l}
	for _, c := range cmp.Or(f.Loaded, &Loaded{}).Changes {
		own := *c
		own.Warnings, own.Superseded, d.changes = slices.Clip(own.Warnings), slices.Clip(own.Superseded), append(d.changes, &own)
		if c.State.Running() && !d.isAside(c) {
			d.members = append(d.members, &own)
		}
	}
	d.discountOutage()
	d.doubtDenials()
	d.takeRead()
	d.logCleanups()
	d.takeLateEvidence()
	d.spareAside()
	return d
}

// startOver drops all that has been decided so far.
func (d *decider) startOver() { *d = *newDecider(d.stored, d.given, d.limits) }

// startOverWithReadings keeps the checks' tallies. Otherwise only the readings that fail would be kept, and blips far apart would add up.
func (d *decider) startOverWithReadings() {
	tallied := d.State
	if d.startOver(); d.facts.Readings == nil {
		return
	}
	if d.Batch == nil {
		d.Before, d.UndoneAt, d.MayServeUntil = tallied.Before, tallied.UndoneAt, tallied.MayServeUntil
	} else if tallied.Batch != nil && tallied.Batch.Watch.Tallies != nil { // a rollback that has its verdict has cleared them
		d.Batch.Watch.Tallies = tallied.Batch.Watch.Tallies
	}
}

// unsettled returns why the latest read cannot be acted on, or nil.
func (d *decider) unsettled() *remote.Error {
	if d.live.Busy {
		return &remote.Error{Class: remote.Transient, Code: remote.CodeBusy, Detail: cmp.Or(d.live.BusyWith, "another write is in progress")}
	}
	return d.facts.Read.Err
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
	event.Error, event.ChangeIDs = failure, idsOf(d.writers())
	d.out.Events = append(d.out.Events, event)
	return &d.out.Events[len(d.out.Events)-1]
}
