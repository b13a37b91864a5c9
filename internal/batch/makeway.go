package batch

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/workload"
)

// This file lets a waiting change pass a batch that has no verdict yet.

const (
	// maxAside is the most batches that can be set aside at once.
	maxAside = 3
	// headStart is the moment that a write without rollback gets for a verdict of its own.
	headStart = 5 * time.Second
)

func (d *decider) urgent(c *change.Change) bool { return c.Urgent && c.Seq > d.Passed }

// waiting returns the queued changes that need not wait for a verdict, the urgent ones first.
func (d *decider) waiting() []*change.Change {
	var urgent, rest []*change.Change
	yields := d.Yields() && d.stored.Yields() // otherwise the queue was not loaded
	for _, c := range d.changes {
		if c.State == change.Queued && d.urgent(c) {
			urgent = append(urgent, c)
		} else if c.State == change.Queued && yields {
			rest = append(rest, c)
		}
	}
	return append(urgent, rest...)
}

// inTheWay reports whether the batch holds up a change that need not wait for it. Urgent ones that came together keep their order.
func (d *decider) inTheWay() bool {
	b := d.Batch
	first := !b.keptAnyway() && slices.ContainsFunc(d.members, d.urgent)
	early := b.Intent.Writes && !b.Intent.WasUnhealthy && d.since(b.Since) < headStart
	return !d.facts.Target.WritingPaused() && slices.ContainsFunc(d.waiting(), func(c *change.Change) bool {
		return (d.urgent(c) || !early) && (!first || c.ReadyAt.After(b.Intent.SentAt))
	})
}

// makeWay sets the batch aside if it can stay in place, and otherwise has it undone and queued again.
func (d *decider) makeWay(found finding) Action {
	b := d.Batch
	// One that stays whatever happens must not cover one that may have to be undone.
	room := len(d.Aside) < maxAside && b.Watch.Replacements < maxReplacements && (!b.keptAnyway() || d.Yields())
	if slices.ContainsFunc(d.members, d.urgent) && !b.keptAnyway() {
		d.Passed = d.members[len(d.members)-1].Seq
	}
	switch {
	case !b.Intent.Writes && found.soaking:
		return d.pass(append(found.warnings, workload.Warning{Code: "soak_cut", Detail: "nothing was written, so the soak ended when another change was waiting"}))
	case room && (found.soaking && b.Spread.Started == 0 || b.keptAnyway()):
		d.log(change.EventWriteSetAside, nil).ChangeIDs = idsOf(d.members)
		d.Aside, d.Batch = append(slices.Clip(d.Aside), Aside{Batch: *b, ChangeIDs: idsOf(d.members)}), nil
		return Wait{WaitingFor: "a later change, which goes first"}
	case b.keptAnyway():
		return d.leaveInPlace(change.Failure{Code: "not_proved", Detail: "so many later changes were written over this one that its watch was given up; the edit was kept"}, nil)
	}
	next := d.beginRollback(change.Failure{Code: codeMadeWay, Detail: "an urgent change goes first, and this one is queued again behind it"})
	b.Undo.Again = true
	return next
}

func (d *decider) isAside(c *change.Change) bool {
	return slices.ContainsFunc(d.Aside, func(a Aside) bool { return slices.Contains(a.ChangeIDs, c.ID) })
}

// takeAside returns the batch that was set aside last, with those of its changes that have not ended.
func (d *decider) takeAside() (Batch, []*change.Change) {
	last := d.Aside[len(d.Aside)-1]
	d.Aside = d.Aside[:len(d.Aside)-1]
	return last.Batch, slices.DeleteFunc(slices.Clone(d.changes), func(c *change.Change) bool {
		return !c.State.Running() || !slices.Contains(last.ChangeIDs, c.ID)
	})
}

// resume opens that batch again.
func (d *decider) resume() {
	for len(d.Aside) > 0 && d.Batch == nil {
		if b, members := d.takeAside(); len(members) > 0 {
			d.Batch = &b
		}
	}
}

// shareSoak counts the time for which a passing batch was healthy for the one that was set aside under it.
func (d *decider) shareSoak() {
	if own := d.Batch.Watch; len(d.Aside) > 0 && !own.HealthySince.IsZero() {
		d.Aside = slices.Clone(d.Aside)
		under := &d.Aside[len(d.Aside)-1].Batch
		if w := &under.Watch; d.follow(under, own.Revision) {
			if w.CameUp, w.HealthySince, w.Oldest = true, own.HealthySince, own.Oldest; !w.ForgivesNone {
				w.Forgiven = own.Forgiven
			}
			if d.Batch.soak() == 0 { // its restarts were not counted
				w.CameUp, w.HealthySince = false, time.Time{}
			}
		}
	}
}

// joinAside makes those that were set aside unproved members of a batch that has failed, since any
// of them may be at fault. It returns the revisions that they had made.
func (d *decider) joinAside() (revisions []string) {
	for len(d.Aside) > 0 && !d.Aside[len(d.Aside)-1].Batch.keptAnyway() {
		if b, members := d.takeAside(); len(members) > 0 {
			d.members, revisions = append(members, d.members...), append(revisions, b.Result.Revision)
			d.Batch.Intent.PreviousRevision = b.Intent.PreviousRevision
		}
	}
	return revisions
}

// supersede tells the changes that are set aside what one that has ended has set over them.
func (d *decider) supersede(later *change.Change) {
	for _, c := range d.changes {
		if c == later || !c.State.Running() || !d.isAside(c) || d.isAside(later) {
			continue
		}
		for _, e := range later.Standing() {
			if e.Key != workload.Restart && (len(among([]workload.Edit{e}, c.Standing())) > 0 || len(c.Edits) == 0 && names(c, e.Key)) {
				c.Superseded = append(c.Superseded, e.Key)
				c.Warnings = append(c.Warnings, workload.Warning{Code: "superseded", Detail: fmt.Sprintf("%s was changed again by %s", e.Key, later.ID)})
				d.move(c, c.State)
			}
		}
		for _, e := range c.Standing() { // its rollback must not take back what the later one found to be so
			if c.CancelledBy != "" && e.Key != workload.Restart && slices.ContainsFunc(later.Operations, func(op workload.Operation) bool {
				op.Key.Container = cmp.Or(op.Key.Container, e.Key.Container)
				return op.Key == e.Key
			}) {
				c.Superseded = append(c.Superseded, e.Key)
				d.move(c, c.State)
			}
		}
		if len(c.Edits) > 0 && len(c.Standing()) == 0 {
			c.Applied = false
			d.fail(c, change.Failure{Code: codeOverwritten, Detail: later.ID + " has replaced all of this change before it was proved"})
		}
	}
}
