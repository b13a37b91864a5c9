package server_test

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
)

const (
	oldPassword, newPassword, bystander = "old-marker-41c7", "new-marker-93be", "bystander-5d20"
	restartOp                           = `{"op":"restart"}`
	listSecrets                         = "Microsoft.App/containerApps/listSecrets/action"
)

// refusingPassword crashes a revision whose password starts with "wrong", and has it print its secrets.
var refusingPassword = armsim.Options{OperationTime: 100 * time.Millisecond, ReadyTime: 200 * time.Millisecond, Fate: func(_ string, c []armsim.Container) armsim.Fate {
	if password := c[0].Value("DB"); strings.HasPrefix(password, "wrong") {
		return armsim.Fate{Crash: "it cannot sign in with " + password + " or " + bystander, Log: "fatal: " + password + " " + bystander}
	}
	return armsim.Fate{}
}}

func setSecret(name, value string) string {
	return fmt.Sprintf(`{"op":"secret.set","name":%q,"value":%q}`, name, value)
}

func removeSecret(name string) string { return fmt.Sprintf(`{"op":"secret.remove","name":%q}`, name) }

// appWithSecrets adds an app whose variable DB is the secret db. The texts are further fields of its configuration and of its template.
func appWithSecrets(r *Rig, name, configuration, template string) string {
	return r.AppWith(name, fmt.Sprintf(`{"configuration":{%s"secrets":[{"name":"db","value":%q},{"name":"other","value":%q},
		{"name":"vault","keyVaultUrl":"https://v.example/secrets/a/1","identity":"system"}]},
		"template":{%s"containers":[{"name":"app","image":"v1","env":[{"name":"DB","secretRef":"db"}]}]}}`, configuration, oldPassword, bystander, template))
}

func wantSecrets(r *Rig, id string, want map[string]string, running ...string) {
	r.T.Helper()
	want["other"], want["vault"] = cmp.Or(want["other"], bystander), "value at https://v.example/secrets/a/1"
	if got := r.Azure.Secrets(id); !maps.Equal(got, want) {
		r.T.Errorf("the secrets are %v, want %v", got, want)
	}
	if got := r.Azure.Running(id, "DB"); !slices.Equal(got, running) {
		r.T.Errorf("the revisions run with %q, want %q", got, running)
	}
}

// allShown returns every reply that could tell of a target's secrets.
func allShown(r *Rig, name string) (replies string) {
	for _, path := range []string{"changes", "changes?format=csv", "events", "drift", "targets/" + name, "targets/" + name + "/blame"} {
		replies += r.Get("/v1/" + path).Body
	}
	return replies
}

func TestARotationRunsOnTheNewValueAndCanBeReverted(t *testing.T) {
	r := startWith(t, Options{Azure: refusingPassword})
	app := appWithSecrets(r, "shop", "", "")
	plan := As[client.Plan](r.Post("/v1/plans", Body(app, setSecret("db", oldPassword))))
	if len(plan.Diff) != 1 || !slices.Equal(plan.Restarts, []string{app}) {
		t.Errorf("the plan is %+v", plan)
	}
	c := r.Apply(app, setSecret("db", newPassword), `"reason":"now `+newPassword+`"`).Warns("restarts")
	wantSecrets(r, app, map[string]string{"db": newPassword}, newPassword)
	r.WantEnv(app, "DB=@db")

	blame := As[client.BlameList](r.Get("/v1/targets/shop/blame")).Items
	found := As[client.ChangeList](r.Get("/v1/changes?name=db")).Items
	if i := slices.IndexFunc(blame, func(b client.Blame) bool { return b.Name == "db" }); i < 0 || blame[i].ChangeID != c.ID || len(found) != 1 || count(r, "target.drifted") > 0 {
		t.Errorf("the blame is %+v, and the search found %d", blame, len(found))
	}
	r.Post("/v1/targets/shop/reveal", `{"kind":"secret","name":"db"}`).WantProblem(http.StatusForbidden, "never a secret")
	r.Post("/v1/changes", Body(app, `{"op":"secret.remove","name":"db","expect":{"value":"guess"}}`)).WantProblem(http.StatusUnprocessableEntity, "compares no secret")

	r.Change(r.Post("/v1/changes/"+c.ID+"/revert", "")).Ends(client.StateSucceeded, "")
	wantSecrets(r, app, map[string]string{"db": oldPassword}, oldPassword)
	replies := allShown(r, "shop")
	if wantNowhere(t, r, replies, oldPassword, newPassword, bystander); strings.Contains(strings.ReplaceAll(replies, `"fingerprint":""`, ""), "fingerprint") {
		t.Error("a secret has a fingerprint")
	}
}

