package terraform_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/zclconf/go-cty/cty"
	"pgregory.net/rapid"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/ecs/ecssim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres/pgtest"
	"github.com/amend/amend/internal/terraform"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func planOf(resourceType, action, before, after, unknown string) []byte {
	return fmt.Appendf(nil, `{"format_version":"1.2","timestamp":"2100-01-01T00:00:00Z","resource_changes":[{"address":"r","mode":"managed","type":%q,
		"change":{"actions":[%q],"before":%s,"after":%s,"after_unknown":%s}}]}`, resourceType, action, before, after, unknown)
}

func verdicts(t *testing.T, c terraform.Checker, text []byte) string {
	t.Helper()
	plan, err := terraform.ReadPlan(text)
	if err != nil {
		t.Fatal(err)
	}
	report, err := c.Check(t.Context(), plan)
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, f := range report.Findings {
		found = append(found, strings.TrimSpace(string(f.Verdict)+" "+f.Name))
	}
	return strings.Join(found, ", ")
}

// The azapi provider cannot be run here, so these plans follow its source.
func TestAzAPIBodiesAreJudgedAsEachVersionMergesThem(t *testing.T) {
	r := Start(t, Options{})
	id := r.App("shop", "A=1")
	r.Apply(id, "B=2", `{"op":"probe.set","probe":"readiness","spec":{"tcpSocket":{"port":80}}}`)
	amend, _ := client.New(r.URL, Token)
	attributes := func(container, more string) string {
		return fmt.Sprintf(`{"type":"Microsoft.App/containerApps@2024-03-01","id":%q,"resource_id":%[1]q%s,
			"body":{"properties":{"template":{"containers":[{"name":"app"%s}]}}}}`, id, more, container)
	}
	const (
		onlyC   = `,"env":[{"name":"C","value":"3"}]`
		same    = `,"env":[{"name":"A","value":"1"},{"name":"B","value":2}],"probes":[{"type":"Readiness","tcpSocket":{"port":80}}]`
		other   = `,"probes":[{"type":"Liveness","tcpSocket":{"port":80}}]`
		update  = "azapi_update_resource"
		byTypes = `,"list_unique_id_property":{"properties.template.containers.probes":"type"}`
	)
	for _, c := range []struct{ resource, version, container, more, unknown, want string }{
		{"azapi_resource", "", onlyC, "", "{}", "removes B, removes readiness"},
		{"azapi_resource", "", same, "", "{}", ""},
		{"azapi_resource", "", same, "", `{"body":true}`, "unknown B, unknown readiness"},
		{"azapi_resource", "", same, "", `{"body":{"properties":{"template":{"containers":[{"env":[{},{"value":true}]}]}}}}`, "unknown B"},
		{update, "2.4.0", onlyC, "", "{}", "removes B"},
		{update, "2.4.0", `,"env":[{"name":"A"},{"name":"C","value":"3"}]`, "", "{}", "removes B"},
		{update, "2.8.0", onlyC, "", "{}", ""},
		{update, "2.12.0", `,"env":[]`, "", "{}", "removes B"},
		{update, "2.12.0", `,"env":[{"name":"B","value":"3"}]`, "", "{}", "overwrites B"},
		{update, "2.12.0", other, "", "{}", "removes readiness"},
		{update, "2.12.0", `,"probes":[{"periodSeconds":10}]`, "", "{}", ""},
		{update, "", other, byTypes, "{}", ""},
		{update, "", onlyC, "", "{}", "unknown B"},
		{update, "", onlyC, `,"list_unique_id_property":null`, "{}", ""},
		{update, "", onlyC, "", `{"id":true,"resource_id":true}`, "unknown"},
		{"azapi_resource_action", "", onlyC, `,"method":"PATCH"`, "{}", "removes B, removes readiness"},
		{"azapi_resource_action", "", onlyC, "", `{"method":true}`, "unknown B, unknown readiness"},
		{"azapi_resource_action", "", "", `,"method":"DELETE"`, "{}", "removes B, removes readiness"},
		{update, "2.12.0", "", `,"sensitive_body_version":{"properties.template.containers":"1"}`, "{}", "unknown B, unknown readiness"},
		{"azapi_resource_action", "", onlyC, `,"method":"POST","action":"listSecrets"`, "{}", ""},
	} {
		plan := planOf(c.resource, "update", attributes("", ""), attributes(c.container, c.more), c.unknown)
		if got := verdicts(t, terraform.Checker{Amend: amend, AzAPIVersion: c.version}, plan); got != c.want {
			t.Errorf("%+v gave %q", c, got)
		}
	}
	first := fmt.Sprintf(`{"type":"Microsoft.App/containerApps@2023-05-01","parent_id":%q,"name":"shop","body":%q}`,
		Group, `{"properties":{"template":{"containers":[{"name":"app"`+onlyC+`}]}}}`)
	if got := verdicts(t, terraform.Checker{Amend: amend, AzAPIVersion: "1.15.0"}, planOf(update, "create", "null", first, "{}")); got != "removes B" {
		t.Errorf("a body in a string gave %q", got)
	}
}

