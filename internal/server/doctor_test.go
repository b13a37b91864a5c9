package server_test

import (
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from %s", part, text)
		}
	}
}

func wantCheckup(a API, ready bool, parts ...string) string {
	a.T.Helper()
	reply := a.Get("/v1/doctor")
	if wantText(a.T, reply.Body, parts...); As[client.Checkup](reply).Ready != ready {
		a.T.Errorf("ready is not %v in %s", ready, reply.Body)
	}
	return reply.Body
}

func TestTheDoctorNamesEachMissingRightWithItsRemedyAndWritesNothing(t *testing.T) {
	r := startWithAccess(t, `grants: [{who: {token: ann}, role: editor, targets: ["**"]}, {who: {token: bob}, role: viewer, targets: ["**"]}]`)
	wantCheckup(r.API, false, "none that you could change")
	app := r.App("shop")
	r.Site("site", "")
	wantCheckup(r.API, true, "admin, who may edit", "Amend is ", "it takes writes", "Container App: 1", "App Service site: 1")
	wantCheckup(as(r, "bob"), false, "may only look")

	r.Post("/v1/targets/"+url.PathEscape(app)+"/pause", "")
	wantCheckup(as(r, "ann"), false, "writing to it is paused", "amend resume tgt_")
	r.Post("/v1/targets/"+url.PathEscape(app)+"/resume", "")

	r.Azure.Withhold("Microsoft.App/containerApps/listSecrets/action")
	wantCheckup(r.API, true, "listSecrets/action", "role-secrets.json")
	r.Azure.Withhold("Microsoft.App/containerApps/write")
	wantCheckup(r.API, false, "to make a change, Amend lacks Microsoft.App/containerApps/write", "az role assignment create")
	if told := wantCheckup(as(r, "ann"), false, "ask an admin"); strings.Contains(told, "access.yaml") {
		t.Errorf("an editor is told %s", told)
	}
	wantText(t, r.Post("/v1/plans", Body(app, "A=1")).Body, "can read this but not change it")
	if writes := r.Azure.Writes(); len(writes) > 0 {
		t.Errorf("it wrote %v", writes)
	}
}

func TestWhenEveryCallIsRefusedEmptyListsSayWhy(t *testing.T) {
	t.Parallel()
	r := New(t, Options{})
	r.App("shop")
	var mended atomic.Bool
	r.Azure.Intercept(func(*http.Request) *armsim.Fault {
		if mended.Load() {
			return nil
		}
		return &armsim.Fault{Status: 403, Code: "AuthorizationFailed", Message: "The client does not have authorization to perform action 'Microsoft.App/containerApps/read'."}
	})
	r.Start()
	Until(t, "the scan to fail", func() bool { return strings.Contains(r.Get("/v1/targets").Body, "scan_failing") })
	wantText(t, r.Get("/v1/status").Body, "scan_failing")
	wantCheckup(r.API, false, "Microsoft.App/containerApps/read", "az role assignment create")
	mended.Store(true)
	wantCheckup(r.API, true)
}

func TestARefusedAPIVersionNamesTheValidOnes(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	r.Azure.Intercept(func(*http.Request) *armsim.Fault {
		return &armsim.Fault{Status: 400, Code: "NoRegisteredProviderFound", Message: "No registered resource provider found. The supported api-versions are '2022-03-01, 2031-02-02-preview'."}
	})
	wantText(t, r.Post("/v1/plans", Body(app, "A=1")).Body, "2022-03-01", "2031-02-02-preview")
}

func TestATrialTakesAnAdminAndAConfirmedScratchApp(t *testing.T) {
	r := startWithAccess(t, `grants: [{who: {token: ann}, role: editor, targets: ["**"]}]
policies: [{targets: ["**/prod"], approvals: 1}]`)
	for _, name := range []string{"prod", "scratch"} {
		r.Post("/v1/plans", Body(r.App(name), "A=1"))
		Until(t, "the scan", func() bool { return r.Get("/v1/targets/"+name).Status == 200 })
	}
	r.Post("/v1/targets/scratch/trial", `{"confirm":"prod"}`).WantProblem(422, "not_confirmed")
	r.Post("/v1/targets/prod/trial", `{"confirm":"prod"}`).WantProblem(409, "not_scratch")
	as(r, "ann").Post("/v1/targets/scratch/trial", `{"confirm":"scratch"}`).WantProblem(403)
	if writes := r.Azure.Writes(); len(writes) > 0 {
		t.Errorf("it wrote %v", writes)
	}
}
