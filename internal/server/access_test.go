package server_test

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
)

// accessFile starts with a token for each name that the tests use, which is also its own text.
func accessFile(rest string) []byte {
	text := []byte("tokens:\n")
	for _, name := range []string{"ann", "bob", "cat", "nobody"} {
		text = fmt.Appendf(text, "  - {name: %s, sha256: %q}\n", name, access.Hash(name))
	}
	return append(text, rest...)
}

func startWithAccess(t *testing.T, rest string) *Rig {
	t.Helper()
	t.Parallel()
	r := newWithAccess(t, armsim.Options{Fate: byFate}, rest)
	r.Start()
	return r
}

func writeAccessFile(t *testing.T, rest string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "access.yaml")
	if err := os.WriteFile(path, accessFile(rest), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func newWithAccess(t *testing.T, azure armsim.Options, rest string) *Rig {
	t.Helper()
	return New(t, Options{Azure: azure, Settings: func(s *settings.Settings) { s.Config = writeAccessFile(t, rest) }})
}

func as(r *Rig, token string) API { return API{T: r.T, URL: r.URL, Token: token} }

func count(r *Rig, eventType string) int {
	return len(slices.DeleteFunc(eventTypes(r), func(name string) bool { return name != eventType }))
}

// reload rewrites the access file, and waits for the event that it leads to.
func reload(r *Rig, rest, eventType string) {
	before := count(r, eventType)
	if err := os.WriteFile(r.Settings.Config, accessFile(rest), 0o600); err != nil {
		r.T.Fatal(err)
	}
	Until(r.T, eventType, func() bool { return count(r, eventType) > before })
}

func TestNoRouteServesACallerWhoseGrantIsElsewhere(t *testing.T) {
	r := startWithAccess(t, `grants: [{who: {token: ann}, role: admin, targets: ["k8s://dev/**"]}, {who: {token: bob}, role: viewer, targets: ["**"]}]`)
	app := r.App("private-app", "A=0")
	c := r.Apply(app, "A=1")
	past := `{"at":"` + now() + `"}`
	r.Apply(app, "B=1")
	fleet := fmt.Sprintf(`{"targets":[%q],"operations":[{"op":"env.set","name":"B","value":"1"}]}`, app)
	rollout := As[client.Rollout](r.Post("/v1/rollouts", fleet, "Prefer: wait=60"))
	bodies := map[string]string{"submitRollout": fleet, "planRollout": fleet, "submitChange": Body(app, "A=2"), "planChange": Body(app, "A=2"), "importEnv": "A=2", "revealValue": `{"name":"A"}`,
		"eraseValues": `{"name":"A"}`, "restoreTarget": past, "planRestore": past, "declareTerraform": `{"resources":[]}`,
		"extendChange": `{"expiresAfterSeconds":1}`, "extendRollout": `{"expiresAfterSeconds":1}`, "promoteTarget": `{"from":"other"}`, "planPromotion": `{"from":"other"}`,
		"tryTarget": `{"confirm":"a"}`}
	for path, item := range Spec().Paths.Map() {
		for method, op := range item.Operations() {
			if op.Security != nil {
				continue
			}
			id := map[bool]string{true: c.ID, false: c.Target.ID}[strings.HasPrefix(path, "/v1/changes")]
			if strings.HasPrefix(path, "/v1/rollouts") {
				id = rollout.ID
			}
			call := func(token string) Reply {
				return as(r, token).Do(method, strings.NewReplacer("{id}", id, "{action}", "cancel", "/proof", "/proof?size=1&from=1", "/comparison", "/comparison?env=**&env=*").Replace(path), bodies[op.OperationID])
			}
			if path != "/v1/whoami" {
				call("nobody").WantProblem(403)
			}
			reply := call("ann")
			listsNothing := reply.Status == 200 && method == http.MethodGet && !strings.Contains(path, "{id}")
			listsNothing = listsNothing || op.OperationID == "declareTerraform"
			if strings.Contains(reply.Body, "private-app") || !listsNothing && reply.Status != 403 && reply.Status != 404 {
				t.Errorf("%s %s gave a stranger %d %s", method, path, reply.Status, reply.Body)
			}
			if reply := call("bob"); (reply.Status == 403) != (method != http.MethodGet || op.OperationID == "listLeaves") {
				t.Errorf("%s %s gave a viewer %d %s", method, path, reply.Status, reply.Body)
			}
		}
	}
	as(r, "ann").Post("/v1/changes", Body("private-app", "A=2")).WantProblem(422, "no known target")
	if r.WantEnv(app, "A=1 B=1"); count(r, "request.refused") < 30 {
		t.Error("refusals are not logged")
	}
}

func TestAGrantCanBeNarrowedToNamesAndWithholdPowers(t *testing.T) {
	r := startWithAccess(t, `grants:
  - {who: {token: ann}, role: editor, targets: ["/SUBSCRIPTIONS/*/resourcegroups/sh*/**"], names: ["FEATURE_*"], withhold: [references, expansion]}`)
	app, ann := r.App("shop", "OTHER=1"), as(r, "ann")
	c := ann.Change(ann.Post("/v1/changes", Body(app, "FEATURE_X=on"), "On-Behalf-Of: user-7")).Ends(client.StateSucceeded, "")
	if c.Actor.Name != "ann" || c.Actor.OnBehalfOf != "user-7" {
		t.Errorf("the actor is %+v", c.Actor)
	}
	for _, op := range []string{"OTHER=2", "OTHER", "FEATURE_X=$(OTHER)", `{"op":"env.set","name":"FEATURE_X","secretRef":"db"}`, `{"op":"probe.remove","probe":"startup"}`} {
		ann.Post("/v1/changes", Body("shop", "FEATURE_Y=1", op)).WantProblem(403)
	}
	other := r.Apply(app, "OTHER=3")
	ann.Post("/v1/changes/"+other.ID+"/revert", "").WantProblem(404)
	for _, path := range []string{"/v1/targets/shop", "/v1/changes"} {
		if body := ann.Get(path).Body; strings.Contains(body, "OTHER") || !strings.Contains(body, "FEATURE_X") {
			t.Errorf("%s shows %s", path, body)
		}
	}
	if strings.Contains(ann.Get("/v1/events").Body, other.ID) {
		t.Error("the feed shows a change to another name")
	}
}

func TestOnlyAValidOIDCTokenWithTheRightClaimsCounts(t *testing.T) {
	issuer, err := mockoidc.Run()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = issuer.Shutdown() })
	r := startWithAccess(t, fmt.Sprintf(`issuers:
  - {name: ci, url: %q, audience: amend}
  - {name: entra, url: "https://login.microsoftonline.com/tenant/v2.0", audience: app-id, discovery: %[1]q}
grants:
  - {who: {issuer: ci, claims: {repository_id: 42, ref: refs/heads/main}}, role: editor, targets: ["**"]}
  - {who: {issuer: entra, claims: {roles: Amend.Edit}}, role: editor, targets: ["**"]}
  - {who: {issuer: entra, claims: {groups: team}}, role: editor, targets: ["**"]}`, issuer.Issuer()))
	app := r.App("shop")
	claims := func(edits jwt.MapClaims) jwt.MapClaims {
		c := jwt.MapClaims{"iss": issuer.Issuer(), "aud": "amend", "exp": time.Now().Add(time.Hour).Unix(), "sub": "repo:o/r", "actor": "builder",
			"repository": "o/r", "repository_id": "42", "ref": "refs/heads/main", "sha": "abc", "run_id": "7"}
		maps.Copy(c, edits)
		return c
	}
	sign := func(keys *mockoidc.Keypair, edits jwt.MapClaims) API {
		token, _ := keys.SignJWT(claims(edits))
		return as(r, token)
	}
	if a := sign(issuer.Keypair, nil).Apply(app, "A=1").Actor; a.Name != "builder" || a.Commit != "abc" || !strings.HasSuffix(a.RunURL, "/o/r/actions/runs/7") {
		t.Errorf("the actor is %+v", a)
	}
	for iss, audience := range map[string]string{"https://sts.windows.net/tenant/": "api://app-id", "https://login.microsoftonline.com/tenant/v2.0": "app-id"} {
		entra := sign(issuer.Keypair, jwt.MapClaims{"iss": iss, "aud": audience, "tid": "tenant", "oid": "o", "roles": []string{"Other", "Amend.Edit"}})
		if id := entra.Apply(app, "A=1").Actor.ID; id != "entra:tenant:o" {
			t.Errorf("%s gave the id %s", iss, id)
		}
	}
	foreign, _ := mockoidc.RandomKeypair(2048)
	unsigned, _ := jwt.NewWithClaims(jwt.SigningMethodNone, claims(nil)).SignedString(jwt.UnsafeAllowNoneSignatureType)
	for _, caller := range []API{
		sign(issuer.Keypair, jwt.MapClaims{"exp": time.Now().Add(-time.Minute).Unix()}), sign(issuer.Keypair, jwt.MapClaims{"aud": "other"}),
		sign(issuer.Keypair, jwt.MapClaims{"iss": "https://sts.windows.net/other/", "aud": "app-id"}), sign(foreign, nil), as(r, unsigned),
	} {
		caller.Get("/v1/targets").WantProblem(401)
	}
	sign(issuer.Keypair, jwt.MapClaims{"ref": "refs/heads/fork"}).Get("/v1/targets").WantProblem(403)
	overage := jwt.MapClaims{"iss": "https://sts.windows.net/tenant/", "aud": "app-id", "_claim_names": map[string]string{"groups": "src1"},
		"_claim_sources": map[string]any{"src1": map[string]string{"endpoint": issuer.Issuer()}}}
	if sign(issuer.Keypair, overage).Get("/v1/targets").WantProblem(403, "too many"); !strings.Contains(r.Get("/v1/status").Body, "groups_overage") {
		t.Error("the overage is not reported")
	}
}

