// Package appservice is the adapter for App Service and Functions: sites and their slots.
package appservice

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/amend/amend/internal/check/ask"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/remote"
)

const (
	kindSite = "site"
	kindSlot = "slot"

	// apiVersion is the one of which there are recordings.
	apiVersion = "2023-01-01"
	// container names the one that a site is taken to have.
	container = "app"
)

// Description describes the platform.
var Description = remote.Description{
	Name: "appservice", KeyPrefix: "/subscriptions/", Form: "the ARM id of a site or a slot",
	Shape: "/subscriptions/*/resourcegroups/*/providers/microsoft.web/sites/*", Nested: "/slots/*",
	Kinds:          map[string]string{kindSite: "App Service site", kindSlot: "App Service slot"},
	OptIn:          map[string]string{kindSite: "/subscriptions/**/Microsoft.Web/sites/*", kindSlot: "/subscriptions/**/Microsoft.Web/sites/*/slots/*"},
	ListsOnlyNames: true, IgnoresCase: true, ProbeHandlers: []string{"httpGet"}, Guard: remote.ReadAgain,
	Check: check, Home: arm.Home, SignIn: arm.SignIn, Place: arm.GroupOf, Parts: arm.Parts,
}

// An Adapter implements platform.Platform.
type Adapter struct {
	client *arm.Client
	asker  ask.Client
	scopes arm.Scopes
}

// New returns an adapter that touches only what lies in scopes, and asks the sites themselves through asker.
func New(client *arm.Client, asker ask.Client, scopes arm.Scopes) *Adapter {
	return &Adapter{client: client, asker: asker, scopes: scopes}
}

// Describe implements platform.Platform.
func (a *Adapter) Describe() remote.Description { return Description }

// Budget implements platform.Limiter.
func (a *Adapter) Budget(ref string) platform.Budget { return a.client.Budget(ref) }

// Poll implements platform.Poller. Only a site that is hosted on Container Apps may answer before it is done.
func (a *Adapter) Poll(ctx context.Context, operation string) (remote.Progress, error) {
	return a.client.Poll(ctx, operation)
}

const namePattern = `([\pL\pN][\pL\pN-]{0,63})`

var idPattern = regexp.MustCompile(arm.GroupPattern + `/providers/Microsoft\.Web/sites/` + namePattern + `(?:/slots/` + namePattern + `)?/?$`)

// Resolve implements platform.Platform. A slot is named as its host is, and the slot "production" is the site itself.
func (a *Adapter) Resolve(ref string) (remote.Target, error) {
	match := idPattern.FindStringSubmatch(ref)
	if match == nil {
		return remote.Target{}, &remote.Error{Class: remote.Denied, Code: remote.CodeMalformed,
			Detail: "a site's id ends in /providers/Microsoft.Web/sites/NAME, and a slot's adds /slots/NAME"}
	}
	t := remote.Target{Name: strings.ToLower(match[3]), Platform: Description.Name, Kind: kindSite}
	t.Ref = fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Web/sites/%s", strings.ToLower(match[1]), match[2], t.Name)
	if slot := strings.ToLower(match[4]); slot != "" && slot != "production" {
		t.Kind, t.Name, t.Ref = kindSlot, t.Name+"-"+slot, t.Ref+"/slots/"+slot
	}
	t.Key = strings.ToLower(t.Ref)
	return a.scopes.Admit(t)
}

// split returns the reference of the site that a target is or belongs to, and the name of its slot.
func split(t remote.Target) (site, slot string) {
	if t.Kind == kindSite {
		return t.Ref, "production"
	}
	i := strings.LastIndex(t.Ref, "/slots/")
	return t.Ref[:i], t.Ref[i+len("/slots/"):]
}

// call addresses a path below a site or a slot. The action is relative to its type.
func call(ref, below, action string) arm.Call {
	if strings.Count(ref, "/") > 8 {
		action = "slots/" + action
	}
	return arm.Call{Path: ref + below, APIVersion: apiVersion, Action: "Microsoft.Web/sites/" + action}
}

// Identity implements platform.Platform.
func (a *Adapter) Identity(ctx context.Context) (string, error) { return a.client.Identity(ctx) }

// Lacks implements platform.Platform. The role is optional where Amend has been shown no site.
func (a *Adapter) Lacks(ctx context.Context, refOrArea string, onlyToWrite bool) ([]remote.Lack, error) {
	role := arm.Role{File: "role-sites.json"}
	if _, err := a.Resolve(refOrArea); err != nil {
		role.Feature = "App Service sites"
	} else if onlyToWrite {
		role.Part = call(refOrArea, "", "config/write").Action
	}
	return a.client.Lacks(ctx, refOrArea, role)
}
