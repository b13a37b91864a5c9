package server_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

// wantHistory reads it a page of one at a time.
func wantHistory(a API, query string, want ...string) {
	a.T.Helper()
	var got []string
	for cursor := ""; ; {
		page := As[client.History](a.Get("/v1/history?limit=1&" + query + cursor))
		for _, item := range page.Items {
			switch {
			case item.Change != nil:
				got = append(got, item.Change.ID)
			case item.Rollout != nil:
				got = append(got, item.Rollout.ID)
			default:
				got = append(got, string(item.Type))
			}
		}
		if cursor = "&cursor=" + page.NextCursor; page.NextCursor == "" {
			break
		}
	}
	if !slices.Equal(got, want) {
		a.T.Errorf("the history for %q is %v, want %v", query, got, want)
	}
}

func TestTheHistoryHasEverythingByWhenItTookEffect(t *testing.T) {
	r := startWithAccess(t, `grants: [{who: {token: ann}, role: approver, targets: ["**"]}, {who: {token: bob}, role: viewer, targets: ["**/shop"], names: [A]}]
policies: [{targets: ["**/prod"], approvals: 1}]`)
	prod, shop := r.App("prod"), r.App("shop")
	held, first := r.Submit(prod, "A=1"), r.Apply(shop, "A=1")
	wantHistory(r.API, "", held.ID, first.ID)
	r.Azure.Edit(shop, armsim.Edit{By: "portal-user", Set: set("BY_HAND", "=1+1")})
	second := r.Apply(shop, "B=1")
	r.Azure.Edit(shop, armsim.Edit{By: "pipeline", Image: "shop:2"})
	third := r.Apply(shop, "B=2")
	since := now()
	as(r, "ann").Post("/v1/changes/"+held.ID+"/approve", "")
	held.Ends(client.StateSucceeded, "")
	fleet := As[client.Rollout](r.Post("/v1/rollouts", fmt.Sprintf(`{"targets":[%q],"operations":[{"op":"env.set","name":"C","value":"kept"}]}`, prod)))

	wantHistory(r.API, "", fleet.ID, held.ID, third.ID, "deploy", second.ID, "outside_edit", first.ID)
	wantHistory(r.API, "since="+since, fleet.ID, held.ID)
	wantHistory(r.API, "target=prod", fleet.ID, held.ID)
	wantHistory(r.API, "name=BY_HAND", "outside_edit")
	wantHistory(r.API, "type=deploy", "deploy")
	wantHistory(as(r, "bob"), "", first.ID)
	wantText(t, r.Get("/v1/history?format=csv").Body, fleet.ID, held.ID, "portal-user", "'=1+1", "shop:2")
	if lines := r.Get("/v1/history?format=jsonl").Body; strings.Count(lines, "\n") != 7 {
		t.Errorf("the export is %s", lines)
	}

	as(r, "ann").Post("/v1/rollouts/"+fleet.ID+"/reject", `{"reason":"not today"}`)
	wantHistory(r.API, "state=rejected", fleet.ID)
	wantText(t, r.Get("/v1/rollouts/"+fleet.ID).Body, `"value":"kept"`, `"action":"reject"`, "not today")
	wantText(t, r.Get("/v1/rollouts/"+fleet.ID+"/targets").Body, `"notReached":true`)
}

func TestARevertThatFailsEverywhereIsNoSuccess(t *testing.T) {
	r := start(t)
	ids := apps(r, 2)
	fleet := As[client.Rollout](r.Post("/v1/rollouts", everyApp("A=1"), "Prefer: wait=120"))
	for _, id := range ids {
		r.Apply(id, "A=2")
	}
	revert := As[client.Rollout](r.Post("/v1/rollouts/"+fleet.ID+"/revert", "", "Prefer: wait=120"))
	if revert.State != "failed" || revert.Error.Code != "all_failed" || As[client.Rollout](r.Get("/v1/rollouts/"+fleet.ID)).RevertedBy != revert.ID {
		t.Errorf("the revert is %+v", revert)
	}
}

func TestEditingWhatATerraformResourceOwnsWarns(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	r.Apply(app, "A=1", `"labels":{"source":"terraform"}`)
	wantText(t, r.Post("/v1/plans", Body(app, "A=2")).Body, "terraform_resource")
	r.Apply(app, "A=2").Warns("terraform_resource")
	r.Apply(app, "A", `"labels":{"source":"terraform"}`)
	if plan := r.Post("/v1/plans", Body(app, "A=3", "B=1")).Body; strings.Contains(plan, "terraform_resource") {
		t.Errorf("after the resource has gone the plan is %s", plan)
	}
}
