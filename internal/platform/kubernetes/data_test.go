package kubernetes_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/access"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

// object makes a ConfigMap or a Secret, and returns its reference.
func (s *scene) object(kind, name, metadata, rest string) string {
	s.kubectl(fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {name: %s, %s}, %s}", kind, name, metadata, rest), "create", "--filename=-")
	return s.ref(strings.ToLower(kind) + "/" + name)
}

// allow binds a role, and waits until Amend can read an object by it.
func (s *scene) allow(role, ref string) {
	s.bind(role)
	Until(s.T, "the role", func() bool { return s.Get("/v1/targets/"+url.PathEscape(ref)).Status == http.StatusOK })
}

// wantPrinted checks what the newest pod of a workload started with.
func (s *scene) wantPrinted(app, value string) {
	s.T.Helper()
	pod := s.kubectl("", "get", "pods", "--selector=app="+app, "--sort-by=.metadata.creationTimestamp", "--field-selector=status.phase=Running",
		`--output=go-template={{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{end}}{{end}}`)
	pods := strings.Fields(pod)
	if log := s.kubectl("", "logs", pods[len(pods)-1]); !strings.Contains(log, "running with "+value) {
		s.T.Errorf("%s printed %q, want %q", app, log, value)
	}
}

// restartsFor returns the changes that a change has caused, oldest first.
func (s *scene) restartsFor(c Change) (restarts []client.Change, summary string) {
	restarts = As[client.ChangeList](s.Get("/v1/changes?label=causedBy=" + c.ID)).Items
	slices.Reverse(restarts)
	for _, r := range restarts {
		summary += fmt.Sprintf("%s %s; ", r.Target.Name, r.State)
	}
	return restarts, summary
}

const restartMark = `.spec.template.metadata.annotations.kubectl\.kubernetes\.io/restartedAt`

func testConfigMap(s *scene) {
	ref := s.object("ConfigMap", "settings", "", "data: {SHOWN: old, OTHER: kept}, binaryData: {blob: /w==}")
	s.create("a", manifest{container: ready + "envFrom: [{configMapRef: {name: settings}}]"})
	b := s.create("b", manifest{container: ready + "env: [{name: SHOWN, valueFrom: {configMapKeyRef: {name: settings, key: SHOWN}}}]"})
	s.create("c", manifest{pod: "volumes: [{name: files, projected: {sources: [{configMap: {name: settings}}]}}]"})
	unrelated := s.create("d", manifest{container: "env: [{name: X, valueFrom: {configMapKeyRef: {name: settings, key: OTHER}}}]"})
	s.allow("amend-configmaps", ref)
	if plan := As[client.Plan](s.Post("/v1/plans", Body(ref, "SHOWN=new"))); len(plan.Restarts) != 3 {
		s.T.Errorf("the plan restarts %v", plan.Restarts)
	}

	failed := s.Submit(ref, "SHOWN=crash").Ends(client.StateRolledBack, "reader_failed", "the restart of a").WantApplied(false)
	if _, summary := s.restartsFor(failed); summary != "a failed; a succeeded; " || !failed.Recovery.Healthy {
		s.T.Errorf("its restarts are %s, and its recovery %+v", summary, failed.Recovery)
	}
	s.wantPrinted("a", "old")
	s.want(b, restartMark, "")

	restarts, summary := s.restartsFor(s.Apply(ref, "SHOWN=new"))
	if len(restarts) != 3 || restarts[1].CreatedAt.Before(*restarts[0].FinishedAt) {
		s.T.Errorf("its restarts are %s, and not one first", summary)
	}
	s.wantPrinted("a", "new")
	s.wantPrinted("b", "new")
	s.want(unrelated, restartMark, "")
	if _, summary := s.restartsFor(s.Apply(ref, "SHOWN=new").Warns("health_not_observed")); summary != "" {
		s.T.Errorf("the same value caused %s", summary)
	}
	s.want(ref, ".data}{.binaryData", `{"OTHER":"kept","SHOWN":"new"}{"blob":"/w=="}`)
}

