package server_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

const answersCheck = `
checks: [{name: answers, targets: ["**"], http: {url: "https://{{ host }}/buy", contains: OK}, interval: 100ms}]`

// publicApp adds an app that takes requests.
func publicApp(r *Rig, name, mode string) string {
	return r.AppWith(name, fmt.Sprintf(`{"configuration":{"ingress":{"fqdn":"%s.apps.invalid"}},
		"template":{"containers":[{"name":"app","image":"v1","env":[{"name":"FATE","value":%q}]}]}}`, name, mode))
}

func readings(r *Rig, changeID string) (texts []string) {
	for _, e := range r.Events() {
		if e.Check != nil && slices.Contains(e.ChangeIds, changeID) {
			texts = append(texts, fmt.Sprint(map[bool]string{true: "before "}[e.Check.Before], e.Check.Outcome))
		}
	}
	return texts
}

func TestAValueThatStartsWellAndFailsItsCheckIsRolledBack(t *testing.T) {
	r := startWithAccess(t, answersCheck)
	app := publicApp(r, "shop", "fine")
	if plan := As[client.Plan](r.Post("/v1/plans", Body(app, "FATE=errors"))); len(plan.Checks) != 1 || plan.Checks[0].Name != "answers" || plan.Checks[0].Kind != "http" {
		t.Errorf("the plan lists %+v", plan.Checks)
	}
	c := r.Submit(app, "FATE=errors").Ends(client.StateRolledBack, "check_failed", `check "answers"`, "answered 500")
	if got := strings.Join(readings(r, c.ID), ", "); got != "before passed, failed, failed, failed, passed, passed" {
		t.Errorf("the timeline has %s", got)
	}
	r.WantEnv(app, "FATE=fine")
	if c := r.Apply(app, "A=1"); len(c.Warnings) > 0 {
		t.Errorf("a good change has %+v", c.Warnings)
	}
	r.Apply(publicApp(r, "broken", "errors"), "A=1").Warns("check_failing_before")
	r.Apply(r.App("worker"), "A=1").Warns("check_no_data")
}

func TestARolloutStopsOnACheck(t *testing.T) {
	r := startWithAccess(t, answersCheck)
	apps := []string{publicApp(r, "a", "fine"), publicApp(r, "b", "fine"), publicApp(r, "c", "fine")}
	body := `{"selector":{"pattern":"**"},"operations":[{"op":"env.set","name":"FATE","value":"errors"}]}`
	if plan := As[client.RolloutPlan](r.Post("/v1/rollouts/plan", body)); len(plan.Targets[2].Checks) != 1 {
		t.Errorf("the plan is %+v", plan)
	}
	if got := As[client.Rollout](r.Post("/v1/rollouts", body, "Prefer: wait=60")); got.State != "failed" || !strings.Contains(got.Error.Detail, `check "answers"`) || len(r.Writes(apps[1])) > 0 {
		t.Errorf("it ended %+v", got)
	}
}

func TestOnlyTheRightToOverrideWeakensACheck(t *testing.T) {
	r := startWithAccess(t, answersCheck+`
grants: [{who: {token: ann}, role: editor, targets: ["**"]}, {who: {token: bob}, role: editor, targets: ["**"], allow: [override]}]`)
	r.Stop()
	r.Settings.Soak = time.Second
	r.Start()
	app := publicApp(r, "shop", "fine")
	for _, gate := range []string{`{"enabled":false}`, `{"rollback":false}`, `{"soakSeconds":0}`} {
		as(r, "ann").Post("/v1/changes", Body(app, "A=1", `"healthGate":`+gate)).WantProblem(http.StatusForbidden, "has checks")
		as(r, "ann").Post("/v1/rollouts", `{"targets":["`+app+`"],"operations":[{"op":"restart"}],"healthGate":`+gate+`}`).WantProblem(http.StatusForbidden, "has checks")
	}
	as(r, "ann").Submit(app, "FATE=errors", `"healthGate":{"soakSeconds":1}`).Ends(client.StateRolledBack, "check_failed")
	as(r, "bob").Apply(app, "FATE=errors", `"healthGate":{"soakSeconds":0}`).Warns("check_no_data")
}

func TestTheErrorRateIsThatOfTheNewRevision(t *testing.T) {
	t.Parallel()
	r := newWithAccess(t, armsim.Options{Fate: byFate, RequestsPerMinute: 600, MetricsDelay: time.Second}, `
checks:
  - {name: rate, targets: ["**/shop"], errorRate: {max: 0.05, minRequests: 10}, interval: 300ms, window: 3s, noData: fail}
  - {name: busy, targets: ["**/quiet"], errorRate: {max: 0.05, minRequests: 100000}, interval: 100ms, window: 1s}`)
	r.Start()
	shop := publicApp(r, "shop", "fine")
	quiet := r.Submit(publicApp(r, "quiet", "fine"), "A=1")
	r.Submit(shop, "FATE=errors").Ends(client.StateRolledBack, "check_failed", "with a 5xx, which is over 5%")
	r.Apply(shop, "A=1")
	quiet.Ends(client.StateSucceeded, "").Warns("check_no_data")
	r.Azure.Withhold("Microsoft.Insights/metrics/read")
	r.Submit(shop, "A=2").Ends(client.StateRolledBack, "check_failed", "no answer", "Microsoft.Insights/metrics/read")
}

func TestASlowCheckHoldsNoWorkerAndCarriesNoToken(t *testing.T) {
	t.Parallel()
	var waiting atomic.Bool
	answer := make(chan struct{})
	slow := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		if waiting.Store(true); req.Header.Get("Authorization") != "" {
			t.Error("a token went along")
		}
		select {
		case <-answer:
		case <-req.Context().Done():
		}
	}))
	t.Cleanup(slow.Close)
	r := newWithAccess(t, armsim.Options{}, fmt.Sprintf(`checks: [{name: slow, targets: ["**/slow"], http: {url: %q}, timeout: 30s, interval: 100ms}]`, slow.URL))
	r.Settings.Workers = 1
	r.Start()
	held := r.Submit(r.App("slow"), "A=1")
	Until(t, "the check's request", waiting.Load)
	r.Apply(r.App("other"), "A=1")
	if got := readings(r, held.ID); got != nil {
		t.Errorf("the other change waited for %v", got)
	}
	close(answer)
	held.Ends(client.StateSucceeded, "")
}
