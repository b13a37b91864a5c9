package batch

import (
	"strings"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
)

// This file restarts the revisions that run beside the newest, once that has proved the edits. They are then watched with it.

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
