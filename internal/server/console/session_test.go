package console_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/amend/amend/client"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

// A person sends what a browser would not.
type person struct {
	t      testing.TB
	url    string
	cookie *http.Cookie
}

func (p person) do(method, path string, form url.Values, headers ...string) (*http.Response, string) {
	p.t.Helper()
	req, _ := http.NewRequestWithContext(p.t.Context(), method, p.url+path, strings.NewReader(form.Encode()))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	if p.cookie != nil {
		req.AddCookie(p.cookie)
	}
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil {
		p.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return resp, string(body)
}

func (p person) get(path string) (int, string) {
	resp, body := p.do(http.MethodGet, path, nil)
	return resp.StatusCode, body
}

func hiddenField(page, name string) string {
	return regexp.MustCompile(`name="` + name + `" value="([^"]*)"`).FindStringSubmatch(page)[1]
}

// signed adds the session's token to a form.
func (p person) signed(form string) url.Values {
	values, _ := url.ParseQuery(form)
	_, page := p.get("/approvals")
	values.Set("form-token", hiddenField(page, "form-token"))
	return values
}

func (p person) post(path, form string, headers ...string) (int, string) {
	resp, body := p.do(http.MethodPost, path, p.signed(form), headers...)
	return resp.StatusCode, body
}

// propose sends a form that asks for a change, and returns the path of its review.
func (p person) propose(form string) string {
	resp, _ := p.do(http.MethodPost, "/review", p.signed(form))
	return resp.Header.Get("Location")
}

// apply agrees to what a review shows, and returns where that leads.
func (p person) apply(review, options string) string {
	_, page := p.get(review)
	resp, _ := p.do(http.MethodPost, review, p.signed("do=apply&"+options+"&digest="+hiddenField(page, "digest")))
	return resp.Header.Get("Location")
}

func session(r *Rig, token string) person {
	p := person{t: r.T, url: r.URL}
	resp, _ := p.do(http.MethodPost, "/signin", url.Values{"token": {token}})
	p.cookie = resp.Cookies()[0]
	return p
}

func TestAViewerCanChangeNothing(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "A=0", "API_KEY=k3y-5d1c")
	done, waiting := r.Apply(app, "A=1"), r.Submit(r.App("guarded"), "A=1", `"reason":"why"`)
	rollout := As[client.Rollout](r.Post("/v1/rollouts", `{"targets":["guarded"],"reason":"why","operations":[{"op":"env.remove","name":"A"}]}`))
	b := signedIn(r, "vic")
	for _, path := range []string{"/targets/shop", "/changes/" + done.ID, "/changes/" + waiting.ID, "/rollouts/" + rollout.ID, "/targets/shop/past?at=" + url.QueryEscape(done.CreatedAt.Format("2006-01-02T15:04:05.999Z"))} {
		b.open(path)
		b.want(`document.querySelectorAll("main form[method=post] :is(button:not([hidden]), textarea, select, input:not([type=hidden]))").length`, "0")
	}
	vic := session(r, "vic")
	for _, form := range []string{"ask=edit&env|value|app|A=2", "ask=restart", "ask=revert&change=" + done.ID, "ask=reapply&change=" + done.ID, "ask=rollout&restart=on", "ask=revert-rollout&rollout=" + rollout.ID} {
		review := vic.propose("target=shop&" + form)
		if status, _ := vic.get(review); status != http.StatusForbidden || vic.apply(review, "") != review {
			t.Errorf("%s gave %d", form, status)
		}
	}
	if status, _ := vic.get(session(r, "ann").propose("ask=restart&target=shop")); status != http.StatusNotFound {
		t.Errorf("another's draft gave %d", status)
	}
	forms := [][2]string{{"/targets/shop/reveal", "key=env|app|API_KEY"}, {"/targets/shop", "do=pause"}, {"/doctor", "do=pause"}}
	for _, action := range []string{"approve", "reject", "cancel"} {
		forms = append(forms, [2]string{"/changes/" + waiting.ID, "do=" + action}, [2]string{"/rollouts/" + rollout.ID, "do=" + action})
	}
	for _, form := range forms {
		if status, body := vic.post(form[0], form[1]); status != http.StatusForbidden || strings.Contains(body, "k3y-5d1c") {
			t.Errorf("%v gave %d", form, status)
		}
	}
	if changes := As[client.ChangeList](r.Get("/v1/changes")).Items; len(changes) != 2 || changes[0].State != client.StateAwaitingApproval {
		t.Errorf("the changes are %+v", changes)
	}
}

