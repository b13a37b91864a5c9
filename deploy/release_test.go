//go:build linux

package deploy_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/kubernetes/kubetest"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/keyring"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

const version = "0.0.1-test"

// shell runs a script in a folder with only the given environment, and fails the test unless it ends well.
func shell(t *testing.T, dir, script string, env ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "/bin/bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = dir, env
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func TestARelease(t *testing.T) {
	Slow(t)
	for _, program := range []string{"helm", "buildah", "zip", "terraform"} {
		kubetest.Require(t, program)
	}
	releases := t.TempDir()
	dist := filepath.Join(releases, "v"+version)
	shell(t, ".", "./release.sh v"+version+" "+dist, append(os.Environ(), "PLATFORMS=linux/"+runtime.GOARCH, "GOFLAGS=")...)
	shell(t, dist, "sha256sum --check *_checksums.txt *_SHA256SUMS")
	for name, test := range map[string]func(*testing.T, string){
		"is installed by the action, and its quick start and its first aid work without Go": testArchive,
		"has a provider that Terraform installs":                                            testProvider,
		"has a chart and an image that change a workload and roll one back":                 testChart,
		"has a manual whose commands work as they are written":                              testManual,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, dist)
		})
	}
}

var codeBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

func testArchive(t *testing.T, dist string) {
	web, home := httptest.NewServer(http.FileServer(http.Dir(filepath.Dir(dist)))), t.TempDir()
	defer web.Close()
	bin := strings.TrimSpace(shell(t, "action", `./install.sh >/dev/null; cat "$GITHUB_PATH"`, "PATH=/usr/bin:/bin", "VERSION=v"+version, "RELEASES="+web.URL,
		"RUNNER_OS=Linux", "RUNNER_ARCH="+map[string]string{"amd64": "X64", "arm64": "ARM64"}[runtime.GOARCH], "RUNNER_TEMP="+home, "GITHUB_PATH="+home+"/path"))
	env := []string{"PATH=" + bin, "HOME=" + home, "AMEND_LISTEN=127.0.0.1:0", "AMEND_SOAK=1s"}
	server := Spawn(t, bin+"/amend-server", env, "--sandbox")
	defer server.End(syscall.SIGTERM)
	env = append(env, "AMEND_URL="+server.URL(t))
	if welcome := server.Output.String(); strings.Contains(welcome, `"level"`) || !strings.Contains(welcome, "sandbox.log") {
		t.Errorf("the sandbox printed %s", welcome)
	}
	said := []string{shell(t, home, "amend version", env...)}
	for _, block := range codeBlock.FindAllStringSubmatch(read(t, bin+"/README.md"), -1) {
		if strings.HasPrefix(block[1], "amend ") {
			said = append(said, shell(t, home, block[1], env...))
		}
	}
	firstAid, _, _ := strings.Cut(read(t, bin+"/docs/operations.md"), "## Controls")
	shell(t, home, "amend env set checkout-api LOG_LEVEL=oops", env...)
	for _, block := range codeBlock.FindAllStringSubmatch(firstAid, -1) {
		said = append(said, shell(t, home, block[1], env...))
	}
	for _, want := range []string{"Amend v" + version, "+ testname=testvalue", "checkout-api is healthy", "- LOG_LEVEL=oops", "is resumed", "A change could be made"} {
		if !strings.Contains(strings.Join(said, ""), want) {
			t.Errorf("the commands did not say %q:\n%s", want, said)
		}
	}
}

var example = regexp.MustCompile("(?s)```sh\n(.*?)```|```console\n\\$ (.*?)\n(.*?)```")

// testManual follows each page in a sandbox of its own. A command that is shown with its output must print that, where … stands for anything.
func testManual(t *testing.T, dist string) {
	bin := t.TempDir()
	shell(t, bin, "tar -xzf "+dist+"/amend_*_linux_*.tar.gz", "PATH=/usr/bin:/bin")
	for _, page := range []string{"changes", "secrets", "fleet", "history", "checks", "sites", "ecs", "health"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			home := t.TempDir()
			env := []string{"PATH=" + bin + ":/usr/bin:/bin", "HOME=" + home, "AMEND_LISTEN=127.0.0.1:0"}
			server := Spawn(t, bin+"/amend-server", env, "--sandbox")
			defer server.End(syscall.SIGTERM) // so that its Postgres has stopped before its folder is removed
			env = append(env, "AMEND_URL="+server.URL(t))
			examples := example.FindAllStringSubmatch(read(t, bin+"/docs/"+page+".md"), -1)
			if examples == nil {
				t.Error("it has no commands")
			}
			for _, e := range examples {
				if e[1] != "" {
					shell(t, home, e[1], env...)
					continue
				}
				said := shell(t, home, e[2]+" || test $? = 5", env...)
				for line := range strings.Lines(e[3]) {
					if !regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*")).MatchString(said) {
						t.Errorf("%s did not say %q:\n%s", e[2], line, said)
					}
				}
			}
		})
	}
}