func TestAProbeCommandInOneStringIsFlagged(t *testing.T) {
	const path, flagged = "livenessProbe.exec.command", "command_is_one_string livenessProbe.exec.command"
	set := func(name, value string) string { return fmt.Sprintf(`"set":[{"name":%q,"value":%q}]`, name, value) }
	values := func(command string) string {
		return fmt.Sprintf(`"values":[%q]`, "livenessProbe:\n  exec:\n    command: "+command)
	}
	for attributes, want := range map[string]string{
		set(path, "rabbitmq-diagnostics -q ping"):                    flagged,
		set(path, "{rabbitmq-diagnostics -q ping}"):                  flagged,
		set(path+"[0]", "rabbitmq-diagnostics -q ping"):              flagged,
		set(path, "{rabbitmq-diagnostics,-q,ping}"):                  "",
		set("command", "a b"):                                        "",
		values("a b"):                                                flagged,
		values("[a b]"):                                              flagged,
		values("[sh, -c, a b]"):                                      "",
		values("a b") + "," + set(path, "{a,b}"):                     "",
		`"set_list":[{"name":"` + path + `","value":["a b"]}]`:       flagged,
		`"set_sensitive":[{"name":"` + path + `","value":"a -p x"}]`: flagged,
	} {
		if got := verdicts(t, terraform.Checker{}, planOf("helm_release", "create", "null", "{"+attributes+"}", "{}")); got != want {
			t.Errorf("%s gave %q", attributes, got)
		}
	}
	if got := verdicts(t, terraform.Checker{}, planOf("helm_release", "create", "null", `{"values":[null]}`, `{"values":[true]}`)); got != "unknown values" {
		t.Errorf("unknown values gave %q", got)
	}
}

func TestAnExportedValueReadsBackAsItWas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"$", "%", "{", "}", "~", `"`, `\`, "\n", "\r", "\x1b", "é", "😀", " ", "a"})).Draw(t, "value"), "")
		code := terraform.Resources(terraform.NewLive(&client.LiveTarget{Name: "1", Containers: []client.Container{{Name: "c", Env: []client.Variable{{Name: "V", Value: &value}}}}}))
		file, diags := hclsyntax.ParseConfig(code, "", hcl.InitialPos)
		if diags.HasErrors() {
			t.Fatal(diags, string(code))
		}
		if got, _ := file.Body.(*hclsyntax.Body).Blocks[1].Body.Attributes["value"].Expr.Value(nil); !got.RawEquals(cty.StringVal(value)) {
			t.Fatalf("%q became %#v in:\n%s", value, got, code)
		}
	})
}

func FuzzReadState(f *testing.F) {
	f.Add([]byte(`{"version":4,"terraform_version":"1","resources":[{"mode":"managed","type":"helm_release","instances":[{"index_key":"a","attributes":{"name":"a"}}]}]}`))
	f.Add([]byte(`{"format_version":"1.0","terraform_version":"1.15.0","values":{"root_module":{"child_modules":[null,{"resources":[null]}]}}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		state, err := terraform.ReadState(text)
		for _, o := range state.Owners {
			if err == nil && (o.ID == "") == (o.Release == "") {
				t.Errorf("%+v is neither a workload nor a release", o)
			}
		}
	})
}

