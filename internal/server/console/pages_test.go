package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

func TestEditsAreStagedReviewedWatchedAndReverted(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "LEVEL=info", "OLD=1", "KEPT=\nline\r\ntwo ")
	target(r, app)
	target(r, r.App("other"))
	b := signedIn(r, "ann")
	b.fill("[name=q]", "groups/shop/providers/microsoft.app/containerapps/SH")
	Until(t, "the search", func() bool { return b.eval(`document.querySelectorAll("tbody tr").length`) == "1" })
	b.press("shop")
	b.sees("There when first seen")

	b.fill(valueOf("LEVEL"), "debug")
	b.tabTo("Remove OLD")
	b.run(chromedp.KeyEvent(" "))
	b.fill(".new .name", "ADDED")
	b.fill(".new textarea", "1")
	b.press("Paste a .env file")
	b.fill("details textarea", "# two\rexport REGION='West Europe'")
	b.sees("4 edits staged")
	b.press("Review changes")
	b.sees("Was info", "Becomes debug", "Becomes West Europe", "Will it last?")
	b.press("Keep editing")
	b.sees("4 edits staged")
	b.press("Review changes")
	b.sees("What would change")

	r.Azure.Hold(app, true)
	b.fill("[name=reason]", "Chasing a fault\r")
	b.sees("Waiting for the platform to finish the write")
	r.Azure.Hold(app, false)
	b.sees("Read back; checking health", "Succeeded shop")
	r.WantEnv(app, "LEVEL=debug KEPT=\nline\r\ntwo  ADDED=1 REGION=West Europe")

	b.press("Revert")
	b.sees("Revert a change", "Becomes info")
	b.press("Apply")
	b.sees("Reverts", "Succeeded shop")
	r.WantEnv(app, "LEVEL=info OLD=1 KEPT=\nline\r\ntwo ")
	b.open("/targets/shop")
	b.sees("LEVEL ann, just now")
}

func TestSecretsAreListedWithTheirUsersAndAuthors(t *testing.T) {
	r := start(t, "")
	app := r.App("shop")
	c := r.Apply(app, `{"op":"secret.set","name":"db","value":"marker-4e1a"}`, `{"op":"env.set","name":"DB","secretRef":"db"}`, `{"op":"restart"}`)
	b := signedIn(r, "ann")
	b.open(target(r, app))
	b.sees(`Used by variable "DB" of container "app". Set by admin, just now.`)
	b.open("/changes/" + c.ID)
	b.sees("secret db Becomes masked", "restart")
	b.want(`document.documentElement.innerHTML.includes("marker-4e1a")`, "false")
}

func TestABadChangeIsSeenToRollBackAndMarkupStaysText(t *testing.T) {
	const markup = `</textarea><img id=injected src=x onerror=alert(1)>"'`
	r := start(t, "")
	app := r.App("shop", "MODE=fine", "HTML="+markup)
	b := signedIn(r, "ann")
	b.open(target(r, app))
	b.want(`document.querySelector('`+valueOf("HTML")+`').value`, markup)
	b.fill(valueOf("MODE"), "broken")
	b.fill(valueOf("HTML"), markup+"2")
	b.press("Review changes")
	b.sees("Becomes " + markup + "2")
	b.fill("[name=reason]", markup+"\r")
	b.sees("Rolling back", "Rolled back shop", "<b id=injected>it crashed</b>", "What was tried and undone")
	r.WantEnv(app, "MODE=fine HTML="+markup)
	r.Azure.Edit(app, armsim.Edit{By: markup, Set: []armsim.EnvVar{{Name: "<i id=injected>", Value: markup}}})
	for _, path := range []string{b.eval("location.pathname"), "/targets/shop", "/history", "/history?q=%22%3E%3Cimg+id%3Dinjected%3E", "/", "/targets/%3Cimg%20id=injected%3E"} {
		b.open(path)
		b.want(`document.getElementById("injected")`, "null")
	}
}

func TestASecondPersonApprovesAndAnotherIsRejected(t *testing.T) {
	r := start(t, "")
	app := r.App("guarded", "LEVEL=info")
	ann, bob := signedIn(r, "ann"), signedIn(r, "bob")
	ann.open(target(r, app))
	ann.fill(valueOf("LEVEL"), "debug")
	ann.press("Review changes")
	ann.sees("would wait for approval")
	ann.press("Submit for approval")
	ann.sees("need a reason", "Becomes debug")
	ann.fill("[name=reason]", "More detail\r")
	ann.sees("Awaiting approval")
	ann.lacks(`value="approve"`)

	bob.press("Approvals")
	bob.sees("Waiting for your approval")
	bob.press("More detail")
	bob.sees("Was info")
	bob.fill("[name=reason]", "Go ahead\r") // Enter in the note decides nothing
	bob.want(`document.getElementById("state").innerText`, "Awaiting approval")
	bob.press("Approve")
	ann.sees("Approved by bob", "Go ahead", "Succeeded guarded")
	r.WantEnv(app, "LEVEL=debug")

	for person, action := range map[browser]string{bob: "Reject", ann: "Cancel"} {
		person.open("/changes/" + API{T: t, URL: r.URL, Token: "ann"}.Submit(app, "LEVEL=trace", `"reason":"why"`).ID)
		person.press(action)
		person.sees(map[string]string{"Reject": "Rejected by bob", "Cancel": "Cancelled by ann"}[action])
	}
	bob.open("/approvals")
	bob.sees("Nothing is waiting for you")
}

