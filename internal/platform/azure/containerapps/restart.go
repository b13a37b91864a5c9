package containerapps

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/amend/amend/internal/remote"
)

// An app restarts by getting a new revision that differs only in its suffix, so that the old one serves until the new one is ready.
// Only revisions that stay active beside it are restarted in place.

const (
	restartAction = "restart/action"
	suffixPrefix  = "amend-"
)

func suffixFor(mark time.Time) string { return suffixPrefix + strconv.FormatInt(mark.UnixMilli(), 36) }

func markOf(suffix string) time.Time {
	digits, ours := strings.CutPrefix(suffix, suffixPrefix)
	if millis, err := strconv.ParseInt(digits, 36, 64); ours && err == nil {
		return time.UnixMilli(millis)
	}
	return time.Time{}
}

// restart has the app restarted, and after it those of its revisions that would go on running. A job has nothing to restart.
func (l *snapshot) restart(review *remote.Review, revisions []string) {
	if l.state.Target.Kind == kindJob {
		return
	}
	if review.Restarts = []string{l.state.Target.Ref}; !l.singleMode() {
		review.Revisions = slices.Compact(slices.Sorted(slices.Values(append(review.Revisions, revisions...))))
	}
}

func (l *snapshot) describeRestart(review remote.Review) string {
	text := l.state.Target.Name + " restarts as a new revision"
	if review.Revisions != nil {
		text += fmt.Sprintf(". Once that is proved, the active revisions %s restart in place", strings.Join(review.Revisions, ", "))
	}
	return text
}

// restartRevisions passes over those that have been switched off since they were listed.
func (l *snapshot) restartRevisions(ctx context.Context, names []string) error {
	for _, name := range names {
		var r revision
		_, err := l.adapter.client.Get(ctx, l.revisionCall(name, "", "read"), &r)
		if err == nil && !r.off() {
			err = l.adapter.client.Post(ctx, l.revisionCall(name, "/restart", restartAction), nil)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withRestarted adds older revisions to the health of the newest. A restart in place keeps
// a revision's name and states, so each is judged by its replicas, once none is older than the last write.
func (l *snapshot) withRestarted(ctx context.Context, h remote.Health, names []string) (remote.Health, error) {
	for _, name := range names {
		if h.Status != remote.Healthy && h.Status != remote.Asleep {
			break
		}
		r := revision{Name: name}
		if _, err := l.adapter.client.Get(ctx, l.revisionCall(name, "", "read"), &r); err != nil {
			return h, err
		}
		replicas, err := l.replicasOf(ctx, name)
		if err != nil {
			return h, err
		}
		own := withReplicas(r.health(replicas, true), replicas)
		switch {
		case r.off() || own.Status == remote.Asleep:
			continue
		case own.Status == remote.Healthy && (len(replicas) == 0 || replicas[0].created().Before(l.state.Modified.Truncate(time.Second))):
			own.Status, own.Detail = remote.Starting, "revision "+name+" still has replicas from before its restart"
		case own.Status == remote.Healthy && slices.ContainsFunc(replicas, replica.unready):
			own.Status = remote.Settling
		}
		if h.Status == remote.Asleep {
			h.Warnings = nil
		}
		h.Status, h.Detail, h.Oldest = own.Status, own.Detail, h.Oldest+own.Oldest
		maps.Copy(own.Restarts, h.Restarts)
		h.Restarts = own.Restarts
	}
	return h, nil
}
