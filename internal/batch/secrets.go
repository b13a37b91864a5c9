package batch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// This file has the rules for reading secrets, and for sending them back. A plain read gives only their names.

func (d *decider) operations() (ops []workload.Operation) {
	for _, c := range d.members {
		ops = append(ops, c.Operations...)
	}
	return ops
}

func (d *decider) editsSecrets() bool { return workload.Involves(d.operations(), workload.KindSecret) }

// open asks for what the latest read lacks for the next step, or returns nil.
func (d *decider) open() Action {
	if !d.wasRead || d.live.Busy || d.facts.Read.Opened {
		return nil
	}
	need, needed := remote.NeedFor(d.live, d.operations())
	if b := d.Batch; !d.MayFold() {
		known := b.Undo == nil && b.Result.SecretsAt == d.live.Version || b.Undo != nil && b.Undo.Restored && !d.live.Shared
		need.Users, needed = d.Undoing() && slices.Contains(d.live.Cleanups, remote.RestartRevisions), need.Values && !known
	}
	if !needed {
		return nil
	}
	return Open{Need: need}
}

// openToScrub asks for the secrets before the platform's words about a failure are kept, since they may quote any. Otherwise it returns nil.
func (d *decider) openToScrub() Action {
	need, _ := remote.NeedFor(d.live, d.operations())
	if need.Users = false; !need.Values || d.unsettled() != nil || d.facts.Read.Opened {
		return nil
	}
	return Open{Need: need}
}

func (d *decider) listing() Listing {
	return Listing{Version: d.live.Version, Hash: d.facts.Hash(fmt.Sprintf("%s%q", d.facts.Target.ID, d.live.SecretValues), workload.Workload{})}
}

// lacksSecret reports whether the latest read does not show some edit to a secret.
func (d *decider) lacksSecret() bool {
	return slices.ContainsFunc(d.missing(), func(e workload.Edit) bool { return e.Key.Kind == workload.KindSecret })
}

// noteSecrets records a read that shows the batch's secrets, and so is not from before its write.
func (d *decider) noteSecrets() {
	if d.facts.Read.Opened && d.editsSecrets() && !d.lacksSecret() {
		d.Batch.Result.SecretsAt, d.Listing = d.live.Version, d.listing()
	}
}

// doubtListing waits, or returns nil if the secrets that were read can be sent back. Their list has no version of its own, so
// while it could still be lagging behind a write it must agree with an earlier one.
func (d *decider) doubtListing() Action {
	if !d.editsSecrets() || d.live.Modified.IsZero() || d.facts.Read.Began.Sub(d.Newest.At) >= d.limits.ReadLag || d.Listing == d.listing() {
		return nil
	}
	wait := Wait{Length: min(maxPollDelay, d.limits.ReadLag), WaitingFor: "the platform's lists of the secrets to agree"}
	if d.Listing.Version != d.live.Version {
		d.Listing, wait.Length = d.listing(), settleTime
	} else if !d.Undoing() { // they are known to lag, so a third that agreed with the first would prove nothing
		d.Listing.Hash = ""
	}
	if d.Undoing() {
		d.Batch.Undo.Since = d.facts.Now
	}
	return wait
}

// A company is equal for changes that may share a write. A missing right to secrets must not fail other changes, nor
// must another target's edit, and a secret can be removed only once the revision that used it has been replaced.
type company struct {
	editsSecret, removesSecret bool
	causedBy                   string
}

func companyOf(c *change.Change) company {
	return company{editsSecret: workload.Involves(c.Operations, workload.KindSecret), causedBy: strings.Join(c.CausedBy, " "),
		removesSecret: slices.ContainsFunc(c.Operations, func(op workload.Operation) bool { return op.Key.Kind == workload.KindSecret && op.Set == nil })}
}

// restartMark is new each time, since a platform may refuse one that it has had.
func (d *decider) restartMark() time.Time { return d.facts.Now.Truncate(time.Millisecond).UTC() }

// restartsItself reports whether the members' edits take effect only if the target restarts.
func (d *decider) restartsItself() bool {
	return !d.live.Shared && slices.ContainsFunc(d.members, func(c *change.Change) bool { return len(c.Restarts) > 0 })
}

// lacksRestart reports whether the batch's write makes a restart that the latest read does not show.
func (d *decider) lacksRestart() bool {
	if d.live.InPlace { // it leaves no mark, so only the platform's answer tells
		return d.onlyRestartsInPlace() && !d.Batch.Operation.Confirmed
	}
	mark := d.Batch.Intent.Restart
	if d.live.Deploys {
		return !mark.IsZero() && (d.live.Version == d.Batch.Intent.Version || d.changesSettings() && !d.showsAnEdit())
	}
	return !mark.IsZero() && !d.live.Workload.Restarted.Equal(mark)
}

// heldBack reports whether an edit is to be undone last: it added a secret that a revision
// of the batch's own may use, and the platform keeps such a one while that revision is active.
func (d *decider) heldBack(e workload.Edit) bool {
	return e.Key.Kind == workload.KindSecret && e.Old() == nil && !d.Batch.Undo.Sweeping && workload.Involves(d.operations(), workload.KindEnv)
}

// sweep has the rollback go round again for such secrets, or returns nil if there are none.
func (d *decider) sweep() Action {
	u := d.Batch.Undo
	if !slices.ContainsFunc(d.netEdits(), func(e workload.Edit) bool { return d.heldBack(e) && d.live.Workload.Get(e.Key) != nil }) {
		return nil
	}
	u.Sweeping, u.Restored, u.Writes, u.Since = true, false, 0, d.facts.Now
	d.enter(Sending)
	return Wait{WaitingFor: "the rollback to remove the secrets that were added"}
}
