package containerapps

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/arm"
)

type listed struct {
	ID string `json:"id"`
}

// Areas implements platform.Platform. Each scope is an area.
func (a *Adapter) Areas(ctx context.Context) (areas []platform.Area, err error) {
	scopes := a.scopes
	if len(scopes) == 0 {
		subscriptions, err := arm.List[listed](ctx, a.client,
			arm.Call{Path: "/subscriptions", APIVersion: "2022-12-01", Action: "Microsoft.Resources/subscriptions/read"})
		if err != nil {
			return nil, err
		}
		for _, subscription := range subscriptions {
			if scope, err := ParseScope(subscription.ID); err == nil {
				scopes = append(scopes, scope)
			}
		}
	}
	for _, scope := range scopes {
		areas = append(areas, platform.Area{KeyPrefix: scope.keyPrefix(), List: func(ctx context.Context, visit func(platform.Page) error) error {
			return errors.Join(a.list(ctx, scope, kindApp, visit), a.list(ctx, scope, kindJob, visit))
		}})
	}
	return areas, nil
}

func (a *Adapter) list(ctx context.Context, scope Scope, kind string, visit func(platform.Page) error) error {
	collection := "Microsoft.App/" + resourceType(kind)
	call := arm.Call{Path: string(scope) + "/providers/" + collection, APIVersion: a.apiVersion, Action: collection + "/read"}
	return arm.EachPage(ctx, a.client, call, func(items []resource) error {
		var page platform.Page
		for _, item := range items {
			if target, err := a.Resolve(item.ID); err == nil {
				page.Targets = append(page.Targets, target)
				if l := (&snapshot{adapter: a, resource: item}); l.parse(target) == nil {
					page.Listed = append(page.Listed, l)
				}
			}
		}
		return visit(page)
	})
}

// Neighbours implements platform.Limiter.
func (a *Adapter) Neighbours(ref string) platform.Area {
	target, _ := a.Resolve(ref) // it is one that has been read
	scope := Scope(strings.Join(strings.Split(target.Ref, "/")[:3], "/"))
	if i := slices.IndexFunc(a.scopes, func(s Scope) bool { return strings.HasPrefix(target.Key, s.keyPrefix()) }); i >= 0 {
		scope = a.scopes[i]
	}
	return platform.Area{KeyPrefix: scope.keyPrefix() + target.Kind, List: func(ctx context.Context, visit func(platform.Page) error) error {
		return a.list(ctx, scope, target.Kind, visit)
	}}
}