func TestAStalePageOrABadFieldKeepsWhatWasTyped(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "A=1", "B=1", "GONE=1")
	b := signedIn(r, "ann")
	b.open(target(r, app))
	b.fill(valueOf("A"), "mine")
	b.fill(valueOf("GONE"), "also mine")
	b.fill(".new .name", "BAD:NAME")
	b.press("Review changes")
	b.sees("BAD:NAME: on Container Apps a name has only", "3 edits staged")
	b.fill(".new .name", "GOOD")
	b.press("Review changes")
	b.sees("What would change")

	r.Apply(app, "B=theirs", "GONE")
	b.fill("[name=reason]", "My reason\r")
	b.sees("while you were editing", "What changed meanwhile", "Becomes theirs", "3 edits staged")
	b.press("Review changes")
	b.sees("What would change")
	b.press("Apply")
	b.sees("My reason Succeeded shop")
	r.WantEnv(app, "A=mine B=theirs GOOD= GONE=also mine")
}

func TestAMaskedValueIsNotInAPageUntilItIsRevealed(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "DB_PASSWORD=old-4c1f9e")
	b := signedIn(r, "ann")
	b.open(target(r, app))
	b.lacks("old-4c1f9e")
	b.press("Reveal DB_PASSWORD")
	b.sees("old-4c1f9e")
	if events := r.Events(); events[len(events)-1].Type != "value.revealed" || events[len(events)-1].Actor.Name != "ann" {
		t.Errorf("the last event is %+v", events[len(events)-1])
	}
	b.fill(valueOf("DB_PASSWORD"), "new-7b2d8a")
	b.press("Review changes")
	b.sees("Becomes masked")
	b.lacks("new-7b2d8a")
	b.press("Apply")
	b.sees("Succeeded shop")
	for _, path := range []string{b.eval("location.pathname"), "/targets/shop", "/history", "/targets/shop/past?at=2100-01-01"} {
		b.open(path)
		b.lacks("new-7b2d8a")
		b.lacks("old-4c1f9e")
	}
	r.WantEnv(app, "DB_PASSWORD=new-7b2d8a")
}

func TestTheProbeFormSaysWhatItsNumbersMeanAndChangesOnlyThem(t *testing.T) {
	r := start(t, "")
	app := r.AppWith("shop", `{"template":{"containers":[{"name":"app","probes":[
		{"type":"Liveness","httpGet":{"path":"/live","port":80,"httpHeaders":[{"name":"Authorization","value":"t0ken-9e3a"}]}}]}]}}`)
	b := signedIn(r, "ann")
	b.open(target(r, app))
	b.lacks("t0ken-9e3a")
	b.press("Liveness probe")
	b.fill("[data-probe=liveness] [data-part=period]", "30")
	b.fill("[data-probe=liveness] [data-part=failures]", "9")
	b.sees("restarts after about 270 s of failures")
	b.press("Readiness probe")
	b.run(chromedp.Focus(chromedp.CSS("[data-probe=readiness] select")), chromedp.KeyEvent("T"))
	b.fill("[data-probe=readiness] [data-part=port]", "8080")
	b.press("Review changes")
	b.sees("every 30 s · 9 failures", "Becomes TCP :8080")
	b.press("Apply")
	b.sees("the soak")
	want := `{"failureThreshold":9,"httpGet":{"httpHeaders":[{"name":"Authorization","value":"t0ken-9e3a"}],"path":"/live","port":80},"periodSeconds":30,"type":"Liveness"}`
	if got := string(r.Azure.Containers(app)[0].Probes[0]); got != want {
		t.Errorf("the probe is %s", got)
	}
}

func TestThePastIsShownComparedAndRestored(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "A=then")
	path := target(r, app)
	then := time.Now().UTC().Format(time.RFC3339Nano)
	r.Apply(app, "A=now")
	b := signedIn(r, "ann")
	b.open(path + "/past?at=" + then)
	b.sees("as it was at", "Was then Becomes now")
	b.press("Restore to then")
	b.sees("Restore to 2", "Was now Becomes then")
	r.Apply(app, "HOTFIX=1")
	b.press("Apply")
	b.sees("changed since you reviewed", "HOTFIX")
	r.WantEnv(app, "A=now HOTFIX=1")
	b.press("Apply")
	b.sees("Succeeded shop")
	r.WantEnv(app, "A=then")

	r.Azure.Remove(app)
	b.open(path)
	b.sees("cannot be read now", "A then")
}