func TestAFailedRotationPutsTheOldValueBackAndRestartsAgain(t *testing.T) {
	r := startWith(t, Options{Azure: refusingPassword})
	app := appWithSecrets(r, "shop", "", "")
	c := r.Submit(app, setSecret("db", "wrong-"+newPassword)).Ends(client.StateRolledBack, "unhealthy").WantApplied(false)
	if wantSecrets(r, app, map[string]string{"db": oldPassword}, oldPassword); !c.Recovery.Healthy || strings.HasSuffix(c.Recovery.Revision, "initial") {
		t.Errorf("the recovery is %+v", c.Recovery)
	}
	wantNowhere(t, r, allShown(r, "shop")+r.Get("/v1/changes/"+c.ID).Body, oldPassword, newPassword, bystander)
}

func TestOneChangeAddsASecretAndPointsAtIt(t *testing.T) {
	r := startWith(t, Options{Azure: refusingPassword})
	app, point := appWithSecrets(r, "shop", "", ""), `{"op":"env.set","name":"DB","secretRef":"next"}`
	r.Submit(app, setSecret("next", "wrong"), point).Ends(client.StateRolledBack, "unhealthy")
	wantSecrets(r, app, map[string]string{"db": oldPassword}, oldPassword)

	var c, removal Change
	gathered(r, app, func() {
		c, removal = r.Submit(app, setSecret("next", newPassword), point), r.Submit(app, removeSecret("db"))
	})
	removal.Ends(client.StateSucceeded, "")
	wantSecrets(r, app, map[string]string{"next": newPassword}, newPassword)
	r.Change(r.Post("/v1/changes/"+removal.ID+"/revert", "")).Ends(client.StateSucceeded, "").Warns("secret_unused")
	r.Apply(app, setSecret("db", oldPassword)).Warns("health_not_observed")
	r.Change(r.Post("/v1/changes/"+c.ID+"/revert", "")).Ends(client.StateSucceeded, "").Warns("secret_left")
	wantSecrets(r, app, map[string]string{"db": oldPassword, "next": newPassword}, oldPassword)
}

func TestASecretThatIsInUseIsNotRemoved(t *testing.T) {
	r := start(t)
	auth := appWithSecrets(r, "auth", "", "")
	if err := r.Azure.SetAuthConfig(auth, []byte(`{"properties":{"identityProviders":{"gitHub":{"registration":{"clientSecretSettingName":"other"}}}}}`)); err != nil {
		t.Fatal(err)
	}
	for user, app := range map[string]string{
		"clientSecretSettingName": auth,
		"registry r.example":      appWithSecrets(r, "registry", `"registries":[{"server":"r.example","passwordSecretRef":"other"}],`, ""),
		`volume "some"`:           appWithSecrets(r, "some", "", `"volumes":[{"name":"some","storageType":"Secret","secrets":[{"secretRef":"other"}]}],`),
		`volume "all"`:            appWithSecrets(r, "all", "", `"volumes":[{"name":"all","storageType":"Secret"}],`),
		`scale rule "queue"`:      appWithSecrets(r, "scale", "", `"scale":{"rules":[{"name":"queue","custom":{"auth":[{"secretRef":"other"}]}}]},`),
	} {
		r.Post("/v1/plans", Body(app, removeSecret("other"))).WantProblem(http.StatusUnprocessableEntity, "secret_in_use", user)
		r.Submit(app, removeSecret("other")).Ends(client.StateFailed, "secret_in_use", user)
	}
	r.Submit(auth, "DB", removeSecret("db")).Ends(client.StateFailed, "secret_in_use", `variable "DB"`)
	if len(r.Azure.Writes()) > 0 {
		t.Error("something was written")
	}
}

