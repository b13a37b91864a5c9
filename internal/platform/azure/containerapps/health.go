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
	"github.com/amend/amend/internal/workload"
)

// revision's states are open strings: ARM sends names that its own SDK lacks.
type revision struct {
	CreatedTime         string `json:"createdTime"`
	Active              *bool  `json:"active"`
	Replicas            *int   `json:"replicas"`
	TrafficWeight       *int   `json:"trafficWeight"`
	ProvisioningState   string `json:"provisioningState"`
	HealthState         string `json:"healthState"`
	RunningState        string `json:"runningState"`
	ProvisioningError   string `json:"provisioningError"`
	RunningStateDetails string `json:"runningStateDetails"`
}

type replica struct {
	Name       string `json:"name"`
	Properties struct {
		Containers []struct {
			Name                string `json:"name"`
			RestartCount        int    `json:"restartCount"`
			RunningStateDetails string `json:"runningStateDetails"`
		} `json:"containers"`
	} `json:"properties"`
}

type trafficRule struct {
	RevisionName   string `json:"revisionName"`
	LatestRevision bool   `json:"latestRevision"`
	Weight         int    `json:"weight"`
}

func oneOf(state string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(state, name) })
}

// Health reads the revision itself: latestReadyRevisionName has been seen to
// name one that was still starting, and then crashed.
func (l *snapshot) Health(ctx context.Context, restarts bool) (remote.Health, error) {
	unobservable := func(why string) (remote.Health, error) {
		return remote.Health{Status: remote.Unobservable, Warnings: []workload.Warning{remote.NotObserved(why)}}, nil
	}
	switch {
	case l.state.Target.Kind == kindJob:
		return unobservable("a job has no revision to watch; its next execution uses the change")
	case oneOf(l.resource.Properties.RunningStatus, "Stopped", "Suspended"):
		return unobservable("the app is stopped, so its health is not known until it is started")
	case l.state.Revision == "":
		return remote.Health{Detail: "the app has no revision yet"}, nil
	}
	var body struct {
		Properties revision `json:"properties"`
	}
	if _, err := l.adapter.client.Get(ctx, l.revisionCall(l.state.Revision, "", "read"), &body); err != nil {
		if remote.AsError(err).Code == remote.CodeNotFound {
			return remote.Health{Detail: "revision " + l.state.Revision + " is not listed yet"}, nil
		}
		return remote.Health{}, err
	}
	health := body.Properties.judge(l.state.Revision)
	if health.Status != remote.Healthy {
		return health, nil
	}
	if !l.takesTraffic(body.Properties) {
		health.Warnings = append(health.Warnings, workload.Warning{Code: "no_traffic", Detail: fmt.Sprintf(
			"revision %s takes no traffic, which is pinned to an older revision; the change has no effect on callers until you move it", l.state.Revision)})
	}
	if restarts {
		return l.withRestarts(ctx, health)
	}
	return health, nil
}

func (l *snapshot) revisionCall(name, below, action string) arm.Call {
	return l.adapter.call(l.state.Target, "/revisions/"+name+below, "revisions/"+action)
}

