package server_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

func TestAnApprovalBindsTheDiffThatWasSeen(t *testing.T) {
	r := startWithAccess(t, team+`policies: [{targets: ["**"], approvals: 1}, {targets: ["**/hasty"], approvals: 2, approvalTimeout: 1s}]`)
	app, ann, bob := r.App("shop", "A=0"), as(r, "ann"), as(r, "bob")
	approve := func(by API, c Change, headers ...string) Reply {
		return by.Post("/v1/changes/"+c.ID+"/approve", "", headers...)
	}
	waiting, later := ann.Submit(app, "A=1"), ann.Submit(app, "B=1")
	if waiting.State != client.StateAwaitingApproval || *waiting.Diff[0].Before.Value != "0" {
		t.Fatalf("got %+v", waiting)
	}
	approve(ann, later).WantProblem(403, "own_change")
	approve(bob, later, "On-Behalf-Of: ann").WantProblem(403, "own_change")
	approve(as(r, "cat"), later).WantProblem(403)
	bob.Change(approve(bob, later)).Ends(client.StateSucceeded, "")
	approve(bob, later).WantProblem(409)

	r.Azure.Edit(app, armsim.Edit{Set: set("A", "moved")})
	bob.Change(approve(bob, waiting)).Ends(client.StateConflict, "expect_failed")
	revert := ann.Change(ann.Post("/v1/changes/"+later.ID+"/revert", "")).Reaches(client.StateAwaitingApproval)
	bob.Change(bob.Post("/v1/changes/"+revert.ID+"/reject", "")).Ends(client.StateRejected, "rejected")
	bob.Change(approve(bob, ann.Submit(app, "FATE=crash"))).Ends(client.StateRolledBack, "unhealthy")
	r.WantEnv(app, "A=moved B=1")
	ann.Submit(r.App("hasty"), "A=1").Ends(client.StateRejected, "approval_expired")
}

const oneApproval = team + `policies: [{targets: ["**"], approvals: 1}]`

func TestAnApprovalCoversOnlyWhatWasShown(t *testing.T) {
	r := startWithAccess(t, oneApproval)
	app, ann, bob := r.App("shop", "MODE=old", "A=0"), as(r, "ann"), as(r, "bob")
	read := func(c Change) Change { return bob.Change(bob.Get("/v1/changes/" + c.ID)) }
	approve := func(c Change) Change { return bob.Change(bob.Post("/v1/changes/"+c.ID+"/approve", "")) }

	empty := ann.Submit(app, `{"op":"env.set","name":"MODE","value":"old","expect":{"value":"new"}}`).Warns("would_fail")
	r.Azure.Edit(app, armsim.Edit{Set: set("MODE", "new")})
	approve(read(empty).Warns("approval_outdated")).Ends(client.StateConflict, "expect_failed", "MODE")

	unwarned := ann.Submit(app, "A=1")
	r.Apply(app, "B=$(A)", `"override":true`, `"reason":"test"`)
	approve(read(unwarned).Warns("approval_outdated")).Ends(client.StateConflict, "expect_failed", "value_referenced")

	otherUser := ann.Submit(app, "A=1").Warns("value_referenced")
	r.Apply(app, "C=$(A)", `"override":true`, `"reason":"test"`)
	approve(read(otherUser)).Ends(client.StateConflict, "expect_failed", "value_referenced")

	approve(read(ann.Submit(app, "A=2", `"healthGate":{"enabled":false}`)).Warns("gate_off", "value_referenced")).Ends(client.StateSucceeded, "")
	r.WantEnv(app, "MODE=new A=2 B=$(A) C=$(A)")
}

func TestARolloutIsHeldToWhatItsApproversWereShown(t *testing.T) {
	r := startWithAccess(t, oneApproval)
	kept, moved, bob := r.App("kept", "A=0", "B=$(A)"), r.App("moved", "A=0"), as(r, "bob")
	path := "/v1/rollouts/" + As[client.Rollout](as(r, "ann").Post("/v1/rollouts",
		fmt.Sprintf(`{"targets":[%q,%q],"healthGate":{"rollback":false},"operations":[{"op":"env.set","name":"A","value":"1"}]}`, kept, moved))).ID
	r.Azure.Edit(moved, armsim.Edit{Set: set("A", "9")})

	if body := bob.Get(path).Body; !strings.Contains(body, "rollback_off") || !strings.Contains(body, "value_referenced") {
		t.Errorf("the approver is told %s", body)
	}
	if plan := As[client.RolloutPlan](bob.Get(path + "/plan")).Targets[1]; *plan.Diff[0].Before.Value != "0" || plan.Warnings[0].Code != "approval_outdated" {
		t.Errorf("the approver is shown %+v", plan)
	}
	As[client.Rollout](bob.Post(path+"/approve", ""))
	if end := As[client.Rollout](bob.Get(path, "Prefer: wait=60")); end.State != client.RolloutStateFailed || end.Progress.Succeeded != 1 {
		t.Errorf("got %+v", end)
	}
	r.WantEnv(kept, "A=1 B=$(A)")
	r.WantEnv(moved, "A=9")
}

func TestARolloutThatCouldNotBeReadIsNotApprovedUnseen(t *testing.T) {
	r := startWithAccess(t, oneApproval)
	app, bob := r.App("shop", "A=0"), as(r, "bob")
	r.Azure.Intercept(func(*http.Request) *armsim.Fault { return &armsim.Fault{Status: 503} })
	path := "/v1/rollouts/" + As[client.Rollout](as(r, "ann").Post("/v1/rollouts", fmt.Sprintf(`{"targets":[%q],"operations":[{"op":"env.remove","name":"A"}]}`, app))).ID
	bob.Post(path+"/approve", "").WantProblem(503)
	r.Azure.Intercept(func(*http.Request) *armsim.Fault { return nil })
	bob.Post(path+"/approve", "").WantProblem(409, "diff_not_seen")
	As[client.Rollout](bob.Post(path+"/approve", ""))
	bob.Get(path, "Prefer: wait=60")
	r.WantEnv(app, "")
}

func TestOneWhoMayRevealCanReadAProposedValue(t *testing.T) {
	r := startWithAccess(t, oneApproval)
	app, other, ann := r.App("shop", "PIN=live"), r.App("other"), as(r, "ann")
	const op = `{"op":"env.set","name":"PIN","value":"4711","sensitive":true}`
	c, fleet := ann.Submit(app, op), As[client.Rollout](ann.Post("/v1/rollouts", fmt.Sprintf(`{"targets":[%q],"operations":[%s]}`, app, op)))
	for _, id := range []string{c.ID, fleet.ID} {
		body := fmt.Sprintf(`{"name":"PIN","proposedBy":%q}`, id)
		as(r, "bob").Post("/v1/targets/shop/reveal", body).WantProblem(403)
		r.Post("/v1/targets/"+url.PathEscape(other)+"/reveal", body).WantProblem(404)
		got := As[client.Value](r.Post("/v1/targets/shop/reveal", body))
		if events := r.Events(); *got.Value != "4711" || events[len(events)-1].ProposedBy != id {
			t.Errorf("got %s, logged as %+v", *got.Value, events[len(events)-1])
		}
	}
}
