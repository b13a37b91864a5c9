// Package signin connects a command-line program to a server, with whatever token can be found.
package signin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/local"
)

// tokenLife is how long a fetched token is used. GitHub's last about five minutes.
const tokenLife = 2 * time.Minute

// Options say where the server is and who is calling.
type Options struct {
	URL string
	// Without a Token it is GitHub Actions', that of the Azure login for Audience, or a local server's own.
	Token, Audience string
	OnBehalfOf      string
	// Unreachable, if set, is called each time that the server does not answer.
	Unreachable func()
}

// Connect returns a client that is safe for concurrent use. It makes no call, and fails only on a bad address.
func Connect(opts Options) (*client.Client, error) {
	server, err := url.Parse(opts.URL)
	if err != nil || server.Host == "" {
		return nil, errors.New("AMEND_URL must be an address such as https://amend.example")
	}
	return client.NewClient(opts.URL, client.WithHTTPClient(&signer{Options: opts, local: local.IsLoopback(server.Hostname())}))
}

type signer struct {
	Options
	local bool

	mu        sync.Mutex
	fetched   string
	fetchedAt time.Time
}

// web limits the wait for an answer but not its length, since some are streams.
var web = &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ResponseHeaderTimeout: time.Minute, TLSHandshakeTimeout: 10 * time.Second}}

func (s *signer) Do(req *http.Request) (*http.Response, error) {
	token, err := s.token(req.Context())
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+token)
	if s.OnBehalfOf != "" {
		req.Header.Set("On-Behalf-Of", s.OnBehalfOf)
	}
	resp, err := web.Do(req)
	if err != nil && req.Context().Err() == nil && s.Unreachable != nil {
		s.Unreachable()
	}
	return resp, err
}

func (s *signer) token(ctx context.Context) (_ string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Token != "" || time.Since(s.fetchedAt) < tokenLife {
		return strings.TrimSpace(cmp.Or(s.Token, s.fetched)), nil
	}
	switch {
	case os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL") != "":
		s.fetched, err = gitHubToken(ctx, cmp.Or(s.Audience, "amend"))
	case s.Audience != "":
		s.fetched, err = azureToken(ctx, s.Audience)
	case s.local:
		return s.localToken(ctx), nil
	default:
		err = fmt.Errorf("set AMEND_TOKEN, or AMEND_AUDIENCE to use your Azure login")
	}
	if err != nil {
		return "", &client.Problem{Status: http.StatusUnauthorized, Code: "no_token", Detail: "there is no token: " + err.Error()}
	}
	s.fetchedAt = time.Now()
	return s.fetched, nil
}

// localToken returns the token that a server on this machine keeps, unless that server is a sandbox.
func (s *signer) localToken(ctx context.Context) string {
	dir, _ := local.DefaultDataDir()
	kept, _ := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("AMEND_DATA_DIR"), dir), local.TokenFile))
	for _, token := range []string{"sandbox", strings.TrimSpace(string(kept))} {
		amend, _ := client.New(s.URL, token) // the address has been parsed
		if _, err := client.Decode[client.Actor](amend.WhoAmI(ctx)); err == nil {
			s.Token = token
			break
		}
	}
	return s.Token
}

func gitHubToken(ctx context.Context, audience string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL"), nil)
	if err != nil {
		return "", err
	}
	query := req.URL.Query()
	query.Set("audience", audience)
	req.URL.RawQuery = query.Encode()
	req.Header.Set("Authorization", "Bearer "+os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
	reply, err := client.Retry[struct{ Value string }](ctx, func() (*http.Response, error) { return web.Do(req) })
	if err != nil {
		return "", fmt.Errorf("GitHub Actions gave none; the job needs the permission id-token: write: %w", err)
	}
	return reply.Value, nil
}

// azureToken asks the Azure CLI alone, so that it never probes for a managed identity.
func azureToken(ctx context.Context, audience string) (string, error) {
	login, err := azidentity.NewAzureCLICredential(nil)
	if err != nil {
		return "", err
	}
	token, err := login.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{audience + "/.default"}})
	return token.Token, err
}
