package console_test

import (
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/amend/amend/internal/platform/ecs/ecssim"
	"github.com/amend/amend/internal/platform/kubernetes/kubetest"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
)

func TestASiteShowsWhatIsStickyAndWhatItsCheckRead(t *testing.T) {
	r := start(t, `  - {who: {token: dot}, role: editor, targets: ["**"], kinds: [site, slot]}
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
	b.goes("Review changes")
	b.sees("HTTP GET /healthz", "swap with staging", "answers passes when")
	b.goes("Apply")
	b.sees("Check answers: passed, before the write", "What the checks read", "answered 200", "Succeeded shop")
	if got := string(r.Azure.Containers(site)[0].Probes[0]); got != `"/healthz"` {
		t.Errorf("the path is %s", got)
	}
	b.open(target(r, SiteID("shop/slots/staging")))
	b.sees("slot in")

	b.open("/?q=shop")
	b.goes("Change every target that matches")
	b.add("A", "1")
	b.goes("Review the rollout")
	b.sees("2 targets in")
}

func TestAnECSServiceIsOfferedOnlyWhatECSHas(t *testing.T) {
	t.Parallel()
	r := Start(t, Options{ECS: &ecssim.Options{}})
	arn := r.Service(ecssim.Service{Name: "orders"})
	b := signedIn(r, Token)
	b.open(target(r, arn))
	b.sees("ECS service", "Liveness probe")
	b.lacks("Readiness probe")
	b.lacks("HTTP request")
	b.fill(valueOf("A"), "2")
	b.goes("Review changes")
	b.goes("Apply")
	b.sees("Succeeded orders", "Revision orders:2")
}

func TestKubernetesTargetsAreChangedOnARealNode(t *testing.T) {
	Slow(t)
	t.Parallel()
	cluster := kubetest.StartWithNode(t)
	kubectl := func(args ...string) string { return cluster.Kubectl(t, "", append(args, "--namespace=shop")...) }
	kubectl("create", "namespace", "shop")
	for _, role := range []string{"amend-configmaps", "amend-logs"} {
		kubectl("create", "rolebinding", role, "--clusterrole="+role, "--serviceaccount=amend:amend")
	}
	kubectl("create", "configmap", "flags", "--from-literal=COLOUR=red")
	cluster.Kubectl(t, `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {terminationGracePeriodSeconds: 1, containers: [
  {name: app, image: "v1:1", env: [{name: MODE, value: fine}], envFrom: [{configMapRef: {name: flags}}], readinessProbe: {httpGet: {port: 80}, periodSeconds: 1}}]}}}`, "create", "--filename=-")
	kubectl("rollout", "status", "deployment/web", "--timeout=90s")
	r := Start(t, Options{Settings: func(s *settings.Settings) { s.Kubeconfig, s.KubeNamespaces = cluster.Kubeconfig, []string{"shop"} }})
	target(r, "k8s://test/shop/configmap/flags")
	b := signedIn(r, Token)
	b.open(target(r, "k8s://test/shop/deployment/web"))
	b.sees("Healthy", "Reads from COLOUR")
	b.fill(valueOf("MODE"), "crash")
	b.goes("Review changes")
	b.goes("Apply")
	b.sees("fatal: cannot start with this setting", "Rolled back web", "What is live now Healthy", "MODE fine")

	b.goes("web")
	b.goes("configmap flags")
	b.sees("Read by")
	b.fill(valueOf("COLOUR"), "blue")
	b.goes("Review changes")
	b.goes("Apply")
	b.sees("Succeeded flags")
	if got := kubectl("get", "configmap", "flags", "--output=jsonpath={.data.COLOUR}"); got != "blue" {
		t.Errorf("the key holds %s", got)
	}
}
