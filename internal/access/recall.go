package access

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/amend/amend/internal/change"
)

// proofOf keeps, of a token's claims, only the values that some grant asks for.
func (r *Rules) proofOf(issuer *Issuer, c claims) *change.Proof {
	proof := &change.Proof{Issuer: issuer.Name, URL: issuer.URL, Claims: map[string][]string{}}
	for _, g := range r.Grants {
		for name, pattern := range g.Who.Claims {
			for _, value := range c.values(name) {
				if g.Who.Issuer == issuer.Name && pattern.Match(value) && !slices.Contains(proof.Claims[name], value) {
					proof.Claims[name] = append(proof.Claims[name], value)
				}
			}
		}
	}
	return proof
}

// Recall returns the author of an earlier request, with the grants that they have now. The claims of an OIDC token stay as they were.
func (k *Keeper) Recall(r change.Request) *Caller {
	rules := k.Rules()
	if r.Actor.ID == "token:admin" && k.adminHash != Hash("") {
		return &Caller{Actor: r.Actor, grants: adminGrants()}
	} else if r.Proof == nil {
		kind, name, _ := strings.Cut(r.Actor.ID, ":")
		return rules.caller(r.Actor, func(g Grant) bool {
			return kind == "token" && g.Who.Token == name || kind == "hook" && g.Who.Hook == name
		})
	}
	issuer, c := rules.issuerNamed(r.Proof.Issuer), claims{}
	for name, values := range r.Proof.Claims {
		c[name], _ = json.Marshal(values) // they are text
	}
	return rules.caller(r.Actor, func(g Grant) bool {
		return issuer != nil && issuer.URL == r.Proof.URL && g.Who.Issuer == issuer.Name && c.satisfy(g.Who.Claims)
	})
}
