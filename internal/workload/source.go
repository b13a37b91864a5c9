package workload

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A Source is Kubernetes' valueFrom. A whole one has exactly one field.
type Source struct {
	SecretKeyRef     *KeyRef           `json:"secretKeyRef,omitzero"`
	ConfigMapKeyRef  *KeyRef           `json:"configMapKeyRef,omitzero"`
	FieldRef         *FieldRef         `json:"fieldRef,omitzero"`
	ResourceFieldRef *ResourceFieldRef `json:"resourceFieldRef,omitzero"`
	Unknown          jsontext.Value    `json:",embed"`
}

// A KeyRef names one key of a Secret or a ConfigMap.
type KeyRef struct {
	Name     string         `json:"name"`
	Key      string         `json:"key"`
	Optional *bool          `json:"optional,omitzero"`
	Unknown  jsontext.Value `json:",embed"`
}

// A FieldRef names a field of the pod.
type FieldRef struct {
	APIVersion string         `json:"apiVersion,omitzero"`
	FieldPath  string         `json:"fieldPath"`
	Unknown    jsontext.Value `json:",embed"`
}

// A ResourceFieldRef names a container's request or limit.
type ResourceFieldRef struct {
	ContainerName string         `json:"containerName,omitzero"`
	Resource      string         `json:"resource"`
	Divisor       string         `json:"divisor,omitzero"`
	Unknown       jsontext.Value `json:",embed"`
}

// effective fills in what the API server does. A kind of source that Amend does
// not know is kept, since it is all there is to compare.
func (s Source) effective() *Source {
	for _, ref := range []**KeyRef{&s.SecretKeyRef, &s.ConfigMapKeyRef} {
		if r := *ref; r != nil {
			*ref = &KeyRef{Name: r.Name, Key: r.Key, Optional: new(or(r.Optional, false))}
		}
	}
	if r := s.FieldRef; r != nil {
		s.FieldRef = &FieldRef{APIVersion: cmp.Or(r.APIVersion, "v1"), FieldPath: r.FieldPath}
	}
	if r := s.ResourceFieldRef; r != nil {
		s.ResourceFieldRef = &ResourceFieldRef{ContainerName: r.ContainerName, Resource: r.Resource, Divisor: cmp.Or(r.Divisor, "0")}
	}
	return &s
}

// CutKeyRef splits a reference that is written as one word, if it is Kubernetes' SECRET/KEY. An ARN or a parameter's path is not, although it has slashes.
func CutKeyRef(text string) (secret, key string, keyed bool) {
	if strings.HasPrefix(text, "arn:") || strings.HasPrefix(text, "/") {
		return text, "", false
	}
	return strings.Cut(text, "/")
}
