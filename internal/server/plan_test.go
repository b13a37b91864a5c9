package server_test

import (
	"fmt"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

func TestADigestHoldsAChangeToItsPlanNowAndAtItsTurn(t *testing.T) {
	r := start(t)
	app := r.App("shop", "A=0", "API_KEY=0")
	digestOf := func(edit string) string {
		return fmt.Sprintf(`"digest":%q`, As[client.Plan](r.Post("/v1/plans", Body(app, edit))).Digest)
	}
	for _, name := range []string{"A", "API_KEY"} {
		digest := digestOf(name + "=1")
		r.Post("/v1/changes", Body(app, name+"=2", digest)).WantProblem(412, "plan_changed")
		r.Apply(app, "UNRELATED="+name)
		r.Apply(app, name+"=1", digest)

		digest = digestOf(name + "=3")
		r.Apply(app, name+"=theirs")
		r.Post("/v1/changes", Body(app, name+"=3", digest)).WantProblem(412, "plan_changed")

		As[client.Status](r.Post("/v1/pause", ""))
		c := r.Submit(app, name+"=3", digestOf(name+"=3"))
		r.Azure.Edit(app, armsim.Edit{Set: []armsim.EnvVar{{Name: name, Value: "later"}}})
		As[client.Status](r.Post("/v1/resume", ""))
		c.Ends(client.StateConflict, "expect_failed", "reviewed")
	}
	r.WantEnv(app, "A=later API_KEY=later UNRELATED=API_KEY")
}

func TestADigestHoldsARolloutToItsTargetsAndTheirDiffs(t *testing.T) {
	r := start(t)
	first := r.App("first", "A=0")
	const asked = `{"selector":{"pattern":"**"},"operations":[{"op":"env.set","name":"A","value":"1"}]`
	planned := func() string {
		return fmt.Sprintf(`%s,"digest":%q}`, asked, As[client.RolloutPlan](r.Post("/v1/rollouts/plan", asked+"}")).Digest)
	}
	body := planned()
	second := r.App("second", "A=0")
	r.Post("/v1/rollouts", body).WantProblem(412, "plan_changed")
	body = planned()
	r.Apply(first, "A=theirs")
	r.Post("/v1/rollouts", body).WantProblem(412, "plan_changed")

	As[client.Status](r.Post("/v1/pause", ""))
	rollout := As[client.Rollout](r.Post("/v1/rollouts", planned()))
	r.Azure.Edit(second, armsim.Edit{Set: []armsim.EnvVar{{Name: "A", Value: "later"}}})
	As[client.Status](r.Post("/v1/resume", ""))
	As[client.Rollout](r.Get("/v1/rollouts/"+rollout.ID, "Prefer: wait=90"))
	r.WantEnv(first, "A=1")
	r.WantEnv(second, "A=later")
}
