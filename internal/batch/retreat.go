package batch

import (
	"slices"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/workload"
)

// This file notices a platform that has undone the batch's write by itself, as ECS's circuit breaker does. That is steady
// afterwards, and so looks like success. The batch then goes through its rollback, which finds nothing to write.

// toldOfRetreat reports whether the platform says that it has gone back since the read behind the batch's write.
func (d *decider) toldOfRetreat() bool {
	return d.Batch != nil && d.live.Retreat != nil && d.live.Retreat.At.After(d.Batch.Intent.Modified)
}

// wentBack reports whether the platform has undone the batch's write.
func (d *decider) wentBack() bool {
	switch b := d.Batch; {
	case !d.live.Deploys || !b.Intent.Writes:
		return false
	case b.Phase == Sending || d.showsAnEdit(): // the write may never have arrived, or the older revision has some of its values too
		return d.toldOfRetreat() && (!d.showsAnEdit() || len(d.missing()) > 0) &&
			!slices.ContainsFunc(d.netEdits(), func(e workload.Edit) bool { return e.Key != workload.Restart && !d.live.Retreat.From.Holds(e) })
	case !d.changesSettings():
		return d.toldOfRetreat() && !b.Watch.CameUp && !b.Watch.CameUpBefore || d.lacksRestart()
	default: // without the platform's word, it is someone's deploy of the old revision
		return d.toldOfRetreat() && slices.ContainsFunc(d.netEdits(), func(e workload.Edit) bool { // it may have given up on a later write
			return d.live.Retreat.From.Holds(e) && !workload.Equivalent(e.Old(), e.After)
		})
	}
}

func (d *decider) changesSettings() bool {
	return slices.ContainsFunc(d.netEdits(), func(e workload.Edit) bool { return !workload.Equivalent(e.Old(), e.After) })
}

func (d *decider) retreatCause() change.Failure {
	cause := change.Failure{Code: codeUnhealthy, Detail: "the new deployment did not become healthy, and the platform went back to " + d.live.Revision + " by itself"}
	if d.toldOfRetreat() && d.live.Retreat.Why != "" {
		cause.Detail += ": " + d.live.Retreat.Why
	}
	return cause
}

// spareAside notes, in each batch that is set aside, a retreat that has left its edits in place. If they go later, that is someone else's doing.
func (d *decider) spareAside() {
	if !d.toldOfRetreat() {
		return
	}
	d.Aside = slices.Clone(d.Aside)
	for i, aside := range d.Aside {
		var edits []workload.Edit
		for _, c := range d.changes {
			if slices.Contains(aside.ChangeIDs, c.ID) {
				edits = append(edits, c.Standing()...)
			}
		}
		lost := func(e workload.Edit) bool { return d.live.Retreat.From.Holds(e) && !d.live.Workload.Holds(e) }
		if len(edits) > 0 && !workload.OnlyRestarts(edits) && !slices.ContainsFunc(edits, lost) {
			d.Aside[i].Batch.Intent.Modified = d.live.Retreat.At
		}
	}
}

// mayHaveGoneBack reports whether a read that seems stale is to be believed, since going back can take the time of the last write back with it.
func (d *decider) mayHaveGoneBack() bool {
	return d.live.GoesBack && d.facts.Read.Began.Sub(d.Newest.At) >= d.limits.ReadLag
}

// dropRetreated takes out of a run of changes the last edits of each key that the platform has undone already, so that those under them are still found.
func dropRetreated(changes [][]workload.Edit, live workload.Workload) {
	reached := map[workload.Key]bool{}
	for i, edits := range slices.Backward(changes) {
		changes[i] = slices.DeleteFunc(edits, func(e workload.Edit) bool {
			reached[e.Key] = reached[e.Key] || live.Holds(e) || !workload.Equivalent(live.Get(e.Key), e.Old())
			return !reached[e.Key]
		})
	}
}
