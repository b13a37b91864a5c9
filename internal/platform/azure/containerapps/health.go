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
	Name       string `json:"name"`
	Properties struct {
		CreatedTime         string `json:"createdTime"`
		Active              *bool  `json:"active"`
		Replicas            *int   `json:"replicas"`
		TrafficWeight       *int   `json:"trafficWeight"`
		ProvisioningState   string `json:"provisioningState"`
		HealthState         string `json:"healthState"`
		RunningState        string `json:"runningState"`
		ProvisioningError   string `json:"provisioningError"`
		RunningStateDetails string `json:"runningStateDetails"`
	} `json:"properties"`
}

func oneOf(state string, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(state, name) })
}

func (l *snapshot) revisionCall(name, below, action string) arm.Call {
	return l.adapter.call(l.state.Target, "/revisions/"+name+below, "revisions/"+action)
}

// Health reads the revision itself: latestReadyRevisionName has been seen to
// name one that was still starting, and then crashed.
func (l *snapshot) Health(ctx context.Context, look remote.Look) (remote.Health, error) {
	switch {
	case l.state.Target.Kind == kindJob:
		return remote.NotObserved(remote.Stopped, "a job has no revision to watch; its next execution uses the change"), nil
	case oneOf(l.resource.Properties.RunningStatus, "Stopped", "Suspended"):
		return remote.NotObserved(remote.Stopped, "the app is stopped, so its health is not known until it is started"), nil
	case l.state.Revision == "":
		return remote.Health{Detail: "the app has no revision yet", Broken: l.state.Failed}, nil
	}
	if look.Brief && look.Revisions == nil && l.state.CameUp && !l.reusesRevision() {
		if health, ok, err := l.briefHealth(ctx); ok || err != nil {
			return health, err
		}
	}
	r, err := l.newestRevision(ctx)
	if failure := remote.AsError(err); failure != nil && failure.Code == remote.CodeNotFound {
		return remote.Health{Status: remote.Settling, Detail: "revision " + l.state.Revision + " is not listed yet"}, nil
	} else if err != nil {
		return remote.Health{}, err
	}
	health := r.health(nil, l.state.CameUp)
	if look.Restarts || l.reusesRevision() || health.Status != remote.Healthy && health.Status != remote.Asleep {
		if health, err = l.healthWithReplicas(ctx, r); err != nil {
			return health, err
		}
	}
	if l.takesNoTraffic(r) {
		health.Warnings = append(health.Warnings, workload.Warning{Code: "no_traffic", Detail: "revision " + r.Name + " takes no traffic, so the change does not reach callers"})
	}
	return l.withRestarted(ctx, health, look)
}

// briefHealth goes by the replicas alone, and reports false unless all are ready and none has restarted.
func (l *snapshot) briefHealth(ctx context.Context) (_ remote.Health, ok bool, _ error) {
	replicas, err := l.replicas(ctx)
	if failure := remote.AsError(err); failure != nil && failure.Retryable() {
		return remote.Health{}, false, err
	}
	ok = err == nil && len(replicas) > 0 && !slices.ContainsFunc(replicas, replica.unready) && !slices.ContainsFunc(replicas, replica.restarted)
	return withReplicas(remote.Health{Status: remote.Healthy, Revision: l.state.Revision, Detail: "its replicas are ready"}, replicas), ok, nil
}

// healthWithReplicas does without them if they are refused, or if the revision has failed anyway.
func (l *snapshot) healthWithReplicas(ctx context.Context, r revision) (remote.Health, error) {
	replicas, err := l.replicas(ctx)
	health, failure := withReplicas(r.health(replicas, l.state.CameUp), replicas), remote.AsError(err)
	if failure != nil && failure.Retryable() && health.Status != remote.Unhealthy {
		return health, err
	} else if l.reusesRevision() {
		health = l.expressHealth(r, replicas, err == nil)
	}
	if failure != nil {
		health.Broken = health.Broken && (r.failed() || !l.state.CameUp)
		health.Unseen = []workload.Warning{{Code: "restarts_not_observed", Detail: "restarts could not be counted: " + failure.Detail}}
	}
	return health, nil
}

// newestRevision reads the one that the app names. If that has been switched off for a later one, the app's read was stale.
func (l *snapshot) newestRevision(ctx context.Context) (r revision, err error) {
	if _, err = l.adapter.client.Get(ctx, l.revisionCall(l.state.Revision, "", "read"), &r); err != nil {
		return r, err
	}
	if r.Name = l.state.Revision; !r.off() {
		return r, nil
	}
	all, err := arm.List[revision](ctx, l.adapter.client, l.adapter.call(l.state.Target, "/revisions", "revisions/read"))
	if slices.ContainsFunc(all, func(other revision) bool {
		return !other.off() && other.Name != r.Name && !other.created().Before(r.created())
	}) {
		return r, remote.Stale()
	}
	return r, err
}

