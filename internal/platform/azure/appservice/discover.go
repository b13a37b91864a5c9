package appservice

import (
	"cmp"
	"context"
	"slices"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/remote"
)

// Areas implements platform.Platform.
func (a *Adapter) Areas(ctx context.Context) ([]platform.Area, error) {
	return a.client.Areas(ctx, a.scopes, a.list)
}

// list gives the sites whose settings Amend may read. The role for that is optional, so its lack is no error.
func (a *Adapter) list(ctx context.Context, scope arm.Scope, visit func(platform.Page) error) error {
	allowed, refused := map[string]bool{}, false
	var visitErr error
	sites := arm.Call{Path: string(scope) + "/providers/Microsoft.Web/sites", APIVersion: apiVersion, Action: "Microsoft.Web/sites/read"}
	err := arm.EachPage(ctx, a.client, sites, func(items []resource) error {
		var page platform.Page
		for _, site := range items {
			t, err := a.Resolve(site.ID)
			if err != nil {
				continue
			}
			group := arm.GroupID(t.Ref)
			if _, asked := allowed[group]; !asked { // a reader is shown sites, and none of their settings
				allowed[group] = a.client.CheckRight(ctx, group, "Microsoft.Web/sites/config/list/action") == nil
			}
			if !allowed[group] {
				refused = true
				continue
			}
			slots, err := a.slots(ctx, t.Ref, site)
			if failure := remote.AsError(err); failure != nil && failure.Retryable() {
				return err
			} else if failure != nil && failure.Code != remote.CodeNotFound {
				refused = true
			}
			for _, item := range append(slots, site) {
				if t, err := a.Resolve(item.ID); err == nil {
					page.Targets, page.Named = append(page.Targets, t), append(page.Named, remote.State{Target: t, Tags: item.Tags, Modified: item.modified("")})
				}
			}
		}
		visitErr = visit(page)
		return visitErr
	})
	if failure := remote.AsError(err); visitErr == nil && failure != nil && !failure.Retryable() {
		refused, err = true, nil
	}
	if err != nil || !refused {
		return err
	}
	return cmp.Or(visit(platform.Page{Unlisted: kindSite}), visit(platform.Page{Unlisted: kindSlot}))
}

// slots lists a site's, unless it is on a plan that has none.
func (a *Adapter) slots(ctx context.Context, ref string, site resource) ([]resource, error) {
	if slices.Contains([]string{"Free", "Shared", "Basic", "FlexConsumption"}, site.Properties.SKU) || site.onContainerApps() {
		return nil, nil
	}
	return arm.List[resource](ctx, a.client, call(ref, "/slots", "slots/read"))
}
