package arm

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
)

// No part can hold a character that means something in a URL, or be a dot segment.
const (
	subscriptionPart = `(?i)^/?subscriptions/([a-z0-9][a-z0-9-]{0,63})`
	groupPart        = `/resourceGroups/([\pL\pN_().-]{0,89}[\pL\pN_()-])`
	// GroupPattern starts an expression for an id, and captures its subscription and its resource group.
	GroupPattern = subscriptionPart + groupPart
)

var scopePattern = regexp.MustCompile(subscriptionPart + `(?:` + groupPart + `)?/?$`)

// GroupOf returns the name of the resource group in a target's reference.
func GroupOf(ref string) string { return strings.Split(ref, "/")[4] }

// GroupID returns its id.
func GroupID(ref string) string { return strings.Join(strings.Split(ref, "/")[:5], "/") }

// These are a remote.Description's Home and SignIn.
const (
	Home   = "Azure"
	SignIn = "run az login where the server runs, or give it a managed identity and set AZURE_CLIENT_ID"
)

// Parts is a remote.Description's Parts.
func Parts(ref string) map[string]string { return map[string]string{"resourceGroup": GroupOf(ref)} }

// A Scope is the id of a subscription or of a resource group.
type Scope string

// ParseScope reads a scope. A bare subscription id will do.
func ParseScope(text string) (Scope, error) {
	id := strings.TrimSpace(text)
	if len(id) == 36 && !strings.Contains(id, "/") {
		id = "/subscriptions/" + id
	}
	if !scopePattern.MatchString(id) {
		return "", fmt.Errorf("%q is not /subscriptions/ID or /subscriptions/ID/resourceGroups/NAME", text)
	}
	return Scope("/" + strings.Trim(id, "/")), nil
}

// KeyPrefix starts the key of every target in the scope.
func (s Scope) KeyPrefix() string { return strings.ToLower(string(s)) + "/" }

// Scopes are all that may be touched. None means whatever the credential can reach.
type Scopes []Scope

// Round returns the scope that a target is in, or else its subscription.
func (ss Scopes) Round(t remote.Target) Scope {
	if i := slices.IndexFunc(ss, func(s Scope) bool { return strings.HasPrefix(t.Key, s.KeyPrefix()) }); i >= 0 {
		return ss[i]
	}
	return Scope(strings.Join(strings.Split(t.Ref, "/")[:3], "/"))
}

// Admit returns a target if it may be touched.
func (ss Scopes) Admit(t remote.Target) (remote.Target, error) {
	if len(ss) > 0 && !slices.Contains(ss, ss.Round(t)) {
		return remote.Target{}, &remote.Error{Class: remote.Denied, Code: remote.CodeOutOfScope,
			Detail: t.Ref + " is outside AMEND_AZURE_SCOPES; check the id, or ask the operator to add its resource group"}
	}
	return t, nil
}

// Areas returns one for each scope or, when there are none, for each subscription.
func (c *Client) Areas(ctx context.Context, scopes Scopes, list func(context.Context, Scope, func(platform.Page) error) error) (areas []platform.Area, _ error) {
	if len(scopes) == 0 {
		subscriptions, err := List[struct {
			ID string `json:"id"`
		}](ctx, c, Call{Path: "/subscriptions", APIVersion: "2022-12-01", Action: "Microsoft.Resources/subscriptions/read"})
		if err != nil {
			return nil, err
		}
		for _, subscription := range subscriptions {
			if scope, err := ParseScope(subscription.ID); err == nil {
				scopes = append(scopes, scope)
			}
		}
	}
	for _, scope := range scopes {
		areas = append(areas, platform.Area{KeyPrefix: scope.KeyPrefix(), List: func(ctx context.Context, visit func(platform.Page) error) error {
			return list(ctx, scope, visit)
		}})
	}
	return areas, nil
}
