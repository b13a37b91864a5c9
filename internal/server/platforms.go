package server

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/amend/amend/internal/arm"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/containerapps"
)

// platforms builds the adapters. It calls none of them.
func (s Server) platforms(metrics prometheus.Registerer) (platform.Set, error) {
	var scopes []containerapps.Scope
	for _, text := range s.Settings.AzureScopes {
		if strings.TrimSpace(text) == "" {
			continue
		}
		scope, err := containerapps.ParseScope(text)
		if err != nil {
			return nil, fmt.Errorf("AMEND_AZURE_SCOPES: %w", err)
		}
		scopes = append(scopes, scope)
	}
	if len(scopes) == 0 && len(s.Settings.AzureScopes) > 0 {
		return nil, errors.New("AMEND_AZURE_SCOPES: it lists no scope; unset it to allow all that the credential can reach")
	}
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
	if err != nil {
		return nil, err
	}
	clusters, err := s.clusters(client, credential)
	return append(clusters, containerapps.New(client, s.Settings.ARMAPIVersion, scopes)), err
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
