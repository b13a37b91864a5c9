//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/access"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres"
)

type shell struct {
	t           *testing.T
	binary, dir string
	env         []string
}

// run fails the test unless the command exits with code and prints each of the parts.
func (s shell) run(stdin string, args []string, code int, parts ...string) (stdout string) {
	s.t.Helper()
	var errors strings.Builder
	cmd := exec.CommandContext(s.t.Context(), s.binary, args...)
	cmd.Env, cmd.Stdin, cmd.Stderr = s.env, strings.NewReader(stdin), &errors
	out, _ := cmd.Output()
	all := string(out) + errors.String()
	if cmd.ProcessState.ExitCode() != code || strings.Contains(all, "\x1b") {
		s.t.Errorf("%q exited with %d, want %d:\n%s", args, cmd.ProcessState.ExitCode(), code, all)
	}
	for _, part := range parts {
		if !strings.Contains(all, part) {
			s.t.Errorf("%q lacks %q:\n%s", args, part, all)
		}
	}
	return string(out)
}

func (s shell) amend(line string, code int, parts ...string) string {
	s.t.Helper()
	return s.run("", strings.Fields(line), code, parts...)
}

func (s shell) id(line string) string {
	s.t.Helper()
	var c client.Change
	if err := json.Unmarshal([]byte(s.amend(line+" --json", 0)), &c); err != nil {
		s.t.Fatal(err)
	}
	return c.ID
}

func (s shell) file(name, content string) string {
	path := filepath.Join(s.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		s.t.Fatal(err)
	}
	return path
}

func (s shell) with(env ...string) shell {
	s.env = append(s.env[:len(s.env):len(s.env)], env...)
	return s
}

