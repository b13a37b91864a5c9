package kubernetes

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/remote"
)

// waitingStatus rates the reasons for which a container can be waiting. Any other is part of starting.
var waitingStatus = map[string]remote.Status{
	"CrashLoopBackOff": remote.Unhealthy, "CreateContainerConfigError": remote.Unhealthy, "CreateContainerError": remote.Unhealthy,
	"RunContainerError": remote.Unhealthy, "InvalidImageName": remote.Unhealthy,
	"ErrImagePull": remote.Degraded, "ImagePullBackOff": remote.Degraded,
}

func (p pod) revision() string { return p.Metadata.Labels["controller-revision-hash"] }

func (p pod) condition(name string) condition {
	if i := slices.IndexFunc(p.Status.Conditions, func(c condition) bool { return c.Type == name }); i >= 0 {
		return p.Status.Conditions[i]
	}
	return condition{Since: p.Metadata.CreationTimestamp}
}

func (p pod) ready() bool { return p.condition("Ready").Status == "True" }

// gone reports whether the pod has ended or is on its way out, as after an eviction. It then says nothing of its template.
func (p pod) gone() bool {
	return p.Metadata.DeletionTimestamp != nil || p.Status.Phase == "Failed" || p.Status.Phase == "Succeeded" || p.condition("DisruptionTarget").Status == "True"
}

func (p pod) containers() []containerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

// trouble rates a pod that is not ready, as Starting, Degraded or Unhealthy, and gives its own reason.
func (p pod) trouble() (remote.Status, string) {
	status, reason := remote.Starting, "it is not ready"
	for _, c := range p.Status.Conditions {
		if c.Status == "False" && (c.Type == "Ready" || c.Type == "PodScheduled") {
			reason = strings.Join(slices.DeleteFunc([]string{reason, c.Reason, c.Message}, func(s string) bool { return s == "" }), ": ")
		}
	}
	if time.Since(p.condition("Ready").Since) > remote.OverdueStart {
		status = remote.Degraded
	}
	for _, c := range p.containers() {
		if waiting := c.State.Waiting; waiting != nil && waitingStatus[waiting.Reason] > remote.Starting && status != remote.Unhealthy {
			status, reason = waitingStatus[waiting.Reason], strings.TrimSpace(fmt.Sprintf("container %q: %s: %s %s", c.Name, waiting.Reason, waiting.Message, c.lastExit()))
		} else if c.crashLoops() && status == remote.Starting {
			status, reason = remote.Degraded, fmt.Sprintf("container %q has restarted %d times %s", c.Name, c.RestartCount, c.lastExit())
		}
	}
	return status, "pod " + p.Metadata.Name + ": " + reason
}

// crashLoops tells a crash loop in the moments when the container is not waiting: it has restarted again, and its last run was short.
func (c containerStatus) crashLoops() bool {
	last := c.LastState.Terminated
	return !c.Ready && c.RestartCount > 1 && last != nil && last.FinishedAt.Sub(last.StartedAt) < time.Minute && time.Since(last.FinishedAt) < remote.OverdueStart
}

// relapsed reports whether a container has restarted, or has stopped being ready while it ran.
func (p pod) relapsed() bool {
	return slices.ContainsFunc(p.containers(), func(c containerStatus) bool {
		return c.RestartCount > 0 || !c.Ready && c.State.Running != nil && p.condition("Ready").Since.Sub(c.State.Running.StartedAt) > time.Second
	})
}

// excused reports whether a pod that is not ready has only not had its chance: it has no node, its node is
// lost, its image has yet to arrive, or it is within the time that it is allowed to start.
func (p pod) excused(allowed time.Duration) bool {
	status, _ := p.trouble()
	running := slices.ContainsFunc(p.containers(), func(c containerStatus) bool { return c.State.Running != nil && !c.Ready })
	return status != remote.Unhealthy && !p.relapsed() && (!running || time.Since(p.Metadata.CreationTimestamp) < allowed)
}

// lastExit leaves out the container's termination message, which can be the end of its log.
func (c containerStatus) lastExit() string {
	if last := c.LastState.Terminated; last != nil {
		return fmt.Sprintf("(last ended with %s, exit code %d)", last.Reason, last.ExitCode)
	}
	return ""
}

func restartsOf(pods []pod) map[string]remote.Restart {
	restarts := map[string]remote.Restart{}
	for _, p := range pods {
		for _, c := range p.containers() {
			if c.RestartCount > 0 {
				restarts[fmt.Sprintf("container %q of pod %s", c.Name, p.Metadata.Name)] = remote.Restart{Count: c.RestartCount, Detail: c.lastExit()}
			}
		}
	}
	return restarts
}
