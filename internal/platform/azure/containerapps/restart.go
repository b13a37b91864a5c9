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

func (l *snapshot) describeRestart() string {
	text := fmt.Sprintf("%s restarts as a new revision, whose suffix starts with %q", l.state.Target.Name, suffixPrefix)
	var sound []string
	for _, r := range l.state.Revisions {
		if !r.Broken {
			sound = append(sound, r.Name)
		}
	}
	if sound != nil {
		text += fmt.Sprintf(". Once that is proved, the active revisions %s restart in place, and stay active", strings.Join(sound, ", "))
	}
	return text
}

// restartRevisions returns the replicas that are to go. A revision that has none, being switched off or asleep, is passed over.
func (l *snapshot) restartRevisions(ctx context.Context, names []string) (outgoing string, _ error) {
	for _, name := range names {
		replicas, err := l.replicasOf(ctx, name)
		if err == nil && len(replicas) > 0 {
			err = l.adapter.client.Post(ctx, l.revisionCall(name, "/restart", restartAction), nil)
		}
		if err != nil {
			return "", err
		}
		for _, r := range replicas {
			outgoing += r.Name + " "
		}
	}
	return outgoing, nil
}

// withRestarted adds older revisions to the health of the newest. A restart in place keeps
// a revision's name and states, so each is judged by its new replicas, and is not healthy while an old one is left.
func (l *snapshot) withRestarted(ctx context.Context, h remote.Health, look remote.Look) (remote.Health, error) {
	for _, name := range look.Revisions {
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
		fresh := slices.DeleteFunc(slices.Clone(replicas), func(r replica) bool { return slices.Contains(look.Outgoing, r.Name) })
		own := withReplicas(r.health(fresh, true), fresh)
		switch {
		case r.off() || own.Status == remote.Asleep:
			continue
		case len(fresh) == 0 || len(fresh) < len(replicas) && crashLoop(fresh, true) == "":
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
