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

// unseen waits for a target that cannot be read back.
func (v *visit) unseen(ctx context.Context, cause *platform.Error) error {
	failure := v.explain(cause.Code, "the write could not be read back: "+cause.Detail)
	if waited := v.elapsed(v.Batch.Since); cause.Retryable() && waited <= v.opts.WriteTimeout {
		return v.release(ctx, v.backoff(waited, cause), "the platform: "+v.explain("", cause.Detail).Detail)
	}
	for _, c := range v.members {
		v.fail(c, failure)
	}
	v.closeBatch()
	return v.release(ctx, 0, "")
}

// judge holds the batch against a settled read.
func (v *visit) judge(ctx context.Context) error {
	b := v.Batch
	missing := slices.DeleteFunc(v.netEdits(), v.state.Workload.Holds)
	switch {
	case len(missing) > 0 && v.state.Version == b.Version && v.elapsed(b.Since) < staleReadTime:
		return v.release(ctx, v.pollDelay(0), "the platform to show the write")
	case v.state.Failed && !b.Confirmed:
		return v.setback(ctx, store.Failure{Code: "operation_failed", Detail: "the platform shows its last write as failed, so what it lists may not be running"})
	}
	if len(missing) > 0 {
		for _, c := range v.writers() {
			if keys := keysOf(c, missing); keys != "" {
				c.Applied = slices.ContainsFunc(c.Edits, v.state.Workload.Holds)
				v.fail(c, store.Failure{Code: "not_applied", Detail: fmt.Sprintf(
					"the platform accepted the write, but reading back does not show the edit to %s", keys)})
			}
		}
	}
	for _, c := range v.members {
		switch {
		case len(missing) > 0 && len(c.Edits) == 0: // it may rest on what is missing
		case c.Error != nil:
			v.move(c, verdict(c))
		default:
			c.Applied, c.Revision = true, v.state.Revision
			v.move(c, store.Succeeded)
		}
	}
	v.closeBatch()
	return v.release(ctx, 0, "")
}

// keysOf names the keys that a change edits among the given edits.
func keysOf(c *store.Change, edits []workload.Edit) string {
	var keys []string
	for _, own := range c.Edits {
		if slices.ContainsFunc(edits, func(e workload.Edit) bool { return e.Key == own.Key }) {
			keys = append(keys, own.Key.String())
		}
	}
	return strings.Join(keys, ", ")
}

// setback ends a batch whose operation did not work.
func (v *visit) setback(ctx context.Context, failure store.Failure) error {
	for _, c := range v.members {
		c.Applied = c.Error == nil && !slices.ContainsFunc(c.Edits, func(e workload.Edit) bool { return !v.state.Workload.Holds(e) })
		v.fail(c, failure)
	}
	v.closeBatch()
	return v.release(ctx, 0, "")
}
