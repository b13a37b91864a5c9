package armsim

import (
	"context"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/go-chi/chi/v5"
)

// IdentityPath serves tokens as the managed identity endpoint inside a
// Container App does. The token is the value of IDENTITY_HEADER.
const IdentityPath = "/msi/token"

func serveJSON(w http.ResponseWriter, body object) {
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(encode(body))
}

func serveToken(w http.ResponseWriter, r *http.Request) {
	serveJSON(w, object{
		"access_token": r.Header.Get("X-Identity-Header"), "token_type": "Bearer", "resource": r.URL.Query().Get("resource"),
		"expires_on": strconv.FormatInt(time.Now().Add(24*time.Hour).Unix(), 10),
	})
}

// serveCloud describes a cloud of which every part is the simulator, for clients that discover their endpoints.
func serveCloud(w http.ResponseWriter, r *http.Request) {
	origin := (&request{Request: r}).origin()
	serveJSON(w, object{"name": "Simulated", "resourceManager": origin, "microsoftGraphResourceId": origin,
		"suffixes":       object{"storage": "storage.invalid", "keyVaultDns": "vault.invalid"},
		"authentication": object{"loginEndpoint": origin, "audiences": []string{origin}, "tenant": "common", "identityProvider": "AAD"}})
}

// serveClientToken signs in any client id, with an unsigned token that has Entra's claims.
func serveClientToken(w http.ResponseWriter, r *http.Request) {
	const life = 3600
	client, encodePart := r.PostFormValue("client_id"), base64.RawURLEncoding.EncodeToString
	claims := object{"oid": client, "appid": client, "tid": chi.URLParam(r, "tenant"), "exp": time.Now().Unix() + life}
	serveJSON(w, object{"token_type": "Bearer", "expires_in": life,
		"access_token": encodePart(encode(object{"alg": "none"})) + "." + encodePart(encode(claims)) + ".unsigned"})
}

// callerOf names whoever holds a token.
func callerOf(token string) string {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		data, _ := base64.RawURLEncoding.DecodeString(parts[1])
		if claims, err := parse(data); err == nil {
			return text(claims, "appid")
		}
	}
	return token
}

// A Credential is a made-up token, which asks nobody for anything.
type Credential string

// GetToken implements azcore.TokenCredential.
func (c Credential) GetToken(context.Context, policy.TokenRequestOptions) (azcore.AccessToken, error) {
	return azcore.AccessToken{Token: string(c), ExpiresOn: time.Now().Add(time.Hour)}, nil
}
