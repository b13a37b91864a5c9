package containerapps

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// This file is about apps that can have several revisions active at once.

type trafficRule struct {
	RevisionName   string `json:"revisionName"`
	LatestRevision bool   `json:"latestRevision"`
	Weight         int    `json:"weight"`
	Label          string `json:"label"`
}

func (l *snapshot) singleMode() bool {
	return oneOf(l.resource.Properties.Configuration.ActiveRevisionsMode, "Single", "")
}

// rules returns those that lead any request anywhere.
func (l *snapshot) rules() []trafficRule {
	if ingress := l.resource.Properties.Configuration.Ingress; ingress != nil {
		return slices.DeleteFunc(slices.Clone(ingress.Traffic), func(rule trafficRule) bool { return rule.Weight == 0 && rule.Label == "" })
	}
	return nil
}

func (l *snapshot) routes() (routes []remote.Route) {
	for _, rule := range l.rules() {
		routes = append(routes, remote.Route{Revision: cmp.Or(rule.RevisionName, l.state.Revision), Label: rule.Label, Weight: rule.Weight})
	}
	return routes
}

// pinnedTo reports whether traffic or a label is routed to a revision by its name.
func (l *snapshot) pinnedTo(revision string) bool {
	return slices.ContainsFunc(l.rules(), func(rule trafficRule) bool { return strings.EqualFold(rule.RevisionName, revision) })
}

// takesNoTraffic goes by the revision's own weight, where the app has no rules to tell by.
func (l *snapshot) takesNoTraffic(r revision) bool {
	weight := r.Properties.TrafficWeight
	return !l.singleMode() && l.resource.Properties.Configuration.Ingress != nil && l.state.Traffic == nil && weight != nil && *weight == 0
}

// revisionWarnings says which revision a change edits, which ones serve, and which go on with the old values.
func (l *snapshot) revisionWarnings(writes, deactivates bool) (warnings []workload.Warning) {
	if l.singleMode() {
		return nil
	}
	var serving []string
	label, reached := l.resource.Properties.Configuration.TargetLabel, false
	for _, rule := range l.rules() {
		if rule.Weight > 0 {
			serving = append(serving, fmt.Sprintf("%s (%d%%)", cmp.Or(rule.RevisionName, l.state.Revision), rule.Weight))
			reached = reached || rule.LatestRevision || writes && label != "" && rule.Label == label || !writes && strings.EqualFold(rule.RevisionName, l.state.Revision)
		}
	}
	if serving != nil && !reached {
		detail := fmt.Sprintf("the change is made to the template of %s, the newest revision, and does not reach callers, who are served by %s", l.state.Revision, strings.Join(serving, " and "))
		if writes && label != "" {
			detail += fmt.Sprintf(". The new revision gets the label %q", label)
		}
		warnings = append(warnings, workload.Warning{Code: "no_traffic", Detail: detail})
	}
	if pinned := l.pinnedTo(l.state.Revision); writes && (pinned || !deactivates) {
		advice := "deactivate it afterwards, or set deactivateReplaced in a policy"
		if pinned {
			advice = "traffic or a label is routed to it"
		}
		warnings = append(warnings, workload.Warning{Code: "old_revision_active",
			Detail: fmt.Sprintf("revision %s stays active, and goes on running with the old values; %s", l.state.Revision, advice)})
	}
	return warnings
}

// Clean implements platform.Cleaner. It returns the names of the revisions that it has deactivated, or of the replicas that its restarts replace.
func (l *snapshot) Clean(ctx context.Context, c remote.Cleanup, _ remote.ReviewInput) (did string, failure error) {
	if c.Kind == remote.RestartRevisions {
		return l.restartRevisions(ctx, c.Revisions)
	}
	for _, name := range c.Revisions {
		err := l.whySpared(name)
		if err == nil {
			err = l.adapter.client.Post(ctx, l.revisionCall(name, "/deactivate", "deactivate/action"), nil)
		}
		if e := remote.AsError(err); e == nil {
			did = strings.TrimSpace(did + " " + name)
		} else if e.Code != arm.CodeAlreadySo && (failure == nil || e.Retryable()) {
			failure = err
		}
	}
	return did, failure
}

func (l *snapshot) whySpared(name string) error {
	spared := func(why string) error { return &remote.Error{Class: remote.Denied, Detail: why} }
	switch {
	case name == "":
		return spared("an outside write came so soon after it that Amend cannot tell which it is")
	case name == l.state.Revision:
		return spared(name + " is still the newest")
	case l.pinnedTo(name):
		return spared("traffic or a label is routed to " + name)
	}
	return nil
}
