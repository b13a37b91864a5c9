//go:build unix

package releasetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

// encryptionKey protects nothing but the made-up values of the recordings.
const encryptionKey = "cmVsZWFzZS10ZXN0LWtleS1vZi0zMi1ieXRlcy0wMDE="

// A recording is what goes with a release's database.
type recording struct {
	// Apps are as Azure had them once its operations had ended.
	Apps []json.RawMessage
	// Replies are the answers to GET on what had finished, and ETags those of targets, by path.
	Replies map[string]json.RawMessage
	ETags   map[string]string
	// Repeats were sent with an idempotency key.
	Repeats    []repeat
	Checkpoint client.Checkpoint
	// Unfinished has how each change and rollout that was not done must end, by path, and Env what each app must then have.
	Unfinished, Env map[string]string
}

type repeat struct{ Path, Body, Key, ID string }

func accessFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "access.yaml")
	rules := fmt.Appendf(nil, `{tokens: [{name: ann, sha256: %q}], grants: [{who: {token: ann}, role: approver, targets: ["**"]}],
		policies: [{targets: ["**/guarded*"], approvals: 1, approvalTimeout: 876000h}]}`, access.Hash("ann"))
	if err := os.WriteFile(path, rules, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func fate(_ string, c []armsim.Container) armsim.Fate {
	return map[string]armsim.Fate{"crash": {Crash: "Container crashing: app"}}[c[0].Value("FATE")]
}

// A recorder drives the built server into every state that it can store, and kills it there.
type recorder struct {
	*Rig
	recording
	apps []string
	// stalls holds, by the name of an app, which of the calls about it get no answer.
	stalls sync.Map
}

func recordDatabase(t *testing.T) {
	r := &recorder{Rig: New(t, Options{Azure: armsim.Options{Fate: fate}}),
		recording: recording{Replies: map[string]json.RawMessage{}, ETags: map[string]string{}, Unfinished: map[string]string{}, Env: map[string]string{}}}
	azure := httptest.NewServer(r.Azure)
	defer azure.Close()
	server := Spawn(t, Build(t, "server"), Environment(t, azure.URL, "DATABASE_URL="+r.Settings.DatabaseURL, "AMEND_ADMIN_TOKEN="+Token,
		"AMEND_ENCRYPTION_KEY="+encryptionKey, "AMEND_AZURE_SCOPES="+Group, "AMEND_SOAK=0s", "AMEND_CONFIG="+accessFile(t)))
	r.URL = server.URL(t)
	r.finishedWork()
	r.Azure.Intercept(r.stall)
	r.unfinishedWork()
	r.Checkpoint = As[client.Checkpoint](r.Get("/v1/audit/checkpoint"))
	server.End(syscall.SIGKILL)

	dump := must(exec.CommandContext(t.Context(), "pg_dump", "--no-owner", "--inserts", r.Settings.DatabaseURL).Output())
	record(t, "database.sql", regexp.MustCompile(`(?m)^(--|\\).*\n|^\n`).ReplaceAll(dump, nil))
	for _, id := range r.apps {
		r.Azure.Hold(id, false)
		r.Apps = append(r.Apps, r.Azure.Document(id))
	}
	record(t, "recording.json", must(json.MarshalIndent(r.recording, "", " ")))
}

func (r *recorder) stall(req *http.Request) *armsim.Fault {
	_, below, _ := strings.Cut(strings.ToLower(req.URL.Path), "/containerapps/")
	name, _, _ := strings.Cut(below, "/")
	if stalls, ok := r.stalls.Load(name); ok && stalls.(func(*http.Request) bool)(req) {
		<-req.Context().Done()
		return &armsim.Fault{AfterActing: name == "sent-and-landed"}
	}
	return nil
}

// app adds an app that must end with the given variables.
func (r *recorder) app(name, ends string) string {
	id := r.App(name, "A=0", "KEPT=1")
	r.apps, r.recording.Env[id] = append(r.apps, id), ends
	return id
}

// keyed sends a request under an idempotency key, and returns the path of what it made.
func (r *recorder) keyed(path, body string) string {
	key := fmt.Sprint("key-", len(r.Repeats))
	reply := r.Post(path, body, "Idempotency-Key: "+key, "Prefer: wait=60", contentType(path))
	made := As[struct{ ID, State string }](reply)
	if made.State != "succeeded" {
		r.T.Fatalf("%s gave %s", path, reply.Body)
	}
	r.Repeats = append(r.Repeats, repeat{Path: path, Body: body, Key: key, ID: made.ID})
	return reply.Header.Get("Location")
}

func contentType(path string) string {
	if strings.Contains(path, "/env?") {
		return "Content-Type: text/plain"
	}
	return "Content-Type: application/json"
}

func (r *recorder) finishedWork() {
	shop := r.app("shop", "A=2 KEPT=1 DB_PASSWORD=made-up-password NOTE=marked-by-hand")
	first := r.keyed("/v1/changes", Body(shop, "A=1", "DB_PASSWORD=made-up-password", `{"op":"env.set","name":"NOTE","value":"marked-by-hand","sensitive":true}`,
		`{"op":"probe.set","probe":"readiness","spec":{"httpGet":{"path":"/ready","port":80}}}`, `"reason":"Open the shop"`, `"labels":{"ticket":"7"}`))
	second := r.keyed("/v1/changes", Body(shop, `{"op":"env.set","name":"A","value":"2","expect":{"value":"1"}}`, `"healthGate":{"soakSeconds":0,"timeoutSeconds":30}`))
	then := time.Now().UTC().Format(time.RFC3339Nano)
	r.keyed(second+"/revert", `{"reason":"Go back"}`)
	r.keyed(second+"/reapply", "")
	r.keyed("/v1/targets/shop/env?prune=true&reason=Import", "A=3\nKEPT=1\n")
	r.keyed("/v1/targets/shop/restore", `{"at":"`+then+`","reason":"As it was"}`)
	r.Submit(shop, "FATE=crash").Ends(client.StateRolledBack, "unhealthy")
	r.Submit(shop, `{"op":"env.set","name":"A","value":"9","expect":{"absent":true}}`).Ends(client.StateConflict, "expect_failed")

	drifted := r.app("drifted", "A=outside KEPT=1")
	r.Apply(drifted, "A=1", "OLD_TOKEN=made-up-token")
	r.Apply(drifted, "OLD_TOKEN")
	As[struct{}](r.Post("/v1/targets/drifted/erase", `{"name":"OLD_TOKEN"}`))
	r.Azure.Edit(drifted, armsim.Edit{Set: []armsim.EnvVar{{Name: "A", Value: "outside"}}})

	fleet := must(json.Marshal([]string{r.app("fleet1", "A=0 KEPT=1"), r.app("fleet2", "A=0 KEPT=1")}))
	rollout := r.keyed("/v1/rollouts", `{"targets":`+string(fleet)+`,"waves":[1,"100%"],"maxFailures":1,"reason":"Everywhere","labels":{"ticket":"8"},
		"operations":[{"op":"env.set","name":"API_KEY","value":"made-up-key"}]}`)
	r.keyed(rollout+"/revert", `{"force":true}`)
	r.keyed("/v1/rollouts", `{"selector":{"pattern":"fleet*","hasVariable":"A"},"operations":[{"op":"env.remove","name":"B"}]}`)

	paths := []string{first + "/timeline", "/v1/targets/shop/blame", "/v1/drift?target=drifted", "/v1/targets/shop?at=" + then, rollout, rollout + "/targets"}
	for _, path := range []string{"/v1/targets/shop", "/v1/targets/drifted"} {
		r.ETags[path] = r.Get(path).Header.Get("ETag")
	}
	for _, c := range As[client.ChangeList](r.Get("/v1/changes")).Items {
		paths = append(paths, "/v1/changes/"+c.ID)
	}
	for _, path := range paths {
		r.Replies[path] = As[json.RawMessage](r.Get(path))
	}
}

func (r *recorder) unfinishedWork() {
	const changed, unchanged = "A=1 KEPT=1", "A=0 KEPT=1"
	conn := pgtest.Connect(r.T, r.Settings.DatabaseURL)
	reaches := func(name, progress string) {
		Until(r.T, name+" to reach "+progress, func() (reached bool) {
			return conn.QueryRow(r.T.Context(), "SELECT progress @> $2 FROM targets WHERE name = $1", name, progress).Scan(&reached) == nil && reached
		})
	}
	submit := func(app, ends string, parts ...string) {
		r.Unfinished["/v1/changes/"+r.Submit(app, parts...).ID] = ends
	}
	// Each stalls a kind of call once the app has had that many writes.
	after := func(writes int, method string) func(*http.Request) bool {
		return func(req *http.Request) bool {
			app, _, _ := strings.Cut(req.URL.Path, "/revisions/")
			return req.Method == method && len(r.Writes(app)) >= writes
		}
	}
	for name, open := range map[string]struct {
		op, progress string
		stalls       func(*http.Request) bool
	}{
		"sent-and-lost":   {"A=1", `{"phase":"sending"}`, after(0, "PATCH")},
		"sent-and-landed": {"A=1", `{"phase":"sending"}`, after(0, "PATCH")},
		"undo-sending":    {"FATE=crash", `{"phase":"sending","undo":{}}`, after(1, "PATCH")},
		"undo-awaiting":   {"FATE=crash", `{"phase":"awaiting","undo":{}}`, after(2, "GET")},
		"read-back-due":   {"FATE=crash", `{"phase":"awaiting"}`, after(1, "GET")},
	} {
		r.stalls.Store(name, open.stalls)
		if open.op == "A=1" {
			submit(r.app(name, changed), "succeeded", open.op)
		} else {
			submit(r.app(name, unchanged), "rolled_back", open.op)
		}
		reaches(name, `{"batch":`+open.progress+`}`)
	}

	held := r.app("awaiting", "A=1 KEPT=1 QUEUED_SECRET=made-up-secret")
	r.Azure.Hold(held, true)
	submit(held, "succeeded", "A=1")
	reaches("awaiting", `{"batch":{"phase":"awaiting"}}`)
	submit(held, "succeeded", "QUEUED_SECRET=made-up-secret")

	// A shared write has failed and been undone, and its first half is in flight.
	halved := r.app("halved", "A=1 KEPT=1 B=1 C=1")
	r.stalls.Store("halved", after(2, "PATCH"))
	path := "/v1/targets/" + strings.ReplaceAll(halved, "/", "%2F")
	As[client.Target](r.Post(path+"/pause", ""))
	for _, op := range []string{"A=1", "FATE=crash", "B=1", "C=1"} {
		submit(halved, map[bool]string{true: "rolled_back", false: "succeeded"}[op == "FATE=crash"], op)
	}
	As[client.Target](r.Post(path+"/resume", ""))
	reaches("halved", `{"splits":[2,4],"batch":{"phase":"sending"}}`)

	submit(r.app("guarded", changed), "succeeded", "A=1")
	waves := []string{r.app("wave1", changed), r.app("wave2", changed), r.app("wave3", changed)}
	r.Azure.Hold(waves[1], true)
	for _, targets := range [][]string{waves, {r.app("guarded-fleet", changed)}} {
		reply := r.Post("/v1/rollouts", `{"targets":`+string(must(json.Marshal(targets)))+`,"waves":[1],"operations":[{"op":"env.set","name":"A","value":"1"}]}`)
		r.Unfinished["/v1/rollouts/"+As[client.Rollout](reply).ID] = "succeeded"
	}
	reaches("wave2", `{"batch":{"phase":"awaiting"}}`)

	submit(r.app("soaking", changed), "succeeded", "A=1", `"healthGate":{"soakSeconds":5}`)
	reaches("soaking", `{"batch":{"phase":"verifying","readBack":true}}`)
	r.stalls.Store("soaking", after(1, "GET"))

	// These two are caught while a revision starts.
	r.Azure.SetTimes(0, 2*time.Second)
	submit(r.app("undo-verifying", unchanged), "rolled_back", "FATE=crash")
	reaches("undo-verifying", `{"batch":{"phase":"verifying","undo":{"restored":true}}}`)
	r.stalls.Store("undo-verifying", after(1, "GET"))
	submit(r.app("starting", unchanged), "rolled_back", "FATE=crash")
	reaches("starting", `{"batch":{"phase":"verifying","readBack":true}}`)
}