func (r revision) created() time.Time { return parseTime(r.Properties.CreatedTime) }

// off reports whether it has been switched off, after which it still says Healthy.
func (r revision) off() bool {
	return oneOf(r.Properties.RunningState, "Stopped", "Deprovisioning") || r.Properties.Active != nil && !*r.Properties.Active
}

func (r revision) describe() string {
	p := r.Properties
	text := fmt.Sprintf("revision %s is %s/%s/%s", r.Name, p.ProvisioningState, p.HealthState, p.RunningState)
	if reason := cmp.Or(p.ProvisioningError, p.RunningStateDetails); reason != "" {
		text += ": " + reason
		if !strings.Contains(reason, p.RunningStateDetails) && !strings.Contains(p.RunningStateDetails, reason) {
			text += "; " + p.RunningStateDetails
		}
	}
	return text
}

func (r revision) failed() bool {
	return oneOf(r.Properties.ProvisioningState, "Failed") || strings.Contains(strings.ToLower(r.Properties.RunningState), "fail")
}

func (r revision) starting() bool {
	return !oneOf(r.Properties.ProvisioningState, "Provisioned") || oneOf(r.Properties.RunningState, "Activating", "Processing", "Provisioning", "Unknown")
}

// health goes by the revision's states, and by its replicas if they are known.
func (r revision) health(replicas []replica, cameUp bool) remote.Health {
	p, h := r.Properties, remote.Health{Detail: r.describe(), Revision: r.Name}
	healthy, serves := oneOf(p.HealthState, "Healthy"), slices.ContainsFunc(replicas, replica.ready)
	restarting := !serves && slices.ContainsFunc(replicas, replica.restarted)
	switch loop := crashLoop(replicas, !healthy || !serves); {
	case r.failed():
		h.Status, h.Broken = remote.Unhealthy, true
	case loop != "":
		h.Status, h.Broken, h.Detail = remote.Unhealthy, !serves, h.Detail+"; "+loop
	case oneOf(p.RunningState, "Degraded"), oneOf(p.HealthState, "Unhealthy") && !r.starting():
		h.Status, h.Broken = remote.Unhealthy, !cameUp || !serves && !restarting
	case r.off():
	case !healthy && r.starting() && !serves && r.overdue(replicas, cameUp):
		h.Status, h.Broken = remote.Degraded, true
	case oneOf(p.HealthState, "Unhealthy"):
		h.Status = remote.Degraded
	case healthy && len(replicas) > 0 && !serves: // its own state lags behind theirs
		if h.Status, h.Detail = remote.Settling, h.Detail+", but no replica is ready"; restarting {
			h.Status = remote.Starting
		}
	default:
		return r.untroubled(h, serves)
	}
	return h
}

func (r revision) untroubled(h remote.Health, serves bool) remote.Health {
	p := r.Properties
	switch healthy := oneOf(p.HealthState, "Healthy"); {
	case r.starting() && healthy && oneOf(p.ProvisioningState, "Provisioned"): // it is scaling or waking
		if h.Status = remote.Settling; serves {
			h.Status = remote.Healthy
		}
	case r.starting():
	case oneOf(p.RunningState, "ScaledToZero"), healthy && p.Replicas != nil && *p.Replicas == 0:
		h = remote.NotObserved(remote.Asleep, "revision "+r.Name+" is scaled to zero, so no replica was seen running")
		h.Revision = r.Name
	case healthy && oneOf(p.RunningState, "Running", "RunningAtMaxScale", ""):
		h.Status = remote.Healthy
	case healthy:
		h.Status, h.Warnings = remote.Healthy, []workload.Warning{{Code: "health_uncertain",
			Detail: fmt.Sprintf("Azure calls revision %s healthy, in the state %q, which Amend does not know", r.Name, p.RunningState)}}
	}
	return h
}

// overdue reports whether it has been starting for too long. An old revision that once came up may only be waking.
func (r revision) overdue(replicas []replica, cameUp bool) bool {
	since := r.created()
	if len(replicas) > 0 && !replicas[0].created().IsZero() && !replicas[0].restarted() {
		since = replicas[0].created()
	} else if cameUp {
		return false
	}
	return !since.IsZero() && time.Since(since) > remote.OverdueStart
}
