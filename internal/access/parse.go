package access

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/files/yamlfile"
	"github.com/amend/amend/internal/local"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// Parse reads an access file, and reports every fault with its line. With
// secrets, it also reads those that the file names from the environment.
func Parse(data []byte, platforms []remote.Description, secrets bool) (*Rules, error) {
	doc, err := yamlfile.Parse(data)
	if err != nil {
		return nil, err
	}
	c := checker{doc: doc, platforms: platforms, secrets: secrets, names: map[string]bool{}}
	if err := doc.Decode(&c.rules); err != nil {
		return nil, err
	}
	c.rules.platforms = platforms
	each(&c, "tokens", c.rules.Tokens, c.token)
	each(&c, "issuers", c.rules.Issuers, c.issuer)
	each(&c, "hooks", c.rules.Hooks, c.hook)
	each(&c, "grants", c.rules.Grants, c.grant)
	each(&c, "policies", c.rules.Policies, c.policy)
	each(&c, "checks", c.rules.Checks, c.check)
	each(&c, "subscribers", c.rules.Subscribers, c.subscriber)
	return &c.rules, errors.Join(c.faults...)
}

type checker struct {
	rules     Rules
	doc       *yamlfile.Document
	secrets   bool
	platforms []remote.Description
	// list and index say which entry is being checked.
	list   string
	index  int
	names  map[string]bool
	faults []error
}

func each[T any](c *checker, list string, entries []T, check func(*T)) {
	for c.list, c.index = list, 0; c.index < len(entries); c.index++ {
		check(&entries[c.index])
	}
}

func (c *checker) at(field, format string, args ...any) string {
	return fmt.Sprintf("line %d: %s: %s", c.doc.Line(fmt.Sprintf("/%s/%d/%s", c.list, c.index, field)), field, fmt.Sprintf(format, args...))
}

func (c *checker) need(ok bool, field, format string, args ...any) {
	if !ok {
		c.faults = append(c.faults, errors.New(c.at(field, format, args...)))
	}
}

// advise is need for what is valid and has no effect.
func (c *checker) advise(ok bool, field, format string, args ...any) {
	if !ok {
		c.rules.Warnings = append(c.rules.Warnings, workload.Warning{Code: codeNoEffect, Detail: c.at(field, format, args...)})
	}
}

// unpadded warns of a pattern that fits nothing for its stray spaces. Trimming it would give a grant or a subscriber more reach than it has had.
func (c *checker) unpadded(field string, p Pattern) {
	c.advise(string(p.trimmed()) == p.Text, field, "%+q fits nothing, because of the space at its start or end", p.Text)
}

var (
	plainName = regexp.MustCompile(`^[\w][\w.@-]{0,63}$`)
	sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

func (c *checker) name(name string) {
	c.need(plainName.MatchString(name), "name", "give a name of letters, digits, dots and hyphens")
	c.need(!c.names[c.list+"/"+name], "name", "%q is used twice", name)
	c.names[c.list+"/"+name] = true
}

func (c *checker) address(field, text string) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" {
		c.need(false, field, "give an address that starts with https://")
		return
	}
	c.need(local.IsSafeForSecrets(u), field, "it must use https; only loopback may use http")
}

func (c *checker) secret(s *Secret, signing bool) {
	c.need(s.SecretEnv != "", "secretEnv", "name the environment variable that holds the secret")
	if !c.secrets || s.SecretEnv == "" {
		return
	}
	s.Value = strings.TrimSpace(os.Getenv(s.SecretEnv))
	c.need(s.Value != "", "secretEnv", "%s is not set in the server's environment", s.SecretEnv)
	if key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(s.Value, "whsec_")); signing && s.Value != "" {
		c.need(err == nil && len(key) >= 16, "secretEnv", "%s must be whsec_ and then base64; make one with: echo whsec_$(openssl rand -base64 32)", s.SecretEnv)
	}
}

