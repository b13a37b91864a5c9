package console_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/amend/amend/client"
	. "github.com/amend/amend/internal/server/servertest"
)

// appIn adds an app with the tag env.
func appIn(r *Rig, environment, name string, env ...string) string {
	r.Add(bytes.Replace(AppBody(name, env...), []byte(`{"id"`), fmt.Appendf(nil, `{"tags":{"env":%q},"id"`, environment), 1))
	return AppID(name)
}

// startFleet starts a server that has scanned three apps.
func startFleet(t *testing.T) (r *Rig, staging, prod, other string) {
	r = prepare(t, "")
	staging = appIn(r, "staging", "shop-staging", "CACHE=old-redis:6379", "LEVEL=debug", "SAME=1", "NEW=1", "API_KEY=marker-1")
	prod = appIn(r, "prod", "shop-prod", "CACHE=old-redis:6380", "LEVEL=info", "SAME=1", "API_KEY=marker-2")
	other = appIn(r, "prod", "guarded", "CACHE=memory")
	r.Start()
	Until(t, "the scan", func() bool { return len(As[client.MatchList](r.Get("/v1/variables?name=CACHE")).Items) == 3 })
	return r, staging, prod, other
}

func TestARolloutOfChosenTargetsIsApprovedFollowedAndReverted(t *testing.T) {
	r, _, prod, guarded := startFleet(t)
	r.Azure.Hold(prod, true)
	ann, bob := signedIn(r, "ann"), signedIn(r, "bob")
	for _, name := range []string{"guarded", "shop-prod"} {
		ann.tabTo("Choose " + name)
		ann.run(chromedp.KeyEvent(" "))
	}
	ann.goes("Change the chosen targets")
	ann.add("A", "1")
	ann.fill("[name=waves]", "lots")
	ann.goes("Review the rollout")
	ann.want(`document.querySelector("[aria-invalid]").name`, "waves")
	ann.fill("[name=waves]", "1")
	ann.goes("Review the rollout")
	ann.sees("2 targets in 2 waves", "A in app Becomes 1")
	ann.fill("[name=reason]", "Everywhere")
	ann.goes("Submit for approval")

	bob.open("/approvals")
	bob.goes("Rollout of A")
	bob.sees("2 untouched", "What would change", "A in app Becomes 1")
	bob.goes("Approve")
	ann.sees("1 of 2 succeeded · 0 failed · 1 under way")
	r.Azure.Hold(prod, false)
	ann.sees("Succeeded 2 of 2")
	ann.goes("Revert")
	ann.sees("Review the rollout's revert", "Was 1")
	ann.fill("[name=reason]", "Not yet")
	ann.goes("Submit for approval")
	ann.sees("Revert of the rollout of A Awaiting approval")
	r.WantEnv(guarded, "CACHE=memory A=1")
}

func TestARolloutThatAnotherTabHasRepacedIsShownAgainBeforeItIsApplied(t *testing.T) {
	r, staging, _, _ := startFleet(t)
	b := signedIn(r, "ann")
	const form = "/rollouts/new?pattern=shop-*"
	b.open(form)
	b.add("A", "1")
	b.goes("Review the rollout")
	b.sees("It tolerates 0 failures")
	b.lacks("It waits")
	other := b.newTab()
	other.open(form)
	other.fill("[name=max-failures]", "2")
	other.fill("[name=wave-by]", "env\tstaging, prod\t90")
	other.goes("Review the rollout")
	b.goes("Apply to 2 targets")
	b.sees("would no longer have done what you were shown", "It tolerates 2 failures", "It waits 90 minutes between groups")
	r.WantEnv(staging, "CACHE=old-redis:6379 LEVEL=debug SAME=1 NEW=1 API_KEY=marker-1")
}

func TestAValueIsFoundAcrossTheFleetAndReplacedFromThere(t *testing.T) {
	r, staging, prod, other := startFleet(t)
	b := signedIn(r, "ann")
	b.goes("Variables")
	b.fill("[name=name]", "API_KEY")
	b.goes("Search")
	b.sees("API_KEY Masked, so not compared")
	b.fill("[name=name]", "cache")
	b.goes("Search")
	b.sees("CACHE 3 values", "old-redis:6379 1 place shop-staging", "memory 1 place guarded")
	b.tabTo("Choose guarded")
	b.run(chromedp.KeyEvent(" "))
	b.goes("Change it on the chosen targets")
	b.leaves("history.back()")
	b.waitsFor(`document.querySelectorAll(":checked").length == 2`)
	b.fill("[name=value]", "old-redis")
	b.goes("Search")
	b.sees("CACHE 2 values")
	b.goes("Replace it on the chosen targets")
	b.fill("[name=new]", "new-redis")
	b.goes("Review the rollout")
	b.sees("Was old-redis:6379 Becomes new-redis:6379", "Was old-redis:6380 Becomes new-redis:6380")

	r.Apply(prod, "CACHE=old-redis:7000")
	b.goes("Apply to 2 targets")
	b.sees("would no longer have done what you were shown", "Becomes new-redis:7000")
	b.goes("Apply to 2 targets")
	b.sees("Succeeded 2 of 2")
	r.WantEnv(staging, "CACHE=new-redis:6379 LEVEL=debug SAME=1 NEW=1 API_KEY=marker-1")
	r.WantEnv(prod, "CACHE=new-redis:7000 LEVEL=info SAME=1 API_KEY=marker-2")
	r.WantEnv(other, "CACHE=memory")

	r.Apply(prod, "CACHE=redis://shop:marker-3@new-redis")
	b.open("/variables?name=CACHE")
	b.sees("CACHE 2 values, and masked ones that are not compared")
	b.lacks("marker-3")
}

func TestEnvironmentsAreComparedAndTheTickedRowsPromoted(t *testing.T) {
	r, _, prod, _ := startFleet(t)
	b := signedIn(r, "ann")
	b.goes("Environments")
	b.sees("LEVEL app debug Differs: info", "NEW app 1 Differs: not set", "Masked, so not compared", "In one environment only guarded")
	b.lacks("SAME")
	b.lacks("marker-")
	b.tabTo("Promote CACHE")
	b.run(chromedp.KeyEvent(" "))
	b.goes("Promote shop-staging to shop-prod")
	b.leaves("history.back()")
	b.leaves("location.reload()")
	b.goes("Promote shop-staging to shop-prod")
	b.sees("Review the promotion", "Was info Becomes debug", "What is left out")
	b.goes("Apply")
	b.sees("Succeeded shop-prod")
	r.WantEnv(prod, "CACHE=old-redis:6380 LEVEL=debug SAME=1 API_KEY=marker-2 NEW=1")
}
