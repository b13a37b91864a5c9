package kubernetes

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A rollout is how far the newest template has got.
type rollout struct {
	want, updated, available int
	// old counts the pods that have yet to go, and pods are those of the newest template.
	old  int
	pods []pod
	// failure is the controller's own verdict, and hindrance what it says holds it up.
	failure, hindrance string
}

// Health implements platform.Snapshot.
func (l *snapshot) Health(ctx context.Context, restarts bool) (remote.Health, error) {
	o := &l.object
	observed := o.Status.ObservedGeneration >= o.Metadata.Generation
	if why := l.whyNothingRuns(observed); why != "" {
		return remote.Health{Status: remote.Unobservable, Warnings: []workload.Warning{remote.NotObserved(why)}}, nil
	}
	if !observed {
		return remote.Health{Detail: "the controller has not seen the write yet"}, nil
	}
	r, err := l.rollout(ctx)
	if err != nil {
		return remote.Health{}, err
	}
	health := r.judge()
	if partition := o.Spec.UpdateStrategy.RollingUpdate.Partition; partition > 0 {
		health.Warnings = append(health.Warnings, workload.Warning{Code: "partial_rollout", Detail: fmt.Sprintf(
			"the partition keeps %d of the %d pods on the old template until you lower it", partition, *o.Spec.Replicas)})
	}
	if restarts {
		health.Restarts = restartsOf(r.pods)
	}
	return health, nil
}

// whyNothingRuns returns why no pod will run the template for now, or "".
func (l *snapshot) whyNothingRuns(observed bool) string {
	const unchecked = "; nor has any reference to a Secret or ConfigMap been tried"
	spec := &l.object.Spec
	switch {
	case l.kind == cronJob:
		return "a CronJob has nothing to watch until its next job, which uses the change" + unchecked
	case spec.Paused:
		return "the Deployment is paused, so no pod has the change until it is resumed" + unchecked
	case spec.UpdateStrategy.Type == "OnDelete":
		return "the update strategy is OnDelete, so a pod gets the change only when you delete it" + unchecked
	case l.kind == daemonSet:
		if observed && l.object.Status.DesiredNumberScheduled == 0 {
			return "the DaemonSet fits no node, so no pod was seen running with the change" + unchecked
		}
	case *spec.Replicas == 0:
		return "the workload has zero replicas, so no pod was seen running with the change" + unchecked
	case spec.UpdateStrategy.RollingUpdate.Partition >= *spec.Replicas:
		return "the partition keeps every pod on the old template until you lower it" + unchecked
	}
	return ""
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
		r.want, r.old = *o.Spec.Replicas, o.Status.Replicas-o.Status.UpdatedReplicas
		r.failure, r.hindrance = l.conditions(newest.Name)
		isNew = func(p pod) bool { return p.Metadata.controlledBy(newest.UID) }
	case statefulSet:
		// The counts lag behind the pods, and "rolled back" must not be said while a bad one is left.
		held := o.Spec.UpdateStrategy.RollingUpdate.Partition
		r.want, r.old = *o.Spec.Replicas-held, len(l.outdated(pods))
		for _, p := range pods {
			if p.ready() && l.ordinal(p) < held {
				r.available--
			}
		}
		if stuck := l.stuck(pods); stuck != nil {
			r.hindrance = l.stuckAdvice(stuck)
		}
		isNew = func(p pod) bool {
			return p.Metadata.controlledBy(o.Metadata.UID) && p.revision() == o.Status.UpdateRevision
		}
	default:
		r.want, r.updated, r.available = o.Status.DesiredNumberScheduled, o.Status.UpdatedNumberScheduled, o.Status.NumberAvailable
		isNew = func(p pod) bool {
			return p.Metadata.controlledBy(o.Metadata.UID) &&
				p.Metadata.Labels["pod-template-generation"] == o.Metadata.Annotations["deprecated.daemonset.template.generation"]
		}
	}
	r.pods = slices.DeleteFunc(pods, func(p pod) bool { return p.Metadata.DeletionTimestamp != nil || !isNew(p) })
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

// outdated returns a StatefulSet's pods that it should have replaced by now.
func (l *snapshot) outdated(pods []pod) []pod {
	o := &l.object
	return slices.DeleteFunc(slices.Clone(pods), func(p pod) bool {
		return !p.Metadata.controlledBy(o.Metadata.UID) || p.revision() == o.Status.UpdateRevision || l.ordinal(p) < o.Spec.UpdateStrategy.RollingUpdate.Partition
	})
}

func (l *snapshot) ordinal(p pod) int {
	number, _ := strconv.Atoi(strings.TrimPrefix(p.Metadata.Name, l.name+"-"))
	return number - l.object.Spec.Ordinals.Start
}

// stuck returns the pod that a StatefulSet is stuck on, or nil. One that updates
// in order waits for a broken pod to become ready, even when the template has been mended.
func (l *snapshot) stuck(pods []pod) *pod {
	for _, p := range l.outdated(pods) {
		if !p.ready() && p.Metadata.DeletionTimestamp == nil && l.object.Spec.PodManagementPolicy != "Parallel" {
			return &p
		}
	}
	return nil
}

func (l *snapshot) stuckAdvice(p *pod) string {
	return fmt.Sprintf("pod %s is stuck on an earlier revision. Run: kubectl delete pod %[1]s --namespace %s", p.Metadata.Name, l.namespace)
}

func (r rollout) judge() remote.Health {
	h := remote.Health{Detail: fmt.Sprintf("%d of %d pods are updated, %d available and %d old", r.updated, r.want, max(r.available, 0), r.old)}
	status, reason := remote.Healthy, ""
	for _, p := range r.pods {
		if own, why := p.judge(); own != remote.Healthy && (reason == "" || own > status) {
			status, reason = own, why
		}
	}
	for _, text := range []string{r.failure, reason, r.hindrance} {
		if text != "" {
			h.Detail += "; " + text
		}
	}
	switch {
	case r.failure != "" || status == remote.Unhealthy:
		h.Status = remote.Unhealthy
	case status == remote.Healthy && r.updated >= r.want && r.available >= r.want && r.old <= 0:
		h.Status = remote.Healthy
	case status == remote.Degraded || r.hindrance != "" || r.available <= 0:
		h.Status = remote.Degraded
	}
	return h
}

func (l *snapshot) deleteStuckPod(ctx context.Context) (string, error) {
	if l.object.Status.ObservedGeneration < l.object.Metadata.Generation {
		return "", nil
	}
	collection := "/api/v1/namespaces/" + l.namespace + "/pods"
	pods, err := selected[pod](ctx, l, collection)
	p := l.stuck(pods)
	if err != nil || p == nil {
		return "", err
	}
	if l.cluster.opts.DeleteStuckPods {
		// The precondition spares a pod that has taken its name since.
		_, _, err = l.cluster.api.do(ctx, http.MethodDelete, collection+"/"+p.Metadata.Name, nil, fmt.Appendf(nil, `{"preconditions":{"uid":%q}}`, p.Metadata.UID))
		switch failure := remote.AsError(err); {
		case failure == nil:
			return "deleted pod " + p.Metadata.Name, nil
		case failure.Code == remote.CodeNotFound:
			return "", nil
		case failure.Retryable():
			return "", err
		}
	}
	return "", &remote.Error{Class: remote.Denied, Detail: "the template is restored, but Amend may not delete pods, and " + l.stuckAdvice(p)}
}
