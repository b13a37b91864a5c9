package batch

import (
	"slices"
	"strings"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
)

// This file restarts the revisions that run beside the newest, once that has proved the edits. They are then watched with it.

// planRevisions leaves out those that are broken already, since they could prove nothing.
func (d *decider) planRevisions() (s Spread) {
	for _, r := range d.live.Revisions {
		if r.Broken {
			s.Broken = append(s.Broken, r.Name)
		} else {
			s.Names = append(s.Names, r.Name)
		}
	}
	return s
}

// noteTouchedRevisions has a rollback restart each that has taken the batch's secrets: by a restart, or by being made since.
func (d *decider) noteTouchedRevisions() {
	s := &d.Batch.Spread
	var touched []string
	for _, r := range d.live.Revisions {
		untouched := slices.Contains(s.Broken, r.Name) || s.Started == 0 && slices.Contains(s.Names, r.Name)
		if !untouched && !slices.Contains(d.failedRevisions(), r.Name) {
			touched = append(touched, r.Name)
		}
	}
	if touched != nil {
		s.Names, s.Started = touched, len(touched)
	}
}

// restartRevisions takes the next step for the batch or its rollback, or returns nil if there is none.
func (d *decider) restartRevisions() Action {
	b, s := d.Batch, &d.Batch.Spread
	switch {
	case d.live.Shared || len(s.Names) == 0 || s.Restarted || d.Undoing() && s.Started == 0:
		return nil
	case s.Started == 0: // a rollback must know of it, whatever becomes of this visit
		s.Started, b.CleanupFailures = len(s.Names), 0
		return Wait{WaitingFor: "the other active revisions to restart"}
	}
	switch next, failure := d.clean(remote.Cleanup{Kind: remote.RestartRevisions, Revisions: s.Names}); {
	case next != nil:
		return next
	case failure != nil && d.Undoing():
		return d.giveUpRollback("the edit was undone, but the other active revisions were not restarted: " + failure.Detail)
	case failure != nil:
		return d.failOrRollBack(change.Failure{Code: failure.Code, Detail: "the other active revisions were not restarted: " + failure.Detail})
	}
	if done := d.facts.Cleaned[remote.RestartRevisions]; done != nil {
		s.Outgoing = strings.Fields(done.Value)
	}
	s.Restarted, b.Watch = true, Watch{SoakMillis: b.Watch.SoakMillis}
	d.enter(Verifying)
	return Wait{WaitingFor: "the other active revisions to restart"}
}
