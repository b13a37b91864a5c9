package containerapps

import (
	"context"
	"errors"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/arm"
)

type listed struct {
	ID string `json:"id"`
}

// Discover implements platform.Platform. Each scope is an area.
func (a *Adapter) Discover(ctx context.Context) []platform.Area {
	scopes := a.scopes
	if len(scopes) == 0 {
		subscriptions, err := arm.List[listed](ctx, a.client,
			arm.Call{Path: "/subscriptions", APIVersion: "2022-12-01", Action: "Microsoft.Resources/subscriptions/read"})
		if err != nil {
			return []platform.Area{{KeyPrefix: Description.KeyPrefix, Err: err}}
		}
		for _, subscription := range subscriptions {
			if scope, err := ParseScope(subscription.ID); err == nil {
				scopes = append(scopes, scope)
			}
		}
	}
	areas := make([]platform.Area, len(scopes))
	for i, scope := range scopes {
		areas[i] = a.list(ctx, scope)
	}
	return areas
}

func (a *Adapter) list(ctx context.Context, scope Scope) platform.Area {
	area := platform.Area{KeyPrefix: scope.keyPrefix()}
	for _, kind := range []string{kindApp, kindJob} {
		collection := "Microsoft.App/" + resourceType(kind)
		items, err := arm.List[resource](ctx, a.client,
			arm.Call{Path: string(scope) + "/providers/" + collection, APIVersion: a.apiVersion, Action: collection + "/read"})
		area.Err = errors.Join(area.Err, err)
		for _, item := range items {
			if target, err := a.Resolve(item.ID); err == nil {
				area.Targets = append(area.Targets, target)
				if l := (&snapshot{adapter: a, resource: item}); l.parse(target) == nil {
					area.Listed = append(area.Listed, l)
				}
			}
		}
	}
	return area
}
