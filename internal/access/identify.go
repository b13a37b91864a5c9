package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"strings"

	"github.com/amend/amend/internal/store"
)

var (
	// ErrUnknown means that a token proves nothing.
	ErrUnknown = errors.New("the token is not valid")
	// ErrIssuerDown means that a token could not be checked.
	ErrIssuerDown = errors.New("a token's issuer cannot be reached")
)

// Hash returns what the access file holds of a token.
func Hash(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

func (r *Rules) caller(actor store.Actor, applies func(Grant) bool) *Caller {
	c := &Caller{Actor: actor}
	for _, g := range r.Grants {
		if applies(g) {
			c.grants = append(c.grants, g)
		}
	}
	return c
}

// HookCaller returns the caller behind a hook's deliveries, once one has been verified.
func (r *Rules) HookCaller(name string) *Caller {
	return r.caller(store.Actor{ID: "hook:" + name, Name: name}, func(g Grant) bool { return g.Who.Hook == name })
}

// Identify returns who holds a bearer token.
func (k *Keeper) Identify(ctx context.Context, token string) (*Caller, error) {
	hash, rules := Hash(token), k.Rules()
	is := func(known string) bool {
		return token != "" && subtle.ConstantTimeCompare([]byte(hash), []byte(known)) == 1
	}
	if is(k.adminHash) {
		var everything TargetPattern
		err := everything.UnmarshalText([]byte("**"))
		return &Caller{Actor: store.Actor{ID: "token:admin", Name: "admin"}, grants: []Grant{{Role: Admin, Targets: TargetPatterns{everything}}}}, err
	}
	for _, t := range rules.Tokens {
		if is(t.SHA256) {
			return rules.caller(store.Actor{ID: "token:" + t.Name, Name: t.Name}, func(g Grant) bool { return g.Who.Token == t.Name }), nil
		}
	}
	iss, err := claimedIssuer(token), ErrUnknown
	for _, issuer := range rules.Issuers {
		if issuer.discoveryFor(iss) == "" {
			continue
		}
		var c claims
		if c, err = issuer.verify(ctx, iss, token); err == nil {
			return rules.caller(c.actor(issuer), func(g Grant) bool { return g.Who.Issuer == issuer.Name && c.satisfy(g.Who.Claims) }), nil
		}
	}
	return nil, err
}

// claimedIssuer reads an unverified token, only to choose among the issuers that are configured.
func claimedIssuer(token string) string {
	parts := strings.Split(token, ".")
	var c claims
	if len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &c) // then it names no issuer
	}
	return c.text("iss")
}
