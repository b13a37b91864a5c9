package armsim

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// IdentityPath serves tokens as the managed identity endpoint inside a
// Container App does. The token is the value of IDENTITY_HEADER.
const IdentityPath = "/msi/token"

func serveToken(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(encode(object{
		"access_token": r.Header.Get("X-Identity-Header"), "token_type": "Bearer", "resource": r.URL.Query().Get("resource"),
		"expires_on": strconv.FormatInt(time.Now().Add(24*time.Hour).Unix(), 10),
	}))
}

// A Credential is a made-up token, which asks nobody for anything.
type Credential string

// GetToken implements azcore.TokenCredential.
func (c Credential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(c), ExpiresOn: time.Now().Add(time.Hour)}, nil
}
