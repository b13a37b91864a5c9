// Package kubernetes is the adapter for Deployments, StatefulSets, DaemonSets
// and CronJobs, and the ConfigMaps and Secrets that they read. Each cluster is a platform of its own.
//
// It uses client-go's REST client on raw JSON, since typed objects drop the
// fields that they do not know.
package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
)

const scheme = "k8s://"

// Description describes every cluster.
var Description = remote.Description{
	Name: "kubernetes", KeyPrefix: scheme, Form: "k8s://CLUSTER/NAMESPACE/KIND/NAME with a cluster that Amend is set up for",
	Shape: scheme + "*/*/deployment|statefulset|daemonset|cronjob|configmap|secret/*", SlashedPrefix: scheme + "arn:", // as EKS names a cluster
	Unwatched: []string{"cronjob"},
	Kinds: map[string]string{"deployment": "Kubernetes deployment", "statefulset": "Kubernetes statefulset",
		"daemonset": "Kubernetes daemonset", "cronjob": "Kubernetes cronjob", remote.KindConfigMap: "Kubernetes ConfigMap", remote.KindSecret: "Kubernetes Secret"},
	OptIn:  map[string]string{remote.KindConfigMap: scheme + "**/configmap/*", remote.KindSecret: scheme + "**/secret/*"},
	Shared: []string{remote.KindConfigMap, remote.KindSecret}, SecretKind: remote.KindSecret,
	ProbeHandlers: []string{"httpGet", "tcpSocket", "grpc", "exec"}, HasLabels: true, Guard: remote.Conditional, Check: check,
	Place: func(ref string) string { return path.Dir(path.Dir(strings.TrimPrefix(ref, scheme))) },
	Parts: func(ref string) map[string]string {
		cluster, namespace := path.Split(path.Dir(path.Dir(strings.TrimPrefix(ref, scheme))))
		return map[string]string{"cluster": path.Clean(cluster), "namespace": namespace}
	},
	ReleaseRef: func(cluster, namespace, release string) string {
		return scheme + cluster + "/" + namespace + "/deployment/" + release
	},
}

// Options configure a Cluster.
type Options struct {
	Name string
	// Config is called on first use, and again after the cluster could not be reached.
	Config func(context.Context) (*rest.Config, error)
	// Namespaces are all that is discovered and may be touched. Empty means every one.
	Namespaces []string
	// DeleteStuckPods allows a rollback to delete the pod that a StatefulSet is stuck on.
	DeleteStuckPods bool
}

// A Cluster implements platform.Platform.
type Cluster struct {
	opts Options
	api  *connection
}

// New returns a cluster. It makes no call.
func New(opts Options) *Cluster {
	return &Cluster{opts: opts, api: newConnection(opts.Name, opts.Config)}
}

// A kind is one of the types of target.
type kind struct {
	name, short, title, group string
	// podSpec is the path to the pod's spec, and is nil for one that holds only data.
	podSpec []string
}

var (
	deployment  = &kind{"deployment", "deploy", "Deployment", "apps", []string{"spec", "template", "spec"}}
	statefulSet = &kind{"statefulset", "sts", "StatefulSet", "apps", deployment.podSpec}
	daemonSet   = &kind{"daemonset", "ds", "DaemonSet", "apps", deployment.podSpec}
	cronJob     = &kind{"cronjob", "cj", "CronJob", "batch", []string{"spec", "jobTemplate", "spec", "template", "spec"}}
	configMap   = &kind{remote.KindConfigMap, "cm", "ConfigMap", "", nil}
	secretKind  = &kind{remote.KindSecret, "secret", "Secret", "", nil}

	workloadKinds, dataKinds = []*kind{deployment, statefulSet, daemonSet, cronJob}, []*kind{configMap, secretKind}
	kinds                    = slices.Concat(workloadKinds, dataKinds)
)

// collection returns the path of a namespace's objects, or of all if it is empty.
func (k *kind) collection(namespace string) string {
	if namespace != "" {
		namespace = "/namespaces/" + namespace
	}
	if k.group == "" {
		return "/api/v1" + namespace + "/" + k.name + "s"
	}
	return "/apis/" + k.group + "/v1" + namespace + "/" + k.name + "s"
}

// An address is a parsed reference.
type address struct {
	namespace string
	kind      *kind
	name      string
}

func (a address) path() string { return a.kind.collection(a.namespace) + "/" + a.name }

// IsNamespace reports whether a namespace can have this name.
func IsNamespace(name string) bool { return len(validation.IsDNS1123Label(name)) == 0 }

