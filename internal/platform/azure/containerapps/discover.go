package containerapps

import (
	"context"
	"errors"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/arm"
)

// Areas implements platform.Platform.
func (a *Adapter) Areas(ctx context.Context) ([]platform.Area, error) {
	return a.client.Areas(ctx, a.scopes, func(ctx context.Context, scope arm.Scope, visit func(platform.Page) error) error {
		return errors.Join(a.list(ctx, scope, kindApp, visit), a.list(ctx, scope, kindJob, visit))
	})
}

func (a *Adapter) list(ctx context.Context, scope arm.Scope, kind string, visit func(platform.Page) error) error {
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

// Neighbours implements platform.Lister.
func (a *Adapter) Neighbours(ref string) platform.Area {
	target, _ := a.Resolve(ref) // it is one that has been read
	scope := a.scopes.Round(target)
	return platform.Area{KeyPrefix: scope.KeyPrefix() + target.Kind, List: func(ctx context.Context, visit func(platform.Page) error) error {
		return a.list(ctx, scope, target.Kind, visit)
	}}
}
