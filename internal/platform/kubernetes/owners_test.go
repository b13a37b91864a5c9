package kubernetes_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/amend/amend/client"
	. "github.com/amend/amend/internal/server/servertest"
)

const acknowledged = `"acknowledge":["blocks_owner"]`

// helm finds Helm of one major version anywhere on PATH.
func (s *scene) helm(major int) string {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path := filepath.Join(dir, "helm")
		if out, _ := exec.CommandContext(s.T.Context(), path, "version", "--short").Output(); strings.HasPrefix(string(out), fmt.Sprintf("v%d.", major)) {
			return path
		}
	}
	s.T.Skipf("Helm %d is not on PATH", major)
	return ""
}

// upgrade installs or upgrades a release of the test chart, with values from standard input.
func (s *scene) upgrade(helm, release, values string) (string, error) {
	return s.cluster.Try(s.T, helm, values, "upgrade", "--install", release, "testdata/rabbitmq", "--namespace="+s.namespace, "--values=-")
}

func (s *scene) install(helm, release, values string) string {
	s.T.Helper()
	if out, err := s.upgrade(helm, release, values); err != nil {
		s.T.Fatalf("%s: %s", release, out)
	}
	return s.ref("statefulset/" + release)
}

func snippet(snippets []client.Snippet, format string) string {
	if i := slices.IndexFunc(snippets, func(s client.Snippet) bool { return s.Format == format }); i >= 0 {
		return snippets[i].Content
	}
	return ""
}

func testRabbitMQ(s *scene) {
	const ping = `{"exec":{"command":["rabbitmq-diagnostics","-q","ping"]}}`
	for _, major := range []int{3, 4} {
		helm, release := s.helm(major), fmt.Sprint("rabbitmq", major)
		ref := s.install(helm, release, "livenessProbe: "+ping)
		s.want(ref, firstContainer+".livenessProbe.exec.command[0]", "/bin/bash") // the trap
		ops := []string{probe("", "liveness", ping), probe("", "readiness", ping), `J=["a b","c=d"]`, "D=${x}", "T={{x}} a{{ b", "N=no", "URL=$(HOST)", "HOST=é😀", noSoak}
		if major == 4 {
			refused := s.Submit(ref, ops...).Ends(client.StateFailed, "blocks_owner", "acknowledge").WantApplied(false)
			if !strings.Contains(snippet(refused.Permanent, "helm-values"), "customLivenessProbe") {
				s.T.Errorf("the refusal carries %+v", refused.Permanent)
			}
		}
		c := s.Apply(ref, append(ops, acknowledged)...)
		s.want(ref, ".metadata.generation", "2")
		s.want(ref, firstContainer+".livenessProbe",
			`{"exec":{"command":["rabbitmq-diagnostics","-q","ping"]},"failureThreshold":6,"initialDelaySeconds":120,"periodSeconds":30,"successThreshold":1,"timeoutSeconds":20}`)
		s.want(ref, firstContainer+".readinessProbe.timeoutSeconds", "20")

		values, edited := snippet(c.Permanent, "helm-values"), s.get(ref, ".spec.template.spec")
		if strings.Contains(values, "extraEnvVars") {
			s.T.Errorf("the values would replace the release's own variables: %s", values)
		}
		values += "extraEnvVars:\n" + snippet(c.Permanent, "helm-list-items")
		s.want(s.install(helm, release, values), ".spec.template.spec", edited)
		s.want(s.install(helm, release+"-afresh", values), ".spec.template.spec", edited)
		if hcl := snippet(c.Permanent, "terraform"); !strings.HasPrefix(hcl, "values = [yamlencode({") || !strings.Contains(hcl, "customLivenessProbe") {
			s.T.Errorf("the Terraform is %s", hcl)
		}
	}
}

func testForecasts(s *scene) {
	const kept, reverted, blocks = client.OutlookFateKept, client.OutlookFateReverted, client.OutlookFateBlocksOwner
	for name, tc := range map[string]struct {
		earlier, op  string
		helm3, helm4 client.OutlookFate
	}{
		"add":         {"", "EXTRA=1", kept, kept},
		"unset-field": {"", probe("", "readiness", `{"failureThreshold":9}`), kept, kept},
		"value":       {"", "LEVEL=debug", reverted, blocks},
		"value-again": {"LEVEL=warn", "LEVEL=debug", reverted, blocks},
		"re-add":      {"LEVEL", "LEVEL=debug", reverted, blocks},
		"command":     {"", probe("", "liveness", `{"exec":{"command":["true"]}}`), reverted, blocks},
		"timing":      {"", probe("", "liveness", `{"periodSeconds":5}`), reverted, blocks},
		"remove":      {"", "LEVEL", reverted, reverted},
		"swap":        {"", probe("", "liveness", `{"tcpSocket":{"port":"amqp"}}`), blocks, blocks},
		"value-from":  {"", `{"op":"env.set","name":"LEVEL","valueFrom":{"fieldRef":{"fieldPath":"metadata.name"}}}`, blocks, blocks},
	} {
		for major, want := range map[int]client.OutlookFate{3: tc.helm3, 4: tc.helm4} {
			helm, release := s.helm(major), fmt.Sprint(name, major)
			ref := s.install(helm, release, "")
			const gateOff = `"healthGate":{"enabled":false}`
			if tc.earlier != "" {
				s.Apply(ref, tc.earlier, gateOff, acknowledged)
			}
			planned := As[client.Plan](s.Post("/v1/plans", Body(ref, tc.op))).Diff[0].Outlook.Fate
			said := s.Apply(ref, tc.op, gateOff, acknowledged).Diff[0].Outlook.Fate
			edited, happened := s.get(ref, firstContainer), kept
			if _, err := s.upgrade(helm, release, `tag: "2"`); err != nil {
				happened = blocks
			} else if strings.Replace(s.get(ref, firstContainer), "rabbitmq:2", "rabbitmq:1", 1) != edited {
				happened = reverted
			}
			if planned != want || said != want || happened != want {
				s.T.Errorf("%s: planned %s, said %s, happened %s; want %s", release, planned, said, happened, want)
			}
			if name == "add" { // kept, until the chart sets it too
				if _, err := s.upgrade(helm, release, "extra: theirs"); (err != nil) != (major == 4) {
					s.T.Errorf("%s: the chart's own value gave %v", release, err)
				}
			}
			if name == "swap" { // fine, once the values agree
				s.install(helm, release, "customLivenessProbe: "+s.get(ref, firstContainer+".livenessProbe"))
			}
		}
	}
}

