//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/platform/ecs/ecssim"
	"github.com/amend/amend/internal/platform/kubernetes/kubetest"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/postgres/pgtest"
	"github.com/amend/amend/internal/terraform/tftest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

type scene struct {
	*Rig
	*tftest.Workspace
	cli string
}

const (
	apply       = "apply -auto-approve"
	planChanges = "plan -detailed-exitcode" // 0 if it is empty, and 2 if not
	keyname     = "env {\nname = \"keyname\"\nvalue = \"keyvalue\"\n}\n"
)

func TestWithRealTerraformAndOpenTofu(t *testing.T) {
	Slow(t)
	provider, cli := Build(t, "terraform-provider-amend"), Build(t, "amend")
	for _, test := range []struct {
		name     string
		run      func(scene)
		programs string
		cluster  bool
	}{
		{"a variable lives beside azurerm's", testBesideAzureRM, "terraform tofu", false},
		{"exported code validates and plans empty", testExport, "terraform tofu", false},
		{"nested modules are read from every form of state", testState, "terraform tofu", false},
		{"a write-only value stays out of the state and its edits show", testWriteOnly, "terraform tofu", false},
		{"a secret is added, rotated, imported and removed", testSecret, "terraform", false},
		{"what fails says why", testFailures, "terraform", false},
		{"a setting that is adopted is kept", testAdoption, "terraform", false},
		{"a map of variables is one change", testMap, "terraform tofu", false},
		{"a wait for approval is said at once", testApproval, "terraform", false},
		{"ten resources share writes", testParallel, "terraform", false},
		{"check foresees what azurerm does to a probe that it ignores", testIgnoredProbe, "terraform", false},
		{"a job and its probes are checked", testJob, "terraform", false},
		{"a site's plan is checked, and its export agrees with it", testSiteUnderAzureRM, "terraform", false},
		{"a site takes variables, connection strings and a path", testSiteResources, "terraform", false},
		{"an ECS service takes variables, references and a health check", testECS, "terraform", false},
		{"Kubernetes takes commands, secrets and a declared release", testKubernetes, "terraform", true},
	} {
		for program := range strings.FieldsSeq(test.programs) {
			t.Run(test.name+" "+program, func(t *testing.T) {
				t.Parallel()
				r := New(t, Options{ECS: &ecssim.Options{}, Azure: armsim.Options{Fate: func(_ string, containers []armsim.Container) armsim.Fate {
					return map[string]armsim.Fate{"crash": {Crash: "Container crashing: app"}, "hang": {NeverReady: true}}[containers[0].Value("MODE")]
				}}})
				s := scene{Rig: r, Workspace: tftest.New(t, program, r.Azure, provider), cli: cli}
				if test.cluster {
					withCluster(t, &r.Settings)
				}
				r.Start()
				s.Workspace.Env = append(s.Workspace.Env, "AMEND_URL="+r.URL, "AMEND_TOKEN="+Token)
				s.Run("init", 0)
				test.run(s)
			})
		}
	}
}

func (s scene) amend(args, stdin string, code int, parts ...string) string {
	s.T.Helper()
	return s.Exec(s.cli, strings.Fields(args), stdin, code, parts...)
}

// check saves a plan and gives it to amend tf check.
func (s scene) check(code int, parts ...string) {
	s.T.Helper()
	s.Run("plan -out=saved", 0)
	s.amend("tf check", s.Run("show -json saved", 0), code, parts...)
}

func variable(label, target, name, rest string) string {
	return fmt.Sprintf("resource \"amend_env\" %q {\ntarget = %s\nname = %q\n%s\n}\n", label, target, name, rest)
}

