package console_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// proxyHost is a name that the browser finds on loopback, and that Amend takes for a real one.
const proxyHost = "amend.test"

func start(t *testing.T, moreRules string) *Rig {
	t.Helper()
	r := prepare(t, moreRules)
	r.Start()
	return r
}

// prepare returns a server on which ann edits, bob approves and vic looks, and whose apps crash on MODE=broken.
func prepare(t *testing.T, moreRules string, edits ...func(*settings.Settings)) *Rig {
	t.Helper()
	t.Parallel()
	path := filepath.Join(t.TempDir(), "access.yaml")
	rules := fmt.Sprintf(`tokens: [{name: ann, sha256: %q}, {name: bob, sha256: %q}, {name: vic, sha256: %q}, {name: dot, sha256: %q}]
policies: [{targets: ["**/guarded"], approvals: 1, requireReason: true}]
grants:
  - {who: {token: ann}, role: editor, targets: ["**"], allow: [reveal]}
  - {who: {token: bob}, role: approver, targets: ["**"]}
  - {who: {token: vic}, role: viewer, targets: ["**"]}
%s`, access.Hash("ann"), access.Hash("bob"), access.Hash("vic"), access.Hash("dot"), moreRules)
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	r := New(t, Options{Azure: armsim.Options{Unthrottled: true, Fate: func(_ string, containers []armsim.Container) armsim.Fate {
		return map[string]armsim.Fate{"broken": {Crash: "<b id=injected>it crashed</b>"}}[containers[0].Value("MODE")]
	}}})
	r.Settings.Config = path
	for _, edit := range edits {
		edit(&r.Settings)
	}
	return r
}

// A browser is one person's Chromium. Its methods fail the test on an error, as does any script error or breach of the content security policy.
type browser struct {
	t   *testing.T
	ctx context.Context
	url string
}

func newBrowser(t *testing.T, url string) browser {
	t.Helper()
	Slow(t)
	path, err := exec.LookPath("chromium-headless-shell") // the whole browser takes far more processor time
	if err != nil {
		t.Skip("chromium-headless-shell is not on PATH")
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox, chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(time.Minute), chromedp.WindowSize(1200, 900), chromedp.IgnoreCertErrors,
		chromedp.Flag("host-resolver-rules", "MAP "+proxyHost+" 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))...)
	t.Cleanup(stop)
	return browser{t: t, ctx: ctx, url: url}.newTab()
}

// newTab returns another tab of the same browser.
func (b browser) newTab() browser {
	t := b.t
	t.Helper()
	ctx, _ := chromedp.NewContext(b.ctx)
	t.Cleanup(func() { _ = chromedp.Cancel(ctx) })
	err := chromedp.Listen(ctx, func(event any) {
		switch event := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Error("a script failed: ", event.ExceptionDetails.Text, event.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			if event.Entry.Source == log.EntrySourceSecurity {
				t.Error(event.Entry.Text)
			}
		case *page.EventJavascriptDialogOpening:
			if event.Type != page.DialogTypeBeforeunload {
				t.Error("a dialog opened: ", event.Message)
			}
			go func() {
				_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true})
			}()
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return browser{t: t, ctx: ctx, url: b.url}
}

func signedIn(r *Rig, token string) browser {
	r.T.Helper()
	b := newBrowser(r.T.(*testing.T), r.URL)
	b.open("/")
	b.fill("[name=token]", token)
	b.goes("Sign in with a token")
	b.sees("Sign out")
	return b
}

func (b browser) run(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		b.t.Fatalf("%v, on a page that says:\n%s", err, b.eval("document.body.innerText"))
	}
}

// eval returns "" while a page is being replaced.
func (b browser) eval(script string) (result string) {
	ctx, cancel := context.WithTimeout(b.ctx, 10*time.Second)
	defer cancel()
	result, _ = chromedp.Run(ctx, chromedp.Evaluate[string]("String("+script+")"))
	return result
}

func (b browser) open(path string) {
	b.t.Helper()
	b.run(chromedp.Navigate(b.url + path))
}

// fill types into the first field that fits, in place of what it holds.
func (b browser) fill(selector, text string) {
	b.t.Helper()
	b.run(chromedp.Focus(chromedp.CSS(selector)), chromedp.Evaluate[chromedp.Void]("document.activeElement.select()"), chromedp.KeyEvent(text))
}

// press tabs to the button, link or summary with that text or label, and presses Enter, so every test is also one of the keyboard.
func (b browser) press(text string) {
	b.t.Helper()
	b.tabTo(text)
	b.run(chromedp.KeyEvent("\r"))
}

// goes presses something that leads to another page, and waits for that.
func (b browser) goes(text string) {
	b.t.Helper()
	b.tabTo(text)
	b.untilNextPage(chromedp.KeyEvent("\r"))
}

// leaves runs a script that does what one of the browser's own buttons would.
func (b browser) leaves(script string) {
	b.t.Helper()
	b.untilNextPage(chromedp.Evaluate[chromedp.Void]("void setTimeout(() => " + script + ")"))
}

func (b browser) untilNextPage(action chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	b.eval("window.old = true")
	b.run(action)
	b.waitsFor(`!window.old && document.readyState == "complete"`)
}

func (b browser) waitsFor(condition string) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); b.eval(condition) != "true"; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("it never held that %s, in:\n%s", condition, b.eval("document.body.innerText"))
		}
	}
}

func (b browser) tick(name string) {
	b.t.Helper()
	b.run(chromedp.Focus(chromedp.CSS("[name="+name+"]")), chromedp.KeyEvent(" "))
}

// add types a variable into the first empty row.
func (b browser) add(name, value string) {
	b.t.Helper()
	b.fill(".new:not(.staged) input", name+"\t"+value)
}

func (b browser) tabTo(text string) {
	b.t.Helper()
	const name = `(document.activeElement.matches("body, main") ? "" : document.activeElement.ariaLabel ?? document.activeElement.innerText)`
	for range 300 {
		if strings.HasPrefix(b.eval(name), text) {
			return
		}
		b.run(chromedp.KeyEvent("\t"))
	}
	b.t.Fatalf("the keyboard cannot reach %q in:\n%s", text, b.eval("document.body.innerText"))
}

// sees waits until the page has loaded and says each of the texts.
func (b browser) sees(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.waitsFor(fmt.Sprintf(`document.readyState == "complete" && document.body.innerText.replace(/\s+/g, " ").includes(%q)`, text))
	}
}

func (b browser) want(script, want string) {
	b.t.Helper()
	if got := b.eval(script); got != want {
		b.t.Errorf("%s is %q, want %q", script, got, want)
	}
}

func (b browser) lacks(text string) {
	b.t.Helper()
	if html := b.eval("document.documentElement.outerHTML"); html == "" || strings.Contains(html, text) {
		b.t.Errorf("%q is in the page", text)
	}
}

func valueOf(name string) string { return fmt.Sprintf(`[aria-label="Value of %s"]`, name) }

// target reads a target, so that it is known, and returns the path of its page.
func target(r *Rig, ref string) string {
	r.T.Helper()
	return "/targets/" + As[client.Target](r.Get("/v1/targets/"+url.PathEscape(ref))).ID
}