func (c *Cluster) keyPrefix() string { return scheme + c.opts.Name + "/" }

// Describe implements platform.Platform.
func (c *Cluster) Describe() remote.Description {
	d := Description
	d.KeyPrefix, d.Home, d.SignIn = c.keyPrefix(), "Cluster "+c.opts.Name, "try Amend's kubeconfig or service account with: kubectl auth whoami"
	return d
}

func (c *Cluster) parse(ref string) (address, error) {
	below, ours := strings.CutPrefix(ref, c.keyPrefix())
	parts := strings.Split(strings.ToLower(strings.TrimSuffix(below, "/")), "/")
	if !ours || len(parts) != 3 || !IsNamespace(parts[0]) || len(validation.IsDNS1123Subdomain(parts[2])) > 0 {
		return address{}, &remote.Error{Class: remote.Denied, Code: remote.CodeMalformed, Detail: "a Kubernetes target is k8s://CLUSTER/NAMESPACE/KIND/NAME"}
	}
	i := slices.IndexFunc(kinds, func(k *kind) bool { return parts[1] == k.name || parts[1] == k.name+"s" || parts[1] == k.short })
	if i < 0 {
		return address{}, &remote.Error{Class: remote.Denied, Code: remote.CodeMalformed, Detail: "KIND is deployment, statefulset, daemonset, cronjob, configmap or secret"}
	}
	if len(c.opts.Namespaces) > 0 && !slices.Contains(c.opts.Namespaces, parts[0]) {
		return address{}, &remote.Error{Class: remote.Denied, Code: remote.CodeOutOfScope,
			Detail: fmt.Sprintf("namespace %q is outside AMEND_KUBE_NAMESPACES; check it, or ask the operator to add it", parts[0])}
	}
	return address{namespace: parts[0], kind: kinds[i], name: parts[2]}, nil
}

func (c *Cluster) target(a address) remote.Target {
	ref := c.keyPrefix() + a.namespace + "/" + a.kind.name + "/" + a.name
	return remote.Target{Ref: ref, Key: ref, Name: a.name, Platform: Description.Name, Kind: a.kind.name}
}

// Resolve implements platform.Platform.
func (c *Cluster) Resolve(ref string) (remote.Target, error) {
	a, err := c.parse(ref)
	if err != nil {
		return remote.Target{}, err
	}
	return c.target(a), nil
}

// Read implements platform.Platform.
func (c *Cluster) Read(ctx context.Context, ref string) (platform.Snapshot, error) {
	a, err := c.parse(ref)
	if err != nil {
		return nil, err
	}
	if a.kind.podSpec == nil {
		return c.readData(ctx, a)
	}
	l := &snapshot{cluster: c, address: a}
	if err := c.api.get(ctx, a.path(), nil, &l.object); err != nil {
		return nil, err
	}
	return l, l.parse()
}

// Areas implements platform.Platform. Each namespace that is named is an area, or else the whole cluster is.
func (c *Cluster) Areas(context.Context) (areas []platform.Area, _ error) {
	if len(c.opts.Namespaces) == 0 {
		return []platform.Area{c.area("", c.keyPrefix())}, nil
	}
	for _, namespace := range c.opts.Namespaces {
		areas = append(areas, c.area(namespace, c.keyPrefix()+namespace+"/"))
	}
	return areas, nil
}

func (c *Cluster) area(namespace, keyPrefix string) platform.Area {
	return platform.Area{KeyPrefix: keyPrefix, List: func(ctx context.Context, visit func(platform.Page) error) error {
		if err := cmp.Or(c.listWorkloads(ctx, namespace, visit), c.listData(ctx, namespace, visit)); err != nil {
			return fmt.Errorf("cluster %s: %w", c.opts.Name, err)
		}
		return nil
	}}
}

// listWorkloads goes on to the other kinds when one cannot be listed.
func (c *Cluster) listWorkloads(ctx context.Context, namespace string, visit func(platform.Page) error) (failure error) {
	for _, k := range workloadKinds {
		failure = cmp.Or(eachPage(ctx, c.api, k.collection(namespace), url.Values{}, func(objects []object) error {
			var page platform.Page
			for _, o := range objects {
				l := &snapshot{cluster: c, address: address{namespace: o.Metadata.Namespace, kind: k, name: o.Metadata.Name}, object: o}
				if page.Targets = append(page.Targets, c.target(l.address)); l.parse() == nil {
					page.Listed = append(page.Listed, l)
				}
			}
			return visit(page)
		}), failure)
	}
	return failure
}
