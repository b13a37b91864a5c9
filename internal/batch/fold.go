package batch

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

const (
	// A burst of changes gets this long between arrivals, and this long in all, to
	// gather into one write. A lone change never waits.
	burstGap, burstSpan = 100 * time.Millisecond, 2 * time.Second
	// rereadAfter is the age past which a read is repeated before it is written back.
	rereadAfter = 500 * time.Millisecond
)

// start opens a batch from the head of the queue.
func (d *decider) start() Action {
	queue := d.waiting()
	if len(d.Aside) > 0 && (len(queue) == 0 || d.facts.Target.WritingPaused()) {
		return d.close()
	} else if len(queue) == 0 {
		d.State = State{Notes: d.Notes, Newest: d.Newest, Listing: d.Listing, UndoneAt: d.UndoneAt, MayServeUntil: d.MayServeUntil}
		return Wait{}
	}
	d.members = d.nextRun(queue)
	switch n := len(d.members); {
	case n > 1 && n == len(queue) && n < change.MaxBatch && d.since(queue[n-1].ReadyAt) < burstGap && d.since(queue[0].ReadyAt) < burstSpan:
		return Wait{Length: burstGap / 2}
	case d.facts.Reserved == nil:
		return Reserve{}
	case d.facts.Reserved.Err != nil: // waiting for its turn is no fault of the platform's
		return Wait{Length: d.facts.Reserved.Err.RetryAfter, WaitingFor: "its turn: " + d.facts.Reserved.Err.Detail}
	case d.facts.Read == nil:
		return Read{}
	case d.unsettled() != nil:
		return d.writeBlocked(d.unsettled())
	}
	return d.foldAndSend()
}

// nextRun returns the changes at the head of the queue that may share a write.
func (d *decider) nextRun(queue []*change.Change) []*change.Change {
	head, last := queue[0], int64(math.MaxInt64)
	if !d.urgent(head) {
		d.Splits = slices.DeleteFunc(slices.Clone(d.Splits), func(seq int64) bool { return seq < head.Seq })
	}
	if i, _ := slices.BinarySearch(d.Splits, head.Seq); i < len(d.Splits) {
		last = d.Splits[i]
	}
	if head.Gate.Enabled && !head.Gate.Rollback {
		return queue[:1] // without rollback a failed batch could not be halved
	}
	if end := slices.IndexFunc(queue, func(c *change.Change) bool {
		return c.Gate != head.Gate || companyOf(c) != companyOf(head) || c.Seq > last || c.Urgent != head.Urgent || d.urgent(c) != d.urgent(head)
	}); end >= 0 {
		return queue[:end]
	}
	return queue
}

// foldAndSend applies the members to the latest read and writes the result.
func (d *decider) foldAndSend() Action {
	before, next := d.baseline()
	if next != nil {
		return next
	}
	checks, next := d.checksBefore(before)
	if next = cmp.Or(next, d.open()); next != nil {
		return next
	} else if next = d.doubtListing(); next != nil {
		return next
	}
	broken, next := d.brokenReaders()
	if next != nil {
		return next
	}
	gate, writers := d.members[0].Gate, d.writers()
	desired := d.fold()
	b := &Batch{Gate: gate, Intent: Intent{TemplateHash: d.templateHash(desired),
		WasUnhealthy: d.wasBroken(before), WasUnready: before.Status != remote.Healthy, WasUnreachable: before.Unreachable, WasFailed: d.live.Failed,
		Version: d.live.Version, Modified: d.live.Modified, PreviousRevision: d.live.Revision, SwappedAt: d.live.Swap.At, Checks: checks}}
	if d.restartsItself() {
		if b.Intent.Restart = d.restartMark(); d.Batch != nil && d.Batch.Intent.Version == d.live.Version { // so the earlier try and this make one restart
			b.Intent.Restart = cmp.Or(d.Batch.Intent.Restart, b.Intent.Restart)
		}
		desired.Restarted, b.Spread = b.Intent.Restart, d.planRevisions()
	}
	b.Intent.Writes = !desired.Identical(d.live.Workload) || d.editsSecrets() && len(d.writers()) > 0
	if d.live.Shared && len(d.members) > 0 {
		b.Spread = d.planReaders(broken)
	}
	if d.Batch != nil {
		if d.mayPredateWrite() && !slices.Equal(writers, d.writers()) { // a verdict that takes the earlier try to have failed
			d.startOver()
			return d.awaitCertainty()
		}
		b.Intent.Resent, b.Intent.EarlierAt = true, d.Batch.Intent.SentAt
	}
	if d.Batch = b; !b.Intent.Writes { // matching values prove nothing about health
		b.Watch.SoakMillis = int64(gate.SoakSeconds) * 1000
		d.planRestart()
		d.enter(Verifying)
		return d.checkReadBack()
	}
	if !d.live.Failed && !desired.SameTemplate(d.live.Workload) { // otherwise the write may only bring the template back to what runs
		b.Intent.StaleRevision = d.live.Revision
	}
	d.planSoak(desired)
	d.planRestart()
	b.Intent.SentAt = d.facts.Now
	return d.send(desired)
}

