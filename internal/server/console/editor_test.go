package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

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
	b.goes("shop")
	b.sees("There when first seen")

	b.fill(valueOf("LEVEL"), "debug")
	b.tabTo("Remove OLD")
	b.run(chromedp.KeyEvent(" "))
	b.add("ADDED", "1")
	b.press("Paste a .env")
	b.fill("details textarea", "# two\rexport REGION='West Europe'")
	b.sees("4 edits staged")
	b.goes("Review changes")
	b.sees("Was info", "Becomes debug", "Becomes West Europe", "Will it last?")
	b.goes("Keep editing")
	b.sees("4 edits staged")
	b.goes("Review changes")
	b.sees("What would change")

	r.Azure.Hold(app, true)
	b.fill("[name=reason]", "Chasing a fault")
	b.goes("Apply")
	b.sees("Waiting for the platform to finish the write")
	r.Azure.Hold(app, false)
	b.sees("Read back; checking health", "Succeeded shop")
	r.WantEnv(app, "LEVEL=debug KEPT=\nline\r\ntwo  ADDED=1 REGION=West Europe")

	changed := b.eval("location.pathname")
	b.goes("Revert")
	b.sees("Review the revert", "Becomes info")
	b.goes("Apply")
	b.sees("Revert of", "Succeeded shop")
	r.WantEnv(app, "LEVEL=info OLD=1 KEPT=\nline\r\ntwo ")
	b.open(changed)
	b.sees("It has been reverted by chg_")
	b.lacks("Revert…")
	b.open("/targets/shop")
	b.sees("LEVEL ann,")
}

func TestTypingOutlivesBackForwardReloadAndASecondTab(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "A=0")
	b := signedIn(r, "ann")
	path := target(r, app)
	b.open(path)
	for i, name := range []string{"X", "Y", "Z"} {
		b.add(name, fmt.Sprint(i))
	}
	b.goes("Review changes")
	for _, move := range []string{"history.back()", "location.reload()"} {
		b.leaves(move)
		b.sees("3 edits staged")
	}
	b.leaves("history.forward()")
	b.sees("Z in app Becomes 2")
	b.goes("shop")
	b.sees("This is your draft, last saved at ", " and not applied", "3 edits staged")

	other := b.newTab()
	other.open(path)
	other.sees("3 edits staged")
	other.fill(valueOf("A"), "from the other tab")
	other.goes("Review changes")
	other.sees("Becomes from the other tab")
	b.goes("Review changes")
	b.lacks("from the other tab")
	b.goes("Apply")
	b.sees("Succeeded shop")
	r.WantEnv(app, "A=0 X=0 Y=1 Z=2")

	other.leaves("location.reload()")
	other.sees("Becomes from the other tab")
	other.goes("Keep editing")
	other.goes("Discard it")
	other.sees("Edit in place")

	b.leaves("history.back()")
	b.sees("This has been sent already")
	b.leaves("history.back()")
	b.sees("Edit in place")
}

func TestATabGoesOnSavingAfterAnotherTakesItsDraftAndSaysWhenItCannot(t *testing.T) {
	r := start(t, "")
	path := target(r, r.App("shop", "A=0"))
	b := signedIn(r, "ann")
	b.open(path)
	b.fill(valueOf("A"), "first")
	b.waitsFor(`!saving && location.search != ""`)
	taken := b.eval("location.search")
	other := b.newTab()
	other.open(path)
	other.fill(valueOf("A"), "other")
	other.waitsFor(`!saving && location.search != ""`)

	b.fill(valueOf("A"), "second")
	b.waitsFor(`!saving && location.search != "` + taken + `"`)
	for tab, want := range map[browser]string{b: "second", other: "other"} {
		tab.leaves("location.reload()")
		tab.want(`document.querySelector('`+valueOf("A")+`').value`, want)
	}
	r.Stop()
	b.fill(valueOf("A"), "third")
	b.sees("What you type is not being saved")
}

func TestAnErrorStandsAtItsFieldInTheFormsWords(t *testing.T) {
	r := start(t, "")
	app := r.AppWith("shop", `{"template":{"containers":[{"name":"app","probes":[{"type":"Liveness","httpGet":{"path":"/live","port":80}}]}]}}`)
	b := signedIn(r, "ann")
	b.open(target(r, app))
	wantAtField := func(field, text string) {
		t.Helper()
		b.goes("Review changes")
		b.sees(text)
		b.waitsFor(`document.activeElement.matches('` + field + `[aria-invalid]')`)
		b.want(`document.getElementById(document.activeElement.getAttribute("aria-describedby")).innerText.includes('`+text+`')`, "true")
	}
	b.press("Liveness probe")
	for _, test := range [][4]string{
		{"port", "99999", "from 1 to 65535", "80"},
		{"period", "500", "time between checks", "10"},
		{"period", "1.5", "takes a whole number", "10"},
		{"path", "live", "starts with a slash", "/alive"},
	} {
		field := "[data-probe=liveness] [data-part=" + test[0] + "]"
		b.fill(field, test[1])
		b.run(chromedp.Evaluate[chromedp.Void](`void (document.querySelector("[data-probe=liveness]").open = false)`))
		wantAtField(field, test[2])
		b.lacks("periodSeconds")
		b.fill(field, test[3])
	}
	b.add("BAD:NAME", "kept")
	wantAtField(".new input", "a name has only")
	b.sees("2 edits staged")
}