func TestTheBuiltCommandAgainstTheBuiltServer(t *testing.T) {
	port, _ := postgres.FreePort()
	s := shell{t: t, binary: Build(t, "amend"), dir: t.TempDir()}
	s.env = []string{fmt.Sprint("AMEND_URL=http://127.0.0.1:", port), "HOME=" + s.dir}
	config := s.file("access.yaml", fmt.Sprintf(`{tokens: [{name: lead, sha256: %q}], grants: [{who: {token: lead}, role: approver, targets: ["**"]}],
		policies: [{targets: ["**/mailer"], approvals: 1}]}`, access.Hash("lead")))
	serverBinary, env := Build(t, "server"), Environment(t, "http://127.0.0.1:1", fmt.Sprint("AMEND_LISTEN=127.0.0.1:", port), "AMEND_DATA_DIR="+s.dir, "AMEND_CONFIG="+config, "AMEND_SOAK=0s")
	server := Spawn(t, serverBinary, env, "--sandbox")
	api := API{T: t, URL: server.URL(t), Token: "sandbox"}

	s.amend("env set example-app testname=testvalue --dry-run", 0, "+ testname=testvalue", "Nothing was written")
	first := s.id("env set example-app testname=testvalue CS=Endpoint=sb://x/;Mode=ab==,c -m why")
	s.run("", []string{"env", "set", "example-app", "ESC=a\x1b[2Jb"}, 0, `+ ESC=a<U+001B>[2Jb`, "succeeded")
	s.run("hunter2\r\n", strings.Fields("env set example-app --stdin PIN"), 0, "+ PIN=(masked)")
	if pin := As[client.Value](api.Post("/v1/targets/example-app/reveal", `{"name":"PIN"}`)); *pin.Value != "hunter2" {
		t.Errorf("the secret is %q", *pin.Value)
	}
	s.amend("env list example-app", 0, "keyvalue", "Endpoint=sb://x/;Mode=ab==,c")
	s.amend("history example-app --name testname --since 1h", 0, first, "why")
	s.amend("show "+first, 0, "by admin", "reason: why")
	s.amend("env unset example-app testname", 0, "- testname=testvalue")
	s.amend("revert "+first, 4, "conflict")
	s.amend("revert "+first+" --force", 0, "- CS=")
	s.amend("env set checkout-api CACHE_MODE=broken", 5, "rolled_back", "Container crashing")
	s.amend("env set storefront A=1", 6, `"web" and "otel"`)
	s.amend("env set nobody A=1", 3, "no known target")
	s.amend("env set example-app oops", 2, "NAME=VALUE")
	s.amend("targets shop-staging", 0, "storefront-staging")

	s.amend("probe set example-app readiness --http /ready --port 80 --period-seconds 5", 0, `"path":"/ready"`)
	s.amend("probe list example-app", 0, `"periodSeconds":5`)
	s.amend("probe set example-app liveness -- rabbitmq-diagnostics -q ping", 3, "no exec probes")
	s.amend("probe remove example-app readiness", 0, "default TCP probes")

	s.amend("env import example-app --prune "+s.file("a.env", "\ufeffkeyname=keyvalue\r\nR=West Europe\r\n"), 0, "+ R=West Europe\n", "- PIN=")
	s.amend("env import example-app "+s.file("b.env", "A=1\n\nB:C=2"), 3, "b.env, line 3")
	s.amend("apply -f "+s.file("a.yaml", "target: example-app\noperations:\n- {op: env.set, name: V, value: 1.10}"), 0, "+ V=1.10")
	s.amend("apply -f "+s.file("b.yaml", "target: example-app\noperations:\n- op: env.set\n  nme: V"), 3, "b.yaml, line 4")
	s.amend("apply -f "+s.file("c.json", "{\"target\": \"a\",\n\t\"target\": \"b\"}"), 2, "line 2")

	testFiles(s)
	testFleetJobs(s)

	watching := Spawn(t, s.binary, s.env, "watch", "--after=0")
	s.amend("blame example-app", 0, "initial", "admin")
	s.amend("diff storefront-staging storefront", 0, "+ LOG_LEVEL=info")
	at := time.Now().Format(time.RFC3339Nano)
	s.amend("env set example-app V=2 --label ticket=7", 0)
	s.amend("history --label ticket=7 --export csv", 0, "V,1.10,2")
	s.amend("restore example-app --at "+at, 0, "+ V=1.10")
	verify := "audit verify --checkpoint " + filepath.Join(s.dir, "checkpoint.json")
	s.amend(verify, 0, "no earlier one")
	s.amend("audit erase example-app PIN", 0, "Erased 1")
	Until(t, "the feed", func() bool { return strings.Contains(watching.Output.String(), "value.erased") })

	s.amend("rollout start LOG_LEVEL=warn --tag env=staging --dry-run", 0, "wave 1: ", "Nothing was written")
	fleet := s.id("rollout start NEW=1 --waves 1,100% --targets-file " + s.file("fleet.txt", "\ufeff# staging\r\nexample-app \r\n\r\ncheckout-api\r\n"))
	s.amend("rollout revert "+fleet, 0, "[--------------------]", "succeeded: 2 of 2")
	s.amend("rollout pause "+fleet, 3, "nothing to pause")
	s.amend("rollout start CACHE_MODE=broken -t checkout-api -t example-app", 6, "Container crashing", "1 untouched")
	s.amend("rollout list", 0, fleet)
	s.amend("rollout start A=1", 2, "--match")

	testSecrets(s)
	testFirstAid(s)

	lead := s.with("AMEND_TOKEN=lead")
	s.amend("cancel "+s.id("env set mailer A=1 --no-wait"), 0, "cancelled")
	rejected := s.id("env set mailer A=1 --no-wait")
	s.amend("approve "+rejected, 3, "other than its author")
	lead.amend("reject "+rejected+" -m no", 0, "rejected by lead: no")
	s.amend("show --wait "+rejected, 7)

	waiting := Spawn(t, s.binary, s.env, "env", "set", "mailer", "A=2")
	Until(t, "the command to wait", func() bool { return strings.Contains(waiting.Output.String(), "awaiting_approval") })
	server.End(syscall.SIGTERM)
	server = Spawn(t, serverBinary, env, "--sandbox")
	defer server.End(syscall.SIGTERM)
	server.URL(t)
	lead.amend("approve "+strings.Fields(waiting.Output.String())[0], 0, "succeeded")
	if code := waiting.Wait(); code != 0 {
		t.Errorf("across a restart it exited with %d:\n%s", code, waiting.Output)
	}
	s.amend(verify, 0, "extend the")
	s.amend("drift example-app", 0, "edited outside Amend", "- V=1.10") // the sandbox's apps start afresh
	testTokenSources(s)
}