func TestAnOutsideRotationIsNotWrittenOver(t *testing.T) {
	t.Parallel()
	for name, interfere := range map[string]func(r *Rig, app string, lists int32) *armsim.Fault{
		"between the list and the second read": func(r *Rig, app string, lists int32) *armsim.Fault {
			if lists == 2 {
				r.Azure.Edit(app, armsim.Edit{Secrets: map[string]string{"other": "rotated"}})
			}
			return &armsim.Fault{Lag: time.Duration(max(3-lists, 0)) * time.Minute}
		},
		"from a list that lags alone": func(_ *Rig, _ string, lists int32) *armsim.Fault {
			return &armsim.Fault{Lag: time.Duration(max(2-lists, 0)) * time.Minute}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			app := appWithSecrets(r, "shop", "", "")
			if strings.HasPrefix(name, "from") {
				r.Azure.Edit(app, armsim.Edit{Secrets: map[string]string{"other": "rotated"}})
			}
			var lists atomic.Int32
			r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
				if strings.HasSuffix(req.URL.Path, "/listSecrets") {
					if fault := interfere(r, app, lists.Add(1)); fault.Lag > 0 {
						return fault
					}
				}
				return nil
			})
			r.Apply(app, setSecret("db", newPassword))
			wantSecrets(r, app, map[string]string{"db": newPassword, "other": "rotated"}, newPassword)
		})
	}
}

func TestARefusalThatQuotesTheOtherSecretsIsScrubbed(t *testing.T) {
	r := start(t)
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if body, _ := io.ReadAll(req.Body); req.Method == http.MethodPatch {
			return &armsim.Fault{Status: http.StatusBadRequest, Code: "Invalid", Message: strings.ReplaceAll(string(body), `"`, " ")}
		}
		return nil
	})
	r.Submit(appWithSecrets(r, "shop", "", ""), setSecret("db", newPassword)).Ends(client.StateFailed, "platform_rejected", "[masked]")
	wantNowhere(t, r, allShown(r, "shop"), newPassword, bystander)
}

func TestEveryActiveRevisionTakesTheNewValueOrTheOld(t *testing.T) {
	opts := refusingPassword
	opts.Fate = func(app string, c []armsim.Container) armsim.Fate {
		if c[0].Value("DB") == "too-new" && c[0].Value("A") == "" { // only the older revision minds
			return armsim.Fate{CrashLoop: true}
		}
		return refusingPassword.Fate(app, c)
	}
	r := startWith(t, Options{Azure: opts})
	app := appWithSecrets(r, "shop", `"activeRevisionsMode":"Multiple",`, "")
	r.Apply(app, "A=1")
	r.Submit(app, setSecret("db", "wrong")).Ends(client.StateRolledBack, "unhealthy")
	wantSecrets(r, app, map[string]string{"db": oldPassword}, oldPassword, oldPassword, oldPassword)
	r.Submit(app, setSecret("db", "too-new")).Ends(client.StateRolledBack, "unhealthy", "shop--initial")
	wantSecrets(r, app, map[string]string{"db": oldPassword}, slices.Repeat([]string{oldPassword}, 4)...)
	r.Apply(app, setSecret("db", newPassword))
	wantSecrets(r, app, map[string]string{"db": newPassword}, slices.Repeat([]string{newPassword}, 5)...)

	r.Azure.Withhold("Microsoft.App/containerApps/revisions/restart/action")
	writes := len(r.Azure.Writes())
	if r.Submit(app, restartOp).Ends(client.StateFailed, "platform_forbidden", "revisions/restart/action"); len(r.Azure.Writes()) > writes {
		t.Error("it wrote first")
	}
}

func TestARevisionMadeMeanwhileIsRolledBackTooAndABrokenOneIsLeftAlone(t *testing.T) {
	opts := refusingPassword
	opts.Fate = func(_ string, c []armsim.Container) armsim.Fate {
		return map[string]armsim.Fate{"too-new": {CrashLoop: true}, oldPassword + "broken": {Crash: "it never ran"}}[c[0].Value("DB")+c[0].Value("A")]
	}
	r := startWith(t, Options{Azure: opts})
	app := appWithSecrets(r, "shop", `"activeRevisionsMode":"Multiple",`, "")
	r.Submit(app, "A=broken", `"healthGate":{"rollback":false}`).Ends(client.StateFailed, "unhealthy")
	r.Apply(app, "A=sound")
	c := r.Submit(app, setSecret("db", "too-new"), `"healthGate":{"soakSeconds":5}`).WaitsFor("soak")
	r.Azure.Edit(app, armsim.Edit{Image: "v2"})
	c.Ends(client.StateRolledBack, "unhealthy", "shop--initial")
	if running := r.Azure.Running(app, "DB"); slices.Contains(running, "too-new") {
		t.Errorf("the revisions run with %q", running)
	}
}

