// Package containerapps is the adapter for Azure Container Apps and their jobs.
package containerapps

import (
	"context"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/remote"
)

// An Adapter implements platform.Platform.
type Adapter struct {
	client *arm.Client
	// Reads and writes share one version: an older one hides fields, and a
	// write would then drop them from the arrays it replaces.
	apiVersion string
	scopes     arm.Scopes
}

// New returns an adapter that touches only what lies in scopes or, when there
// are none, whatever its credential can.
func New(client *arm.Client, apiVersion string, scopes arm.Scopes) *Adapter {
	return &Adapter{client: client, apiVersion: apiVersion, scopes: scopes}
}

// Description describes the platform.
var Description = remote.Description{
	Name: "containerapps", KeyPrefix: "/subscriptions/", Form: "an ARM id that starts with /subscriptions/",
	Shape:         "/subscriptions/*/resourcegroups/*/providers/microsoft.app/containerapps|jobs/*",
	Kinds:         map[string]string{kindApp: "Container App", kindJob: "Container Apps job"},
	Unwatched:     []string{kindJob},
	ProbeHandlers: []string{"httpGet", "tcpSocket"}, Guard: remote.OneAtATime, Check: check,
	Home: arm.Home, SignIn: arm.SignIn, Place: arm.GroupOf, Parts: arm.Parts,
}

// Describe implements platform.Platform.
func (a *Adapter) Describe() remote.Description { return Description }

// Budget implements platform.Limiter. Each subscription has its own.
func (a *Adapter) Budget(ref string) platform.Budget { return a.client.Budget(ref) }

// Read implements platform.Platform.
func (a *Adapter) Read(ctx context.Context, ref string) (platform.Snapshot, error) {
	target, err := a.Resolve(ref)
	if err != nil {
		return nil, err
	}
	l := &snapshot{adapter: a}
	if l.etag, err = a.client.Get(ctx, a.call(target, "", "read"), &l.resource); err != nil {
		return nil, err
	}
	if own, err := a.Resolve(l.resource.ID); err == nil && own.Key == target.Key {
		target = own // in Azure's letter case
	}
	return l, l.parse(target)
}

// Poll implements platform.Poller.
func (a *Adapter) Poll(ctx context.Context, operation string) (remote.Progress, error) {
	return a.client.Poll(ctx, operation)
}

// call addresses a path below a target. The action is relative to the target's type.
func (a *Adapter) call(target remote.Target, below, action string) arm.Call {
	return arm.Call{Path: target.Ref + below, APIVersion: a.apiVersion, Action: "Microsoft.App/" + resourceType(target.Kind) + "/" + action}
}

// Identity implements platform.Platform.
func (a *Adapter) Identity(ctx context.Context) (string, error) { return a.client.Identity(ctx) }

// Lacks implements platform.Platform. On a target it leaves out what is about the other kind, and the operations, which lie outside it.
func (a *Adapter) Lacks(ctx context.Context, refOrArea string, onlyToWrite bool) ([]remote.Lack, error) {
	part := ""
	if t, err := a.Resolve(refOrArea); err == nil {
		part = "/" + resourceType(t.Kind) + "/"
	}
	if onlyToWrite {
		return a.client.Lacks(ctx, refOrArea, arm.Role{File: "role.json", Part: part + "write"})
	}
	return a.client.Lacks(ctx, refOrArea, arm.Role{File: "role.json", Part: part}, arm.Role{File: "role-secrets.json", Feature: "secrets", Part: part},
		arm.Role{File: "role-logs.json", Feature: "logs as evidence", Part: part}, arm.Metrics)
}