func testFirstAid(s shell) {
	s.amend("help", 0, "doctor")
	s.amend("version", 0, "Amend")
	s.amend("doctor", 0, "A change could be made")
	s.amend("env list exmple-app", 3, "example-app")
	s.amend("env list shop-staging/storefront-staging", 0, "NAME")
	s.with("COMP_LINE=amend env list exa").amend("", 0, "example-app")
	s.with("COMP_LINE=amend env unset example-app keyn").amend("", 0, "keyname")

	mistake := s.id("env set example-app OOPS=1")
	s.amend("show "+mistake[len(mistake)-8:], 0, mistake)
	s.amend("status example-app", 0, "example-app is healthy", "OOPS")
	s.amend("history example-app --since 1d --limit 2", 0, "OOPS", "there are more", "UTC")
	s.amend("pause example-app", 0, "paused")
	held := s.id("env set example-app HELD=1 --no-wait")
	s.amend("status example-app", 0, "paused", "HELD")
	s.amend("cancel "+held, 0)
	s.amend("resume example-app", 0, "is resumed")
	s.amend("undo example-app --dry-run", 0, "- OOPS=1", "Nothing was written")
	s.amend("undo example-app --now --yes", 0, "- OOPS=1", "succeeded")
	watched := s.id("env set example-app WATCHED=1 --soak 10m --no-wait")
	Until(s.t, "the gate", func() bool { return strings.Contains(s.amend("show "+watched, 0), "verifying") })
	s.amend("undo example-app", 0, watched, "cancelled")
	s.amend("env set example-app A=1 -m --dry-run", 2)
	s.amend("history --state paused", 0)
	s.run("s3same", strings.Fields("env set example-app --stdin DOOR"), 0)
	s.amend("reveal example-app DOOR", 0, "s3same")
	s.amend("show "+s.id("rollout start -t example-app DOOR=open"), 0, "succeeded")
}

func testSecrets(s shell) {
	s.amend("secret users db-password", 0, "checkout-api", "checkout-api-staging")
	s.amend("secret list checkout-api", 0, "db-password", `variable "DB_PASSWORD"`)
	if out := s.run("k3y-71c9\n", strings.Fields("secret set db-password --stdin --uses-secret db-password"), 0, "succeeded"); strings.Contains(out, "k3y-71c9") {
		s.t.Error("the value was printed")
	}
	s.run("wrong", strings.Fields("secret set checkout-api db-password --stdin"), 5, "+ secret db-password (masked)", "the database refused to sign it in")
	s.amend("secret set checkout-api spare --from-file "+s.file("key.txt", "line\n"), 0, "nothing uses")
	s.amend("secret remove checkout-api spare", 0, "- secret spare")
	s.amend("secret remove checkout-api db-password", 6, "is used by")
	s.amend("secret set checkout-api db-password=value --stdin", 2)
	s.amend("restart checkout-api", 0, "~ restart", "succeeded")
	s.amend("restart --match checkout-* --dry-run", 0, "wave 2")
	s.amend("restart", 2, "name a target")
}

