package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/amend/amend/internal/files/textfile"
	"github.com/amend/amend/internal/platform/azure/arm"
)

// A Source tells how to reach a cluster.
type Source = func(context.Context) (*rest.Config, error)

// FromKubeconfig returns a source for each context of a file, by its name. The
// file is read again when a cluster has to be reconnected.
func FromKubeconfig(path string) (map[string]Source, error) {
	file, err := loadKubeconfig(path)
	if err != nil {
		return nil, err
	}
	sources := map[string]Source{}
	for name := range file.Contexts {
		sources[name] = func(context.Context) (*rest.Config, error) {
			file, err := loadKubeconfig(path)
			if err != nil {
				return nil, err
			}
			return clientcmd.NewNonInteractiveClientConfig(*file, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
		}
	}
	return sources, nil
}

func loadKubeconfig(path string) (*api.Config, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	file, err := clientcmd.Load(text)
	if err != nil || len(file.Contexts) == 0 { // the parser's message can quote a credential
		return nil, fmt.Errorf("%s is not a kubeconfig with a context; check it with: kubectl config get-contexts --kubeconfig FILE", path)
	}
	for _, cluster := range file.Clusters {
		cluster.LocationOfOrigin = path
	}
	for _, user := range file.AuthInfos {
		user.LocationOfOrigin = path
	}
	return file, clientcmd.ResolveLocalPaths(file)
}

// InCluster returns the source for the pod's own service account.
func InCluster() (Source, error) {
	config, err := rest.InClusterConfig()
	return func(context.Context) (*rest.Config, error) { return config, nil }, err
}

const (
	aksAPIVersion = "2024-09-01"
	// aksScope is the application of AKS's API servers, the same in every tenant.
	aksScope = "6dae42f8-4368-4678-94ff-3960e28e3630/.default"
)

var aksID = regexp.MustCompile(`(?i)^/subscriptions/[\w-]+/resourceGroups/[\pL\pN_().-]*[\pL\pN_()-]/providers/Microsoft\.ContainerService/managedClusters/([\w-]+)$`)

// FromAKS reads "ID" or "NAME=ID", and returns the cluster's name and source.
// Only its address and certificate come from ARM; tokens come from credential.
func FromAKS(text string, client *arm.Client, credential azcore.TokenCredential) (string, Source, error) {
	name, id, named := strings.Cut(strings.TrimSpace(text), "=")
	if !named {
		id = name
	}
	match := aksID.FindStringSubmatch(id)
	if match == nil {
		return "", nil, fmt.Errorf("%q is not /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.ContainerService/managedClusters/NAME", id)
	} else if !named {
		name = match[1]
	}
	tokens := &tokenCache{credential: credential}
	return name, func(ctx context.Context) (*rest.Config, error) {
		var reply struct {
			Kubeconfigs []struct {
				Value []byte `json:"value"`
			} `json:"kubeconfigs"`
		}
		call := arm.Call{Path: id + "/listClusterUserCredential", APIVersion: aksAPIVersion,
			Action: "Microsoft.ContainerService/managedClusters/listClusterUserCredential/action"}
		if err := client.Post(ctx, call, &reply); err != nil {
			return nil, err
		}
		for _, kubeconfig := range reply.Kubeconfigs {
			if file, err := clientcmd.Load(kubeconfig.Value); err == nil {
				for _, cluster := range file.Clusters {
					if strings.HasPrefix(cluster.Server, "https://") {
						return &rest.Config{Host: cluster.Server, TLSClientConfig: rest.TLSClientConfig{CAData: cluster.CertificateAuthorityData},
							WrapTransport: func(next http.RoundTripper) http.RoundTripper { return bearer{tokens, cluster.Server, next} }}, nil
					}
				}
			}
		}
		return nil, errors.New("ARM gave no address for it")
	}, nil
}

// tokenCache keeps a token until shortly before it expires, which not every credential does.
type tokenCache struct {
	credential azcore.TokenCredential
	mu         sync.Mutex
	token      azcore.AccessToken
}

func (c *tokenCache) get(ctx context.Context) (_ string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Until(c.token.ExpiresOn) < 2*time.Minute {
		c.token, err = c.credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{aksScope}})
	}
	return c.token.Token, err
}

// bearer signs the requests to one server, and not those that a redirect sends elsewhere.
type bearer struct {
	tokens *tokenCache
	server string
	next   http.RoundTripper
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	if "https://"+req.URL.Host != strings.TrimSuffix(b.server, "/") {
		return nil, errors.New("it redirects to another address")
	}
	token, err := b.tokens.get(req.Context())
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+token)
	return b.next.RoundTrip(req)
}