func TestAFormFromAnotherSiteOrSessionDoesNothing(t *testing.T) {
	r := start(t, "")
	app := r.App("shop")
	ann := session(r, "ann")
	review := ann.propose("ask=revert&target=shop&change=" + r.Apply(app, "A=1").ID)
	_, page := ann.get(review)
	form := "do=apply&reason=mine&digest=" + hiddenField(page, "digest")
	for _, header := range []string{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-site", "Origin: https://elsewhere.example"} {
		if status, _ := ann.post(review, form, header); status != http.StatusForbidden {
			t.Errorf("%s gave %d", header, status)
		}
	}
	values, _ := url.ParseQuery(form)
	if resp, body := ann.do(http.MethodPost, review, values); resp.StatusCode != http.StatusForbidden || strings.Contains(body, `value="apply"`) || hiddenField(body, "reason") != "mine" {
		t.Errorf("without the token it gave %s", resp.Status)
	}
	if resp, _ := ann.do(http.MethodPost, "/v1/pause", nil); resp.StatusCode != http.StatusUnauthorized {
		t.Errorf("the API took the cookie: %s", resp.Status)
	}
	if len(As[client.ChangeList](r.Get("/v1/changes")).Items) != 1 {
		t.Error("a change was made")
	}
	if status, _ := ann.post(review, form, "Sec-Fetch-Site: same-origin"); status != http.StatusSeeOther || len(As[client.ChangeList](r.Get("/v1/changes")).Items) != 2 {
		t.Errorf("its own form gave %d", status)
	}
}

func TestASessionWorksOnEveryReplicaUntilItEnds(t *testing.T) {
	r := start(t, "")
	second := Start(t, Options{Settings: func(s *settings.Settings) { *s = r.Settings }})
	wantStatus := func(p person, want int) {
		t.Helper()
		if p.url = second.URL; want == http.StatusSeeOther {
			Until(t, "the session to end", func() bool { status, _ := p.get("/"); return status == want })
		} else if status, _ := p.get("/"); status != want {
			t.Errorf("got %d", status)
		}
	}
	ann, bob, vic := session(r, "ann"), session(r, "bob"), session(r, "vic")
	if c := ann.cookie; !c.HttpOnly || c.SameSite != http.SameSiteLaxMode || c.Secure || c.MaxAge != 8*3600 || strings.Contains(pgtest.Dump(t, r.Settings.DatabaseURL), c.Value) {
		t.Errorf("the cookie is %+v, or is stored", c)
	}
	wantStatus(ann, http.StatusOK)
	ann.post("/signout", "")
	wantStatus(ann, http.StatusSeeOther)

	rules, _ := os.ReadFile(r.Settings.Config)
	if err := os.WriteFile(r.Settings.Config, regexp.MustCompile(`bob, sha256: "\w{4}`).ReplaceAll(rules, []byte(`bob, sha256: "0000`)), 0o600); err != nil {
		t.Fatal(err)
	}
	wantStatus(bob, http.StatusSeeOther)
	wantStatus(vic, http.StatusOK)
	if _, err := pgtest.Connect(t, r.Settings.DatabaseURL).Exec(t.Context(), "UPDATE sessions SET expires_at = now()"); err != nil {
		t.Fatal(err)
	}
	wantStatus(vic, http.StatusSeeOther)

	stranger := person{t: t, url: r.URL}
	for next, want := range map[string]string{"/history?q=a": "/history?q=a", "//elsewhere.example": "/", `/\elsewhere.example`: "/", "https://elsewhere.example": "/"} {
		resp, _ := stranger.do(http.MethodPost, "/signin", url.Values{"token": {"ann"}, "next": {next}}, "X-Forwarded-Host: amend.example")
		if c := resp.Cookies()[0]; resp.Header.Get("Location") != want || !c.Secure || !strings.HasPrefix(c.Name, "__Host-") {
			t.Errorf("%s led to %s, with %+v", next, resp.Header.Get("Location"), c)
		}
	}
	resp, _ := stranger.do(http.MethodGet, "/signin?token=ann", nil)
	if policy := resp.Header.Get("Content-Security-Policy"); len(resp.Cookies()) > 0 || !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("a link signed in outside the sandbox, or the policy is %q", policy)
	}
}