// Each source gives the token "lead", whose changes the history then shows as its own.
func testTokenSources(s shell) {
	actions := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "Bearer job" && r.URL.Query().Get("audience") == "amend" {
			fmt.Fprint(w, `{"value":"lead"}`)
		}
	}))
	defer actions.Close()
	s.file("az", `#!/bin/sh`+"\n"+`echo '{"accessToken":"lead","expires_on":4000000000}'`)
	for _, source := range []shell{
		s.with("ACTIONS_ID_TOKEN_REQUEST_URL="+actions.URL+"?v=1", "ACTIONS_ID_TOKEN_REQUEST_TOKEN=job"),
		s.with("AMEND_AUDIENCE=api://amend", "PATH="+s.dir),
	} {
		s.amend("show "+source.id("env set example-app keyname=keyvalue --no-wait"), 0, "by lead")
	}
	s.with("COMP_LINE=amend env u").amend("", 0, "unset")
}

func testFiles(s shell) {
	s.amend("env import checkout-api --dry-run "+s.file("c.env", `DIR="C:\temp\new"`+"\nVAULT=keyvaultref:x"), 0, "line 1, DIR: a backslash", "+ DIR=C:<TAB>emp<LF>ew", "only App Service")
	s.amend("env import checkout-api --dry-run "+s.file("appsettings.json", "{\"A\": {\"B\": 1.50,}, // note\n}"), 0, "+ A__B=1.50")
	s.run("it's $3cret", strings.Fields("env set checkout-api --stdin PIN"), 0)
	for _, flags := range []string{"", " --reveal", " --format json", " --format json --reveal"} {
		exported := s.amend("env export checkout-api"+flags, 0, "db-password", "PIN")
		if strings.Contains(exported, "3cret") != strings.Contains(flags, "reveal") {
			s.t.Errorf("with %q the export is %s", flags, exported)
		}
		s.run(exported, strings.Fields("env import checkout-api - --prune"), 0, "it was already so")
	}
	s.amend("env get checkout-api PIN", 1, "add --reveal")
	if got := s.amend("env get checkout-api PIN --reveal", 0); got != "it's $3cret\n" {
		s.t.Errorf("the value is %q", got)
	}
}

func testFleetJobs(s shell) {
	s.amend("env set checkout-api CACHE=old-redis:6379", 0)
	s.amend("rollout start --replace old-redis=new-redis --wave-by env=staging,prod", 0, "succeeded: 1 of 1")
	s.amend("env replace checkout-api 6379 6380", 0, "+ CACHE=new-redis:6380")
	Until(s.t, "the search", func() bool {
		return strings.Contains(s.amend("find --value *new-redis:6380", 0, "seen within"), "checkout-api")
	})
	s.amend("rollout start --where LOG_LEVEL=debug LOG_LEVEL=info --dry-run", 0, "storefront-staging")
	s.amend("compare staging prod", 0, "storefront-staging", "LOG_LEVEL")
	s.amend("promote storefront-staging storefront --except LOG_* --dry-run", 0, "left out: LOG_LEVEL: it is excepted", "--plan ")
	s.amend("promote storefront-staging storefront --plan old", 4, "plan it again")
	beforePlans := time.Now().UTC().Format(time.RFC3339Nano)
	for _, command := range []string{"env set checkout-api PLANNED=1", "rollout start PLANNED=2 -t checkout-api", "undo checkout-api", "restore checkout-api --at " + beforePlans} {
		s.amend(command+" --plan old", 4, "plan it again")
		_, digest, _ := strings.Cut(s.amend(command+" --dry-run", 0), "add --plan ")
		s.amend(command+" --plan "+strings.Fields(digest)[0], 0, "succeeded")
	}
	s.amend("cancel "+s.id("env set checkout-api LATER=1 --at 02:00"), 0, "cancelled")
	brief := s.id("env set checkout-api BRIEF=1 --for 30m")
	s.amend("extend "+brief+" --for 1h", 0, "will be reverted at")
	s.amend("keep "+brief, 0, "is kept")
	s.amend("keep "+brief, 3, "nothing of it is waiting")
}