func testProvider(t *testing.T, dist string) {
	dir := t.TempDir()
	schema := shell(t, dir, `mirror=plugins/registry.terraform.io/amend/amend; mkdir -p $mirror; cp `+dist+`/terraform-provider-amend_*.zip $mirror
		printf 'terraform {\nrequired_providers {\namend = { source = "amend/amend", version = "`+version+`" }\n}\n}\n' >main.tf
		terraform init -plugin-dir=plugins; terraform providers schema -json`, "PATH="+os.Getenv("PATH"), "HOME="+dir, "CHECKPOINT_DISABLE=1")
	if !strings.Contains(schema, "amend_envs") {
		t.Errorf("the provider's schema is %s", schema)
	}
}

func testChart(t *testing.T, dist string) {
	cluster := kubetest.StartWithAccounts(t, kubetest.Image{Archive: []byte(read(t, dist+"/*_image.tar"))})
	database, _ := url.Parse(pgtest.Database(t))
	database.Host = cluster.Offer(t, database.Host)
	for _, namespace := range []string{"tools", "shop", "other"} {
		cluster.Kubectl(t, "", "create", "namespace", namespace)
	}
	cluster.Kubectl(t, "", "label", "namespace", "tools", "pod-security.kubernetes.io/enforce=restricted")
	cluster.Kubectl(t, "", "create", "secret", "generic", "keys", "--namespace=tools", "--from-literal=AMEND_ADMIN_TOKEN="+Token, "--from-literal=AMEND_ENCRYPTION_KEY="+keyring.NewKey().Base64())
	for _, namespace := range []string{"shop", "other"} {
		cluster.Kubectl(t, "", "create", "deployment", "web", "--image=v1:1", "--namespace="+namespace)
	}
	// Its one Azure credential is a workload identity that it has not been given, so it calls nothing there.
	run(t, "helm", "install", "amend", dist+"/amend-"+version+".tgz", "--kubeconfig", cluster.Admin, "--namespace=tools", "--values", write(t, fmt.Sprintf(`
{image: "localhost/amend:%s", replicas: 1, clientId: none, secretName: keys, database: {url: %q, auth: password}, env: {AMEND_SOAK: 3s}, cluster: {name: prod, namespaces: [shop]}}`, version, database)))
	defer func() {
		if t.Failed() {
			logs, _ := cluster.Try(t, "kubectl", "", "logs", "deployment/amend", "--namespace=tools")
			t.Log(cluster.Kubectl(t, "", "get", "events", "--namespace=tools"), logs)
		}
	}()
	cluster.Kubectl(t, "", "wait", "deployment", "--all", "--all-namespaces", "--for=condition=Available", "--timeout=240s")
	pod := cluster.Kubectl(t, "", "get", "pods", "--namespace=tools", "--output=jsonpath={.items[0].status.podIP}")
	api, web := API{T: t, URL: "http://" + cluster.Reach(t, pod+":8080"), Token: Token}, "k8s://prod/shop/deployment/web"
	doctor := api.Get("/v1/doctor")
	if !As[client.Checkup](doctor).Ready || !strings.Contains(doctor.Body, "system:serviceaccount:tools:amend") || !strings.Contains(doctor.Body, "for Secrets, Amend lacks get secrets") {
		t.Errorf("the doctor says %s", doctor.Body)
	}
	api.Apply(web, "LEVEL=debug")
	api.Submit(web, "MODE=crash").Ends(client.StateRolledBack, "unhealthy")
	if env := cluster.Kubectl(t, "", "get", "deployment/web", "--namespace=shop", "--output=jsonpath={.spec.template.spec.containers[0].env}"); env != `[{"name":"LEVEL","value":"debug"}]` {
		t.Errorf("the workload has %s", env)
	}
	api.Post("/v1/changes", Body("k8s://prod/other/deployment/web", "A=1")).WantProblem(422, "AMEND_KUBE_NAMESPACES")

	cluster.Kubectl(t, "", "delete", "rolebinding", "tools-amend", "--namespace=shop")
	Until(t, "the cluster to refuse it", func() bool {
		return strings.Contains(api.Get("/v1/doctor").Body, "to make a change, Amend lacks get deployments.apps")
	})
}
