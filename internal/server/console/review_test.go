package console_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

func TestEveryWayOfChangingAppliesOnlyWhatItsReviewShowed(t *testing.T) {
	r := start(t, "")
	b := signedIn(r, "ann")
	for name, reachReview := range map[string]func(app, path string){
		"edit": func(_, path string) {
			b.open(path)
			b.fill(valueOf("POOL"), "800")
			b.goes("Review changes")
		},
		"reapply": func(app, path string) {
			c := r.Apply(app, "POOL=800")
			r.Azure.Edit(app, armsim.Edit{Set: []armsim.EnvVar{{Name: "POOL", Value: "700"}}})
			b.open(path)
			b.open("/changes/" + c.ID)
			b.goes("Apply again")
		},
		"forced": func(app, _ string) {
			r.Apply(app, "POOL=800")
			c := r.Apply(app, "POOL=900")
			r.Apply(app, "POOL=700")
			b.open("/changes/" + c.ID)
			b.goes("Revert")
			b.tick("force")
			b.goes("Review again")
		},
		"restore": func(app, path string) {
			r.Apply(app, "POOL=800")
			then := time.Now().UTC().Format(time.RFC3339Nano)
			r.Apply(app, "POOL=700")
			b.open(path + "/past?at=" + then)
			b.sees("Was 800 Becomes 700")
			b.goes("Restore to then")
		},
	} {
		app := r.App(name, "POOL=700")
		reachReview(app, target(r, app))
		b.sees("Was 700 Becomes 800")
		b.want("scrollY", "0")
		b.untilNextPage(chromedp.SendKeys(chromedp.CSS("[name=reason]"), "My reason\r"))
		b.sees("Was 700 Becomes 800")
		r.Apply(app, "POOL=9999")
		b.goes("Apply")
		b.sees("would no longer have done what you were shown", "Was 9999 Becomes 800")
		r.WantEnv(app, "POOL=9999")
		b.goes("Apply")
		b.sees("Succeeded "+name, "My reason")
		r.WantEnv(app, "POOL=800")
	}
}

func TestEditsGoOnTopOfOtherPeoples(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "A=1", "B=1", "GONE=1")
	b := signedIn(r, "ann")
	b.open(target(r, app))
	b.fill(valueOf("A"), "mine")
	b.fill(valueOf("GONE"), "also mine")
	r.Apply(app, "B=theirs", "GONE")
	b.sees("The values have changed since this page was loaded")
	b.goes("Load them")
	b.sees("2 edits staged")
	b.goes("Review changes")
	b.sees("What others have changed since you began", "Becomes theirs")
	b.goes("Apply")
	b.sees("Succeeded shop")
	r.WantEnv(app, "A=mine B=theirs GONE=also mine")
}

func TestASecondPersonApprovesAndEndingARequestTakesTwoSteps(t *testing.T) {
	r := start(t, "")
	app := r.App("guarded", "LEVEL=info")
	ann, bob := signedIn(r, "ann"), signedIn(r, "bob")
	bob.goes("Approvals")
	bob.sees("Nothing is waiting for you")
	ann.open(target(r, app))
	ann.fill(valueOf("LEVEL"), "debug")
	ann.goes("Review changes")
	ann.sees("would wait for approval")
	ann.goes("Submit for approval")
	ann.sees("need a reason", "Becomes debug")
	ann.fill("[name=reason]", "More detail")
	ann.goes("Submit for approval")
	ann.sees("Awaiting approval")
	ann.lacks(`value="approve"`)

	bob.sees("More detail")
	bob.goes("Change to LEVEL")
	bob.sees("Was info")
	bob.fill("[name=reason]", "Go ahead\r") // Enter in the note decides nothing
	bob.want(`document.getElementById("state").innerText`, "Awaiting approval")
	bob.goes("Approve")
	ann.sees("Approved by bob", "Go ahead", "Succeeded guarded")
	r.WantEnv(app, "LEVEL=debug")

	for action, ending := range map[string]string{"Reject": "Rejected", "Cancel": "Cancelled"} {
		bob.open("/changes/" + API{T: t, URL: r.URL, Token: "ann"}.Submit(app, "LEVEL=trace", `"reason":"why"`).ID)
		bob.press(action)
		bob.sees("the request of ann for good", "Awaiting approval")
		bob.goes("Yes, ")
		bob.sees(ending+" guarded", "What was asked")
	}
}

func TestAChangeIsMadeForLaterOrForAWhileWithItsOwnGate(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "A=0", "B=0")
	b := signedIn(r, "ann")
	review := func(name string) {
		b.open(target(r, app))
		b.fill(valueOf(name), "1")
		b.goes("Review changes")
		b.press("For later")
	}
	review("A")
	b.run(chromedp.Focus(chromedp.CSS("[name=at]")), chromedp.KeyEvent("1231"))
	b.press("For later") // which folds it away
	b.press("Apply")
	b.waitsFor(`document.activeElement.name == "at"`)
	b.run(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`void (document.querySelector("[name=at]").value = %q)`, time.Now().UTC().Add(5*time.Hour+time.Minute).Format("2006-01-02T15:04"))))
	b.goes("Apply")
	b.sees("Scheduled shop", "It waits until")

	review("B")
	b.fill("[name=for]", "soon")
	b.press("Health gate")
	b.fill("[name=timeout]", "77")
	b.fill("[name=labels]", "ticket=INC-7")
	b.goes("Apply")
	b.sees("Give a whole number")
	b.fill("[name=for]", "10")
	b.goes("Apply")
	b.sees("Succeeded shop", "It will be reverted at", "in 9 minutes", "77 s to become healthy", "ticket INC-7")
	changed := b.eval("location.pathname")
	b.goes("shop")
	b.sees("Under way or to come", "Runs at", "Expires at")
	b.open(changed)
	b.goes("Extend")
	b.sees("in 29 minutes")
	b.goes("Keep for good")
	b.sees("Kept by ann")
	b.lacks("will be reverted")
	r.WantEnv(app, "A=0 B=1")
}
