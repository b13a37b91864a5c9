package kubernetes

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/amend/amend/internal/remote"
)

// A role is one of the ClusterRoles under deploy/kubernetes. Each right is a verb and a resource, as kubectl auth can-i takes them.
type role struct {
	name, feature string
	rights        []string
}

var roles = []role{
	{"amend", "", []string{"get deployments.apps", "list deployments.apps", "patch deployments.apps", "patch statefulsets.apps", "patch daemonsets.apps", "patch cronjobs.batch",
		"list replicasets.apps", "list pods", "list events"}},
	{"amend-logs", "logs as evidence", []string{"get pods/log"}},
	{"amend-configmaps", "ConfigMaps", []string{"get configmaps", "patch configmaps"}},
	{"amend-secrets", "Secrets", []string{"get secrets", "patch secrets"}},
}

// review asks the API server about Amend itself. Such a question is not stored.
func review[Status any](ctx context.Context, c *Cluster, group, kind, spec string) (Status, error) {
	var reply struct{ Status Status }
	body, _, err := c.api.do(ctx, http.MethodPost, "/apis/"+group+"/v1/"+strings.ToLower(kind)+"s", nil, fmt.Appendf(nil, `{"apiVersion":"%s/v1","kind":%q%s}`, group, kind, spec))
	if err == nil && json.Unmarshal(body, &reply) != nil {
		err = &remote.Error{Class: remote.Uncertain, Code: remote.CodeUnavailable, Detail: "the API server's answer cannot be read"}
	}
	return reply.Status, err
}

func (c *Cluster) user(ctx context.Context) (string, error) {
	status, err := review[struct{ UserInfo struct{ Username string } }](ctx, c, "authentication.k8s.io", "SelfSubjectReview", "")
	if failure := remote.AsError(err); failure != nil && failure.Code == remote.CodeNotFound { // the cluster is older than 1.28
		return "USER", nil
	}
	return status.UserInfo.Username, err
}

// Identity implements platform.Platform.
func (c *Cluster) Identity(ctx context.Context) (string, error) { return c.user(ctx) }

// Lacks implements platform.Platform.
func (c *Cluster) Lacks(ctx context.Context, refOrArea string, onlyToWrite bool) (lacks []remote.Lack, _ error) {
	namespace, _, _ := strings.Cut(strings.TrimPrefix(refOrArea, c.keyPrefix()), "/")
	wanted := roles
	if a, err := c.parse(refOrArea); err == nil && onlyToWrite {
		wanted = []role{{name: "amend", rights: []string{strings.TrimSuffix("patch "+a.kind.name+"s."+a.kind.group, ".")}}}
		if a.kind.podSpec == nil {
			wanted[0].name += "-" + a.kind.name + "s"
		}
	}
	for _, r := range wanted {
		lack := remote.Lack{Feature: r.feature}
		for _, right := range r.rights {
			if allowed, err := c.can(ctx, namespace, right); err != nil {
				return nil, err
			} else if !allowed {
				lack.Rights = append(lack.Rights, right)
			}
		}
		if lack.Rights == nil {
			continue
		}
		user, _ := c.user(ctx) // the cluster has just answered
		binding := "clusterrolebinding " + r.name
		if namespace != "" {
			binding = "rolebinding " + r.name + " --namespace " + namespace
		}
		lack.Remedy = fmt.Sprintf("kubectl apply -f deploy/kubernetes; kubectl create %s --clusterrole %s --user '%s'", binding, r.name, user)
		lacks = append(lacks, lack)
	}
	return lacks, nil
}

func (c *Cluster) can(ctx context.Context, namespace, right string) (bool, error) {
	verb, resource, _ := strings.Cut(right, " ")
	resource, group, _ := strings.Cut(resource, ".")
	resource, below, _ := strings.Cut(resource, "/")
	status, err := review[struct{ Allowed bool }](ctx, c, "authorization.k8s.io", "SelfSubjectAccessReview",
		fmt.Sprintf(`,"spec":{"resourceAttributes":{"namespace":%q,"verb":%q,"group":%q,"resource":%q,"subresource":%q}}`, namespace, verb, group, resource, below))
	return status.Allowed, err
}
