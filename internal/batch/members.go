package batch

import (
	"slices"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/workload"
)

// writers returns the members that edit something.
func (d *decider) writers() []*change.Change {
	return slices.DeleteFunc(slices.Clone(d.members), func(c *change.Change) bool { return len(c.Edits) == 0 })
}

func (d *decider) anyCancelled() bool {
	return slices.ContainsFunc(d.members, func(c *change.Change) bool { return c.CancelledBy != "" })
}

// move gives a member a state. One that is done or queued again leaves the batch.
func (d *decider) move(c *change.Change, state change.State) {
	if c.State = state; !slices.Contains(d.out.Changes, c) {
		d.out.Changes = append(d.out.Changes, c)
	}
	if state.Done() && c.Applied {
		d.supersede(c)
	}
	if !state.Running() {
		d.members = slices.DeleteFunc(slices.Clone(d.members), func(m *change.Change) bool { return m == c })
	}
}

func (d *decider) fail(c *change.Change, failure change.Failure) {
	c.Error = &failure
	d.move(c, change.Failed)
}

// refuse ends a member with the error that the fold gave it.
func (d *decider) refuse(c *change.Change) {
	if c.Revision = ""; c.Error.Code == change.CodeStaleETag || c.Error.Code == workload.CodeExpectFailed {
		d.move(c, change.Conflict)
	} else if c.Error.Code == change.CodeSkipped {
		d.move(c, change.Cancelled)
	} else {
		d.move(c, change.Failed)
	}
}

// cancel ends a member of which nothing is in place, but for a restart that has been made.
func (d *decider) cancel(c *change.Change) {
	c.Applied, c.Error = d.restartedBy(c), change.Cancellation(c.CancelledBy)
	d.move(c, change.Cancelled)
}

func (d *decider) restartedBy(c *change.Change) bool {
	return workload.OnlyRestarts(c.Edits) && (c.Applied || d.Batch != nil && (d.Batch.Phase != Sending || d.wasRead && !d.lacksRestart()))
}

// dropCancelled ends the cancelled members that leave nothing to undo, and reports whether any other is cancelled.
func (d *decider) dropCancelled() bool {
	for _, c := range d.members {
		if c.CancelledBy != "" && (len(c.Edits) == 0 || workload.OnlyRestarts(c.Edits)) {
			d.cancel(c)
		}
	}
	return d.anyCancelled()
}

// requeue ends the batch, and puts its remaining members back in the queue to be folded afresh.
func (d *decider) requeue() {
	for _, c := range d.members {
		if c.CancelledBy != "" {
			d.cancel(c)
		} else if c.State != change.Queued {
			d.queueAgain(c)
		}
	}
	d.Batch, d.members = nil, nil
}

func (d *decider) queueAgain(c *change.Change) {
	c.Outcome = change.Outcome{}
	d.move(c, change.Queued)
}

// warn gives the members a warning.
func (d *decider) warn(warnings ...workload.Warning) {
	for _, c := range d.members {
		if len(warnings) > 0 {
			c.Warnings = append(c.Warnings, warnings...)
			d.move(c, c.State)
		}
	}
}

func idsOf(changes []*change.Change) (ids []string) {
	for _, c := range changes {
		ids = append(ids, c.ID)
	}
	return ids
}

// close ends the batch and the visit. One that was set aside for it, or else the queue, goes on at once.
func (d *decider) close() Action {
	d.requeue()
	d.resume()
	d.Blocked.Since, d.denials, d.out.Closed = time.Time{}, Denials{}, true
	return Wait{}
}

// halve has the batch tried again in two halves, and reports false if it has
// only one writer, which is then the one at fault.
func (d *decider) halve() bool {
	writers := d.writers()
	if len(writers) < 2 {
		return false
	}
	splits := append(slices.Clone(d.Splits), writers[len(writers)/2-1].Seq, writers[len(writers)-1].Seq)
	d.Splits = slices.Compact(slices.Sorted(slices.Values(splits)))
	return true
}

// netEdits returns what the members do to each key, taken together.
func (d *decider) netEdits() (edits []workload.Edit) {
	index := map[workload.Key]int{}
	for _, c := range d.members {
		for _, edit := range c.Standing() {
			if i, ok := index[edit.Key]; ok {
				edits[i].After = edit.After
				continue
			}
			index[edit.Key], edits = len(edits), append(edits, edit)
		}
	}
	return edits
}

// missing returns those that the latest read does not show.
func (d *decider) missing() []workload.Edit {
	return slices.DeleteFunc(d.netEdits(), d.live.Workload.Holds)
}

// showsPartOf reports whether the latest read has any of a member's edits. Where others
// of them are lost, one that the members have taken back among themselves is no sign of it.
func (d *decider) showsPartOf(c *change.Change, net []workload.Edit) bool {
	own := among(c.Standing(), net)
	held := slices.DeleteFunc(slices.Clone(own), func(e workload.Edit) bool { return !d.live.Workload.Holds(e) })
	return slices.ContainsFunc(held, func(e workload.Edit) bool {
		return len(held) == len(own) || e.Key == workload.Restart || !workload.Equivalent(e.Old(), e.After)
	})
}

// among returns those of edits whose keys are also among own's.
func among(own, edits []workload.Edit) []workload.Edit {
	return slices.DeleteFunc(slices.Clone(edits), func(e workload.Edit) bool {
		return !slices.ContainsFunc(own, func(o workload.Edit) bool { return o.Key == e.Key })
	})
}