func testBesideAzureRM(s scene) {
	id := AppID("example-app")
	app := func(rest string) string { return tftest.App("this", `"example-app"`, keyname, rest) }
	s.Write("app.tf", app(""))
	s.Write("env.tf", variable("test", "azurerm_container_app.this.id", "testname", `value = "testvalue"`))
	s.Run(apply, 0)
	s.WantEnv(id, "keyname=keyvalue testname=testvalue")
	change := As[client.ChangeList](s.Get("/v1/changes")).Items[0]

	const line = "template[0].container[0].env"
	s.check(4, `would remove variable "testname"`, change.ID, "admin", "ignore_changes = ["+line+"]")
	s.amend("tf targets", s.Run("show -json", 0), 0, "azurerm_container_app.this "+id, "Recorded 1", "1 amend")
	plan := As[client.Plan](s.Post("/v1/plans", Body(id, "OTHER=1")))
	if len(plan.Warnings) != 1 || !strings.Contains(plan.Warnings[0].Detail, line) || plan.Owner.Name != "azurerm_container_app.this" {
		s.T.Errorf("the plan is %+v", plan)
	}
	ignore := plan.Permanent[0].Content
	s.Write("app.tf", app(ignore))
	s.Run(planChanges, 0)

	// A saved plan writes back the list as it was, whatever is ignored.
	s.Write("app.tf", strings.Replace(app(ignore), `"v1"`, `"v2"`, 1))
	s.check(0, "To mend: 0")
	late := s.Apply(id, "LATE=1").Warns("terraform_owns")
	s.amend("tf check", s.Run("show -json saved", 0), 4, late.ID)
	s.Apply(id, "LATE")
	s.Run(apply, 0)
	s.WantEnv(id, "keyname=keyvalue testname=testvalue")

	// The app's write would bring back what the same apply destroys.
	s.Write("app.tf", app(ignore))
	s.Write("env.tf", "")
	s.check(4, "which amend_env.test destroys in this plan")
	s.amend("tf check --accept testname", s.Run("show -json saved", 0), 0)

	s.Run("destroy -auto-approve -target=amend_env.test", 0)
	s.WantEnv(id, "keyname=keyvalue")
}

const awkward = "${x} %{ if y } $${z} \"quoted\" back\\slash\nline two\r\n\tü"

func testExport(s scene) {
	id, secret := AppID("shop"), "secret {\nname = \"db\"\nvalue = \"hunter2\"\n}"
	s.Write("app.tf", tftest.App("this", `"shop"`, keyname, secret))
	s.Run(apply, 0)
	timings := `"initialDelaySeconds":1,"periodSeconds":5,"timeoutSeconds":2,"failureThreshold":4,"successThreshold":1`
	s.Apply(id, "AWKWARD="+awkward, "EMPTY=", "a.b=1", "a-b=2", `{"op":"env.set","name":"DB","secretRef":"db"}`,
		`{"op":"probe.set","probe":"liveness","spec":{"tcpSocket":{"port":80},`+timings+`}}`,
		`{"op":"probe.set","probe":"readiness","spec":{"httpGet":{"port":80,"path":"/r","scheme":"HTTP"},`+timings+`}}`)
	s.Workspace.Env = append(s.Workspace.Env, "TF_VAR_shop_api_key=s3cr3t-value", "TF_VAR_shop_readiness_authorization=t0ken-value")
	export := func(as string) string {
		code := s.amend("tf export shop --as "+as, "", 0)
		if strings.Contains(code, "s3cr3t") || strings.Contains(code, "t0ken") {
			s.T.Errorf("a secret is in:\n%s", code)
		}
		return code
	}
	var variables, blocks string
	paste := func() {
		variables, blocks, _ = strings.Cut(export("azurerm"), "# Inside container \"app\":\n")
		s.Write("app.tf", variables+tftest.App("this", `"shop"`, blocks, secret))
		s.Run("validate", 0)
	}
	paste()
	s.Run(planChanges, 0)

	// With masked values, the first apply only marks them as sensitive in the state.
	s.Apply(id, "API_KEY=s3cr3t-value", `{"op":"probe.set","probe":"readiness","spec":{"httpGet":{"httpHeaders":[{"name":"Authorization","value":"t0ken-value"}]}}}`)
	paste()
	writes := len(s.Azure.Writes())
	s.Run(apply, 0, "The value is unchanged")
	s.Run(planChanges, 0)
	// Writing it all back undoes nothing.
	s.Write("app.tf", variables+strings.Replace(tftest.App("this", `"shop"`, blocks, secret), `"v1"`, `"v2"`, 1))
	s.check(0, "checked: 1. To mend: 0. Unknown: 0")

	s.Write("app.tf", "removed {\nfrom = azurerm_container_app.this\nlifecycle {\ndestroy = false\n}\n}\n"+export("amend"))
	s.Run("validate", 0)
	s.Run(apply, 0, "9 imported, 0 added, 0 changed, 0 destroyed")
	s.Run(planChanges, 0)
	if len(s.Azure.Writes()) != writes || s.Azure.Containers(id)[0].Value("AWKWARD") != awkward {
		s.T.Error("importing wrote something")
	}
}

