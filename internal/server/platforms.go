package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/amend/amend/internal/check/ask"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/appservice"
	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/platform/azure/containerapps"
	"github.com/amend/amend/internal/platform/ecs"
	"github.com/amend/amend/internal/platform/kubernetes"
	"github.com/amend/amend/internal/remote"
)

// known describes every sort of platform.
var known = []remote.Description{containerapps.Description, appservice.Description, kubernetes.Description, ecs.Description}

// platforms builds the adapters. It calls none of them.
func (s Server) platforms(ctx context.Context, azure *azure, asker ask.Client) (platform.Set, error) {
	var scopes arm.Scopes
	for _, text := range s.Settings.AzureScopes {
		if strings.TrimSpace(text) == "" {
			continue
		}
		scope, err := arm.ParseScope(text)
		if err != nil {
			return platform.Set{}, fmt.Errorf("AMEND_AZURE_SCOPES: %w", err)
		}
		scopes = append(scopes, scope)
	}
	if len(scopes) == 0 && len(s.Settings.AzureScopes) > 0 {
		return platform.Set{}, errors.New("AMEND_AZURE_SCOPES: it lists no scope; unset it to allow all that the credential can reach")
	}
	clusters, err := s.clusters(azure.client, azure.credential)
	if err == nil && len(s.Settings.ECSClusters) > 0 {
		var services platform.Platform
		services, err = s.ecs(ctx)
		clusters = append(clusters, services)
	}
	return platform.Set{Known: known, Unasked: map[string]bool{containerapps.Description.KeyPrefix: len(scopes) == 0},
		Platforms: append(clusters, containerapps.New(azure.client, s.Settings.ARMAPIVersion, scopes), appservice.New(azure.client, asker, scopes))}, err
}

// ecs makes no call. Nothing else reads the AWS settings.
func (s Server) ecs(ctx context.Context) (platform.Platform, error) {
	if s.AWS == nil {
		first, _ := arn.Parse(strings.TrimSpace(s.Settings.ECSClusters[0])) // the adapter refuses one that is malformed
		config, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithDefaultRegion(first.Region))
		if s.AWS = &config; err != nil {
			return nil, fmt.Errorf("the AWS_* settings: %w", err)
		}
	}
	adapter, err := ecs.New(*s.AWS, s.Settings.ECSClusters)
	if err != nil {
		return nil, fmt.Errorf("AMEND_ECS_CLUSTERS: %w", err)
	}
	return adapter, nil
}

// azure is the server's identity there, with the client that uses it.
type azure struct {
	credential azcore.TokenCredential
	client     *arm.Client
	cloud      string
	// transport adds no credential.
	transport http.RoundTripper
}

var databaseScopes = map[string]string{
	"public":       "https://ossrdbms-aad.database.windows.net/.default",
	"usgovernment": "https://ossrdbms-aad.database.usgovcloudapi.net/.default",
	"china":        "https://ossrdbms-aad.database.chinacloudapi.cn/.default",
}

// databaseToken returns a password for Azure Database for PostgreSQL. The credential keeps one until it is about to expire.
func (a *azure) databaseToken(ctx context.Context) (string, error) {
	token, err := a.credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{databaseScopes[a.cloud]}})
	if err != nil {
		return "", fmt.Errorf("signing in to Entra for the database: %w", err)
	}
	return token.Token, nil
}

// azure makes no call.
func (s Server) azure(metrics prometheus.Registerer) (*azure, error) {
	cloud, err := arm.Cloud(s.Settings.AzureCloud, s.Settings.ARMEndpoint)
	if err != nil {
		return nil, fmt.Errorf("AMEND_ARM_ENDPOINT: %w", err)
	}
	transport, err := newTransport(int(s.Settings.Workers))
	if err != nil {
		return nil, fmt.Errorf("SSL_CERT_FILE: %w", err)
	}
	credential := s.Credential
	if credential == nil {
		credential, err = azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
			ClientOptions: azcore.ClientOptions{Cloud: cloud, Transport: &http.Client{Transport: transport}}})
		if err != nil {
			return nil, fmt.Errorf("the AZURE_* settings: %w", err)
		}
	}
	client, err := arm.New(arm.Options{Cloud: cloud, Credential: credential, Transport: transport, Metrics: metrics})
	return &azure{credential: credential, client: client, cloud: s.Settings.AzureCloud, transport: transport}, err
}

// newTransport trusts SSL_CERT_FILE beside the system's roots, on every
// operating system, and fails on a bad one where Go would pass over it.
func newTransport(idleConnections int) (*http.Transport, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = idleConnections
	path := os.Getenv("SSL_CERT_FILE")
	if path == "" {
		return transport, nil
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return transport, nil
}
