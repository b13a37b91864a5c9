package access

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/amend/amend/internal/change"
)

// An Issuer signs OIDC tokens. It is first called when one of its tokens arrives.
type Issuer struct {
	Name     string `yaml:"name"`
	URL      string `yaml:"url"`
	Audience string `yaml:"audience"`
	// Discovery is where its configuration is published, if that is not under URL.
	Discovery string  `yaml:"discovery"`
	SignIn    *SignIn `yaml:"signIn"`

	mu        sync.Mutex
	providers map[string]*oidc.Provider // by the issuer in the token
	retryAt   time.Time
}

var (
	entra  = regexp.MustCompile(`^https://(?:login\.microsoftonline\.com/([\w-]+)/v2\.0|sts\.windows\.net/([\w-]+)/)$`)
	shared = regexp.MustCompile(`(?i)^https://(token\.actions\.[\w.-]+|gitlab\.[\w.-]+|[^/]+/_services/token)(/|$)`)
	// anyEntra also fits the national clouds' issuers, and a tenant that is named by its domain.
	anyEntra = regexp.MustCompile(`(?i)^https://(login\.(microsoftonline\.(com|us)|partner\.microsoftonline\.cn|chinacloudapi\.cn|windows\.net)|sts\.(windows\.net|chinacloudapi\.cn))/`)
	// A pin names an owner in full; what follows it may be a pattern.
	pin = regexp.MustCompile(`^(?:repo:|project_path:)?[^*/]+(/|$)`)
)

// unpinned returns what is wrong with a grant that has these claims, or "".
func (i *Issuer) unpinned(claims map[string]Pattern) string {
	pinned := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return pin.MatchString(claims[name].Text) })
	}
	switch {
	case shared.MatchString(i.URL) && !pinned("repository", "repository_id", "repository_owner", "repository_owner_id",
		"project_id", "project_path", "namespace_id", "namespace_path", "sub"):
		return "every repository shares this issuer, so the claims must pin one or its owner, as repository_id or project_id does"
	case anyEntra.MatchString(i.URL) && len(claims) == 0:
		return "anyone in the tenant can get a token, so give claims such as roles or oid"
	}
	return ""
}

// discoveryFor returns where to find the keys for tokens that name iss, or "" if
// they are not this issuer's. An Entra tenant issues both v1 and v2 tokens.
func (i *Issuer) discoveryFor(iss string) string {
	if own, theirs := entra.FindStringSubmatch(i.URL), entra.FindStringSubmatch(iss); own != nil && theirs != nil && own[1]+own[2] == theirs[1]+theirs[2] {
		if theirs[2] != "" {
			iss = "https://login.microsoftonline.com/" + theirs[2]
		}
		return cmp.Or(i.Discovery, iss)
	} else if iss == i.URL {
		return cmp.Or(i.Discovery, iss)
	}
	return ""
}

func (i *Issuer) provider(ctx context.Context, iss string) (*oidc.Provider, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if v := i.providers[iss]; v != nil {
		return v, nil
	} else if time.Now().Before(i.retryAt) {
		return nil, fmt.Errorf("%w: %s", ErrIssuerDown, i.Name)
	}
	ctx = oidc.InsecureIssuerURLContext(oidc.ClientContext(context.WithoutCancel(ctx), &http.Client{Timeout: 5 * time.Second}), iss)
	provider, err := oidc.NewProvider(ctx, i.discoveryFor(iss))
	if err != nil {
		i.retryAt = time.Now().Add(2 * time.Second)
		return nil, fmt.Errorf("%w: %s: %w", ErrIssuerDown, i.Name, err)
	}
	if i.providers == nil {
		i.providers = map[string]*oidc.Provider{}
	}
	i.providers[iss] = provider
	return provider, nil
}

// verify returns what a valid token proves.
func (i *Issuer) verify(ctx context.Context, iss, raw string) (Identity, error) {
	provider, err := i.provider(ctx, iss)
	if err != nil {
		return Identity{}, err
	}
	token, err := provider.Verifier(&oidc.Config{SkipClientIDCheck: true}).Verify(ctx, raw)
	if err != nil {
		return Identity{}, ErrUnknown
	}
	var c claims
	// Entra's v1 tokens name the application by its URI, and v2 ones by its id.
	id := strings.TrimPrefix(i.Audience, "api://")
	addressed := func(audience string) bool {
		return audience == i.Audience || entra.MatchString(i.URL) && strings.TrimPrefix(audience, "api://") == id
	}
	if !slices.ContainsFunc(token.Audience, addressed) || token.Claims(&c) != nil || c.text("sub", "oid") == "" {
		return Identity{}, ErrUnknown
	}
	return Identity{Issuer: i.Name, IssuerURL: i.URL, Claims: c, Until: token.Expiry}, nil
}

type claims map[string]json.RawMessage

// values returns a claim as text: each item of a list, or its one value.
func (c claims) values(name string) []string {
	items := []json.RawMessage{c[name]}
	if json.Unmarshal(c[name], new([]json.RawMessage)) == nil {
		items = nil
		_ = json.Unmarshal(c[name], &items) // it has just been tried
	}
	var texts []string
	for _, item := range items {
		text := string(item) // a number or a boolean stays as written
		_ = json.Unmarshal(item, &text)
		if text != "" {
			texts = append(texts, strings.ReplaceAll(text, "\x00", ""))
		}
	}
	return texts
}

// text returns the first of the named claims that is present.
func (c claims) text(names ...string) string {
	for _, name := range names {
		if values := c.values(name); len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

// overage reports whether Entra has left the groups out, as it does for someone who is in too many.
func (c claims) overage() bool {
	var elsewhere claims
	_ = json.Unmarshal(c["_claim_names"], &elsewhere) // it is usually absent
	return c["groups"] == nil && (elsewhere["groups"] != nil || c.text("hasgroups") == "true")
}

func (c claims) satisfy(wanted map[string]Pattern) bool {
	for name, pattern := range wanted {
		if !slices.ContainsFunc(c.values(name), pattern.Match) {
			return false
		}
	}
	return true
}

func (c claims) actor(i *Issuer) change.Actor {
	a := change.Actor{ID: "oidc:" + i.Name + ":" + c.text("sub"), Repository: c.text("repository", "project_path"), Commit: c.text("sha"),
		Name: c.text("preferred_username", "upn", "unique_name", "actor", "user_login", "email", "azp", "appid", "sub", "oid")}
	if c.text("tid") != "" && c.text("oid") != "" { // Entra's sub differs between applications and versions
		a.ID = "entra:" + c.text("tid") + ":" + c.text("oid")
	}
	site := strings.TrimSuffix(strings.Replace(i.URL, "token.actions.githubusercontent.com", "github.com", 1), "/_services/token")
	if run := c.text("run_id"); run != "" && a.Repository != "" {
		a.RunURL = site + "/" + a.Repository + "/actions/runs/" + run
	} else if pipeline := c.text("pipeline_id"); pipeline != "" && a.Repository != "" {
		a.RunURL = site + "/" + a.Repository + "/-/pipelines/" + pipeline
	}
	return a
}