func testState(s scene) {
	require := "terraform {\nrequired_providers {\n" + tftest.RequireAzureRM + "\n}\n}\nvariable \"name\" {}\n"
	s.Write("main.tf", "module \"apps\" {\nsource = \"./outer\"\nfor_each = toset([\"eu.west\"])\nname = \"eu\"\n}\nresource \"terraform_data\" \"other\" {}")
	s.Write("outer/main.tf", require+"module \"inner\" {\nsource = \"./inner\"\ncount = 1\nname = var.name\n}")
	s.Write("outer/inner/main.tf", require+
		tftest.App("keyed", `"${var.name}-keyed"`, "", "for_each = toset([\"a\\\"$${b}\"])\nsecret {\nname = \"db\"\nvalue = \"hunter2\"\n}")+
		tftest.App("counted", `"${var.name}-${count.index}"`, "", "count = 1"))
	s.Run("init", 0)
	s.Run(apply, 0)
	raw, err := os.ReadFile(filepath.Join(s.Dir, "terraform.tfstate"))
	if err != nil {
		s.T.Fatal(err)
	}
	shown := s.Run("show -json", 0)
	powerShell := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(strings.ReplaceAll(shown, "\n", "\r\n"))) {
		powerShell = append(powerShell, byte(unit), byte(unit>>8))
	}
	const module = `module.apps["eu.west"].module.inner[0].azurerm_container_app.`
	for _, state := range []string{string(raw), shown, string(powerShell)} {
		s.amend("tf targets --state prod "+s.Write("state.json", state), "", 0,
			module+"counted[0] "+AppID("eu-0"), module+`keyed["a\"$${b}"] `+AppID("eu-keyed"), "Recorded 2 and forgot 0", "1 terraform")
	}
	if strings.Contains(pgtest.Dump(s.T.(*testing.T), s.Settings.DatabaseURL)+s.Log.String(), "hunter2") {
		s.T.Error("a secret of the state reached the server")
	}
	s.amend("tf targets", shown[:len(shown)/2], 2, "cut short")
	s.amend("tf targets", `{"name":"package"}`, 2, "not a Terraform state")
	s.Run("plan -out=saved", 0)
	s.amend("tf check saved", "", 2, "it is a saved plan")
	s.amend("tf targets", s.Run("show -json saved", 0), 2, "it is a plan")
	s.amend("tf check", shown, 2, "it is a state")

	s.amend("tf targets --state prod", `{"format_version":"1.0"}`, 0, "forgot 2")
	if owner := As[client.LiveTarget](s.Get("/v1/targets/" + strings.ReplaceAll(AppID("eu-0"), "/", "%2F"))).Owner; owner != nil {
		s.T.Errorf("it still has the owner %+v", owner)
	}
}

