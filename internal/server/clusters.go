package server

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/platform/kubernetes"
	"github.com/amend/amend/internal/workload"
)

// clusters builds an adapter for each Kubernetes cluster in the settings.
func (s Server) clusters(client *arm.Client, credential azcore.TokenCredential) (set []platform.Platform, _ error) {
	sources, err := s.clusterSources(client, credential)
	if err != nil {
		return nil, err
	}
	names, namespaces := slices.Sorted(maps.Keys(sources)), map[string][]string{}
	for _, entry := range s.Settings.KubeNamespaces {
		entry = strings.TrimSpace(entry)
		cut := strings.LastIndex(entry, "/")
		cluster, namespace := entry[:max(cut, 0)], entry[cut+1:]
		if !kubernetes.IsNamespace(namespace) || cut >= 0 && sources[cluster] == nil {
			return nil, fmt.Errorf("AMEND_KUBE_NAMESPACES: %q is not NAMESPACE or CLUSTER/NAMESPACE; the clusters are %s", entry, workload.List(names))
		}
		namespaces[cluster] = append(namespaces[cluster], namespace)
	}
	for _, name := range names {
		set = append(set, kubernetes.New(kubernetes.Options{Name: name, Config: sources[name],
			Namespaces: slices.Concat(namespaces[""], namespaces[name]), DeleteStuckPods: s.Settings.DeleteStuckPods}))
	}
	return set, nil
}

func (s Server) clusterSources(client *arm.Client, credential azcore.TokenCredential) (sources map[string]kubernetes.Source, err error) {
	sources = map[string]kubernetes.Source{}
	if path := s.Settings.Kubeconfig; path != "" {
		if sources, err = kubernetes.FromKubeconfig(path); err != nil {
			return nil, fmt.Errorf("AMEND_KUBECONFIG: %w", err)
		}
	}
	add := func(setting, name string, source kubernetes.Source, err error) error {
		if err == nil && sources[name] != nil {
			err = fmt.Errorf("two clusters are named %q", name)
		}
		if sources[name] = source; err != nil {
			return fmt.Errorf("%s: %w", setting, err)
		}
		return nil
	}
	if name := s.Settings.InCluster; name != "" {
		source, err := kubernetes.InCluster()
		if err := add("AMEND_IN_CLUSTER", name, source, err); err != nil {
			return nil, err
		}
	}
	for _, entry := range s.Settings.AKSClusters {
		name, source, err := kubernetes.FromAKS(entry, client, credential)
		if err := add("AMEND_AKS_CLUSTERS", name, source, err); err != nil {
			return nil, err
		}
	}
	return sources, nil
}