func TestOneCallersRateLimitSlowsNoOther(t *testing.T) {
	r := startWithAccess(t, "")
	r.Stop()
	r.Settings.RateLimit = 1
	r.Start()
	Until(t, "a 429", func() bool { return as(r, "ann").Get("/v1/whoami").Header.Get("Retry-After") != "" })
	as(r, "ann").Get("/v1/whoami").WantProblem(429)
	As[client.Actor](as(r, "bob").Get("/v1/whoami"))
}

const team = `grants:
  - {who: {token: ann}, role: approver, targets: ["**"]}
  - {who: {token: bob}, role: approver, targets: ["**"]}
  - {who: {token: cat}, role: editor, targets: ["**"], allow: [override]}
`

func TestPoliciesBindEveryoneButAnOverride(t *testing.T) {
	r := startWithAccess(t, team+`policies: [{targets: ["**"], requireReason: true, protectedNames: ["DB_*"], secretsByReference: true}]`)
	app, cat := r.App("shop"), as(r, "cat")
	const why, override = `"reason":"incident"`, `"override":true`
	r.Post("/v1/changes", Body(app, "A=1")).WantProblem(422, "/reason")
	r.Post("/v1/changes", Body(app, "DB_HOST", why)).WantProblem(403, "protected_name")
	r.Post("/v1/changes", Body(app, "API_KEY=x", why)).WantProblem(403, "secret_literal")

	var queued Change
	gathered(r, app, func() {
		queued = cat.Submit(app, "A=1", why)
		reload(r, team+`policies: [{targets: ["**"], freezes: [{from: "00:00", to: "24:00", timeZone: Asia/Tokyo}]}]`, "config.loaded")
		Until(t, "the freeze", func() bool { return cat.Post("/v1/plans", Body(app, "A=1", why)).Status == 403 })
	})
	queued.Ends(client.StateFailed, "frozen")
	reload(r, "grants: [{who: {token: absent}}]", "config.rejected")
	cat.Post("/v1/changes", Body(app, "A=1")).WantProblem(403, "frozen", "Asia/Tokyo")
	as(r, "ann").Post("/v1/changes", Body(app, "A=1", why, override)).WantProblem(403, "override")
	cat.Post("/v1/changes", Body(app, "A=1", override)).WantProblem(422, "/reason")
	if !cat.Apply(app, "A=1", why, override).Override || !strings.Contains(r.Get("/metrics").Body, "amend_config_valid 0") {
		t.Error("the override is not marked, or the bad file is not reported")
	}
}