func testWriteOnly(s scene) {
	id := s.App("shop", "KEEP=1")
	config := func(target, value string, version int) {
		s.Write("main.tf", variable("pin", fmt.Sprintf("%q", target), "PIN", fmt.Sprintf("value_wo = %q\nvalue_wo_version = %d", value, version))+
			variable("masked", fmt.Sprintf("%q", id), "API_KEY", `value = "abc"`)+variable("plain", fmt.Sprintf("%q", id), "LEVEL", `value = "info"`))
	}
	config(id, "first-secret", 1)
	s.Run(apply+" -parallelism=1", 0)
	s.Run(planChanges, 0)
	for _, name := range []string{"PIN", "API_KEY", "LEVEL"} {
		s.Azure.Edit(id, armsim.Edit{Set: []armsim.EnvVar{{Name: name, Value: "outside"}}})
	}
	s.Run(planChanges, 2, "3 to change")
	config("shop", "second-secret", 1) // the same target, spelled another way
	s.Run(apply, 0, "0 added, 3 changed, 0 destroyed")
	config("shop", "third-secret", 2)
	s.Run(apply, 0, "1 changed")
	if c := s.Azure.Containers(id)[0]; c.Value("PIN") != "third-secret" || c.Value("API_KEY") != "abc" || c.Value("LEVEL") != "info" {
		s.T.Errorf("the app has %+v", c.Env)
	}
	if state := s.Run("show -json", 0); strings.Contains(state, "-secret") {
		s.T.Error("the write-only value is in the state")
	}
	s.Azure.Edit(id, armsim.Edit{Remove: []string{"LEVEL"}})
	s.Run(planChanges, 2, "1 to add")
	s.Run("destroy -auto-approve", 0)
	s.WantEnv(id, "KEEP=1")
}

func testSecret(s scene) {
	id := s.App("shop")
	s.Azure.Edit(id, armsim.Edit{Secrets: map[string]string{"theirs": "kept"}})
	config := func(name, value string, version int) {
		s.Write("main.tf", fmt.Sprintf("resource \"amend_secret\" \"db\" {\ntarget = %q\nname = %q\nvalue_wo = %q\nvalue_wo_version = %d\n}\n", id, name, value, version)+
			variable("db", fmt.Sprintf("%q", id), "DB", "secret_ref = amend_secret.db.name"))
	}
	config("theirs", "first-value", 1)
	s.Run(apply, 1, "import it")
	config("db", "first-value", 1)
	s.Run(apply, 0)
	s.Run(planChanges, 0)
	s.Exec("terraform", []string{"state", "rm", "amend_secret.db"}, "", 0)
	s.Run("import amend_secret.db shop|db", 0)
	config("db", "second-value", 2)
	s.Run(apply, 0, "1 changed")
	if running := s.Azure.Running(id, "DB"); running[0] != "second-value" || strings.Contains(s.Run("show -json", 0), "-value") {
		s.T.Errorf("it runs with %v, or the value is in the state", running)
	}
	s.Run("destroy -auto-approve", 0)
	if left := s.Azure.Secrets(id); len(left) != 1 || left["theirs"] != "kept" {
		s.T.Errorf("it has left %v", left)
	}
}

func testFailures(s scene) {
	id := s.App("shop", "TAKEN=theirs")
	target := fmt.Sprintf("%q", id)
	s.Write("main.tf", variable("v", target, "TAKEN", `value = "mine"`))
	s.Run(apply, 1, "already exists", "import it with the id", "|app|TAKEN")
	s.Run("import amend_env.v shop|NOTHING", 1, "nothing to import")
	s.Run("import amend_env.v shop|TAKEN", 0)
	s.Run(apply, 0, "0 added, 1 changed, 0 destroyed")

	s.Write("main.tf", variable("v", target, "TAKEN", `value = "mine"`)+variable("mode", target, "MODE", `value = "crash"`))
	s.Run(apply, 1, "rolled_back", "Container crashing")
	s.Write("main.tf", variable("v", target, "TAKEN", `value = "mine"`)+variable("mode", target, "MODE", "value = \"hang\"\ntimeouts {\ncreate = \"3s\"\n}"))
	s.Run(apply, 1, "was cancelled")
	Until(s.T, "the rollback", func() bool { return s.Rig.Env(id) == "TAKEN=mine" })
	s.Write("main.tf", variable("v", target, "TAKEN", "value = \"a\"\nsecret_ref = \"b\""))
	s.Run("validate", 1, "one (and only one)")
}