func TestHistoryPagesThroughChangesAndOutsideEditsUnderItsFilters(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "A=0")
	r.Azure.Edit(app, armsim.Edit{})
	for i := range 60 { // more than a page of each
		target(r, app)
		r.Azure.Edit(app, armsim.Edit{By: "script", Set: []armsim.EnvVar{{Name: "A", Value: fmt.Sprint(i + 1)}}})
	}
	target(r, app)
	var last Change
	for i := range 60 {
		last = r.Submit(app, fmt.Sprint("B=", i), fmt.Sprintf(`"reason":"step %d"`, i))
	}
	last.Ends(client.StateSucceeded, "")
	b := signedIn(r, "vic")
	b.open("/history")
	b.sees("Succeeded 60")
	var rows []string
	for next := "/history"; next != "undefined"; next = b.eval(`document.querySelector("[rel=next]")?.getAttribute("href")`) {
		b.open(next)
		rows = append(rows, strings.Split(b.eval(`[...document.querySelectorAll("tbody .badge")].map(e => e.innerText)`), ",")...)
	}
	if got := strings.Join(rows, ","); got+"," != strings.Repeat("Succeeded,", 60)+strings.Repeat("Outside edit,", 60) {
		t.Errorf("the pages hold %s", got)
	}
	b.fill("[name=q]", "step 7\r")
	b.sees("Succeeded 1 ")
	b.want(`document.querySelectorAll("tbody tr").length + location.search.slice(0, 9)`, "1?q=step+7")
	status, csv := session(r, "vic").get(b.eval(`document.querySelector("a.button").getAttribute("href")`))
	if status != http.StatusOK || strings.Count(csv, "\n") != 2 || !strings.Contains(csv, "step 7") {
		t.Errorf("the export is %d %s", status, csv)
	}
}

func TestARolloutIsApprovedFollowedAndReverted(t *testing.T) {
	r := start(t, "")
	first, second := r.App("guarded"), r.App("shop")
	r.Azure.Hold(second, true)
	As[client.Rollout](API{T: t, URL: r.URL, Token: "ann"}.Post("/v1/rollouts", `{"selector":{"pattern":"**"},"reason":"Everywhere","operations":[{"op":"env.set","name":"A","value":"1"}]}`))
	b := signedIn(r, "bob")
	b.open("/approvals")
	b.press("Everywhere")
	b.sees("2 untouched")
	b.press("The diff for each target")
	b.sees("wave 2 A in app Becomes 1")
	b.press("Back to the rollout")
	b.sees("2 untouched")
	b.press("Approve")
	b.sees("1 of 2 succeeded · 0 failed · 1 under way")
	r.Azure.Hold(second, false)
	b.sees("Succeeded 2 of 2")
	b.press("Revert")
	b.sees("Revert 2 targets")
	b.fill("[name=reason]", "Not yet\r")
	b.sees("Awaiting approval")
	r.WantEnv(first, "A=1")
}

func TestNoPageIsWiderThanAPhoneOrHasAControlWithoutAName(t *testing.T) {
	r := start(t, "")
	long := strings.Repeat("long", 60)
	app := r.App("shop", long+"="+long)
	c := r.Apply(app, long+"=2"+long, `"reason":"`+long+`"`)
	rollout := As[client.Rollout](r.Post("/v1/rollouts", `{"targets":["shop"],"operations":[{"op":"env.set","name":"A","value":"`+long+`"}]}`, "Prefer: wait=60"))
	b := signedIn(r, "ann")
	b.run(chromedp.EmulateViewport(360, 700))
	for _, path := range []string{"/", "/targets/shop", "/targets/shop/past?at=2100-01-01", "/changes/" + c.ID, "/history", "/approvals", "/rollouts", "/rollouts/" + rollout.ID, "/signin"} {
		b.open(path)
		b.want(`location.pathname + " " + document.documentElement.scrollWidth`, strings.Split(path, "?")[0]+" 360")
		b.want(`[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].filter(e => !e.ariaLabel && !e.labels.length).map(e => e.name)`, "")
	}
}

func TestASiteShowsWhatIsStickyAndWhatItsCheckRead(t *testing.T) {
	r := start(t, `  - {who: {token: dot}, role: editor, targets: ["**"], kinds: [site]}
checks: [{name: answers, targets: ["**"], http: {url: "https://{{ host }}/"}, interval: 100ms}]`)
	site := r.Site("shop", `"stickySettings":["ENV"]`, "ENV=prod")
	r.Site("shop/slots/staging", "")
	b := signedIn(r, "dot")
	b.open(target(r, site))
	b.sees("App Service site", "Sticky")
	b.lacks("Liveness probe")
	b.press("Readiness probe")
	b.run(chromedp.Focus(chromedp.CSS("[data-probe=readiness] select")), chromedp.KeyEvent("H"))
	b.fill("[data-probe=readiness] [data-part=path]", "/healthz")
	b.sees("the site's health check")
	b.press("Review changes")
	b.sees("HTTP GET /healthz", "swap with staging", "answers passes when")
	b.press("Apply")
	b.sees("Check answers: passed, before the write", "it answered 200", "Succeeded")
	if got := string(r.Azure.Containers(site)[0].Probes[0]); got != `"/healthz"` {
		t.Errorf("the path is %s", got)
	}
}