func TestAnEnvFileIsOneWriteAndRemovesNothingUnlessAsked(t *testing.T) {
	r := start(t)
	app := r.App("shop", "A=1", "B=2")
	path := "/v1/targets/" + strings.ReplaceAll(app, "/", "%2F") + "/env"
	r.Change(r.Post(path, "\xff\xfe"+strings.Join(strings.Split("B=9\r\nC=West Europe\r\n", ""), "\x00")+"\x00")).Ends(client.StateSucceeded, "")
	if r.WantEnv(app, "A=1 B=9 C=West Europe"); len(r.Writes(app)) != 1 {
		t.Error("it took several writes")
	}
	r.Post(path, "A=1\nA=2").WantProblem(422, "line 2")
	r.Post(path, "\n\nA:B=2").WantProblem(422, "line 3")
	for range 2 {
		r.Change(r.Post(path+"?prune=true", "C=3", "Idempotency-Key: k")).Ends(client.StateSucceeded, "")
	}
	r.WantEnv(app, "C=3")
}

func TestARuleThatGuardsNothingIsMendedOrReported(t *testing.T) {
	r := startWithAccess(t, "grants: [{who: {token: ann}, role: editor, targets: [\"**/shop \"]}]\n"+
		"policies: [{targets: [\"**/shop\u00a0\"], protectedNames: [\" DB_*\"]}, {targets: [\"**/shpo\"], approvals: 1}]")
	app := r.App("shop")
	r.Apply(app, "A=1")
	r.Post("/v1/changes", Body(app, "DB_HOST=x")).WantProblem(403, "protected_name")
	as(r, "ann").Post("/v1/changes", Body(app, "A=2")).WantProblem(403)

	var got []string
	for _, w := range *As[client.Status](r.Get("/v1/status")).Warnings {
		got = append(got, w.Detail)
	}
	want := []string{`line 6: targets: "**/shop " fits nothing, because of the space at its start or end`,
		`policy 2: "**/shpo" fits no known target`, `grant 1: "**/shop " fits no known target`}
	if !slices.Equal(got, want) || As[client.Status](as(r, "ann").Get("/v1/status")).Warnings != nil {
		t.Errorf("got %q", got)
	}
	reload(r, `policies: [{targets: ["**/shpo"], approvals: 1}]`, "config.loaded")
	Until(t, "the metric", func() bool { return strings.Contains(r.Get("/metrics").Body, "amend_config_warnings 1") })
}
