package kubernetes

import (
	"cmp"
	"fmt"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// A dataRef names a ConfigMap or a Secret, and the keys that are wanted of it if not all are.
type dataRef struct {
	Name       string `json:"name"`
	SecretName string `json:"secretName"`
	Optional   bool   `json:"optional"`
	Items      []struct {
		Key string `json:"key"`
	} `json:"items"`
}

type volumeSource struct {
	ConfigMap *dataRef `json:"configMap"`
	Secret    *dataRef `json:"secret"`
}

type volume struct {
	Name string `json:"name"`
	volumeSource
	Projected struct {
		Sources []volumeSource `json:"sources"`
	} `json:"projected"`
}

// uses returns each place where the workload's pods read a ConfigMap or a Secret.
func (l *snapshot) uses(template podTemplate) (uses []remote.Use) {
	add := func(k *kind, ref *dataRef, u remote.Use) {
		if ref == nil {
			return
		}
		u.Kind, u.Name, u.Optional = k.name, cmp.Or(ref.Name, ref.SecretName), ref.Optional
		if u.Ref = l.cluster.target(address{l.namespace, k, u.Name}).Ref; len(ref.Items) == 0 {
			uses = append(uses, u)
		}
		for _, item := range ref.Items {
			u.Key = item.Key
			uses = append(uses, u)
		}
	}
	addKey := func(k *kind, ref *workload.KeyRef, key workload.Key) {
		if ref != nil {
			add(k, &dataRef{Name: ref.Name, Optional: ref.Optional != nil && *ref.Optional}, remote.Use{Key: ref.Key, By: key.String(), Container: key.Container, Variable: key.Name})
		}
	}
	for i, c := range l.state.Workload.Containers {
		for _, from := range l.containers[i].EnvFrom {
			u := remote.Use{By: fmt.Sprintf("envFrom of container %q", c.Name), Container: c.Name, Prefix: from.Prefix}
			add(configMap, from.ConfigMap, u)
			add(secretKind, from.Secret, u)
		}
		for _, v := range c.Env {
			if key := (workload.Key{Container: c.Name, Kind: workload.KindEnv, Name: v.Name}); v.ValueFrom != nil {
				addKey(configMap, v.ValueFrom.ConfigMapKeyRef, key)
				addKey(secretKind, v.ValueFrom.SecretKeyRef, key)
			}
		}
	}
	for _, v := range template.Spec.Volumes {
		for _, source := range append([]volumeSource{v.volumeSource}, v.Projected.Sources...) {
			add(configMap, source.ConfigMap, remote.Use{By: fmt.Sprintf("volume %q", v.Name)})
			add(secretKind, source.Secret, remote.Use{By: fmt.Sprintf("volume %q", v.Name)})
		}
	}
	for _, ref := range template.Spec.PullSecrets {
		add(secretKind, &ref, remote.Use{By: "imagePullSecrets"})
	}
	return uses
}
