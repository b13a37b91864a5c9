package kubernetes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/amend/amend/internal/owner"
	"github.com/amend/amend/internal/workload"
)

const (
	helmRelease = "meta.helm.sh/release-name"
	argoID      = "argocd.argoproj.io/tracking-id"
)

// recognise works out what deploys the workload. It does not trust the labels
// managed-by and instance, which charts write whoever renders them.
func (l *snapshot) recognise() *owner.Owner {
	meta := l.object.Metadata
	o := &owner.Owner{Chart: cmp.Or(meta.Labels["helm.sh/chart"], meta.Labels["chart"]),
		Object: owner.Object{Group: l.kind.group, Kind: l.kind.title, Namespace: l.namespace, Name: l.name, PodSpec: strings.Join(l.kind.podSpec, ".")}}
	flux := cmp.Or(meta.Labels["helm.toolkit.fluxcd.io/name"], meta.Labels["kustomize.toolkit.fluxcd.io/name"])
	// An id that names another object was copied along with the manifest.
	application, tracked := strings.CutSuffix(meta.Annotations[argoID], fmt.Sprintf(":%s/%s:%s/%s", l.kind.group, l.kind.title, l.namespace, l.name))
	switch controller := meta.controller(); {
	case controller != nil:
		o.Tool, o.Name, o.Chart = owner.Operator, controller.Kind+"/"+controller.Name, ""
	case flux != "":
		o.Tool, o.Name = owner.Flux, flux
	case tracked:
		o.Tool, o.Name = owner.ArgoCD, application
	case slices.ContainsFunc(meta.ManagedFields, func(e managerEntry) bool { return e.Manager == "argocd-controller" }):
		o.Tool, o.Name = owner.ArgoCD, cmp.Or(meta.Labels["app.kubernetes.io/instance"], l.name)
	case meta.Annotations[helmRelease] != "":
		o.Tool, o.Name, o.Chart = owner.Helm, meta.Annotations[helmRelease], cmp.Or(o.Chart, "the release's")
	default:
		return nil
	}
	for _, c := range l.containers[l.mainCount:] {
		o.Object.InitContainers = append(o.Object.InitContainers, c.Name)
	}
	if len(l.containers) > 0 && o.Chart != "" {
		main := l.containers[0]
		if strings.Contains(main.Image, "bitnami") || l.state.Workload.Get(workload.Key{Container: main.Name, Kind: workload.KindEnv, Name: "BITNAMI_DEBUG"}) != nil {
			o.BitnamiContainer = main.Name
		}
	}
	l.state.Owner = o
	o.ServerSide = slices.ContainsFunc(meta.ManagedFields, func(e managerEntry) bool { return l.isOwners(e) && e.Operation == "Apply" })
	return o
}

// managerNames are parts of the names under which each tool writes.
var managerNames = map[owner.Tool][]string{
	owner.Helm: {"helm"}, owner.ArgoCD: {"argocd"}, owner.Flux: {"helm-controller", "kustomize-controller"},
}

// isOwners reports whether an entry is the owner's. Helm writes under the name of
// whichever program embeds it, but that program also wrote its annotation.
func (l *snapshot) isOwners(e managerEntry) bool {
	if l.state.Owner == nil || e.Subresource != "" {
		return false
	}
	tool := l.state.Owner.Tool
	return slices.ContainsFunc(managerNames[tool], func(name string) bool { return strings.Contains(e.Manager, name) }) ||
		tool == owner.Helm && e.fields().Has(fieldpath.MakePathOrDie("metadata", "annotations", helmRelease))
}
