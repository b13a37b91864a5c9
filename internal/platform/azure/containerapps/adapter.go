// Package containerapps is the adapter for Azure Container Apps and their jobs.
package containerapps

import (
	"context"
	"strings"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/arm"
)

// An Adapter implements platform.Platform.
type Adapter struct {
	client *arm.Client
	// Reads and writes share one version: an older one hides fields, and a
	// write would then drop them from the arrays it replaces.
	apiVersion string
	scopes     []Scope
}

// New returns an adapter that touches only what lies in scopes or, when there
// are none, whatever its credential can.
func New(client *arm.Client, apiVersion string, scopes []Scope) *Adapter {
	return &Adapter{client: client, apiVersion: apiVersion, scopes: scopes}
}

// Owns implements platform.Platform.
func (a *Adapter) Owns(ref string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimPrefix(ref, "/")), "subscriptions/")
}

// KeyPrefix implements platform.Platform.
func (a *Adapter) KeyPrefix() string { return "/subscriptions/" }

// Budget implements platform.Platform. Each subscription has its own.
func (a *Adapter) Budget(ref string) platform.Budget { return a.client.Budget(ref) }

// Read implements platform.Platform.
func (a *Adapter) Read(ctx context.Context, ref string) (platform.Live, error) {
	target, err := a.Resolve(ref)
	if err != nil {
		return nil, err
	}
	l := &live{adapter: a}
	if l.etag, err = a.client.Get(ctx, a.call(target, "", "read"), &l.resource); err != nil {
		return nil, err
	}
	if own, err := a.Resolve(l.resource.ID); err == nil && own.Key == target.Key {
		target = own // in Azure's letter case
	}
	return l, l.parse(target)
}

// Poll implements platform.Platform.
func (a *Adapter) Poll(ctx context.Context, operation string) (platform.Progress, error) {
	return a.client.Poll(ctx, operation)
}

// call addresses a path below a target. The action is relative to the target's type.
func (a *Adapter) call(target platform.Target, below, action string) arm.Call {
	return arm.Call{Path: target.Ref + below, APIVersion: a.apiVersion, Action: "Microsoft.App/" + resourceType(target.Kind) + "/" + action}
}
