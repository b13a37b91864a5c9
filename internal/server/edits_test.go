package server_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

func TestAddingAVariableKeepsTheOthersAndIsInTheHistory(t *testing.T) {
	r := start(t)
	app := r.App("example-app", "keyname=keyvalue")
	reply := r.Post("/v1/changes", Body(strings.ToUpper(app), "testname=testvalue", `"reason":"Try it"`), "Prefer: wait=60")
	c := r.Change(reply)
	if reply.Status != http.StatusOK || reply.Header.Get("Location") != "/v1/changes/"+c.ID {
		t.Errorf("got %d at %q", reply.Status, reply.Header.Get("Location"))
	}
	r.WantEnv(app, "keyname=keyvalue testname=testvalue")
	history := []byte(r.Get("/v1/changes?target=example-app").Body)
	for path, want := range map[string]string{
		"state": `"succeeded"`, "applied": "true", "reason": `"Try it"`, "actor/name": `"admin"`, "revision": `"example-app--0000001"`,
		"target/ref": `"` + app + `"`,
		"diff":       `[{"container":"app","kind":"env","name":"testname","after":{"value":"testvalue"}}]`,
	} {
		wantJSON(t, history, "items/0/"+path, want)
	}
	if c.FinishedAt.Before(c.CreatedAt) {
		t.Errorf("it was accepted at %v and finished at %v", c.CreatedAt, c.FinishedAt)
	}
}

func TestVariablesLandAsSent(t *testing.T) {
	r := start(t)
	for name, tc := range map[string]struct {
		before, ops, warnings []string
		want                  string
	}{
		"text":       {ops: []string{`J=["a b","c=d"]`, "D=${x}", "T={{x}}", "N=<é>\n&"}, want: "J=[\"a b\",\"c=d\"] D=${x} T={{x}} N=<é>\n&"},
		"empty":      {before: []string{"A=1"}, ops: []string{"A=", "B="}, want: "A= B="},
		"dollars":    {ops: []string{"PW=pa$$word"}, want: "PW=pa$$word", warnings: []string{"dollar_escape", "secret_literal"}},
		"cli-prefix": {ops: []string{"A=secretref:db"}, want: "A=secretref:db", warnings: []string{"secretref_literal"}},
		"set-used":   {before: []string{"Z=1", "A=$(Z)"}, ops: []string{"Z=2"}, want: "Z=2 A=$(Z)", warnings: []string{"value_referenced"}},
		"drop-used":  {before: []string{"Z=1", "A=$(Z)"}, ops: []string{"Z"}, want: "A=$(Z)", warnings: []string{"reference_broken"}},
		"order":      {before: []string{"URL=x"}, ops: []string{"URL=$(HOST)", "HOST=h"}, want: "HOST=h URL=$(HOST)"},
		"odd-live":   {before: []string{"a:b=1", "D=1", "D=2", "=3"}, ops: []string{"A=1"}, want: "a:b=1 D=1 D=2 =3 A=1"},
		"drop-odd":   {before: []string{"a:b=1"}, ops: []string{"a:b"}, want: ""},
	} {
		app := r.App(name, tc.before...)
		r.Apply(app, tc.ops...).Warns(tc.warnings...)
		r.WantEnv(app, tc.want)
	}
}

func TestAWriteCarriesEverythingElseInTheTemplateAndNothingOutsideIt(t *testing.T) {
	r := start(t)
	const rest = `"image":"v1","futureX":{"big":12345678901234567890},"volumeMounts":[{"volumeName":"v","mountPath":"/v"}]`
	app := r.AppWith("shop", `{"configuration":{"secrets":[{"name":"db"}]},"template":{"revisionSuffix":"v1",
		"volumes":[{"name":"v"}],"initContainers":[{"name":"init","image":"i"}],
		"containers":[{"name":"app",`+rest+`,"env":[{"name":"S","secretRef":"db","value":"","futureY":null}]}]}}`)
	c := r.Apply(app, "A=1")
	body := r.Writes(app)[0].Body
	wantJSON(t, body, "", `{"properties":{"template":{"revisionSuffix":null,"containers":[{"name":"app",`+rest+`,
		"env":[{"name":"S","secretRef":"db","value":"","futureY":null},{"name":"A","value":"1"}]}]}}}`)
	if !strings.Contains(string(body), "12345678901234567890") || c.Revision != "shop--0000001" {
		t.Errorf("revision %q came of %s", c.Revision, body)
	}
	r.Apply(app, `{"op":"env.set","container":"init","name":"B","value":"2"}`)
	wantJSON(t, r.Azure.Document(app), "properties/template/initContainers/0/env", `[{"name":"B","value":"2"}]`)
}

func TestAVariableIsALiteralOrAReferenceAndNeverBoth(t *testing.T) {
	r := start(t)
	app := r.AppWith("shop", `{"configuration":{"secrets":[{"name":"db"},{"name":"bus"}]},
		"template":{"containers":[{"name":"app","env":[{"name":"A","value":"1"}]}]}}`)
	r.Apply(app, `{"op":"env.set","name":"A","secretRef":"db"}`)
	wantJSON(t, r.Azure.Document(app), firstContainer+"env", `[{"name":"A","secretRef":"db"}]`)
	r.Apply(app, "A=1")
	wantJSON(t, r.Azure.Document(app), firstContainer+"env", `[{"name":"A","value":"1"}]`)

	r.Submit(app, "B=2", `{"op":"env.set","name":"A","secretRef":"cache"}`).Ends(client.StateFailed, "secret_not_found", `"db" and "bus"`)
	if n := len(r.Writes(app)); n != 2 {
		t.Errorf("there were %d writes", n)
	}
}

