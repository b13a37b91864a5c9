package kubernetes

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A rollout is how far the newest template has got.
type rollout struct {
	// name is the controller's own for the template.
	name                     string
	want, updated, available int
	// old counts the pods that have yet to go, and pods are those of the newest template, oldest first.
	old  int
	pods []pod
	// failure is the controller's own verdict, and hindrance what it says holds it up.
	failure, hindrance string
	// stuck is a pod of an earlier template that it waits for, or nil.
	stuck *pod
}

// Health implements platform.Snapshot.
func (l *snapshot) Health(ctx context.Context, look remote.Look) (remote.Health, error) {
	o := &l.object
	observed := o.Status.ObservedGeneration >= o.Metadata.Generation
	if status, why := l.whyNothingRuns(observed); why != "" {
		return remote.NotObserved(status, why), nil
	}
	if !observed {
		return remote.Health{Status: remote.Settling, Detail: "the controller has not seen the write yet"}, nil
	}
	r, err := l.rollout(ctx)
	if err != nil {
		return remote.Health{}, err
	}
	health := r.health()
	if partition := o.Spec.UpdateStrategy.RollingUpdate.Partition; partition > 0 {
		health.Warnings = append(health.Warnings, workload.Warning{Code: "partial_rollout", Detail: fmt.Sprintf(
			"the partition keeps %d of the %d pods on the old template until you lower it", partition, *o.Spec.Replicas)})
	}
	if look.Restarts {
		health.Restarts = restartsOf(r.pods)
	}
	if len(look.Probes) > 0 && health.Status != remote.Unhealthy {
		return l.withProbes(ctx, health, r.pods, look.Probes)
	}
	return health, nil
}

// whyNothingRuns returns why no pod will run the template for now, or "".
func (l *snapshot) whyNothingRuns(observed bool) (remote.Status, string) {
	const unchecked = "; nor has any reference to a Secret or ConfigMap been tried"
	spec := &l.object.Spec
	switch {
	case l.kind == cronJob:
		return remote.Stopped, "a CronJob has nothing to watch until its next job, which uses the change" + unchecked
	case spec.Paused:
		return remote.Unobservable, "the Deployment is paused, so no pod has the change until it is resumed" + unchecked
	case spec.UpdateStrategy.Type == "OnDelete":
		return remote.Unobservable, "the update strategy is OnDelete, so a pod gets the change only when you delete it" + unchecked
	case l.kind == daemonSet:
		if observed && l.object.Status.DesiredNumberScheduled == 0 {
			return remote.Stopped, "the DaemonSet fits no node, so no pod was seen running with the change" + unchecked
		}
	case *spec.Replicas == 0:
		return remote.Stopped, "the workload has zero replicas, so no pod was seen running with the change" + unchecked
	case spec.UpdateStrategy.RollingUpdate.Partition >= *spec.Replicas:
		return remote.Unobservable, "the partition keeps every pod on the old template until you lower it" + unchecked
	}
	return remote.Starting, ""
}

func (l *snapshot) rollout(ctx context.Context) (rollout, error) {
	o := &l.object
	pods, err := selected[pod](ctx, l, "/api/v1/namespaces/"+l.namespace+"/pods")
	if err != nil {
		return rollout{}, err
	}
	r := rollout{updated: o.Status.UpdatedReplicas, available: o.Status.AvailableReplicas}
	var isNew func(pod) bool
	switch l.kind {
	case deployment:
		newest, err := l.newestReplicaSet(ctx)
		if err != nil {
			return r, err
		}
		r.name, r.want, r.old = newest.Name, *o.Spec.Replicas, o.Status.Replicas-o.Status.UpdatedReplicas
		r.failure, r.hindrance = l.conditions(newest.Name)
		isNew = func(p pod) bool { return p.Metadata.controlledBy(newest.UID) }
	case statefulSet:
		// The counts lag behind the pods, and "rolled back" must not be said while a bad one is left.
		held := o.Spec.UpdateStrategy.RollingUpdate.Partition
		r.name, r.want, r.old = o.Status.UpdateRevision, *o.Spec.Replicas-held, len(l.outdated(pods))
		for _, p := range pods {
			if p.ready() && l.ordinal(p) < held {
				r.available--
			}
		}
		if r.stuck = l.stuck(pods); r.stuck != nil {
			r.hindrance = l.stuckAdvice(r.stuck)
		}
		isNew = func(p pod) bool {
			return p.Metadata.controlledBy(o.Metadata.UID) && p.revision() == o.Status.UpdateRevision
		}
	default:
		r.want, r.updated, r.available = o.Status.DesiredNumberScheduled, o.Status.UpdatedNumberScheduled, o.Status.NumberAvailable
		r.name, r.old = o.Metadata.Annotations["deprecated.daemonset.template.generation"], o.Status.CurrentNumberScheduled-r.updated
		isNew = func(p pod) bool {
			return p.Metadata.controlledBy(o.Metadata.UID) && p.Metadata.Labels["pod-template-generation"] == r.name
		}
	}
	r.pods = slices.DeleteFunc(pods, func(p pod) bool { return p.gone() || !isNew(p) })
	slices.SortStableFunc(r.pods, func(a, b pod) int { return a.Metadata.CreationTimestamp.Compare(b.Metadata.CreationTimestamp) })
	return r, nil
}

