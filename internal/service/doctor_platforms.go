package service

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
)

// sampledPlaces is how many resource groups or namespaces of one scope have their rights looked at.
const sampledPlaces = 20

// platformsAndScopes looks at each platform. Azure is tried even where nobody has asked for it, so there a failure is only a note if a cluster can be changed.
func (c *checkup) platformsAndScopes(ctx context.Context) {
	ctx, cancel := context.WithTimeout(patient(ctx), listTimeout)
	defer cancel()
	named := map[string]bool{}
	for _, p := range c.platforms.Platforms {
		d, before, level := p.Describe(), len(c.findings), Fault
		if c.platforms.Unasked[d.KeyPrefix] && c.editable > 0 {
			level = Note
		}
		who, err := p.Identity(ctx)
		if err != nil {
			c.find(level, d.Home, d.SignIn, "%s", c.said(err))
		} else {
			c.find(OK, d.Home, "", "Amend is %s", who)
		}
		if named[d.Home] { // another platform has the same identity
			c.findings = c.findings[:before]
		}
		if named[d.Home] = true; err == nil {
			c.scopes(ctx, p, level)
		}
	}
}

func (c *checkup) said(err error) string {
	return c.cause(secret.Scrub(remote.AsError(err).Detail, nil))
}

func (c *checkup) scopes(ctx context.Context, p platform.Platform, level Level) {
	d := p.Describe()
	areas, err := p.Areas(ctx)
	if finding := (Finding{Level: level, Subject: d.Home, Remedy: "give Amend its role on a subscription or a resource group, and name that in AMEND_AZURE_SCOPES", Detail: "Amend is shown no subscription"}); len(areas) == 0 {
		if err != nil {
			finding.Detail = c.said(err)
		}
		if !slices.Contains(c.findings, finding) {
			c.findings = append(c.findings, finding)
		}
	}
	for _, area := range areas {
		c.scope(ctx, p, area, level)
	}
}

// A place is a resource group or a namespace, with one of its targets and how many of them the caller may edit.
type place struct {
	sample   remote.Target
	editable int
}

func (c *checkup) scope(ctx context.Context, p platform.Platform, area platform.Area, level Level) {
	d, kinds, places := p.Describe(), map[string]int{}, map[string]*place{}
	err := area.List(ctx, func(page platform.Page) error {
		var ids []string
		for _, t := range page.Targets {
			ids = append(ids, change.NewTarget(t).ID)
		}
		known, _ := c.store.TargetsByID(ctx, ids) // the database has a finding of its own
		for i, t := range page.Targets {
			if name := d.Place(t.Ref); c.by.Is(access.Viewer, t.Ref) {
				if kinds[d.Kinds[t.Kind]]++; places[name] == nil {
					places[name] = &place{sample: t}
				}
				if edits := c.by.Is(access.Editor, t.Ref); edits && known[ids[i]].Paused {
					c.find(Warning, t.Name, "amend resume "+ids[i], "writing to it is paused")
				} else if edits {
					places[name].editable++
				}
			}
		}
		return nil
	})
	subject := strings.TrimSuffix(area.KeyPrefix, "/")
	if !c.admin {
		subject = "A scope in " + d.Home
	}
	if err != nil {
		c.find(level, subject, "", "it cannot be listed: %s", c.said(err))
	} else if len(kinds) > 0 {
		var counts []string
		for _, kind := range slices.Sorted(maps.Keys(kinds)) {
			counts = append(counts, kind+": "+strconv.Itoa(kinds[kind]))
		}
		c.find(OK, subject, "", "it holds %s", strings.Join(counts, ", "))
	} else if c.admin && !d.ListsOnlyNames {
		c.find(Note, subject, "", "it holds no target that Amend can see")
	}
	if len(places) == 0 && (c.admin || err != nil) {
		if err == nil { // nothing here needs them yet
			level = Note
		}
		c.rights(ctx, p, area.KeyPrefix, subject, level)
	}
	names := slices.SortedFunc(maps.Keys(places), func(a, b string) int { return cmp.Or(places[b].editable-places[a].editable, strings.Compare(a, b)) })
	for _, name := range names[:min(len(names), sampledPlaces)] {
		if c.rights(ctx, p, places[name].sample.Ref, name, Fault) {
			c.editable += places[name].editable
		}
	}
	if len(names) > sampledPlaces {
		c.find(Note, subject, "", "rights were looked at in %d of its %d groups or namespaces", sampledPlaces, len(names))
	}
}

// rights names those that Amend lacks somewhere, and reports whether it has all that a change needs.
func (c *checkup) rights(ctx context.Context, p platform.Platform, refOrArea, subject string, level Level) (enough bool) {
	lacks, err := p.Lacks(ctx, refOrArea, false)
	if enough = err == nil; err != nil {
		c.find(level, subject, "", "Amend's rights there cannot be read: %s", c.said(err))
	}
	for _, lack := range lacks {
		if !c.admin {
			lack.Remedy = "ask an admin to run amend doctor"
		}
		if lack.Feature == "" {
			enough = false
			c.find(level, subject, lack.Remedy, "to make a change, Amend lacks %s", strings.Join(lack.Rights, ", "))
		} else {
			c.find(Note, subject, lack.Remedy, "for %s, Amend lacks %s", lack.Feature, strings.Join(lack.Rights, ", "))
		}
	}
	return enough
}

// unwritable returns why Amend could not write a target, or nil. It is only advice, so rights that cannot be read pass.
func (s *Service) unwritable(ctx context.Context, t change.Target) *Error {
	ctx, cancel := context.WithTimeout(ctx, earlyReadTimeout)
	defer cancel()
	p, _, err := s.platforms.Resolve(t.Ref)
	if err != nil {
		return fromPlatform(err, nil)
	}
	if lacks, _ := p.Lacks(ctx, t.Ref, true); lacks != nil {
		return &Error{Kind: Upstream, Code: remote.CodeForbidden, Detail: "Amend can read this but not change it, since it lacks " + lacks[0].Rights[0] + "; amend doctor says how to mend that"}
	}
	return nil
}