func TestProbesChangeOneFieldAtATime(t *testing.T) {
	r := start(t)
	const others = `{"type":"Startup","tcpSocket":{"port":80},"httpGet":null},{"type":"Readiness","httpGet":{"path":"/r","port":80}}`
	app := r.AppWith("shop", `{"configuration":{"ingress":{"targetPort":80}},"template":{"containers":[{"name":"app",
		"probes":[{"type":"Liveness","httpGet":{"path":"/l","port":80},"periodSeconds":30,"futureX":1},`+others+`]}]}}`)
	const noSoak = `"healthGate":{"soakSeconds":0}`
	r.Apply(app, `{"op":"probe.set","probe":"liveness","spec":{"timeoutSeconds":5}}`, noSoak)
	wantJSON(t, r.Writes(app)[0].Body, firstContainer+"probes",
		`[{"type":"Liveness","httpGet":{"path":"/l","port":80},"periodSeconds":30,"timeoutSeconds":5,"futureX":1},`+others+`]`)
	wantJSON(t, []byte(r.Get("/v1/targets/shop").Body), "containers/0/probes/liveness",
		`{"httpGet":{"path":"/l","port":80},"periodSeconds":30,"timeoutSeconds":5}`)

	r.Apply(app, `{"op":"probe.remove","probe":"liveness"}`, `{"op":"probe.remove","probe":"startup"}`, `{"op":"probe.remove","probe":"readiness"}`, noSoak).
		Warns("default_probes_apply")
	wantJSON(t, r.Writes(app)[1].Body, firstContainer+"probes", `[]`)

	r.Apply(app, `{"op":"probe.set","probe":"readiness","spec":{"httpGet":{"path":"/ready"}}}`).Warns("probe_port_assumed")
	wantJSON(t, r.Writes(app)[2].Body, firstContainer+"probes", `[{"type":"Readiness","httpGet":{"path":"/ready","port":80}}]`)
}

func TestAContainerIsNeverGuessedOrCreated(t *testing.T) {
	r := start(t)
	app := r.AppWith("shop", `{"template":{"containers":[{"name":"sidecar"},{"name":"app"}]}}`)
	const misspelt = `{"op":"env.set","container":"ap","name":"A","value":"1"}`
	r.Submit(app, "A=1").Ends(client.StateFailed, "container_required", `"sidecar" and "app"`)
	r.Submit(app, misspelt).Ends(client.StateFailed, "container_not_found", `"sidecar" and "app"`)
	r.Post("/v1/plans", Body(app, misspelt)).WantProblem(422, "/operations/0/container", `"sidecar" and "app"`)
	if writes := r.Writes(app); len(writes) > 0 {
		t.Errorf("it wrote %s", writes[0].Body)
	}
}

func TestJobsChangeLikeApps(t *testing.T) {
	r := start(t)
	job := Group + "/providers/Microsoft.App/jobs/nightly"
	r.Add([]byte(`{"id":"` + job + `","properties":{"template":{"containers":[{"name":"job"}]}}}`))
	r.Apply(job, "A=1")
	wantJSON(t, r.Writes(job)[0].Body, "", `{"properties":{"template":{"containers":[{"name":"job","env":[{"name":"A","value":"1"}]}]}}}`)
}

func TestWhatIsAlreadySoIsNotWritten(t *testing.T) {
	r := start(t)
	app := r.App("shop", "A=1")
	if c := r.Apply(app, "A=1", "ABSENT"); len(c.Diff) > 0 || len(r.Writes(app)) > 0 {
		t.Errorf("the diff is %v", c.Diff)
	}
}

func TestReadingBackIgnoresThePlatformsOwnVariable(t *testing.T) {
	r := start(t)
	app := r.App("shop")
	r.Azure.Hold(app, true)
	c := r.Submit(app, "A=1")
	Until(t, "the write", func() bool {
		return r.Azure.Edit(app, armsim.Edit{Within: true, Set: []armsim.EnvVar{{Name: "AZURE_SQL", Value: "x"}}})
	})
	r.Azure.Hold(app, false)
	c.Ends(client.StateSucceeded, "")
	r.WantEnv(app, "A=1 AZURE_SQL=x")
}

func TestAWriteThatChangesNothingFails(t *testing.T) {
	r := startWith(t, Options{Azure: armsim.Options{Fate: func(string, []armsim.Container) armsim.Fate { return armsim.Fate{Ignored: true} }}})
	r.Submit(r.App("shop"), "A=1").Ends(client.StateFailed, "not_applied", `"A"`).WantApplied(false)
}

func TestAPlanShowsTheDiffAndWritesNothing(t *testing.T) {
	r := start(t)
	app := r.App("shop", "A=1", "B=2", "SAME=s")
	plan := []byte(r.Post("/v1/plans", Body(app, "A=pa$$", "B", "SAME=s")).Body)
	wantJSON(t, plan, "diff", `[{"container":"app","kind":"env","name":"A","before":{"value":"1"},"after":{"value":"pa$$"}},
		{"container":"app","kind":"env","name":"B","before":{"value":"2"}}]`)
	wantJSON(t, plan, "warnings/0/code", `"dollar_escape"`)
	r.Post("/v1/plans", Body(app, `{"op":"env.remove","name":"A","expect":{"value":"0"}}`)).WantProblem(409, "expect_failed")
	r.Post("/v1/plans", Body(AppID("absent"), "A=1")).WantProblem(422, "target_not_found")
	if len(r.Writes(app)) > 0 || len(r.Events()) > 0 {
		t.Error("a plan left a trace")
	}
}