func TestSigningInThroughAnIssuerBehindAnHTTPSProxyUsesPKCEAndComesBack(t *testing.T) {
	issuer, err := mockoidc.Run()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = issuer.Shutdown() })
	_ = os.Setenv("STAFF_SECRET", issuer.ClientSecret) // no other test reads it
	r := start(t, fmt.Sprintf(`  - {who: {issuer: staff, claims: {groups: on-call}}, role: editor, targets: ["**"]}
issuers: [{name: staff, url: %q, audience: %q, signIn: {secretEnv: STAFF_SECRET, scopes: [groups]}}]`, issuer.Issuer(), issuer.ClientID))
	stranger := person{t: t, url: r.URL}
	begun, _ := stranger.do(http.MethodGet, "/signin/with/staff", nil)
	if address := begun.Header.Get("Location"); !strings.Contains(address, "code_challenge_method=S256") || !strings.Contains(address, "nonce=") {
		t.Errorf("it goes to %s", address)
	}
	stranger.cookie = begun.Cookies()[0]
	if status, _ := stranger.get("/signin/callback?code=x&state=another"); status != http.StatusUnauthorized {
		t.Errorf("another's state gave %d", status)
	}

	issuer.QueueUser(&mockoidc.MockUser{Subject: "1", PreferredUsername: "outsider", Groups: []string{"sales"}})
	issuer.QueueUser(&mockoidc.MockUser{Subject: "2", PreferredUsername: "responder", Groups: []string{"on-call"}})
	behind, _ := url.Parse(r.URL)
	proxy := httptest.NewTLSServer(&httputil.ReverseProxy{Rewrite: func(req *httputil.ProxyRequest) { req.SetURL(behind); req.SetXForwarded() }})
	t.Cleanup(proxy.Close)
	b := newBrowser(t, strings.Replace(proxy.URL, "127.0.0.1", proxyHost, 1))
	b.open("/history")
	b.press("Continue with staff")
	b.sees("no grant applies to oidc:staff:1")
	b.open("/history")
	b.press("Continue with staff")
	b.sees("responder", "No changes yet")
	b.open(target(r, r.App("shop", "A=0")))
	b.fill(valueOf("A"), "1")
	b.goes("Review changes")
	b.goes("Apply")
	b.sees("Succeeded shop · responder")
	b.want("location.origin", b.url)
}

func TestEditsToDifferentVariablesDoNotCollideWhileTheyWait(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "A=0", "API_KEY=0")
	path, bob := target(r, app), session(r, "bob")
	As[client.Status](r.Post("/v1/pause", ""))
	if _, page := bob.get(path); !strings.Contains(page, "writing is paused") {
		t.Error(page)
	}
	for _, edit := range []string{"A=1", "API_KEY=1", "A=2"} {
		review := bob.propose("ask=edit&target=shop&env|value|app|" + edit)
		_, page := bob.get(review)
		for range 2 {
			bob.post(review, "do=apply&digest="+hiddenField(page, "digest"))
		}
	}
	As[client.Status](r.Post("/v1/resume", ""))
	changes := As[client.ChangeList](r.Get("/v1/changes")).Items
	r.Change(r.Get("/v1/changes/"+changes[0].ID)).Ends(client.StateConflict, "expect_failed")
	if r.WantEnv(app, "A=1 API_KEY=1"); len(changes) != 3 {
		t.Errorf("forms that were sent twice made %d changes of 3", len(changes))
	}
}

func TestTheOverrideIsReviewedBeforeItWrites(t *testing.T) {
	r := start(t, "")
	app := r.App("guarded", "A=0")
	target(r, app)
	admin := session(r, Token)
	review := admin.propose("ask=edit&target=guarded&env|value|app|A=1")
	if next := admin.apply(review, "override=on&reason=fire"); next != review {
		t.Fatalf("what was shown as a request for approval led to %s", next)
	}
	admin.apply(review, "override=on&reason=fire")
	Until(t, "the write", func() bool { return r.Env(app) == "A=1" })
}
