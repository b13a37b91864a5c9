package containerapps

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/remote"
)

// replicaPatience is how long after a write its replicas may take to appear, in an app that reuses its revision.
const replicaPatience = 40 * time.Second

// reusesRevision reports whether the app is in an Express environment, where every write keeps the one revision's name.
func (l *snapshot) reusesRevision() bool {
	return strings.HasSuffix(l.state.Revision, "--latest")
}

// expressHealth judges such an app by the replicas that were made since its last write. The
// revision's own states could be about the write before, so they count only where there are none.
func (l *snapshot) expressHealth(r revision, all []replica, listed bool) remote.Health {
	written := l.state.Modified.Truncate(time.Second)
	fresh := slices.DeleteFunc(slices.Clone(all), func(r replica) bool { return written.IsZero() || r.created().Before(written) })
	own := r.health(all, l.state.CameUp)
	patient := time.Since(written) < replicaPatience
	h := withReplicas(remote.Health{Detail: fmt.Sprintf("%s, and %d of its %d replicas were made since the last write", own.Detail, len(fresh), len(all))}, fresh)
	switch loop := crashLoop(fresh, true); {
	case loop != "":
		h.Status, h.Broken, h.Detail = remote.Unhealthy, h.Oldest == "", h.Detail+"; "+loop
	case len(fresh) > 0 && !slices.ContainsFunc(fresh, replica.unready) && own.Status != remote.Unhealthy:
		h.Status = remote.Healthy
	case own.Status == remote.Unhealthy && (!patient || len(fresh) == len(all)):
		h = own
	case len(fresh) > 0:
		h.Status = remote.Settling
	case own.Status == remote.Asleep:
		h = own
	case own.Status == remote.Healthy && (!patient || !listed):
		h = remote.NotObserved(remote.Unobservable, "the app keeps one revision's name for every write, and no replica is known to be newer than the last")
	}
	h.Revision = l.state.Revision + " as of " + l.state.Version
	return h
}
