package console_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
)

func TestABadChangeIsSeenToRollBackAndMarkupStaysText(t *testing.T) {
	const markup = `</textarea><img id=injected src=x onerror=alert(1)>"'`
	r := start(t, "")
	app := r.App("shop", "MODE=fine", "HTML="+markup)
	b := signedIn(r, "ann")
	b.open(target(r, app))
	b.want(`document.querySelector('`+valueOf("HTML")+`').value`, markup)
	b.fill(valueOf("MODE"), "broken")
	b.fill(valueOf("HTML"), markup+"2")
	b.goes("Review changes")
	b.sees("Becomes " + markup + "2")
	b.fill("[name=reason]", markup)
	b.goes("Apply")
	b.sees("Rolling back", "Rolled back shop", "What went wrong", "<b id=injected>it crashed</b>", "What is live now Healthy", "MODE fine", "What was tried and undone")
	r.WantEnv(app, "MODE=fine HTML="+markup)
	r.Azure.Edit(app, armsim.Edit{By: markup, Set: []armsim.EnvVar{{Name: "<i id=injected>", Value: markup}}})
	for _, path := range []string{b.eval("location.pathname"), "/targets/shop", "/history", outsideEdit(b, target(r, app)), "/variables?value=injected", "/history?q=%22%3E%3Cimg+id%3Dinjected%3E", "/", "/targets/%3Cimg%20id=injected%3E"} {
		b.open(path)
		b.want(`document.getElementById("injected")`, "null")
	}
}

func TestATargetsPageFollowsWhatHappensAndUndoesItUrgently(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "A=0")
	b := signedIn(r, Token)
	b.open(target(r, app))
	b.sees("Healthy", "Nothing has happened to it yet")
	r.Azure.Edit(app, armsim.Edit{By: "script", Set: []armsim.EnvVar{{Name: "B", Value: "outside"}}})
	b.sees("Outside edit to B")
	r.Azure.Hold(app, true)
	r.Submit(app, "A=1")
	b.sees("Under way or to come", "Change to A", "Stop and undo A")
	r.Azure.Hold(app, false)
	b.sees("Undo A", "Succeeded")
	b.waitsFor(`document.querySelector('` + valueOf("A") + `').value == "1"`)

	b.goes("Undo A")
	b.tick("urgent")
	b.fill("[name=reason]", "Orders are failing")
	b.goes("Apply")
	b.sees("Revert of A Succeeded shop", "Sent as Urgent")
	r.WantEnv(app, "A=0 B=outside")

	b.goes("shop")
	r.Azure.Remove(app)
	b.sees("cannot be read now", "as last seen", "B outside")
}

func TestARollbackThatFailsSaysThatTheEditIsStillLive(t *testing.T) {
	r := prepare(t, "", func(s *settings.Settings) { s.RollbackGrace = time.Second })
	r.Start()
	app := r.App("shop", "MODE=fine")
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if req.Method == http.MethodPatch && len(r.Writes(app)) > 0 {
			return &armsim.Fault{Status: http.StatusConflict}
		}
		return nil
	})
	b := signedIn(r, "ann")
	b.open("/changes/" + r.Submit(app, "MODE=broken", `"healthGate":{"timeoutSeconds":1}`).ID)
	b.sees("Failed shop", "The rollback did not finish", "What is live now Unhealthy", "Amend left the edit in place", "MODE broken")
	r.Azure.Intercept(nil)
	b.goes("Revert")
	b.goes("Apply")
	b.sees("Succeeded shop")
	r.WantEnv(app, "MODE=fine")
}

func TestAPlatformThatRefusesIsQuotedAndTheDoctorFillsAnEmptyPage(t *testing.T) {
	r := prepare(t, "")
	app := r.App("shop", "A=0")
	refuse := func(method string) {
		r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
			if req.Method == method {
				return &armsim.Fault{Status: http.StatusForbidden, Code: "AuthorizationFailed", Message: "The client has no role here"}
			}
			return nil
		})
	}
	refuse(http.MethodGet)
	r.Start()
	b := signedIn(r, Token)
	b.sees("Amend has found no workload", "Fault", "To mend it")

	refuse(http.MethodPatch)
	b.open(target(r, app))
	b.fill(valueOf("A"), "1")
	b.goes("Review changes")
	b.goes("Apply")
	b.sees("Failed shop", "The client has no role here")
	r.Azure.Intercept(nil)
	b.goes("Apply again")
	b.goes("Apply")
	b.sees("Succeeded shop")
	b.goes("Doctor")
	b.sees("Amend is ready")
}

func TestNoPageIsWiderThanAPhoneOrHasAControlWithoutAName(t *testing.T) {
	r := prepare(t, "")
	long := strings.Repeat("long", 60)
	app := appIn(r, "prod", "shop", long+"="+long)
	appIn(r, "staging", "shop-staging", long+"=1")
	r.Start()
	c := r.Apply(app, long+"=2"+long, `"reason":"`+long+`"`)
	r.Azure.Edit(app, armsim.Edit{By: long, Set: []armsim.EnvVar{{Name: "B", Value: long}}})
	rollout := As[client.Rollout](r.Post("/v1/rollouts", `{"targets":["shop"],"operations":[{"op":"env.set","name":"A","value":"`+long+`"}]}`, "Prefer: wait=60"))
	b := signedIn(r, "ann")
	b.run(chromedp.EmulateViewport(360, 700))
	for _, path := range []string{"/", "/targets/shop", "/targets/shop/past", "/changes/" + c.ID, outsideEdit(b, target(r, app)), "/history", "/approvals", "/rollouts", "/rollouts/new", "/rollouts/" + rollout.ID,
		"/variables?name=*long", "/environments", "/doctor", session(r, "ann").propose("ask=revert&target=shop&change=" + c.ID), "/nope", "/signin", "/docs/"} {
		b.open(path)
		b.want(`location.pathname + " " + document.documentElement.scrollWidth + " " + document.contentType`, strings.Split(path, "?")[0]+" 360 text/html")
		b.want(`[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].filter(e => !e.ariaLabel && !e.labels.length).map(e => e.name)`, "")
	}
}

// outsideEdit returns the path of the one that a target's page links to.
func outsideEdit(b browser, target string) string {
	const link = `document.querySelector("a[href^='/edits/']")`
	b.open(target)
	b.waitsFor(link + " != null")
	return b.eval(link + ".pathname")
}
