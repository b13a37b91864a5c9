package arm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/amend/amend/internal/local"
	"github.com/amend/amend/internal/remote"
)

// Cloud returns the addresses of the cloud named "public", "usgovernment" or
// "china". A non-empty endpoint replaces its ARM address.
func Cloud(name, endpoint string) (cloud.Configuration, error) {
	config, ok := map[string]cloud.Configuration{
		"public": cloud.AzurePublic, "usgovernment": cloud.AzureGovernment, "china": cloud.AzureChina,
	}[name]
	if !ok {
		return config, fmt.Errorf("%q is not an Azure cloud", name)
	}
	if endpoint == "" {
		return config, nil
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return config, errors.New("it must be an address such as https://management.azure.com")
	}
	if !local.IsSafeForSecrets(u) {
		return config, errors.New("it must use https, since it is sent a token; only loopback may use http")
	}
	config.Services = maps.Clone(config.Services)
	service := config.Services[cloud.ResourceManager]
	service.Endpoint = endpoint
	config.Services[cloud.ResourceManager] = service
	return config, nil
}

// signIn classes a credential's failures: nothing was sent, and a later try may work.
type signIn struct{ azcore.TokenCredential }

func (s signIn) GetToken(ctx context.Context, opts policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token, err := s.TokenCredential.GetToken(ctx, opts)
	if err != nil {
		cause := strings.Join(strings.Fields(err.Error()), " ")
		return token, &remote.Error{Class: remote.Transient, Code: remote.CodeSignIn,
			Detail: `Amend cannot sign in to Azure; run "az login" or give it a managed identity: ` + cause}
	}
	return token, nil
}
