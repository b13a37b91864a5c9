package server_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

func TestAMaskedValueCannotBeReadOrGuessedWithoutTheRight(t *testing.T) {
	r := startWithAccess(t, `grants: [{who: {token: ann}, role: editor, targets: ["**"]}, {who: {token: bob}, role: viewer, targets: ["**"], allow: [reveal]}]`)
	app, ann := r.App("shop"), as(r, "ann")
	live := r.Apply(app, `{"op":"env.set","name":"PIN","value":"4711","sensitive":true}`).Diff[0].After.Fingerprint
	ann.Post("/v1/targets/shop/reveal", `{"name":"PIN"}`).WantProblem(403)
	ann.Post("/v1/plans", Body(app, `{"op":"env.remove","name":"PIN","expect":{"value":"4711"}}`)).WantProblem(403, "reveal")
	position := len(r.Events())
	guess := ann.Submit(app, "PIN=4711", `{"op":"env.remove","name":"X","expect":{"value":"1"}}`).Ends(client.StateConflict, "expect_failed")
	if strings.Contains(ann.Get("/v1/changes/"+guess.ID).Body+ann.Get(fmt.Sprint("/v1/events?after=", position)).Body, live) {
		t.Error("a change that wrote nothing confirms a guess")
	}
	second := r.Apply(app, "PIN=winter2026")
	if revert := ann.Change(ann.Post("/v1/changes/"+second.ID+"/revert", `{"reason":"winter2026?"}`)).Ends(client.StateSucceeded, ""); revert.Reason != "winter2026?" {
		t.Error("masking a reason confirms a guess")
	}
	if got := As[client.Value](as(r, "bob").Post("/v1/targets/shop/reveal", `{"name":"PIN"}`)); *got.Value != "4711" || count(r, "value.revealed") != 1 {
		t.Errorf("got %+v", got)
	}
}

func TestNoFreeTextCarriesARequestsOwnSecret(t *testing.T) {
	r := start(t)
	const password = "plum-Kettle-41"
	app, op := r.App("shop"), `{"op":"env.set","name":"DB_PASSWORD","value":"`+password+`\n"}`
	notes := `"reason":"now ` + password + `","labels":{"new":"` + password + `","` + password + `":"x"}`
	headers := []string{"On-Behalf-Of: " + password, "Idempotency-Key: set-" + password, "Prefer: wait=60"}

	first, again := r.Post("/v1/changes", Body(app, op, notes), headers...), r.Post("/v1/changes", Body(app, op, notes), headers...)
	if c := r.Change(first); c.ID != r.Change(again).ID || c.Labels["new"] != "[masked]" {
		t.Errorf("got %s, and then %s", first.Body, again.Body)
	}
	fleet := r.Post("/v1/rollouts", fmt.Sprintf(`{"targets":[%q],"operations":[%s],%s}`, app, op, notes), headers...)
	As[client.Rollout](fleet)
	wantNowhere(t, r, first.Body+fleet.Body+r.Get("/v1/events").Body+r.Get("/v1/changes?format=csv").Body, password)
}

func TestNoMessageShowsALimitedCallerOtherVariables(t *testing.T) {
	r := startWithAccess(t, `grants: [{who: {token: ann}, role: editor, targets: ["**"], names: ["FEATURE_*"], allow: [logs]}]`)
	app, ann := r.App("shop", "PARTNER=acme-corp", "PARTNER_FLAG=$(FEATURE_X)"), as(r, "ann")
	replies := ann.Post("/v1/plans", Body(app, "FEATURE_X=on")).Body + ann.Post("/v1/changes", Body(app, "FEATURE_X=on"), "Prefer: wait=60").Body
	onPatch(r, 2, func() *armsim.Fault {
		return &armsim.Fault{Status: 400, Code: "InvalidTemplate", Message: "cannot take [{PARTNER acme-corp}]"}
	})
	c := ann.Submit(app, "FEATURE_X=off").Ends(client.StateFailed, "platform_rejected", "withheld")
	fleet := "/v1/rollouts/" + As[client.Rollout](ann.Post("/v1/rollouts",
		fmt.Sprintf(`{"targets":[%q],"operations":[{"op":"env.remove","name":"FEATURE_X"}]}`, app), "Prefer: wait=60")).ID

	for _, path := range []string{"/v1/changes", "/v1/changes?format=csv", "/v1/changes/" + c.ID + "/timeline", "/v1/events", "/v1/targets/shop/blame", "/v1/rollouts", fleet, fleet + "/targets"} {
		if reply := ann.Get(path); reply.Status != 200 || strings.Contains(replies+reply.Body, "PARTNER") {
			t.Fatalf("%s gave %s after %s", path, reply.Body, replies)
		}
	}
	if !strings.Contains(r.Get("/v1/changes/"+c.ID).Body, "acme-corp") {
		t.Error("an admin is not told the cause")
	}
}