func (r revision) judge(name string) remote.Health {
	h := remote.Health{Detail: fmt.Sprintf("revision %s is %s/%s/%s", name, r.ProvisioningState, r.HealthState, r.RunningState)}
	if reason := cmp.Or(r.ProvisioningError, r.RunningStateDetails); reason != "" {
		h.Detail += ": " + reason
		if !strings.Contains(reason, r.RunningStateDetails) && !strings.Contains(r.RunningStateDetails, reason) {
			h.Detail += "; " + r.RunningStateDetails
		}
	}
	unhealthy, healthy := oneOf(r.HealthState, "Unhealthy"), oneOf(r.HealthState, "Healthy")
	starting := !oneOf(r.ProvisioningState, "Provisioned") || oneOf(r.RunningState, "Activating", "Processing", "Provisioning", "Unknown")
	// A revision that has been switched off still says Healthy.
	off := oneOf(r.RunningState, "Stopped", "Deprovisioning") || r.Active != nil && !*r.Active
	switch {
	case oneOf(r.ProvisioningState, "Failed"), oneOf(r.RunningState, "Degraded"), strings.Contains(strings.ToLower(r.RunningState), "fail"),
		unhealthy && !starting:
		h.Status = remote.Unhealthy
	case unhealthy, starting && r.overdue():
		h.Status = remote.Degraded
	case starting || off:
	case oneOf(r.RunningState, "ScaledToZero"), healthy && r.Replicas != nil && *r.Replicas == 0:
		h.Status, h.Warnings = remote.Healthy, []workload.Warning{remote.NotObserved(
			"revision " + name + " is scaled to zero, so no replica was seen running with the change")}
	case healthy && oneOf(r.RunningState, "Running", "RunningAtMaxScale", ""):
		h.Status = remote.Healthy
	case healthy:
		h.Status, h.Warnings = remote.Healthy, []workload.Warning{{Code: "health_uncertain",
			Detail: fmt.Sprintf("Azure calls revision %s healthy, in the state %q, which Amend does not know", name, r.RunningState)}}
	}
	return h
}

func (r revision) overdue() bool {
	created, err := time.Parse(time.RFC3339, r.CreatedTime)
	return err == nil && time.Since(created) > remote.OverdueStart
}

// takesTraffic is true too for an app without ingress, which has none to pin.
func (l *snapshot) takesTraffic(r revision) bool {
	config := l.resource.Properties.Configuration
	if config.Ingress == nil || l.singleMode() {
		return true
	}
	if len(config.Ingress.Traffic) == 0 {
		return r.TrafficWeight == nil || *r.TrafficWeight > 0
	}
	return slices.ContainsFunc(config.Ingress.Traffic, func(rule trafficRule) bool {
		return rule.Weight > 0 && (rule.LatestRevision || strings.EqualFold(rule.RevisionName, l.state.Revision))
	})
}

func (l *snapshot) singleMode() bool {
	return oneOf(l.resource.Properties.Configuration.ActiveRevisionsMode, "Single", "")
}

func (l *snapshot) withRestarts(ctx context.Context, health remote.Health) (remote.Health, error) {
	replicas, err := arm.List[replica](ctx, l.adapter.client, l.revisionCall(l.state.Revision, "/replicas", "replicas/read"))
	if failure := remote.AsError(err); failure != nil {
		if failure.Retryable() {
			return health, err
		}
		health.Warnings = append(health.Warnings, workload.Warning{Code: "restarts_not_observed", Detail: "restarts could not be counted: " + failure.Detail})
	}
	health.Restarts = map[string]remote.Restart{}
	for _, r := range replicas {
		for _, c := range r.Properties.Containers {
			if c.RestartCount > 0 {
				health.Restarts[fmt.Sprintf("container %q of replica %s", c.Name, r.Name)] = remote.Restart{Count: c.RestartCount, Detail: c.RunningStateDetails}
			}
		}
	}
	return health, nil
}

// Clean implements platform.Cleaner. It deactivates a revision that Azure would leave running. It spares
// one that someone has since routed traffic to, or labelled.
func (l *snapshot) Clean(ctx context.Context, c remote.Cleanup, _ remote.ReviewInput) (string, error) {
	spared := func(why string) (string, error) { return "", &remote.Error{Class: remote.Denied, Detail: why} }
	name, ingress := c.Revision, l.resource.Properties.Configuration.Ingress
	switch {
	case name == "":
		return spared("an outside write came so soon after it that Amend cannot tell which it is")
	case name == l.state.Revision:
		return spared(name + " is still the newest")
	case ingress != nil && slices.ContainsFunc(ingress.Traffic, func(rule trafficRule) bool { return strings.EqualFold(rule.RevisionName, name) }):
		return spared("traffic or a label is routed to " + name + ", whose callers still get the edit")
	}
	return name, l.adapter.client.Post(ctx, l.revisionCall(name, "/deactivate", "deactivate/action"), nil)
}