func TestErasingAGuessDoesNotConfirmIt(t *testing.T) {
	r := start(t)
	app := appWithSecrets(r, "shop", "", "")
	c := r.Apply(app, setSecret("db", newPassword))
	guess := r.Submit(app, `{"op":"secret.set","name":"db","value":"`+newPassword+`","expect":{"absent":true}}`).Ends(client.StateConflict, "expect_failed")
	erased := As[client.Erasure](r.Post("/v1/targets/shop/erase", `{"name":"db","changeId":"`+guess.ID+`"}`)).Erased
	if after := r.Change(r.Get("/v1/changes/" + c.ID)).Diff[0].After; erased != 1 || after.Erased {
		t.Errorf("%d were erased, and the real one is %+v", erased, after)
	}
}

func TestAJobsSecretsAndReferences(t *testing.T) {
	r := start(t)
	job := Group + "/providers/Microsoft.App/jobs/nightly"
	r.Add([]byte(`{"id":"` + job + `","properties":{"configuration":{"secrets":[{"name":"a","value":"1"}]},"template":{"containers":[{"name":"job","image":"v1"}]}}}`))
	r.Apply(job, `{"op":"secret.set","name":"b","keyVaultUrl":"https://v.example/secrets/b","identity":"system"}`).Warns("unversioned_reference", "health_not_observed")
	r.Apply(job, removeSecret("a"))
	r.Apply(job, restartOp).Warns("health_not_observed")
	if live := As[client.LiveTarget](r.Get("/v1/targets/nightly")).Secrets; len(live) != 1 || live[0].KeyVaultURL != "https://v.example/secrets/b" || len(r.Writes(job)) != 2 {
		t.Errorf("after %d writes it has %+v", len(r.Writes(job)), live)
	}
	for op, field := range map[string]string{setSecret("DB_PASSWORD", "x"): "name", setSecret("a", ""): "value", `{"op":"secret.set","name":"a"}`: "value", `{"op":"restart","name":"a"}`: "name",
		`{"op":"secret.set","name":"a","keyVaultUrl":"https://v.example/secrets/b"}`: "identity", `{"op":"secret.set","name":"a","keyVaultUrl":"v","identity":"system"}`: "keyVaultUrl"} {
		r.Post("/v1/changes", Body(job, op)).WantProblem(http.StatusUnprocessableEntity, "/operations/0/"+field)
	}
}

func TestRestartsShareOneRevisionAndLeaveNothingBehind(t *testing.T) {
	r := startWith(t, Options{Azure: refusingPassword})
	app := appWithSecrets(r, "shop", "", "")
	r.Azure.Withhold(listSecrets)
	r.Azure.Edit(app, armsim.Edit{Secrets: map[string]string{"db": newPassword}})
	var first, second Change
	onPatch(r, 1, func() *armsim.Fault { return &armsim.Fault{AfterActing: true} })
	gathered(r, app, func() { first, second = r.Submit(app, restartOp), r.Submit(app, restartOp) })
	first.Ends(client.StateSucceeded, "").WantApplied(true)
	second.Ends(client.StateSucceeded, "")
	wantSecrets(r, app, map[string]string{"db": newPassword}, newPassword)
	if r.WantEnv(app, "DB=@db"); len(r.Writes(app)) != 1 {
		t.Errorf("it made %d writes", len(r.Writes(app)))
	}
	r.Post("/v1/changes/"+first.ID+"/revert", "").WantProblem(http.StatusConflict, "nothing_to_revert")

	r.Azure.Edit(app, armsim.Edit{Secrets: map[string]string{"db": "wrong"}})
	r.Submit(app, restartOp).Ends(client.StateFailed, "unhealthy", "nothing to undo")
	wantSecrets(r, app, map[string]string{"db": "wrong"}, newPassword, "wrong")
}