func testOwnership(s *scene) {
	helm := s.helm(4)
	ref := s.install(helm, "reverted", "")
	c := s.Apply(ref, "LEVEL=debug", probe("", "liveness", `{"tcpSocket":{"port":"amqp"}}`), noSoak, acknowledged)
	s.Apply(ref, "OURS=1")
	s.Change(s.Post("/v1/changes/"+c.ID+"/revert", `{`+noSoak+`}`)).Ends(client.StateSucceeded, "")
	s.install(helm, "reverted", "level: warn\ncustomLivenessProbe: {httpGet: {port: 80}}")
	s.want(ref, firstContainer+".env[*].value", "warn 1")

	ref = s.install(helm, "twice", "")
	first := s.Apply(ref, "LEVEL=debug", acknowledged)
	if snippet(first.Permanent, "helm-values") != "" || snippet(first.Permanent, "container") == "" {
		s.T.Errorf("the chart's own variable got %+v", first.Permanent)
	}
	second := s.Apply(ref, "LEVEL=warn", acknowledged)
	s.Change(s.Post("/v1/changes/"+second.ID+"/revert", "")).Ends(client.StateFailed, "blocks_owner")
	s.Apply(ref, "LEVEL=info", acknowledged)
	s.Change(s.Post("/v1/changes/"+first.ID+"/revert", `{"force":true}`)).Ends(client.StateSucceeded, "")
	s.install(helm, "twice", "level: warn")
	s.kubectl("", "set", "env", "statefulset/twice", "LEVEL=kubectl")
	s.Submit(ref, "LEVEL=debug").Ends(client.StateFailed, "blocks_owner")

	ref = s.install(helm, "undone", "")
	s.kubectl("", "rollout", "status", "statefulset/undone")
	s.Submit(ref, "LEVEL=crash", acknowledged).Ends(client.StateFailed, "rollback_incomplete")
	s.install(helm, "undone", "level: warn")
}

func testOtherOwners(s *scene) {
	for tool, m := range map[string]manifest{
		"argocd":   {manager: "argocd-controller", metadata: "annotations: {argocd.argoproj.io/tracking-id: 'shop:apps/Deployment:" + s.namespace + "/argocd'}"},
		"flux":     {manager: "helm-controller", metadata: "labels: {helm.toolkit.fluxcd.io/name: shop, helm.sh/chart: shop-1.0}"},
		"operator": {metadata: "ownerReferences: [{apiVersion: rabbitmq.com/v1beta1, kind: RabbitmqCluster, name: shop, uid: u, controller: true}]"},
		"nobody": {metadata: "labels: {app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: shop}, " +
			"annotations: {argocd.argoproj.io/tracking-id: 'shop:apps/Deployment:other/app'}"},
	} {
		m.container = `env: [{name: A, value: "1"}]`
		reply := s.Post("/v1/plans", Body(s.create(tool, m), "A=2", "DB_PASSWORD=hidden-41c7e09b"))
		plan := As[client.Plan](reply)
		if tool == "nobody" {
			if plan.Owner != nil || len(plan.Permanent) > 0 {
				s.T.Errorf("got %s", reply.Body)
			}
			continue
		}
		added := map[bool]client.OutlookFate{true: client.OutlookFateReverted, false: client.OutlookFateKept}[tool == "operator"]
		if plan.Owner.Tool != tool || plan.Diff[0].Outlook.Fate != client.OutlookFateReverted || plan.Diff[1].Outlook.Fate != added ||
			!strings.Contains(snippet(plan.Permanent, "container"), `value: "2"`) || strings.Contains(reply.Body, "41c7e09b") ||
			strings.Contains(snippet(plan.Permanent, "argocd"), "RespectIgnoreDifferences=true") != (tool == "argocd") ||
			strings.Contains(reply.Body, "depends on the chart") != (tool == "flux") {
			s.T.Errorf("%s: got %s", tool, reply.Body)
		}
	}
}
