package containerapps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/remote"
)

// loopingRestarts is how many restarts in quick succession show that a container cannot start.
const loopingRestarts = 3

type replica struct {
	Name       string `json:"name"`
	Properties struct {
		CreatedTime    string             `json:"createdTime"`
		Containers     []replicaContainer `json:"containers"`
		InitContainers []replicaContainer `json:"initContainers"`
	} `json:"properties"`
}

type replicaContainer struct {
	Name                string `json:"name"`
	Ready               *bool  `json:"ready"`
	RestartCount        int    `json:"restartCount"`
	RunningStateDetails string `json:"runningStateDetails"`
	LogStream           string `json:"logStreamEndpoint"`
}

func (l *snapshot) replicas(ctx context.Context) ([]replica, error) {
	return l.replicasOf(ctx, l.state.Revision)
}

// replicasOf returns those of a revision, oldest first.
func (l *snapshot) replicasOf(ctx context.Context, revision string) ([]replica, error) {
	replicas, err := arm.List[replica](ctx, l.adapter.client, l.revisionCall(revision, "/replicas", "replicas/read"))
	slices.SortFunc(replicas, func(a, b replica) int { return cmp.Or(a.created().Compare(b.created()), cmp.Compare(a.Name, b.Name)) })
	return replicas, err
}

// parseTime returns the zero time for one that is not given.
func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339, text)
	return t
}

func (r replica) created() time.Time { return parseTime(r.Properties.CreatedTime) }

func (r replica) containers() []replicaContainer {
	return slices.Concat(r.Properties.InitContainers, r.Properties.Containers)
}

func (r replica) ready() bool {
	return len(r.Properties.Containers) > 0 && !slices.ContainsFunc(r.Properties.Containers, replicaContainer.unready)
}

func (c replicaContainer) unready() bool { return c.Ready != nil && !*c.Ready }

func (c replicaContainer) restarted() bool { return c.RestartCount > 0 }

func (r replica) restarted() bool {
	return slices.ContainsFunc(r.containers(), replicaContainer.restarted)
}

func (r replica) unready() bool { return !r.ready() }

func (r replica) nameOf(c replicaContainer) string {
	return fmt.Sprintf("container %q of replica %s", c.Name, r.Name)
}

// crashLoop describes a container that keeps failing to start, or returns "". A count of
// restarts alone shows that only if it is to be trusted, and they were not spread over a long life.
func crashLoop(replicas []replica, trustCount bool) string {
	for _, r := range replicas {
		for _, c := range r.containers() {
			frequent := c.RestartCount >= loopingRestarts && (r.created().IsZero() || time.Since(r.created()) < time.Duration(c.RestartCount)*remote.OverdueStart)
			if r.unready() && c.unready() && (trustCount && frequent || strings.Contains(c.RunningStateDetails, "CrashLoopBackOff")) {
				return strings.TrimSpace(fmt.Sprintf("%s has restarted %d times. %s", r.nameOf(c), c.RestartCount, c.RunningStateDetails))
			}
		}
	}
	return ""
}

// withReplicas adds what a soak goes by.
func withReplicas(h remote.Health, replicas []replica) remote.Health {
	if h.Restarts = map[string]remote.Restart{}; slices.ContainsFunc(replicas, replica.ready) {
		h.Oldest = replicas[0].Name + " " + replicas[0].Properties.CreatedTime
	}
	for _, r := range replicas {
		for _, c := range r.Properties.Containers {
			if c.restarted() {
				h.Restarts[r.nameOf(c)] = remote.Restart{Count: c.RestartCount, Detail: c.RunningStateDetails}
			}
		}
	}
	return h
}
