package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/workload"
)

// staleReadTime is how long a read may go on showing the version from before a finished write.
const staleReadTime = 3 * time.Second

// verify looks at the target after the batch's operation has ended.
func (v *visit) verify(ctx context.Context) error {
	if err := v.loadMembers(ctx); err != nil {
		return err
	}
	if failure := v.readSettled(ctx); failure != nil {
		return v.unseen(ctx, failure)
	}
	return v.judge(ctx)
}

// unseen waits for a target that cannot be read back. Nothing says that the
// edits are bad, and they could not be undone anyway, so they stay.
func (v *visit) unseen(ctx context.Context, cause *platform.Error) error {
	v.startBlock()
	if waited := v.elapsed(v.BlockedSince); cause.Retryable() && waited <= v.opts.WriteTimeout {
		return v.backOff(ctx, cause, v.explain("", cause.Detail).Detail)
	}
	failure := v.explain(cause.Code, "the change could not be verified, and may be in place: "+cause.Detail)
	for _, c := range v.members {
		c.Applied, c.Unverified = len(c.Edits) > 0 && (c.Applied || v.Batch.Confirmed), true
		v.fail(c, failure)
	}
	return v.closeAndRelease(ctx)
}

// judge holds the batch against a settled read: first its values, then its health.
func (v *visit) judge(ctx context.Context) error {
	b := v.Batch
	v.BlockedSince = time.Time{}
	if v.dropCancelled() {
		return v.beginRollback(ctx, store.Failure{Code: store.CodeCancelled, Detail: "a change in the write was cancelled"})
	}
	missing := slices.DeleteFunc(v.netEdits(), v.state.Workload.Holds)
	if !b.ReadBack {
		if len(missing) > 0 && v.state.Version == b.Version && v.elapsed(b.Since) < staleReadTime {
			return v.release(ctx, v.pollDelay(0), "the platform to show the write")
		}
		if v.state.Failed && !b.Confirmed {
			return v.setback(ctx, store.Failure{Code: codeOperationFailed, Detail: "the platform shows its last write as failed, so what it lists may not be running."})
		}
	}
	for _, c := range v.writers() {
		if lost := among(c.Edits, missing); len(lost) == len(c.Edits) {
			c.Applied = false
			v.fail(c, v.loss(lost))
		}
	}
	if len(v.members) == 0 || b.Wrote && len(v.writers()) == 0 {
		return v.closeAndRelease(ctx)
	}
	if failure := v.disown(ctx); failure != nil {
		return v.unseen(ctx, failure)
	}
	if !b.Gate.Enabled {
		return v.pass(ctx, nil)
	}
	if !b.ReadBack {
		b.ReadBack = true
		v.identifyRevision()
		for _, c := range v.members {
			c.Applied, c.Revision = len(c.Edits) > 0, v.state.Revision
			v.move(c, store.Verifying)
		}
		if b.Wrote {
			v.note(store.EventWriteVerifying, nil)
		}
	}
	return v.gate(ctx)
}

// shape sums up what a revision is made from.
func (v *visit) shape(w workload.Workload) string {
	return v.store.ETag(v.lease.Target.ID+strings.Join(v.state.Images, " "), w)
}

// identifyRevision notes the revision that the batch's write has made. If an
// outside write has come since, that cannot be told, and it stays unknown.
func (v *visit) identifyRevision() {
	if b := v.Batch; b.Revision == "" || b.Revision == b.PreviousRevision {
		if b.Revision = ""; v.state.Revision == b.PreviousRevision || v.shape(v.state.Workload) == b.Shape {
			b.Revision = v.state.Revision
		}
	}
}

// disown gives up the claims that are left by the batch's rollback, or by the reverts in it.
func (v *visit) disown(ctx context.Context) *platform.Error {
	var keys []workload.Key
	for _, c := range v.members {
		if v.Batch.Undo != nil {
			for _, e := range c.Edits {
				keys = append(keys, e.Key)
			}
		} else if c.Reverts != "" && c.Error == nil {
			for _, op := range c.Operations { // even one that was already so
				keys = append(keys, op.Key)
			}
		}
	}
	return platform.AsError(v.live.Disown(ctx, keys, v.store.Recall(v.lease.Target.ID, v.memo)))
}

// dropCancelled ends the cancelled members that wrote nothing, and reports whether any that did is cancelled.
func (v *visit) dropCancelled() (writer bool) {
	for _, c := range v.members {
		if c.CancelledBy != "" && len(c.Edits) == 0 {
			v.cancel(c)
		}
		writer = writer || c.CancelledBy != "" && len(c.Edits) > 0
	}
	return writer
}

// among returns those of edits whose keys are also among own's.
func among(own, edits []workload.Edit) []workload.Edit {
	return slices.DeleteFunc(slices.Clone(edits), func(e workload.Edit) bool {
		return !slices.ContainsFunc(own, func(o workload.Edit) bool { return o.Key == e.Key })
	})
}

// loss describes edits that the target does not hold.
func (v *visit) loss(lost []workload.Edit) store.Failure {
	var keys []string
	untouched := !v.Batch.ReadBack
	for _, e := range lost {
		keys = append(keys, e.Key.String())
		untouched = untouched && workload.Equivalent(v.state.Workload.Get(e.Key), e.Old())
	}
	if untouched {
		return store.Failure{Code: "not_applied", Detail: fmt.Sprintf(
			"reading back does not show the edit to %s; the platform ignored it, or an outside write crossed it", strings.Join(keys, ", "))}
	}
	return store.Failure{Code: "overwritten", Detail: fmt.Sprintf("a write from outside Amend has replaced the edit to %s", strings.Join(keys, ", "))}
}

// pass ends a batch that is in place and healthy.
func (v *visit) pass(ctx context.Context, warnings []workload.Warning) error {
	net := v.netEdits()
	missing := slices.DeleteFunc(slices.Clone(net), v.state.Workload.Holds)
	for _, c := range v.members {
		if c.Error != nil {
			c.Revision = ""
			v.move(c, verdict(c))
			continue
		}
		lost := among(c.Edits, missing)
		if len(c.Edits) == 0 {
			lost = v.noLongerSo(c, net, missing)
		}
		c.Applied, c.Revision, c.Warnings = len(lost) == 0 || len(c.Edits) > 0, v.state.Revision, append(c.Warnings, warnings...)
		if len(lost) > 0 {
			v.fail(c, v.loss(lost))
		} else {
			v.move(c, store.Succeeded)
		}
	}
	return v.closeAndRelease(ctx)
}

// noLongerSo returns what a change that had nothing to do would have to do now,
// leaving aside what other members have rightly changed since.
func (v *visit) noLongerSo(c *store.Change, net, missing []workload.Edit) []workload.Edit {
	result, _ := workload.Apply(v.state.Workload, workload.Unconditional(c.Operations))
	return slices.DeleteFunc(result.Edits(), func(e workload.Edit) bool {
		one := []workload.Edit{e}
		return len(among(one, net)) > 0 && len(among(one, missing)) == 0
	})
}
