package batch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// This file is the gate of a shared target, such as a ConfigMap. It runs nothing itself,
// so it is judged by restarting its readers, each with a change in that reader's own queue.

const codeReaderFailed = "reader_failed"

// brokenReaders returns those that are broken before the write, or what to do first.
func (d *decider) brokenReaders() (broken []string, first Action) {
	var refs []string
	for _, r := range d.live.Readers {
		if r.Undergoes(d.operations()) != nil {
			refs = append(refs, r.Target.Ref)
		}
	}
	switch checked := d.facts.ReaderHealth; {
	case len(refs) == 0 || !d.members[0].Gate.Enabled:
	case checked == nil:
		return nil, CheckReaders{Refs: refs, Unpaused: true}
	case checked.Err != nil:
		return nil, d.writeBlocked(checked.Err)
	default:
		for i, h := range checked.Value {
			if h.Broken {
				broken = append(broken, refs[i])
			}
		}
	}
	return broken, nil
}

// unauthorised refuses a change that would restart a workload for which its author was not checked.
func (d *decider) unauthorised(c *change.Change, restarts []string) *change.Failure {
	if d.live.Shared && slices.ContainsFunc(restarts, func(ref string) bool { return !slices.Contains(c.Readers, ref) }) {
		return &change.Failure{Code: workload.CodeExpectFailed, Detail: "another workload has begun to read this since the change was sent; send it again"}
	}
	return nil
}

// planReaders orders the members' readers, with those that can prove nothing last.
func (d *decider) planReaders(broken []string) Spread {
	var refs []string
	for _, c := range d.members {
		refs = append(refs, c.Restarts...)
	}
	refs = slices.Compact(slices.Sorted(slices.Values(refs)))
	s := Spread{Round: fmt.Sprint(d.members[0].ID, "/", d.facts.Now.UnixMilli()), Names: lastOf(refs, broken), Reads: map[string][]string{}}
	s.Broken = slices.DeleteFunc(slices.Clone(broken), func(ref string) bool { return !slices.Contains(refs, ref) })
	for _, r := range d.live.Readers {
		for _, e := range d.netEdits() {
			if r.Undergoes([]workload.Operation{{Key: e.Key}}) != nil {
				s.Reads[r.Target.Ref] = append(s.Reads[r.Target.Ref], e.Key.Name)
			}
		}
	}
	return s
}

// proves reports whether readers that have come up have, between them, read every key that the rest would.
func (s Spread) proves(proved []string) bool {
	for _, ref := range s.Names[s.Started:] {
		for _, key := range s.Reads[ref] {
			if !slices.ContainsFunc(proved, func(other string) bool { return slices.Contains(s.Reads[other], key) }) {
				return false
			}
		}
	}
	return len(proved) > 0
}

// lastOf returns refs with those that are among some at the end.
func lastOf(refs, some []string) []string {
	var front, back []string
	for _, ref := range refs {
		if slices.Contains(some, ref) {
			back = append(back, ref)
		} else {
			front = append(front, ref)
		}
	}
	return append(front, back...)
}

// restartReaders asks for the restarts that have been decided on: the batch's own, or its rollback's.
func (d *decider) restartReaders(recovers bool) RestartReaders {
	s, cause := d.Batch.Spread, d.members[0]
	if writers := d.writers(); len(writers) > 0 {
		cause = writers[0]
	}
	req := change.Request{Actor: cause.Actor, Operations: []workload.Operation{{Key: workload.Restart}}, Gate: d.Batch.Gate, Labels: cause.Labels,
		Reason: d.facts.Target.Ref + " has changed", CausedBy: idsOf(d.writers()), Override: cause.Override, Urgent: cause.Urgent}
	if req.Gate.Rollback = true; recovers { // so that no later change is written over it
		s.Round, req.Reason, req.Recovers = s.Round+"/undo", d.facts.Target.Ref+" has been rolled back", true
		req.Gate.SoakGiven, req.Gate.SoakSeconds = true, 0
	}
	return RestartReaders{Refs: s.Names[:s.Started], Round: s.Round, Request: req}
}

// A tally is what has become of some restarts.
type tally struct {
	// failed is the first to have failed on a reader that was sound, and stillBroken on one that was not.
	failed, stillBroken, unfinished *change.Change
	// While one is unwritten no later change may go ahead, since that reader would take up its values unproved.
	unwritten bool
	proved    []string
	warnings  []workload.Warning
}

func (d *decider) tally() (t tally) {
	for _, c := range d.facts.Restarts.Value {
		unproved := slices.IndexFunc(c.Warnings, func(w workload.Warning) bool {
			return w.Code == remote.CodeNotObserved || w.Code == remote.CodeSoakInterrupted
		})
		switch {
		case !c.State.Done():
			t.unfinished, t.unwritten = cmp.Or(t.unfinished, &c), t.unwritten || c.State != change.Verifying
		case c.State == change.Succeeded && unproved < 0:
			t.proved = append(t.proved, c.Target.Ref)
		case c.State == change.Succeeded:
			t.warnings = append(t.warnings, workload.Warning{Code: "reader_not_observed", Detail: c.Target.Name + ": " + c.Warnings[unproved].Detail})
		case c.Error.Code == remote.CodeNotFound: // it has been deleted
		case slices.Contains(d.Batch.Spread.Broken, c.Target.Ref):
			t.stillBroken = cmp.Or(t.stillBroken, &c)
		default:
			t.failed = cmp.Or(t.failed, &c)
		}
	}
	return t
}

