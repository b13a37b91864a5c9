package change

import (
	"fmt"
	"slices"
	"time"

	"github.com/amend/amend/internal/workload"
)

// IsTrial reports whether the request comes from amend doctor --live, which puts back what it changes.
func (r Request) IsTrial() bool { return r.Labels["source"] == "doctor" }

// An Undo finds a target's latest change that is in place. It is given the history, newest first, until it has ended.
// Reverts and what they have undone are passed over, so that undoing twice goes further back and never makes a change again.
type Undo struct {
	// Change is the one to undo. If it is still running, cancelling it does that.
	Change *Change
	// Busy is a change that is undoing something now. A second undo would then go further back than its caller meant.
	Busy *Change
	// Passed tells of the later things that the undo leaves as they are.
	Passed []workload.Warning

	reverted []string
	replaced []workload.Key
}

// Ended reports whether the rest of the history makes no difference.
func (u *Undo) Ended() bool { return u.Change != nil || u.Busy != nil }

func (u *Undo) pass(code, format string, args ...any) {
	if !slices.ContainsFunc(u.Passed, func(w workload.Warning) bool { return w.Code == code }) {
		u.Passed = append(u.Passed, workload.Warning{Code: code, Detail: fmt.Sprintf(format, args...)})
	}
}

// AddDrift takes an outside edit.
func (u *Undo) AddDrift(d Drift) {
	u.pass("later_outside_edit", "there was a later outside edit at %s, which this does not undo", d.SeenAt.UTC().Format(time.RFC3339))
	for _, e := range d.Edits {
		u.replaced = append(u.replaced, e.Key)
	}
}

// AddDeploy takes a deploy.
func (u *Undo) AddDeploy(at time.Time) {
	u.pass("later_deploy", "there was a later deploy at %s, which this does not undo", at.UTC().Format(time.RFC3339))
}

// AddChange takes a change.
func (u *Undo) AddChange(c *Change) {
	edits := slices.ContainsFunc(c.Operations, func(op workload.Operation) bool { return op.Key != workload.Restart })
	switch {
	case c.IsTrial() || slices.Contains(u.reverted, c.ID):
	case c.State.Running() && c.Target.Undoing, !c.State.Done() && c.State != Scheduled && c.Reverts != "":
		u.Busy = c
	case c.State.Running() && edits:
		u.Change = c
	case !c.State.Done():
		u.pass("later_change", "%s is %s, and is left as it is", c.ID, c.State)
	case c.State == RolledBack:
		u.pass("later_rollback", "a later change, %s, was rolled back already", c.ID)
	case !c.Revertible():
	case c.Reverts != "":
		u.reverted = append(u.reverted, c.Reverts)
	case c.UndoneAt == nil || slices.ContainsFunc(c.Edits, func(e workload.Edit) bool { return e.Key != workload.Restart && !slices.Contains(u.replaced, e.Key) }):
		u.Change = c
	}
}