func (c *checker) targets(patterns TargetPatterns) {
	c.need(len(patterns) > 0, "targets", `list at least one pattern; "**" is every target`)
	for _, p := range patterns {
		c.unpadded("targets", p.Pattern)
		text := strings.ToLower(p.Text)
		whole, want := strings.HasPrefix(strings.TrimPrefix(text, "/"), "**"), []string(nil)
		first := true
		for _, d := range c.platforms { // where several share a prefix, the first says what is wrong, unless another comes nearer
			if fits, words := d.Fits(text); strings.HasPrefix(text, d.KeyPrefix) && (first || words == nil && (fits || want != nil)) {
				whole, want, first = fits, words, false
			}
		}
		c.need(whole && !strings.HasSuffix(text, "/"), "targets", "%q can match no target: a pattern is a whole reference, or ends in /**", p.Text)
		c.need(want == nil, "targets", "%q can match no target: references have %s there", p.Text, strings.Join(want, " or "))
	}
}

func (c *checker) token(t *Token) {
	c.name(t.Name)
	t.SHA256 = strings.ToLower(t.SHA256)
	c.need(t.Name != "admin", "name", `"admin" is the name of AMEND_ADMIN_TOKEN`)
	c.need(sha256Hex.MatchString(t.SHA256) && t.SHA256 != Hash(""), "sha256", "give the token's SHA-256 in hex; make both with: server new-token NAME")
	c.need(!c.names[t.SHA256], "sha256", "another token has the same hash")
	c.names[t.SHA256] = true
}

func (c *checker) issuer(entry **Issuer) {
	if *entry == nil {
		*entry = &Issuer{}
	}
	i := *entry
	c.name(i.Name)
	c.address("url", i.URL)
	c.need(i.Audience != "", "audience", "give the audience that tokens must be addressed to")
	if i.SignIn != nil && i.SignIn.SecretEnv != "" {
		c.secret(&i.SignIn.Secret, false)
	}
	if i.Discovery != "" {
		c.address("discovery", i.Discovery)
	}
}

func (c *checker) hook(h *Hook) {
	c.name(h.Name)
	c.need(slices.Contains([]string{GitHub, GitLab, AzureDevOps, Standard}, h.Kind), "kind", "it is github, gitlab, azure-devops or standard")
	c.secret(&h.Secret, h.Kind == Standard)
	for _, organisation := range h.Organisations {
		c.address("organisations", organisation)
	}
	if !h.Change.IsZero() {
		var change client.ChangeRequest
		body, err := yamlfile.Change(&h.Change, strings.Clone)
		dec := json.NewDecoder(bytes.NewReader(body))
		dec.DisallowUnknownFields()
		c.need(err == nil && dec.Decode(&change) == nil && change.Target != "" && len(change.Operations) > 0 &&
			!slices.ContainsFunc(change.Operations, func(op client.Operation) bool { return !op.Op.Valid() }),
			"change", "give a target and operations, with the fields of POST /v1/changes")
	}
}

func (c *checker) grant(g *Grant) {
	who := g.Who
	named := map[string]string{"tokens": who.Token, "hooks": who.Hook, "issuers": who.Issuer}
	count := 0
	for list, name := range named {
		if name != "" {
			count++
			c.need(c.names[list+"/"+name], "who", "%q is not among the %s", name, list)
		}
	}
	c.need(count == 1, "who", "give exactly one of token, hook and issuer")
	c.need(who.Issuer != "" || len(who.Claims) == 0, "who", "only an issuer has claims")
	for _, issuer := range c.rules.Issuers {
		if issuer.Name == who.Issuer {
			fault := issuer.unpinned(who.Claims)
			c.need(fault == "", "who", "%s", fault)
		}
	}
	c.need(slices.Contains(roles, g.Role), "role", "it is viewer, editor, approver or admin")
	c.targets(g.Targets)
	c.need(g.Names == nil || len(g.Names) > 0 && g.Role != Admin, "names", "leave it out, or list at least one; an admin cannot be narrowed")
	for _, name := range g.Names {
		c.unpadded("names", name)
	}
	for _, claim := range slices.Sorted(maps.Keys(who.Claims)) {
		c.unpadded("who", who.Claims[claim])
	}
	for _, right := range g.Allow {
		c.need(slices.Contains([]Right{Reveal, Override, Logs, Secrets}, right), "allow", "the rights are reveal, override, logs and secrets")
	}
	c.advise(!slices.Contains(g.Allow, Secrets) || g.Role != Viewer, "allow", "a viewer writes no secret")
	c.kinds(g)
	for _, what := range g.Withhold {
		c.need(slices.Contains([]string{withholdExec, withholdReferences, withholdExpansion}, what), "withhold", "it takes exec, references and expansion")
	}
}

