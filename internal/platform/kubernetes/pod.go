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

func (p pod) ready() bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c condition) bool { return c.Type == "Ready" && c.Status == "True" })
}

func (p pod) containers() []containerStatus {
	return slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses)
}

// judge rates a pod, and gives its own reason if it is not ready.
func (p pod) judge() (remote.Status, string) {
	if p.ready() {
		return remote.Healthy, ""
	}
	status, reason := remote.Starting, "it is not ready"
	for _, c := range p.Status.Conditions {
		if c.Status == "False" && (c.Type == "Ready" || c.Type == "PodScheduled") {
			reason = strings.Join(slices.DeleteFunc([]string{reason, c.Reason, c.Message}, func(s string) bool { return s == "" }), ": ")
		}
	}
	if time.Since(p.Metadata.CreationTimestamp) > remote.OverdueStart {
		status = remote.Degraded
	}
	for _, c := range p.containers() {
		if waiting := c.State.Waiting; waiting != nil && waitingStatus[waiting.Reason] > remote.Starting && status != remote.Unhealthy {
			status, reason = waitingStatus[waiting.Reason], strings.TrimSpace(fmt.Sprintf("container %q: %s: %s %s", c.Name, waiting.Reason, waiting.Message, c.lastExit()))
		}
	}
	return status, "pod " + p.Metadata.Name + ": " + reason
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