func TestWritingASecretNeedsARightOfTheCallersAndOneOfAmends(t *testing.T) {
	r := startWithAccess(t, `grants:
  - {who: {token: ann}, role: approver, targets: ["**"], allow: [reveal, override]}
  - {who: {token: bob}, role: editor, targets: ["**"], names: [db], allow: [secrets]}`)
	app, ann, bob := appWithSecrets(r, "shop", "", ""), as(r, "ann"), as(r, "bob")
	ann.Post("/v1/changes", Body(app, setSecret("db", "1"))).WantProblem(http.StatusForbidden, "allow: [secrets]")
	bob.Post("/v1/changes", Body(app, setSecret("other", "1"))).WantProblem(http.StatusForbidden)
	bob.Post("/v1/changes", Body(app, restartOp)).WantProblem(http.StatusForbidden)
	c := bob.Apply(app, setSecret("db", newPassword))
	ann.Post("/v1/changes/"+c.ID+"/revert", "").WantProblem(http.StatusForbidden, "allow: [secrets]")
	if live := As[client.LiveTarget](bob.Get("/v1/targets/shop")).Secrets; len(live) != 1 {
		t.Errorf("bob sees %+v", live)
	}

	r.Azure.Withhold(listSecrets)
	r.Post("/v1/plans", Body(app, setSecret("db", "1"))).WantProblem(http.StatusBadGateway, listSecrets)
	var refused, innocent Change
	gathered(r, app, func() { refused, innocent = r.Submit(app, setSecret("db", "1")), r.Submit(app, "A=1") })
	refused.Ends(client.StateFailed, "platform_forbidden", listSecrets).WantApplied(false)
	innocent.Ends(client.StateSucceeded, "")
}

func TestASecretIsKeptOnlyForItsRetention(t *testing.T) {
	r := startWith(t, Options{Settings: func(s *settings.Settings) { s.SecretRetention = time.Second }})
	app := appWithSecrets(r, "shop", "", "")
	variable, c := r.Apply(app, "A=1"), r.Apply(app, setSecret("db", newPassword))
	c.Until("its values to be erased", func(c Change) bool { return c.Diff[0].Before.Erased && c.Diff[0].After.Erased })
	r.Post("/v1/changes/"+c.ID+"/revert", `{"force":true}`).WantProblem(http.StatusConflict, "value_erased")
	r.Change(r.Post("/v1/changes/"+variable.ID+"/revert", "")).Ends(client.StateSucceeded, "")
}

func TestSecretsThatAppearOrVanishOutsideAreDrift(t *testing.T) {
	r := startWith(t, Options{Settings: func(s *settings.Settings) { s.DriftInterval = time.Second }})
	app := appWithSecrets(r, "shop", "", "")
	r.Azure.Withhold(listSecrets)
	r.Apply(app, "A=1")
	r.Get("/v1/targets/shop")
	r.Azure.Edit(app, armsim.Edit{By: "someone", Secrets: map[string]string{"other": "", "extra": newPassword}})
	Until(t, "the scan", func() bool { return count(r, "target.drifted") > 0 })
	if d := As[client.DriftList](r.Get("/v1/drift")).Items[0].Diff; len(d) != 2 || d[0].Name != "other" || d[0].After != nil || d[1].Name != "extra" || d[1].Kind != client.KindSecret {
		t.Errorf("the drift is %+v", d)
	}
}

func TestARotationGoesInWavesToTheAppsThatUseTheSecret(t *testing.T) {
	r := startWithAccess(t, team+`policies: [{targets: ["**"], approvals: 1}]`)
	var ids []string
	for i := range 22 {
		ids = append(ids, appWithSecrets(r, fmt.Sprint("user", i), "", ""))
	}
	r.App("stranger")
	if users := As[client.TargetList](r.Get("/v1/secrets/db/users")).Items; len(users) != len(ids) {
		t.Errorf("%d use it", len(users))
	}
	id := As[client.Rollout](r.Post("/v1/rollouts", `{"selector":{"usesSecret":"db"},"operations":[`+setSecret("db", newPassword)+`]}`)).ID
	As[client.Rollout](as(r, "bob").Post("/v1/rollouts/"+id+"/approve", ""))
	rolloutEnds(r.API, id, client.RolloutStateSucceeded, client.RolloutProgress{Total: 22, Succeeded: 22})
	for _, app := range ids {
		wantSecrets(r, app, map[string]string{"db": newPassword}, newPassword)
	}
	wantNowhere(t, r, allShown(r, "user0")+r.Get("/v1/rollouts").Body, oldPassword, newPassword, bystander)
}