// selected lists the objects that the workload's selector matches.
func selected[T any](ctx context.Context, l *snapshot, path string) ([]T, error) {
	selector, err := metav1.LabelSelectorAsSelector(l.object.Spec.Selector)
	if err != nil {
		return nil, &remote.Error{Class: remote.Denied, Code: "target_unreadable", Detail: "the workload's selector is not valid"}
	}
	return list[T](ctx, l.cluster.api, path, url.Values{"labelSelector": {selector.String()}})
}

func (l *snapshot) newestReplicaSet(ctx context.Context) (metadata, error) {
	const revision = "deployment.kubernetes.io/revision"
	sets, err := selected[object](ctx, l, "/apis/apps/v1/namespaces/"+l.namespace+"/replicasets")
	for _, set := range sets {
		if own := l.object.Metadata; set.Metadata.controlledBy(own.UID) && set.Metadata.Annotations[revision] == own.Annotations[revision] {
			return set.Metadata, nil
		}
	}
	return metadata{}, err
}

func (l *snapshot) conditions(newestSet string) (failure, hindrance string) {
	for _, c := range l.object.Status.Conditions {
		// The condition outlives the ReplicaSet that it is about.
		aboutAnother := strings.HasPrefix(c.Message, "ReplicaSet ") && newestSet != "" && !strings.Contains(c.Message, strconv.Quote(newestSet))
		if c.Reason == "ProgressDeadlineExceeded" && !aboutAnother {
			failure = c.Reason + ": " + c.Message
		} else if c.Type == "ReplicaFailure" && c.Status == "True" {
			hindrance = c.Message
		}
	}
	return failure, hindrance
}

// startMargin is what a new pod gets to start, beyond twice the time that the slowest of its kind has needed.
const startMargin = 30 * time.Second

func (r rollout) health() remote.Health {
	h := remote.Health{Revision: r.name, Detail: fmt.Sprintf("%d of %d pods are updated, %d available and %d old", r.updated, r.want, max(r.available, 0), r.old)}
	unready := slices.DeleteFunc(slices.Clone(r.pods), pod.ready)
	worst, reason := worstOf(unready)
	for _, text := range []string{r.failure, reason, r.hindrance} {
		if text != "" {
			h.Detail += "; " + text
		}
	}
	serves := len(unready) < len(r.pods)
	if serves {
		h.Oldest = r.pods[0].Metadata.UID
	}
	switch {
	case serves && len(unready) == 0 && r.complete():
		h.Status = remote.Healthy
	case r.onlyLacksNewPods() && (serves || worst == remote.Starting && r.failure == "" && r.hindrance == ""):
		h.Status = remote.Settling
	case r.failure != "" || worst == remote.Unhealthy:
		h.Status, h.Broken = remote.Unhealthy, !serves
	case r.stuck != nil && worst == remote.Starting:
		stuck, _ := r.stuck.trouble()
		h.Status, h.Broken = remote.Degraded, r.available <= 0 && stuck != remote.Starting
	case worst == remote.Degraded || r.hindrance != "":
		h.Status, h.Broken = remote.Degraded, !serves
	case !serves && slices.ContainsFunc(unready, pod.relapsed):
		h.Status = remote.Degraded
	}
	return h
}

func (r rollout) complete() bool { return r.updated >= r.want && r.available >= r.want && r.old <= 0 }

func (r rollout) onlyLacksNewPods() bool {
	allowed := r.timeToStart()
	return r.old <= 0 && !slices.ContainsFunc(r.pods, func(p pod) bool { return !p.ready() && !p.excused(allowed) })
}

func worstOf(unready []pod) (worst remote.Status, reason string) {
	for _, p := range unready {
		if status, why := p.trouble(); reason == "" || status > worst {
			worst, reason = status, why
		}
	}
	return worst, reason
}

// timeToStart returns how long a new pod may take before it is taken to be failing.
func (r rollout) timeToStart() time.Duration {
	slowest := time.Duration(-1)
	for _, p := range r.pods {
		if p.ready() {
			slowest = max(slowest, p.condition("Ready").Since.Sub(p.Metadata.CreationTimestamp))
		}
	}
	if slowest < 0 {
		return remote.OverdueStart
	}
	return min(2*slowest+startMargin, remote.OverdueStart)
}
