package containerapps

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/amend/amend/internal/remote"
)

const (
	kindApp = "containerApp"
	kindJob = "job"

	// No part can hold a character that means something in a URL, or be a dot segment.
	subscriptionPattern = `(?i)^/?subscriptions/([a-z0-9][a-z0-9-]{0,63})`
	groupPattern        = `/resourceGroups/([\pL\pN_().-]{0,89}[\pL\pN_()-])`
)

var (
	idPattern    = regexp.MustCompile(subscriptionPattern + groupPattern + `/providers/Microsoft\.App/(containerApps|jobs)/([a-z0-9][a-z0-9_-]{0,63})/?$`)
	scopePattern = regexp.MustCompile(subscriptionPattern + `(?:` + groupPattern + `)?/?$`)
)

func resourceType(kind string) string { return kind + "s" }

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

func (s Scope) keyPrefix() string { return strings.ToLower(string(s)) + "/" }

// Resolve implements platform.Platform.
func (a *Adapter) Resolve(ref string) (remote.Target, error) {
	match := idPattern.FindStringSubmatch(ref)
	if match == nil {
		return remote.Target{}, &remote.Error{Class: remote.Denied, Code: remote.CodeMalformed,
			Detail: "an Azure target is /subscriptions/ID/resourceGroups/GROUP/providers/Microsoft.App/containerApps/NAME, or the same with jobs/NAME"}
	}
	target := remote.Target{Name: strings.ToLower(match[4]), Platform: Description.Name, Kind: kindApp}
	if strings.EqualFold(match[3], "jobs") {
		target.Kind = kindJob
	}
	target.Ref = fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.App/%s/%s",
		strings.ToLower(match[1]), match[2], resourceType(target.Kind), target.Name)
	target.Key = strings.ToLower(target.Ref)
	within := func(s Scope) bool { return strings.HasPrefix(target.Key, s.keyPrefix()) }
	if len(a.scopes) > 0 && !slices.ContainsFunc(a.scopes, within) {
		return remote.Target{}, &remote.Error{Class: remote.Denied, Code: remote.CodeOutOfScope,
			Detail: target.Ref + " is outside AMEND_AZURE_SCOPES; check the id, or ask the operator to add its resource group"}
	}
	return target, nil
}
