package kubernetes

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/amend/amend/internal/remote"
)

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

// stuck returns the pod that a StatefulSet is stuck on, or nil. It waits for a broken pod to become
// ready, even when the template has been mended. One that is Parallel does so in some releases of Kubernetes, and in the others soon deletes the pod itself.
func (l *snapshot) stuck(pods []pod) *pod {
	moving := slices.ContainsFunc(pods, func(p pod) bool {
		return p.Metadata.DeletionTimestamp != nil || !p.ready() && p.revision() == l.object.Status.UpdateRevision
	})
	for _, p := range l.outdated(pods) {
		if !p.ready() && !p.gone() && (!moving || l.object.Spec.PodManagementPolicy != "Parallel") {
			return &p
		}
	}
	return nil
}

func (l *snapshot) stuckAdvice(p *pod) string {
	return fmt.Sprintf("pod %s is stuck on an earlier revision. Run: kubectl delete pod %[1]s --namespace %s", p.Metadata.Name, l.namespace)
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
	refusal := &remote.Error{Class: remote.Denied, Detail: "the template is restored, but Amend may not delete pods, and " + l.stuckAdvice(p)}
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
		default:
			refusal.Code = failure.Code
		}
	}
	return "", refusal
}
