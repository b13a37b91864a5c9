//go:build unix

package deploy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/amend/amend/internal/platform/kubernetes/kubetest"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func read(t *testing.T, patterns ...string) (text string) {
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(pattern)
		if len(paths) == 0 {
			t.Fatal("there is no " + pattern)
		}
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			text += string(data)
		}
	}
	return text
}

func write(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file.yml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func run(t *testing.T, program string, args ...string) (stdout, stderr string) {
	t.Helper()
	var errors strings.Builder
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), kubetest.Require(t, program), args...)
	cmd.Stderr = &errors
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", program, err, out, &errors)
	}
	return string(out), errors.String()
}

func TestTheBicepBuildsWithoutAWarning(t *testing.T) {
	t.Parallel()
	template, warnings := run(t, "bicep", "build", "--no-restore", "--stdout", "azure/main.bicep")
	if warnings != "" || !strings.Contains(template, "Microsoft.App/containerApps/write") {
		t.Error(warnings)
	}
}

func TestEverySettingThatIsNamedExists(t *testing.T) {
	known := read(t, "../internal/server/settings/settings.go")
	for _, name := range regexp.MustCompile(`AMEND_[A-Z_]+`).FindAllString(read(t, "azure/*", "helm/amend/values.yaml", "helm/amend/templates/*", "../docker-compose.yml"), -1) {
		if !strings.Contains(known, `env:"`+name+`"`) {
			t.Errorf("there is no setting %s", name)
		}
	}
}

func TestTheChartInstallsWithNoMoreRightsThanItsNamespaces(t *testing.T) {
	t.Parallel()
	kubetest.Require(t, "helm")
	cluster := kubetest.Start(t)
	cluster.Kubectl(t, "", "create", "namespace", "tools")
	cluster.Kubectl(t, "", "label", "namespace", "tools", "pod-security.kubernetes.io/enforce=restricted")
	run(t, "helm", "install", "amend", "helm/amend", "--kubeconfig", cluster.Admin, "--namespace=tools", "--values", write(t, `
{image: "amend:1", clientId: abc, secretName: keys, database: {url: "postgres://amend@db/amend"}, env: {AMEND_SOAK: 30s, AMEND_RATE_LIMIT: 1000000},
 cluster: {name: prod, namespaces: [default]}, access: {grants: []}}`))
	cluster.Kubectl(t, "", "wait", "--for=jsonpath={.status.updatedReplicas}=2", "deployment/amend", "--namespace=tools", "--timeout=90s") // its pods are admitted
	objects := cluster.Kubectl(t, "", "get", "pods,serviceaccount", "--namespace=tools", "--output=yaml")
	for _, want := range []string{`azure.workload.identity/use: "true"`, "azure.workload.identity/client-id: abc", "value: 30s", `value: "1000000"`, "value: prod"} {
		if !strings.Contains(objects, want) {
			t.Errorf("the release lacks %s", want)
		}
	}
	rights := func(account, namespace string) string {
		return strings.Join(strings.Fields(cluster.Kubectl(t, "", "auth", "can-i", "--list", "--as=system:serviceaccount:"+account, "--namespace="+namespace)), " ")
	}
	if got := rights("tools:amend", "default"); got != rights("amend:amend", "default") || strings.Contains(rights("tools:amend", "tools"), "deployments") {
		t.Errorf("its rights differ from those of kubernetes/rbac.yaml, or reach further: %s", got)
	}
}

func TestEachAlertFiresAndHasItsParagraph(t *testing.T) {
	run(t, "promtool", "test", "rules", "monitoring/alerts_test.yml")
	tests, page := read(t, "monitoring/alerts_test.yml"), read(t, "../docs/operations.md")
	for _, match := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, "monitoring/alerts.yml"), -1) {
		if !strings.Contains(tests, match[1]) || !strings.Contains(page, "**"+match[1]+".**") {
			t.Errorf("%s has no test, or no paragraph", match[1])
		}
	}
}

func TestTheDashboardsQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, "monitoring/dashboard.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	rules := []byte("groups:\n- name: panels\n  rules:\n")
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules = fmt.Appendf(rules, "  - {record: panel_%d_%d, expr: %q}\n", i, j, regexp.MustCompile(`\$__\w+`).ReplaceAllString(target.Expr, "5m"))
		}
	}
	if out, _ := run(t, "promtool", "check", "rules", write(t, string(rules))); strings.Contains(out, " 0 rules") {
		t.Error("the dashboard has no query")
	}
}

func TestEveryMetricThatIsNamedExists(t *testing.T) {
	subscriber := httptest.NewServer(http.NotFoundHandler())
	defer subscriber.Close()
	t.Setenv("PORTAL_SECRET", "whsec_"+strings.Repeat("a", 32))
	r := Start(t, Options{Settings: func(s *settings.Settings) {
		s.Config = write(t, fmt.Sprintf("subscribers: [{name: portal, url: %q, secretEnv: PORTAL_SECRET}]", subscriber.URL))
	}})
	r.Apply(r.App("shop"), "A=1")
	Until(t, "a failed delivery", func() bool { return strings.Contains(r.Get("/metrics").Body, "amend_subscriber_failures_total{") })
	scrape := r.Get("/metrics").Body
	named := read(t, "monitoring/alerts.yml", "monitoring/dashboard.json", "../docs/operations.md", "../docs/reference.md")
	for _, name := range regexp.MustCompile(`\bamend_[a-z]\w+`).FindAllString(named, -1) {
		if !regexp.MustCompile(`(?m)^` + name + `(_count)?[{ ]`).MatchString(scrape) {
			t.Errorf("the server has no metric %s", name)
		}
	}
}