func testSecret(s *scene) {
	const old, rotated, bystander = "old-marker-41c7", "new-marker-93be", "bystander-5d20"
	ref := s.object("Secret", "db", "", fmt.Sprintf("stringData: {SHOWN: %s, OTHER: %s}", old, bystander))
	s.create("db", manifest{container: ready + "envFrom: [{secretRef: {name: db}}]"})
	s.Post("/v1/changes", Body(ref, "SHOWN=x")).WantProblem(http.StatusBadGateway, "platform_forbidden", `cannot get resource "secrets"`)
	s.allow("amend-secrets", ref)
	s.bind("amend-logs")

	failed := s.Submit(ref, "SHOWN="+rotated, "FATE=crash").Ends(client.StateRolledBack, "reader_failed")
	restarts, _ := s.restartsFor(failed)
	s.wantEvidence(s.Change(s.Get("/v1/changes/"+restarts[0].ID)), "running with [masked]")
	s.wantPrinted("db", old)
	c := s.Apply(ref, "SHOWN="+rotated)
	s.wantPrinted("db", rotated)
	s.Change(s.Post("/v1/changes/"+c.ID+"/revert", "")).Ends(client.StateSucceeded, "")
	s.wantPrinted("db", old)
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	s.want(ref, ".data", fmt.Sprintf(`{"OTHER":%q,"SHOWN":%q}`, encode(bystander), encode(old)))

	path := "/v1/targets/" + url.PathEscape(ref)
	s.Post(path+"/reveal", `{"name":"SHOWN"}`).WantProblem(http.StatusForbidden, "never a secret")
	all := s.Get(path).Body + s.Get(path+"/blame").Body + s.Get("/v1/changes").Body + s.Get("/v1/events").Body + s.Log.String() + pgtest.Dump(s.T, s.Settings.DatabaseURL)
	for _, value := range []string{old, rotated, bystander} {
		if strings.Contains(all, value) || strings.Contains(all, encode(value)) {
			s.T.Errorf("%s is shown or stored", value)
		}
	}
	if named := As[client.LiveTarget](s.Get("/v1/targets/" + url.PathEscape(s.ref("deploy/db")))); As[client.LiveTarget](s.Get("/v1/targets/db")).ID != named.ID || named.Uses[0].Ref != ref {
		s.T.Errorf("the name does not mean the Deployment, or that has the uses %+v", named.Uses)
	}
}

func testRestart(s *scene) {
	for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
		name := strings.ToLower(kind)
		ref := s.create(name, manifest{kind: kind, container: ready})
		before := s.kubectl("", "get", "pods", "--selector=app="+name, "--output=jsonpath={.items[0].metadata.uid}")
		s.Apply(ref, `{"op":"restart"}`).WantApplied(true)
		if ready := s.kubectl("", "get", "pods", "--selector=app="+name, "--output=jsonpath={.items[*].metadata.uid}"); ready == before {
			s.T.Errorf("the %s has the same pod", kind)
		}
		s.want(ref, firstContainer+".env", "")
	}
	s.Apply(s.create("cronjob", manifest{kind: "CronJob", pod: "restartPolicy: Never"}), `{"op":"restart"}`).Warns("health_not_observed")
}

func testDataRefusals(s *scene) {
	plain := s.object("ConfigMap", "plain", "annotations: {meta.helm.sh/release-name: shop}", "data: {USED: a, UNUSED: a}, binaryData: {blob: /w==}")
	app := s.create("shop", manifest{container: "env: [{name: X, valueFrom: {configMapKeyRef: {name: plain, key: USED}}}]"})
	empty := s.object("Secret", "empty", "", "type: Opaque")
	binary := s.object("Secret", "binary", "", "data: {blob: /w==, other: /g==}")
	s.allow("amend-configmaps", plain)
	s.allow("amend-secrets", empty)
	ownedBy := func(kind string) string {
		return fmt.Sprintf("finalizers: [test/kept], ownerReferences: [{apiVersion: test/v1, kind: %s, name: x, uid: x}]", kind)
	}
	s.kubectl("", "create", "serviceaccount", "robot")
	for why, body := range map[string]string{
		"immutable":                 Body(s.object("ConfigMap", "fixed", "", "immutable: true"), "A=1"),
		"Helm's own record":         Body(s.object("Secret", "sh.helm.release.v1.shop.v1", "", "type: helm.sh/release.v1"), "A=1"),
		"service account's token":   Body(s.object("Secret", "token", "annotations: {kubernetes.io/service-account.name: robot}", "type: kubernetes.io/service-account-token"), "A=1"),
		"External Secrets":          Body(s.object("Secret", "external", ownedBy("ExternalSecret"), "type: Opaque"), "A=1"),
		"Sealed Secrets":            Body(s.object("Secret", "sealed", ownedBy("SealedSecret"), "type: Opaque"), "A=1"),
		"CSI driver":                Body(s.object("Secret", "csi", `labels: {secrets-store.csi.k8s.io/managed: "true"}`, "type: Opaque"), "A=1"),
		"binary data":               Body(plain, "blob=1"),
		`"X" of container "app" in`: Body(plain, "USED"),
		"at most 253 letters":       Body(plain, "a/b=1"),
		"runs nothing":              Body(plain, `{"op":"restart"}`),
		"not a reference":           Body(empty, `{"op":"env.set","name":"A","secretRef":"b"}`),
		"a target of its own":       Body(app, `{"op":"secret.remove","name":"a"}`),
	} {
		s.Post("/v1/plans", body).WantProblem(http.StatusUnprocessableEntity, why)
	}
	s.Apply(plain, "UNUSED=").Warns("health_not_observed", "owner_reverts")
	s.want(plain, ".data", `{"UNUSED":"","USED":"a"}`)
	s.Apply(empty, "A=", `{"op":"secret.set","name":"B","value":"1"}`)
	s.want(empty, ".data", `{"A":"","B":"MQ=="}`)
	s.Change(s.Post("/v1/changes/"+s.Apply(binary, "blob=text").ID+"/revert", "")).Ends(client.StateSucceeded, "")
	s.want(binary, ".data", `{"blob":"/w==","other":"/g=="}`)
}