// describe leaves the workload's own words to its own change, which other callers may see.
func describe(restart *change.Change) string {
	return fmt.Sprintf("the restart of %s ended %s (%s); see %s", restart.Target.Name, restart.State, restart.Error.Code, restart.ID)
}

func awaitRestart(c *change.Change) Wait {
	return Wait{Length: eagerDelay / 2, WaitingFor: fmt.Sprintf("a reader: the restart of %s (%s), which is %s", c.Target.Name, c.ID, c.State)}
}

// gateOnReaders restarts one reader at a time until the edits are proved, and then the rest.
func (d *decider) gateOnReaders() Action {
	s := &d.Batch.Spread
	if !d.Batch.Intent.Writes && len(s.Broken) > 0 {
		return d.leaveInPlace(change.Failure{Code: codeUnhealthy, Detail: "nothing had to be written, but a reader is not healthy: " + s.Broken[0]}, nil)
	} else if !d.Batch.Intent.Writes {
		return d.pass([]workload.Warning{{Code: remote.CodeNotObserved, Detail: "nothing had to be written, so no reader was restarted; one may still run an older value"}})
	} else if d.facts.Restarts == nil {
		return d.restartReaders(false)
	} else if failure := d.facts.Restarts.Err; failure != nil {
		return d.handleReadError(failure)
	}
	switch t := d.tally(); {
	case t.failed != nil:
		return d.failOrRollBack(change.Failure{Code: codeReaderFailed, Detail: describe(t.failed)})
	case (t.unfinished != nil || s.Started < len(s.Names)) && d.inTheWay() && !t.unwritten:
		return d.makeWay(finding{})
	case t.unfinished != nil:
		return awaitRestart(t.unfinished)
	case s.Started < len(s.Names) && d.facts.Target.WritingPaused():
		return d.waitForResume()
	case s.Started < len(s.Names):
		if s.proves(t.proved) || !d.Batch.Gate.Enabled {
			s.Started = len(s.Names)
		} else {
			s.Started++
		}
		return Wait{WaitingFor: "its readers to restart"}
	case t.stillBroken != nil:
		return d.leaveInPlace(change.Failure{Code: codeReaderFailed, Detail: describe(t.stillBroken) +
			". (It was unhealthy before this change, so the edit was kept: it may be half of a repair.)"}, nil)
	case t.proved == nil:
		return d.pass(append(t.warnings, workload.Warning{Code: remote.CodeNotObserved, Detail: "no workload was seen running with the change"}))
	default:
		return d.pass(t.warnings)
	}
}

// withdrawRestarts stops those of the failed batch, and leaves Started counting the readers that they had touched.
func (d *decider) withdrawRestarts() Action {
	s := &d.Batch.Spread
	if d.facts.Restarts == nil {
		withdrawal := d.restartReaders(false)
		withdrawal.Withdraw = true
		return withdrawal
	}
	untouched := slices.Clone(s.Names[s.Started:])
	for i, c := range d.facts.Restarts.Value {
		if !c.Applied && !c.Unverified && !c.State.Running() {
			untouched = append(untouched, s.Names[i])
		}
	}
	s.Names, s.Started, s.Withdrawn = lastOf(s.Names, untouched), len(s.Names)-len(untouched), true
	return Wait{WaitingFor: "its readers to restart after the rollback"}
}

// recoverReaders follows a rollback. It restarts the readers that were touched, and then checks the rest, since a mounted file changes without a restart.
func (d *decider) recoverReaders() Action {
	b := d.Batch
	switch restarts := d.facts.Restarts; {
	case restarts != nil && restarts.Err != nil:
		return d.rollbackBlocked(restarts.Err)
	case !b.Spread.Withdrawn:
		return d.withdrawRestarts()
	case restarts == nil:
		return d.restartReaders(true)
	}
	t := d.tally()
	switch {
	case d.inTheWay() && !t.unwritten:
		return d.finishForUrgent()
	case t.unfinished != nil: // it has its own deadline
		b.Undo.Since = d.facts.Now
		return awaitRestart(t.unfinished)
	case t.failed != nil:
		return d.giveUpRollback("the edit was undone, but " + describe(t.failed) + ".")
	}
	rest := slices.DeleteFunc(slices.Clone(b.Spread.Names[b.Spread.Started:]), func(ref string) bool { return slices.Contains(b.Spread.Broken, ref) })
	if next := d.checkReaders(rest); next != nil {
		return next
	}
	if t.proved != nil && t.stillBroken == nil && b.Gate.Enabled {
		b.Watch.HealthySince = d.facts.Now
	}
	return d.finishRollback(t.warnings)
}

// checkReaders waits for readers that were not restarted to be well, and returns nil once they are.
func (d *decider) checkReaders(refs []string) Action {
	switch checked := d.facts.ReaderHealth; {
	case len(refs) == 0 || !d.Batch.Gate.Enabled:
		return nil
	case checked == nil:
		return CheckReaders{Refs: refs}
	case checked.Err != nil:
		return d.rollbackBlocked(checked.Err)
	}
	var unwell []string
	for i, h := range d.facts.ReaderHealth.Value {
		if h.Status == remote.Starting || h.Status == remote.Degraded || h.Status == remote.Unhealthy {
			unwell = append(unwell, refs[i])
		}
	}
	if unwell == nil {
		return nil
	} else if d.rollbackOverdue() {
		return d.giveUpRollback("the edit was undone, but these readers, which were not restarted, are not healthy: " + strings.Join(unwell, ", ") + ".")
	}
	return d.lookAgain(0, "a reader to be healthy after the rollback: "+unwell[0])
}