// fold applies the members in order, giving each its edits or its verdict.
func (d *decider) fold() workload.Workload {
	w := d.live.Workload
	editors := map[workload.Key]*change.Change{}
	for _, c := range d.members {
		c.Outcome = change.Outcome{}
		d.move(c, change.Applying)
		plan, failure := d.try(c, w)
		if c.Error = failure; failure != nil {
			if !restsOn(c, editors) {
				d.refuse(c)
			}
			continue
		}
		w, d.Notes, c.Edits, c.Warnings, c.Forecast = plan.Workload, plan.Notes, plan.Edits, plan.Warnings, plan.Forecast
		c.Warnings = append(c.Warnings, c.ManagedWarnings(d.facts.Target, c.Edits)...)
		if c.Restarts = plan.Restarts; len(c.Edits) == 0 {
			c.Warnings = slices.DeleteFunc(c.Warnings, func(w workload.Warning) bool { return w.Code == remote.CodeRestarts })
		}
		for _, edit := range c.Edits {
			if earlier := editors[edit.Key]; earlier != nil && edit.Key != workload.Restart {
				earlier.Warnings = append(earlier.Warnings, workload.Warning{Code: "superseded",
					Detail: fmt.Sprintf("%s was changed again by %s in the same write", edit.Key, c.ID)})
			}
			editors[edit.Key] = c
		}
	}
	return w
}

// try applies one change to the folded state, under its conditions.
func (d *decider) try(c *change.Change, w workload.Workload) (plan remote.Plan, _ *change.Failure) {
	if d.facts.Frozen != nil && !c.Override && !c.Recovers && !c.Expires {
		return plan, d.facts.Frozen
	} else if overdue := c.Overdue(d.facts.Now, d.limits.ScheduleGrace); overdue != nil { // as after a pause
		return plan, overdue
	}
	if len(c.IfMatch) > 0 && !slices.Contains(c.IfMatch, d.facts.Hash(c.Target.ID, w)) {
		return plan, &change.Failure{Code: change.CodeStaleETag, Detail: "the target's variables or probes changed before this change's turn; read it again"}
	}
	ops, warnings, refusal := c.Resolve(w, c.Target.Sensitive, d.facts.Forbids)
	if refusal == nil {
		plan, refusal = remote.NewPlan(d.facts.Read.Snapshot, w, ops, d.reviewInput(), workload.Edit.Changed)
	}
	if plan.Warnings = append(plan.Warnings, warnings...); refusal != nil {
		return plan, &change.Failure{Code: refusal.Code, Detail: refusal.Detail}
	} else if missed := c.Approval.Misses(plan.Steps, plan.Warnings); missed != "" {
		return plan, &change.Failure{Code: workload.CodeExpectFailed, Detail: missed + "; send it again"}
	} else if blocking := plan.Blocking(); blocking != nil && !c.MayBlockOwner {
		c.Forecast, c.Refused = plan.Forecast, plan.Edits
		return plan, &change.Failure{Code: string(owner.Blocks), Detail: blocking.Detail +
			`. Give the owner what is under "permanent" instead, or send "acknowledge": ["blocks_owner"] and do that before its next run`}
	}
	return plan, d.unauthorised(c, plan.Restarts)
}

// restsOn reports whether a change's verdict could differ without the edits made before it.
func restsOn(c *change.Change, edited map[workload.Key]*change.Change) bool {
	return (len(c.IfMatch) > 0 || c.Approval.Exists() || c.Where != nil) && len(edited) > 0 || namesAny(c, edited)
}

func namesAny(c *change.Change, edited map[workload.Key]*change.Change) bool {
	for key := range edited {
		if names(c, key) {
			return true
		}
	}
	return false
}

// names reports whether a change has an operation on the key, in whichever container and letter case.
func names(c *change.Change, key workload.Key) bool {
	return slices.ContainsFunc(c.Operations, func(op workload.Operation) bool {
		return op.Key.Kind == key.Kind && strings.EqualFold(op.Key.Name, key.Name) ||
			op.Key.Kind == workload.KindReplace && key.Kind == workload.KindEnv && workload.Fits(strings.ToLower(op.Key.Name), strings.ToLower(key.Name))
	})
}

func (d *decider) templateHash(w workload.Workload) string {
	return d.facts.Hash(d.facts.Target.ID+strings.Join(d.live.Images, " "), w)
}