// kinds keeps a grant from the kinds of target that it would have to name.
func (c *checker) kinds(g *Grant) {
	var known []string
	for _, d := range c.platforms {
		known = slices.AppendSeq(known, maps.Keys(d.Kinds))
		for _, kind := range slices.Sorted(maps.Keys(d.OptIn)) {
			var pattern TargetPattern
			if g.Role == Admin || slices.Contains(g.Kinds, kind) || pattern.UnmarshalText([]byte(d.OptIn[kind])) != nil {
				continue
			}
			g.spared = append(g.spared, pattern)
			for _, p := range g.Targets {
				c.advise(!pattern.Match(p.Text), "targets", "%q covers nothing without kinds: [%s]", p.Text, kind)
			}
		}
	}
	for _, kind := range g.Kinds {
		c.need(slices.Contains(known, kind), "kinds", "the kinds are %s", workload.List(slices.Sorted(slices.Values(known))))
	}
}

func (c *checker) policy(p *Policy) {
	for i, pattern := range p.Targets {
		_ = p.Targets[i].UnmarshalText(pattern.trimmed()) // it has compiled with the spaces
	}
	c.variableNames("protectedNames", p.ProtectedNames)
	c.variableNames("neverPromote", p.NeverPromote)
	c.targets(p.Targets)
	c.need(p.Approvals >= 0 && p.Approvals <= 10, "approvals", "it is from 0 to 10")
	c.need(p.ApprovalTimeout >= 0, "approvalTimeout", "it cannot be negative")
	c.advise(p.Approvals > 0 || p.ApprovalTimeout == 0, "approvalTimeout", "the policy asks for no approvals")
	c.advise(p.Approvals+len(p.Freezes)+len(p.ProtectedNames)+len(p.NeverPromote) > 0 || p.RequireReason || p.SecretsByReference || p.DeactivateReplaced, "targets", "the policy asks nothing of them")
	for i := range p.Freezes {
		f := &p.Freezes[i]
		err := f.compile()
		c.need(err == nil, fmt.Sprint("freezes/", i), "%v", err)
		c.advise(err != nil || f.daily || f.end.After(time.Now()), fmt.Sprint("freezes/", i), "it has ended")
	}
}

func (c *checker) variableNames(field string, names Patterns) {
	for i, pattern := range names {
		_ = names[i].UnmarshalText(pattern.trimmed()) // it has compiled with the spaces
		c.advise(names[i].Text != "" && !strings.ContainsAny(pattern.Text, "=,"), field, "%q is not a name or a pattern of names", pattern.Text)
	}
}

var chatStates = []change.State{change.AwaitingApproval, change.RolledBack, change.Failed, Drifted, change.Succeeded, change.Conflict, change.Cancelled, change.Rejected}

func (c *checker) chat(s *Subscriber) {
	c.need(s.URLEnv != "" && s.URL+s.SecretEnv == "", "urlEnv", "the webhook's address is a secret, so name the variable that holds it, in place of url and secretEnv")
	c.need(s.Events == nil, "events", "choose what it hears of with states")
	for _, state := range s.States {
		c.need(slices.Contains(chatStates, state), "states", "%q is not among %v", state, chatStates)
	}
	if s.States == nil {
		s.States = chatStates[:4]
	}
	if c.secrets && s.URLEnv != "" {
		s.URL = strings.TrimSpace(os.Getenv(s.URLEnv))
		if c.need(s.URL != "", "urlEnv", "%s is not set in the server's environment", s.URLEnv); s.URL != "" {
			c.address("urlEnv", s.URL)
		}
	}
}

func (c *checker) subscriber(s *Subscriber) {
	c.name(s.Name)
	if s.Kind == Slack || s.Kind == Teams {
		c.chat(s)
	} else {
		c.need(s.Kind == "", "kind", "it is slack or teams; leave it out for signed webhooks")
		c.need(s.Kind != "" || s.URLEnv == "" && s.States == nil, "kind", "urlEnv and states are for the kinds slack and teams")
		c.address("url", s.URL)
		c.secret(&s.Secret, true)
	}
	for _, pattern := range s.Events {
		c.need(slices.ContainsFunc(change.EventTypes, pattern.Match), "events", "%q matches no type of event; they are %s", pattern.Text, strings.Join(change.EventTypes, ", "))
	}
	if s.Targets != nil {
		c.targets(s.Targets)
	}
}