func FuzzCheckRelease(f *testing.F) {
	f.Add("a: &a {probe: {exec: {command: x}}}\nb: {<<: *a}", "probe.exec.command[0]")
	f.Add("a: &a [*a, *a, *a, *a, *a, *a, *a, *a, *a, *a]", "")
	f.Fuzz(func(t *testing.T, values, name string) {
		plan, err := terraform.ReadPlan(planOf("helm_release", "create", "null", fmt.Sprintf(`{"values":[%q],"set":[{"name":%q,"value":"x y"}]}`, values, name), "{}"))
		if err != nil {
			return // Go's quoting is not always JSON's
		}
		if report, err := (terraform.Checker{}).Check(t.Context(), plan); err != nil || report.Checked != 1 {
			t.Errorf("got %+v, %v", report, err)
		}
	})
}

// The aws provider is not run here, so these follow its documented attributes.
func TestAnECSServiceIsJudgedByTheRevisionThatItIsToRun(t *testing.T) {
	r := Start(t, Options{ECS: &ecssim.Options{}})
	arn := r.Service(ecssim.Service{Name: "shop"})
	r.Apply(arn, "B=2", `{"op":"probe.set","probe":"liveness","spec":{"exec":{"command":["true"]}}}`, `"healthGate":{"soakSeconds":0}`)
	amend, _ := client.New(r.URL, Token)
	const same = `[{"name":"app","environment":[{"name":"B","value":"2"}],"healthCheck":{"command":["CMD","true"]}}]`
	for _, c := range []struct{ runs, revision, containers, want string }{
		{"null", "null", `[{"name":"app","environment":[{"name":"B","value":"3"}]}]`, "overwrites B, removes liveness"},
		{"null", "null", same, ""},
		{`"shop:1"`, "1", `[{"name":"app"}]`, "removes B, removes liveness"},
		{`"shop:7"`, "1", same, "unknown B, unknown liveness"},
		{`"shop:2"`, "null", `[{"name":"app"}]`, ""},
	} {
		plan := fmt.Appendf(nil, `{"format_version":"1.2","timestamp":"2100-01-01T00:00:00Z","resource_changes":[
			{"address":"aws_ecs_task_definition.far","mode":"managed","type":"aws_ecs_task_definition","change":{"actions":["no-op"],
				"after":{"arn":"arn:aws:ecs:ap-south-1:111122223333:task-definition/shop:1","family":"shop","revision":1,"container_definitions":"[]"}}},
			{"address":"module.a.module.b.aws_ecs_task_definition.d","module_address":"module.a.module.b","mode":"managed","type":"aws_ecs_task_definition",
				"change":{"actions":[%q],"after":{"family":"shop","revision":%s,"container_definitions":%q},"after_unknown":{"revision":%t}}},
			{"address":"module.a.aws_ecs_service.s","module_address":"module.a","mode":"managed","type":"aws_ecs_service",
				"change":{"actions":["update"],"before":{"id":%q,"task_definition":"shop:2"},"after":{"id":%[5]q,"task_definition":%s},"after_unknown":{"task_definition":%t}}}]}`,
			map[bool]string{true: "create", false: "no-op"}[c.revision == "null"], c.revision, c.containers, c.revision == "null", arn, c.runs, c.runs == "null")
		if got := verdicts(t, terraform.Checker{Amend: amend}, plan); got != c.want {
			t.Errorf("%+v gave %q", c, got)
		}
	}
	state, err := terraform.ReadState([]byte(`{"version":4,"terraform_version":"1.15.0","resources":[{"module":"module.a.module.b","mode":"managed","type":"aws_ecs_service","name":"s",
		"instances":[{"attributes":{"id":"arn:aws:ecs:eu-west-1:111122223333:service/shop","cluster":"` + ecssim.Cluster + `"}}]}]}`))
	if err != nil || len(state.Owners) != 1 || state.Owners[0].ID != arn || state.Owners[0].Address != "module.a.module.b.aws_ecs_service.s" {
		t.Errorf("the state has %+v, %v", state.Owners, err)
	}
}