func testAdoption(s scene) {
	id := AppID("shop")
	owner := func(label string) string {
		return variable(label, "azurerm_container_app.this.id", "keyname", "value = \"keyvalue\"\nlifecycle {\ncreate_before_destroy = true\n}")
	}
	s.Write("main.tf", tftest.App("this", `"shop"`, keyname, "")+owner("first"))
	s.Run(apply, 0)
	s.Run(apply+" -replace=amend_env.first", 0, "1 added, 0 changed, 1 destroyed")
	s.Write("main.tf", tftest.App("this", `"shop"`, keyname, "")+owner("renamed"))
	s.Run(apply, 0, "1 added, 0 changed, 1 destroyed")
	s.WantEnv(id, "keyname=keyvalue")
	s.Write("main.tf", tftest.App("this", `"shop"`, "", "")+owner("renamed"))
	s.check(4, `would remove variable "keyname"`)
}

func testParallel(s scene) {
	id := s.App("shop")
	s.Write("main.tf", strings.Replace(variable("v", fmt.Sprintf("%q", id), "NAME", "count = 10\nvalue = \"1\""), `"NAME"`, `"V${count.index}"`, 1))
	// The first write lasts until all ten have arrived, as it would at Azure's pace.
	s.Azure.Hold(id, true)
	go func() {
		for t := s.T; t.Context().Err() == nil && strings.Count(s.Log.String(), `"msg":"change.accepted"`) < 10; {
			time.Sleep(20 * time.Millisecond)
		}
		s.Azure.Hold(id, false)
	}()
	s.Run(apply, 0, "10 added")
	if writes, env := len(s.Writes(id)), s.Azure.Containers(id)[0].Env; writes > 2 || len(env) != 10 {
		s.T.Errorf("%d writes left %+v", writes, env)
	}
}

func testJob(s scene) {
	id := Group + "/providers/Microsoft.App/jobs/nightly"
	job := func(rest string) string {
		code := tftest.App("this", `"nightly"`, keyname+"liveness_probe {\ntransport = \"TCP\"\nport = 80\n}", rest)
		return strings.NewReplacer(`container_app"`, `container_app_job"`, `revision_mode                = "Single"`,
			"location = \"westeurope\"\nreplica_timeout_in_seconds = 60\nmanual_trigger_config {}").Replace(code)
	}
	s.Write("main.tf", job(""))
	s.Run(apply, 0)
	s.Apply(id, "keyname", `{"op":"probe.set","probe":"liveness","spec":{"periodSeconds":30}}`)
	s.check(4, `would bring back variable "keyname"`, "would overwrite the liveness probe", "container[0].liveness_probe")
	s.Write("main.tf", job("tags = { a = \"b\" }\nlifecycle {\nignore_changes = [template[0].container[0].env, template[0].container[0].liveness_probe]\n}"))
	s.check(0)
	s.Write("main.tf", "resource \"terraform_data\" \"later\" {}\n"+strings.Replace(job(""), "port = 80", "port = length(terraform_data.later.id)", 1))
	s.check(4, "unknown: azurerm_container_app_job.this may undo the liveness probe")
	s.Write("main.tf", "")
	s.check(4, "the whole workload is destroyed")
}

func testIgnoredProbe(s scene) {
	id := AppID("shop")
	app := tftest.App("this", `"shop"`, "", "lifecycle {\nignore_changes = [template[0].container[0].readiness_probe]\n}")
	s.Write("main.tf", app)
	s.Run(apply, 0)
	s.amend("tf targets", s.Run("show -json", 0), 0)
	s.amend("probe set "+id+" readiness --http /ready --port 80", "", 0, "without a scheme as TCP")
	s.Write("main.tf", strings.Replace(app, `"v1"`, `"v2"`, 1))
	s.check(4, "without a scheme as TCP")
	s.Run(apply, 0)
	if probe := string(s.Azure.Containers(id)[0].Probes[0]); !strings.Contains(probe, "tcpSocket") {
		s.T.Errorf("azurerm no longer damages the probe: %s", probe)
	}
	s.amend("probe set shop readiness --replace --http /ready --no-https --port 80 --period-seconds 5 --timeout-seconds 1 --success-threshold 1 --failure-threshold 3", "", 0)
	repaired := time.Now().UTC().Format(time.RFC3339Nano)
	s.Write("main.tf", app)
	s.check(0)
	s.Run(apply, 0)
	if drift := As[client.DriftList](s.Get("/v1/drift")).Items; len(drift) != 1 || len(As[client.Plan](s.Get("/v1/targets/shop/diff?from="+repaired)).Diff) > 0 {
		s.T.Errorf("the second apply changed the probe: %+v", drift)
	}
}

