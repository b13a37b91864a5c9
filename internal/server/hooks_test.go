package server_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

const hookSecret = "whsec_c2VjcmV0LWZvci10aGUtdGVzdHMtb25seQ=="

// The tests run in parallel, so they cannot each set these.
func init() {
	_, _ = os.Setenv("TEST_SIGNING_SECRET", hookSecret), os.Setenv("TEST_PLAIN_SECRET", "plain")
}

func signedByGitHub(body string) string {
	mac := hmac.New(sha256.New, []byte("plain"))
	mac.Write([]byte(body))
	return fmt.Sprintf("X-Hub-Signature-256: sha256=%x", mac.Sum(nil))
}

func TestEachSendersWebhookMakesOneChangeWithoutCallingAzure(t *testing.T) {
	r := startWithAccess(t, `hooks:
  - {name: gh, kind: github, secretEnv: TEST_PLAIN_SECRET}
  - {name: std, kind: standard, secretEnv: TEST_SIGNING_SECRET}
  - name: gl
    kind: gitlab
    secretEnv: TEST_PLAIN_SECRET
    match: {status: success}
    change: {target: `+AppID("shop")+`, operations: [{op: env.set, name: GL, value: "v{{ commit.title }}"}]}
grants: [{who: {hook: gh}, role: editor, targets: ["**/shop"]}, {who: {hook: std}, role: editor, targets: ["**/shop"]}, {who: {hook: gl}, role: editor, targets: ["**/shop"]}]`)
	app, sender := r.App("shop"), as(r, "")
	r.Post("/v1/pause", "")
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault { t.Errorf("it called %s", req.URL); return nil })
	gitHub := func(event, body string) Reply {
		return sender.Post("/v1/hooks/gh", body, "X-GitHub-Event: "+event, signedByGitHub(body))
	}
	deployment := func(task, target string) string {
		return fmt.Sprintf(`{"deployment":{"id":%d,"task":%q,"sha":"abc","payload":%s}}`, len(target), task, Body(target, "GH=1"))
	}
	signed := func(body string, at time.Time) Reply {
		signer, _ := standard.NewWebhook(hookSecret)
		signature, _ := signer.Sign("msg_1", at, []byte(body))
		return sender.Post("/v1/hooks/std", body, "Webhook-Id: msg_1", fmt.Sprint("Webhook-Timestamp: ", at.Unix()), "Webhook-Signature: "+signature)
	}
	gitLab := func(status, token string) Reply {
		return sender.Post("/v1/hooks/gl", `{"object_kind":"deployment","status":"`+status+`","commit":{"title":"\"}]} {{ status }}"}}`, "X-Gitlab-Token: "+token)
	}
	var last Change
	for _, deliver := range []func() Reply{
		func() Reply { return gitHub("deployment", deployment("amend", app)) },
		func() Reply { return signed(Body(app, "STD=1"), time.Now()) },
		func() Reply { return gitLab("success", "plain") },
	} {
		if last = r.Change(deliver()); last.ID == "" || r.Change(deliver()).ID != last.ID {
			t.Errorf("a redelivery of %+v made another change", last)
		}
	}
	for _, reply := range []Reply{gitHub("ping", `{"zen":"z"}`), gitHub("deployment", deployment("deploy", app)),
		gitHub("deployment", deployment("amend", AppID("other"))), gitLab("running", "plain")} {
		if reply.Status != 200 || !strings.Contains(reply.Body, `"ignored"`) {
			t.Errorf("got %d %s", reply.Status, reply.Body)
		}
	}
	for _, forged := range []Reply{sender.Post("/v1/hooks/gh", deployment("amend", app)+" ", signedByGitHub(deployment("amend", app))),
		signed(Body(app, "OLD=1"), time.Now().Add(-time.Hour)), gitLab("success", "wrong"), sender.Post("/v1/hooks/absent", "{}")} {
		forged.WantProblem(401)
	}
	r.Azure.Intercept(nil)
	r.Post("/v1/resume", "")
	last.Ends(client.StateSucceeded, "")
	r.WantEnv(app, `GH=1 STD=1 GL=v"}]} {{ status }}`)
}

func TestAPipelineTaskIsCalledBackHoweverItsChangeEnds(t *testing.T) {
	var received Buffer
	devOps := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		fmt.Fprintln(&received, req.URL.Path, req.Header.Get("Authorization"), string(body))
	}))
	t.Cleanup(devOps.Close)
	r := startWithAccess(t, fmt.Sprintf(`hooks: [{name: ado, kind: azure-devops, secretEnv: TEST_PLAIN_SECRET, organisations: [%q]}]
grants: [{who: {hook: ado}, role: editor, targets: ["**"]}]`, devOps.URL+"/org"))
	app := r.App("shop")
	guid := func(n int) string { return fmt.Sprintf("00000000-0000-0000-0000-%012d", n) }
	invoke := func(task int, organisation, op string) Reply {
		return r.Post("/v1/hooks/ado", Body(app, op), "Authorization: Basic "+base64.StdEncoding.EncodeToString([]byte("any:plain")), "PlanUrl: "+devOps.URL+organisation,
			"ProjectId: "+guid(1), "HubName: build", "PlanId: "+guid(2), "JobId: "+guid(3), "TaskInstanceId: "+guid(task), "AuthToken: job-token-5d1c")
	}
	invoke(9, "/other/", "A=1").WantProblem(403, "organisations")
	for task, tc := range [][2]string{{"A=1", "succeeded"}, {"FATE=crash", "failed"}} {
		reply := invoke(task, "/org/", tc[0])
		want := fmt.Sprintf(`/org/%s/_apis/distributedtask/hubs/build/plans/%s/events Bearer job-token-5d1c {"jobId":%q,"name":"TaskCompleted","result":%q,"taskId":%q}`,
			guid(1), guid(2), guid(3), tc[1], guid(task))
		Until(t, want, func() bool { return reply.Status == 200 && strings.Contains(received.String(), want) })
	}
	wantNowhere(t, r, r.Get("/v1/events").Body, "job-token-5d1c")
}

func TestSubscribersGetSignedEventsInOrderAndADeadOneDelaysNobody(t *testing.T) {
	var received Buffer
	var calls atomic.Int32
	portal := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		verifier, _ := standard.NewWebhook(hookSecret)
		switch {
		case req.URL.Path == "/dead":
			http.Redirect(w, req, "/live", http.StatusTemporaryRedirect)
		case calls.Add(1) == 2 || verifier.Verify(body, req.Header) != nil:
			w.WriteHeader(http.StatusInternalServerError)
		default:
			fmt.Fprint(&received, dig(t, body, "data/changeId"), " ")
		}
	}))
	t.Cleanup(portal.Close)
	r := startWithAccess(t, fmt.Sprintf(`subscribers:
  - {name: dead, url: "%s/dead", secretEnv: TEST_SIGNING_SECRET}
  - {name: live, url: "%[1]s/live", secretEnv: TEST_SIGNING_SECRET, events: [change.finished]}`, portal.URL))
	app, want := r.App("shop"), ""
	for i := range 3 {
		want += r.Apply(app, fmt.Sprint("A=", i)).ID + " "
	}
	Until(t, "the events in order", func() bool { return received.String() == want })
	if metrics := r.Get("/metrics").Body; !strings.Contains(metrics, `amend_subscriber_failures_total{subscriber="dead"}`) ||
		strings.Contains(metrics, `amend_subscriber_lag_events{subscriber="dead"} 0`) {
		t.Error("the dead subscriber does not show")
	}
}