func TestAHiddenValueThatSomeoneElseTypedIsRefused(t *testing.T) {
	r := start(t, `  - {who: {token: dot}, role: editor, targets: ["**"]}`)
	path := target(r, r.App("shop"))
	const seal = `document.querySelector("[name^=sealed]").value`
	ann, dot := signedIn(r, "ann"), signedIn(r, "dot")
	for _, b := range []browser{ann, dot} {
		b.open(path)
		b.add("API_KEY", "key-7b2d8a")
		b.goes("Review changes")
		b.goes("Keep editing")
	}
	dot.eval(fmt.Sprintf("%s = %q", seal, ann.eval(seal)))
	dot.goes("Review changes")
	dot.sees("a hidden value that you did not type")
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
	b.fill(valueOf("DB_PASSWORD"), "typo-7b2d8a")
	b.add("PLAIN", "shown")
	b.add("API_KEY", "key-7b2d8a")
	b.add("OLD_TOKEN", "dropped-7b2d8a")
	b.goes("Review changes")
	b.goes("Keep editing")
	b.sees("4 edits staged", "Keep the hidden value that I typed")
	b.lacks("7b2d8a")
	b.fill(valueOf("DB_PASSWORD"), "new-7b2d8a")
	b.run(chromedp.Focus(chromedp.CSS(`.new:has([value=OLD_TOKEN]) [type=checkbox]`)), chromedp.KeyEvent(" "))
	b.goes("Review changes")
	b.goes("Keep editing")
	b.goes("Review changes")
	b.sees("Becomes masked", "sets an empty value for OLD_TOKEN")
	b.lacks("7b2d8a")
	b.goes("Apply")
	b.sees("Succeeded shop")
	for _, path := range []string{b.eval("location.pathname"), "/targets/shop", "/history", "/targets/shop/past"} {
		b.open(path)
		b.lacks("new-7b2d8a")
		b.lacks("old-4c1f9e")
	}
	r.WantEnv(app, "DB_PASSWORD=new-7b2d8a PLAIN=shown API_KEY=key-7b2d8a OLD_TOKEN=")

	b.open("/targets/shop")
	b.want(`document.querySelector('[aria-label="Kind of DB_PASSWORD"]').innerText.includes("Text")`, "false")
	b.press("Paste a .env")
	b.fill("details textarea", "DB_PASSWORD=")
	b.goes("Review changes")
	b.sees("sets an empty value for DB_PASSWORD")
	b.goes("shop")
	b.sees("Reveal (this is logged)")
	r.Stop()
	b.press("Reveal DB_PASSWORD")
	b.sees("nothing was revealed", "this page may be out of date")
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
	b.goes("Review changes")
	b.sees("every 30 s · 9 failures", "Becomes TCP :8080")
	b.goes("Apply")
	b.sees("Read back; checking health")
	want := `{"failureThreshold":9,"httpGet":{"httpHeaders":[{"name":"Authorization","value":"t0ken-9e3a"}],"path":"/live","port":80},"periodSeconds":30,"type":"Liveness"}`
	if got := string(r.Azure.Containers(app)[0].Probes[0]); got != want {
		t.Errorf("the probe is %s", got)
	}
}

func TestASecretIsRotatedTheAppRestartedAndItsVariablesExported(t *testing.T) {
	r := start(t, `  - {who: {token: dot}, role: editor, targets: ["**"], allow: [secrets]}`)
	app := r.App("shop", "API_KEY=marker-1", "NOTE=two\nlines\n")
	r.Apply(app, `{"op":"secret.set","name":"db","value":"marker-2"}`, `{"op":"env.set","name":"DB","secretRef":"db"}`)
	b := signedIn(r, "dot")
	b.open(target(r, app))
	b.sees(`Used by variable "DB" of container "app"`, "Live now: two")
	b.fill(valueOf("secret db"), "marker-3")
	b.goes("Review changes")
	b.leaves("history.back()")
	b.sees("1 edit staged")
	b.lacks("marker-")
	b.goes("Review changes")
	b.sees("secret db", "Becomes masked")
	b.lacks("marker-")
	b.goes("Apply")
	b.sees("Succeeded shop")
	b.lacks("marker-")
	if got := r.Azure.Running(app, "DB"); len(got) != 1 || got[0] != "marker-3" {
		t.Errorf("it runs with %v", got)
	}

	b.goes("shop")
	b.goes("Restart")
	b.sees("Review the restart")
	b.goes("Apply")
	b.sees("Restart Succeeded shop")
	b.goes("shop")
	status, file := session(r, "dot").get(b.eval(`document.querySelector("#editor .heading a").getAttribute("href")`))
	if status != http.StatusOK || !strings.Contains(file, "NOTE=") || !strings.Contains(file, "API_KEY") || strings.Contains(file, "marker-") {
		t.Errorf("the export is %d %s", status, file)
	}
}