func withCluster(t *testing.T, set *settings.Settings) {
	cluster := kubetest.StartWithNode(t)
	set.Kubeconfig, set.KubeNamespaces = cluster.Kubeconfig, []string{"default"}
	cluster.Kubectl(t, "", "create", "secret", "generic", "db", "--from-literal=password=x")
	cluster.Kubectl(t, "", "create", "deployment", "mq", "--image=v1:1")
	cluster.Kubectl(t, "", "annotate", "deployment", "mq", "meta.helm.sh/release-name=queue")
	cluster.Kubectl(t, "", "rollout", "status", "deployment/mq")
}

func testKubernetes(s scene) {
	const ref = "k8s://test/default/deployment/mq"
	s.Write("main.tf", variable("db", `"mq"`, "DB", `secret_ref = "db/password"`)+`
resource "amend_probe" "ready" {
  target         = "`+ref+`"
  type           = "readiness"
  command        = ["sh", "-c", "echo a,b", "5672"]
  period_seconds = 30
}
data "amend_target" "mq" {
  target     = "mq"
  depends_on = [amend_env.db, amend_probe.ready]
}
output "seen" { value = jsonencode([data.amend_target.mq.containers.v1.probes.readiness.command, data.amend_target.mq.containers.v1.secret_refs]) }`)
	s.Run(apply, 0)
	s.Run("output -raw seen", 0, `[["sh","-c","echo a,b","5672"],{"DB":"db/password"}]`)
	s.Run(planChanges, 0)
	s.amend("tf export mq", "", 0, `command = ["sh", "-c", "echo a,b", "5672"]`, `secret_ref = "db/password"`)
	s.amend("tf export mq --as azurerm", "", 2, "not Azure's")

	s.amend("tf targets", `{"version":4,"terraform_version":"1.15.0","resources":[
		{"mode":"managed","type":"helm_release","name":"queue","instances":[{"attributes":{"id":"queue","name":"queue","namespace":"default"}}]},
		{"mode":"managed","type":"helm_release","name":"far","instances":[{"attributes":{"name":"far","namespace":"elsewhere"}}]},
		{"mode":"managed","type":"aws_s3_bucket","name":"b","instances":[{"index_key":0,"attributes":{}},{"index_key":1,"attributes":{}}]}]}`,
		0, "k8s://test/default/helm-release/queue", "outside AMEND_KUBE_NAMESPACES", "Recorded 1", "2 aws")
	s.amend("env set mq A=1 --dry-run", "", 0, "Terraform owns this target as helm_release.queue")
}

func testECS(s scene) {
	arn := s.Service(ecssim.Service{Name: "shop"})
	target := fmt.Sprintf("%q", arn)
	s.Write("env.tf", variable("b", target, "B", `value = "2"`)+variable("db", target, "DB", `secret_ref = "/shop/db"`)+
		"resource \"amend_probe\" \"alive\" {\ntarget = "+target+"\ntype = \"liveness\"\ncommand = [\"CMD-SHELL\", \"true\"]\ntimeout_seconds = 5\n}\n")
	s.Run(apply, 0)
	s.Run(planChanges, 0)
	if env, _, _ := s.ECS.Running(arn); env["B"] != "2" || env["DB"] != "@/shop/db" {
		s.T.Errorf("it runs %v", env)
	}
	s.Write("terraform.tfstate", "")
	s.Write("env.tf", s.amend("tf export "+arn, "", 0))
	s.Run(apply, 0, "4 imported, 0 added, 0 changed")
	s.Run("destroy -auto-approve", 0)
	if env, _, _ := s.ECS.Running(arn); len(env) > 0 {
		s.T.Errorf("it is left with %v", env)
	}
}
