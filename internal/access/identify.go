package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/amend/amend/internal/change"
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

func (r *Rules) caller(actor change.Actor, applies func(Grant) bool) *Caller {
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
	return r.caller(change.Actor{ID: "hook:" + name, Name: name}, func(g Grant) bool { return g.Who.Hook == name })
}

// An Identity is what a caller has proved. It gives no rights by itself, so a session can keep it while the rules change.
type Identity struct {
	TokenHash string `json:"tokenHash,omitempty"`
	Issuer    string `json:"issuer,omitempty"`
	IssuerURL string `json:"issuerUrl,omitempty"`
	Claims    claims `json:"claims,omitempty"`
	// Until is when its proof runs out, or zero.
	Until time.Time `json:"until,omitzero"`
}

// Identify returns who holds a bearer token.
func (k *Keeper) Identify(ctx context.Context, token string) (*Caller, error) {
	identity, err := k.Prove(ctx, token)
	if err != nil {
		return nil, err
	}
	return k.Caller(identity)
}

// Prove checks a bearer token, if it is an issuer's. Any other is judged by Caller.
func (k *Keeper) Prove(ctx context.Context, token string) (_ Identity, err error) {
	if token == "" {
		return Identity{}, ErrUnknown
	}
	named := Identity{TokenHash: Hash(token)}
	iss := claimedIssuer(token)
	if _, err := k.Caller(named); iss == "" || err == nil {
		return named, nil
	}
	err = ErrUnknown
	for _, issuer := range k.Rules().Issuers {
		if issuer.discoveryFor(iss) == "" {
			continue
		}
		var identity Identity
		if identity, err = issuer.verify(ctx, iss, token); err == nil {
			return identity, nil
		}
	}
	return Identity{}, err
}

// Caller returns an identity with the grants that it has now, or ErrUnknown.
func (k *Keeper) Caller(identity Identity) (*Caller, error) {
	rules := k.Rules()
	is := func(known string) bool {
		return subtle.ConstantTimeCompare([]byte(identity.TokenHash), []byte(known)) == 1
	}
	if is(k.adminHash) {
		return &Caller{Actor: change.Actor{ID: "token:admin", Name: "admin"}, grants: adminGrants()}, nil
	}
	for _, t := range rules.Tokens {
		if is(t.SHA256) {
			return rules.caller(change.Actor{ID: "token:" + t.Name, Name: t.Name}, func(g Grant) bool { return g.Who.Token == t.Name }), nil
		}
	}
	if issuer, c := rules.issuerNamed(identity.Issuer), identity.Claims; issuer != nil && issuer.URL == identity.IssuerURL {
		by := rules.caller(c.actor(issuer), func(g Grant) bool { return g.Who.Issuer == issuer.Name && c.satisfy(g.Who.Claims) })
		by.Proof = rules.proofOf(issuer, c)
		if c.overage() && slices.ContainsFunc(rules.Grants, func(g Grant) bool { return g.Who.Issuer == issuer.Name && g.Who.Claims["groups"].Text != "" }) {
			by.Overage = true
			k.overage.Store(&by.Actor.Name)
		}
		return by, nil
	}
	return nil, ErrUnknown
}

var adminGrants = sync.OnceValue(func() []Grant {
	var everything TargetPattern
	_ = everything.UnmarshalText([]byte("**")) // it is a valid pattern
	return []Grant{{Role: Admin, Targets: TargetPatterns{everything}}}
})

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
