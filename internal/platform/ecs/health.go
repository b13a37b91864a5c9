package ecs

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

type task struct {
	ARN        string    `json:"taskArn"`
	Definition string    `json:"taskDefinitionArn"`
	StartedBy  string    `json:"startedBy"`
	Status     string    `json:"lastStatus"`
	Health     string    `json:"healthStatus"`
	StopCode   string    `json:"stopCode"`
	Reason     string    `json:"stoppedReason"`
	CreatedAt  timestamp `json:"createdAt"`
	Containers []struct {
		Name     string `json:"name"`
		ExitCode *int   `json:"exitCode"`
		Reason   string `json:"reason"`
		Health   string `json:"healthStatus"`
	} `json:"containers"`
}

// of reports whether a deployment started the task.
func (t task) of(d deployment) bool {
	return t.StartedBy == d.ID || !strings.HasPrefix(t.StartedBy, "ecs-svc/") && t.Definition == d.TaskDefinition
}

// failed reports whether the task stopped by its own fault. A Spot interruption, scaling in, a deployment or a person is none.
func (t task) failed() bool {
	return t.StopCode == "TaskFailedToStart" || t.StopCode == "EssentialContainerExited" || strings.Contains(strings.ToLower(t.Reason), "health check")
}

func (t task) String() string {
	parts := []string{fmt.Sprintf("task %s stopped (%s): %s", path.Base(t.ARN), t.StopCode, t.Reason)}
	for _, c := range t.Containers {
		if c.ExitCode != nil && *c.ExitCode != 0 {
			parts = append(parts, fmt.Sprintf("container %q exited with %d", c.Name, *c.ExitCode))
		}
		if c.Reason != "" {
			parts = append(parts, c.Reason)
		}
	}
	return strings.Join(parts, "; ")
}

// maxTaskPages bounds a look at a large service. The counts of its deployment stand for the rest.
const maxTaskPages, tasksInAPage = 3, 100

// tasks returns those that ECS wants RUNNING or STOPPED, oldest first. It lists a stopped one for about an hour.
func (s *snapshot) tasks(ctx context.Context, desiredStatus string) (tasks []task, _ error) {
	query := request{Cluster: s.cluster.arn, ServiceName: path.Base(s.state.Target.Ref), DesiredStatus: desiredStatus}
	for range maxTaskPages {
		var reply struct {
			ARNs      []string `json:"taskArns"`
			NextToken string   `json:"nextToken"`
			Tasks     []task   `json:"tasks"`
		}
		err := s.cluster.call(ctx, listTasks, query, &reply)
		if query.NextToken = reply.NextToken; err == nil && len(reply.ARNs) > 0 {
			err = s.cluster.call(ctx, describeTasks, request{Cluster: s.cluster.arn, Tasks: reply.ARNs}, &reply)
		}
		if tasks = append(tasks, reply.Tasks...); err != nil {
			return nil, err
		} else if query.NextToken == "" {
			break
		}
	}
	slices.SortFunc(tasks, func(a, b task) int {
		return cmp.Or(cmp.Compare(a.CreatedAt, b.CreatedAt), strings.Compare(a.ARN, b.ARN))
	})
	return tasks, nil
}

// Health implements platform.Snapshot.
func (s *snapshot) Health(ctx context.Context, look remote.Look) (remote.Health, error) {
	d := s.service.primary()
	switch {
	case s.service.otherController() != "":
		return remote.NotObserved(remote.Unobservable, "ECS does not deploy this service itself"), nil
	case s.service.DesiredCount == 0:
		return remote.NotObserved(remote.Stopped, "the service's desired count is 0"), nil
	case d.TaskDefinition != s.service.TaskDefinition:
		return remote.Health{Detail: "ECS has not begun to deploy " + s.state.Revision}, nil
	}
	running, err := s.tasks(ctx, "RUNNING") // first, so that one which stops meanwhile is not missed
	if err != nil {
		return remote.Health{}, err
	}
	stopped, err := s.tasks(ctx, "STOPPED")
	cut := len(running) >= maxTaskPages*tasksInAPage
	running = slices.DeleteFunc(running, func(t task) bool {
		return !t.of(d) || t.Status != "RUNNING" || slices.ContainsFunc(stopped, func(other task) bool { return other.ARN == t.ARN })
	})
	faults := slices.DeleteFunc(stopped, func(t task) bool {
		return !t.of(d) || !t.failed() || s.state.Retreat != nil && t.CreatedAt.time().Before(s.state.Retreat.At) // an old deployment begins afresh
	})
	if !cut { // the count lags behind the tasks
		d.RunningCount = len(running)
	}
	h := s.judge(d, running, faults)
	judgeSidecars(&h, running, slices.Concat(look.Variables, look.Probes))
	if h.Revision = d.ID; look.Restarts {
		h.Restarts = map[string]remote.Restart{}
		for _, t := range faults {
			h.Restarts["task "+path.Base(t.ARN)] = remote.Restart{Count: 1, Detail: t.String()}
		}
	}
	return h, err
}