func testDataAccess(s *scene) {
	ref, secret := s.object("ConfigMap", "settings", "", "data: {A: a}"), s.object("Secret", "db", "", "type: Opaque")
	s.create("shop", manifest{spec: "replicas: 0", container: "envFrom: [{configMapRef: {name: settings}}]"})
	s.allow("amend-configmaps", ref)
	s.allow("amend-secrets", secret)
	s.Apply(ref, "A=first")
	s.Post("/v1/targets/shop/pause", "")
	held := s.Submit(ref, "A=b").WaitsFor("paused on its reader")
	s.want(ref, ".data.A", "first")
	s.Post("/v1/targets/shop/resume", "")
	held.Ends(client.StateSucceeded, "")
	s.Stop()
	s.Settings.Config = filepath.Join(s.T.TempDir(), "access.yaml")
	rules := fmt.Sprintf(`{tokens: [{name: old, sha256: %q}, {name: narrow, sha256: %q}, {name: wide, sha256: %q}], grants: [
		{who: {token: old}, role: approver, targets: ["**"], allow: [secrets]},
		{who: {token: narrow}, role: approver, targets: ["**/settings"], kinds: [configmap]},
		{who: {token: wide}, role: editor, targets: ["**"], kinds: [configmap, secret]}],
		policies: [{targets: ["**/deployment/*"], approvals: 1, protectedNames: [GUARDED]}]}`, access.Hash("old"), access.Hash("narrow"), access.Hash("wide"))
	if err := os.WriteFile(s.Settings.Config, []byte(rules), 0o600); err != nil {
		s.T.Fatal(err)
	}
	s.Start()
	as := func(token string) API { return API{T: s.T, URL: s.URL, Token: token} }

	as("old").Post("/v1/changes", Body(ref, "A=c")).WantProblem(http.StatusForbidden)
	if seen := as("old").Get("/v1/targets").Body + as("old").Get("/v1/events").Body; strings.Contains(seen, `"ref":"`+ref) || len(As[client.ChangeList](as("old").Get("/v1/changes?limit=1")).Items) != 1 {
		s.T.Errorf("an old grant sees %s", seen)
	}
	as("narrow").Post("/v1/changes", Body(ref, "A=c")).WantProblem(http.StatusForbidden, "deployment/shop")
	as("wide").Post("/v1/changes", Body(secret, "A=c")).WantProblem(http.StatusForbidden, "allow: [secrets]")
	as("wide").Post("/v1/changes", Body(ref, "GUARDED=1")).WantProblem(http.StatusForbidden, "protected_name")
	waiting := as("wide").Submit(ref, "A=c").Reaches(client.StateAwaitingApproval)
	as("narrow").Post("/v1/changes/"+waiting.ID+"/approve", "").WantProblem(http.StatusForbidden, "not an approver")
	s.Post("/v1/rollouts/plan", fmt.Sprintf(`{"targets":[%q,%q],"operations":[{"op":"env.set","name":"A","value":"d"}]}`, secret, s.App("app"))).WantProblem(http.StatusUnprocessableEntity, "two rollouts")
	s.create("newcomer", manifest{spec: "replicas: 0", container: "envFrom: [{configMapRef: {name: settings}}]"})
	s.Change(s.Post("/v1/changes/"+waiting.ID+"/approve", "")).Ends(client.StateConflict, "expect_failed", "begun to read")

	for selector, want := range map[string]int{`"pattern":"k8s://**"`: 2, `"pattern":"settings","kinds":["configmap"]`: 1, `"hasVariable":"A","kinds":["configmap"]`: 1} {
		if plan := As[client.RolloutPlan](s.Post("/v1/rollouts/plan", `{"selector":{`+selector+`},"operations":[{"op":"env.set","name":"A","value":"d"}]}`)); len(plan.Targets) != want || plan.Approvals != 1 {
			s.T.Errorf("%s gives %+v", selector, plan)
		}
	}
}