// decidesHealth reports whether the container's health check counts for its task.
func (c container) decidesHealth() bool {
	return c.probes() != nil && (c.Essential == nil || *c.Essential)
}

func (t task) unready(needsCheck bool) bool {
	return t.Health == "UNHEALTHY" || t.Health == "UNKNOWN" && needsCheck
}

// judge calls a deployment healthy only once ECS has, since until then the circuit breaker can still undo it.
func (s *snapshot) judge(d deployment, running, faults []task) (h remote.Health) {
	checked := slices.ContainsFunc(s.definition.containers, container.decidesHealth)
	ready := slices.DeleteFunc(slices.Clone(running), func(t task) bool { return t.unready(checked && d.State == "") })
	count, desired := d.RunningCount-len(running)+len(ready), s.service.DesiredCount
	h.Detail = fmt.Sprintf("%d of %d tasks of %s are running well", count, desired, s.state.Revision)
	if len(ready) > 0 { // a task that has failed stays the oldest, so that its successor does not begin the soak again
		h.Oldest = slices.MinFunc(slices.Concat(ready, faults), func(a, b task) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) }).ARN
	}
	unmended := len(slices.DeleteFunc(slices.Clone(faults), func(t task) bool { return len(ready) > 0 && t.CreatedAt < ready[len(ready)-1].CreatedAt }))
	done := d.State == completed || d.State == "" && len(s.service.Deployments) == 1
	if len(faults) > 0 {
		h.Detail += "; " + faults[len(faults)-1].String()
	}
	switch {
	case d.State == failed:
		h.Status, h.Broken, h.Detail = remote.Unhealthy, count <= 0, d.Reason+" "+h.Detail
	case count <= 0 && len(faults) > 0 && max(unmended, d.FailedTasks) >= 2:
		h.Status, h.Broken = remote.Unhealthy, true
	case !done && len(faults) >= max(3, desired/2), count < desired && unmended >= 3:
		h.Status = remote.Unhealthy
	case count >= desired && done:
		h.Status = remote.Healthy
	case done:
		h.Status = remote.Settling
	case count >= desired && !slices.ContainsFunc(ready, func(t task) bool { return checked && t.Health == "UNKNOWN" }):
		h.Status, h.Oldest, h.Detail = remote.Settling, "", h.Detail+", and ECS has yet to complete the deployment"
	case unmended > 0:
		h.Status = remote.Degraded
	}
	return h
}

// judgeSidecars looks for containers that have failed without stopping their task. That fails only a change which has edited them.
func judgeSidecars(h *remote.Health, running []task, edited []workload.Key) {
	for _, t := range running {
		for _, c := range t.Containers {
			if (c.ExitCode == nil || *c.ExitCode == 0) && (c.Health != "UNHEALTHY" || t.Health == "UNHEALTHY") {
				continue
			}
			detail := fmt.Sprintf("container %q has exited or is unhealthy, though its task runs on", c.Name)
			if slices.ContainsFunc(edited, func(key workload.Key) bool { return key.Container == c.Name }) {
				h.Status, h.Detail = remote.Unhealthy, detail
			} else if warning := (workload.Warning{Code: "sidecar_failed", Detail: detail}); !slices.Contains(h.Warnings, warning) {
				h.Warnings = append(h.Warnings, warning)
			}
		}
	}
}

// Evidence implements platform.Witness. It gives the last tasks that failed, and the service's last events. The containers' logs are not read.
func (s *snapshot) Evidence(ctx context.Context) (evidence []remote.Evidence, _ error) {
	const most = 3
	stopped, err := s.tasks(ctx, "STOPPED")
	faults := slices.DeleteFunc(stopped, func(t task) bool {
		return !t.failed() || !t.of(s.service.primary()) && !s.state.GoesBack && s.state.Retreat == nil
	})
	for _, t := range faults[max(len(faults)-most, 0):] {
		evidence = append(evidence, remote.Evidence{Source: "a task of " + path.Base(t.Definition), Text: t.String()})
	}
	var lines []string
	for _, e := range slices.Backward(s.service.Events[:min(len(s.service.Events), 2*most)]) {
		lines = append(lines, e.Message)
	}
	return append(evidence, remote.Evidence{Source: "the service's events", Text: strings.Join(lines, "\n")}), err
}
