package server_test

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

// appIn adds an app with the tag env.
func appIn(r *Rig, environment, name string, env ...string) string {
	r.Add(bytes.Replace(AppBody(name, env...), []byte(`{"id"`), fmt.Appendf(nil, `{"tags":{"Env":%q},"id"`, environment), 1))
	return AppID(name)
}

const fleetGrants = `
grants:
  - {who: {token: ann}, role: editor, targets: ["**"]}
  - {who: {token: bob}, role: approver, targets: ["**"]}
  - {who: {token: cat}, role: editor, targets: ["**/shop-*"], names: [CACHE]}
`

// startFleet starts a server that has scanned three apps.
func startFleet(t *testing.T, policies string) (r *Rig, dev, staging, prod string) {
	t.Parallel()
	r = newWithAccess(t, armsim.Options{Fate: byFate, Unthrottled: true}, fleetGrants+policies)
	dev = appIn(r, "dev", "z-dev", "CACHE=new-redis:6379", "LEVEL=debug")
	staging = appIn(r, "staging", "shop-staging", "CACHE=old-redis:6379", "LEVEL=debug", "DB_HOST=db-staging", "API_KEY=staging-key-1", "NEW=1")
	prod = appIn(r, "prod", "shop-prod", "CACHE=old-redis:6379,old-redis:6380", "LEVEL=info", "DB_HOST=db-prod", "API_KEY=prod-key-22", "URL=redis://u:hunter2@old-redis", "OLD=1")
	r.Start()
	Until(t, "the scan", func() bool { return len(As[client.MatchList](r.Get("/v1/variables?name=LEVEL")).Items) == 3 })
	return r, dev, staging, prod
}

func found(a API, query string) string {
	var names []string
	passedOver := 0
	for cursor := ""; ; {
		page := As[client.MatchList](a.Get("/v1/variables?limit=1&" + query + cursor))
		for _, m := range page.Items {
			names = append(names, m.Target.Name+"/"+m.Name)
		}
		if passedOver, cursor = passedOver+page.PassedOver, "&cursor="+page.NextCursor; page.NextCursor == "" {
			return fmt.Sprint(names, passedOver)
		}
	}
}

func TestASearchFindsWhatEachCallerMaySee(t *testing.T) {
	r, dev, _, _ := startFleet(t, "")
	ann, cat := as(r, "ann"), as(r, "cat")
	r.Apply(dev, `{"op":"secret.set","name":"db","value":"hunter3"}`, `{"op":"env.set","name":"DB","secretRef":"db"}`, healthPath(`{"httpGet":{"path":"/healthz","port":80}}`))
	Until(t, "the change to be found", func() bool { return found(ann, "name=DB") == "[z-dev/DB] 0" })
	for _, test := range []struct {
		by          API
		query, want string
	}{
		{ann, "value=*old-redis*", "[shop-prod/CACHE shop-staging/CACHE] 3"}, {cat, "value=*redis*", "[shop-prod/CACHE shop-staging/CACHE] 0"},
		{ann, "value=old-redis", "[] 3"}, {ann, "name=LEVEL&value=debug&tag=env=s*", "[shop-staging/LEVEL] 0"}, {ann, "name=*_*&target=shop-prod", "[shop-prod/DB_HOST shop-prod/API_KEY] 0"},
		{ann, "secret=d*", "[z-dev/DB] 0"}, {ann, "probe=/health*", "[z-dev/readiness] 0"}, {cat, "probe=*", "[] 0"},
	} {
		if got := found(test.by, test.query); got != test.want {
			t.Errorf("%s found %s with %s, want %s", test.by.Token, got, test.query, test.want)
		}
	}
	if count(r, "value.searched") > 0 {
		t.Error("a search that looked at no masked value was logged")
	}
	reply := r.Get("/v1/variables?name=URL&value=*old-redis*")
	if page := As[client.MatchList](reply); len(page.Items) != 1 || !page.Items[0].Masked || page.OldestSeenAt == nil || strings.Contains(reply.Body, "hunter2") || count(r, "value.searched") != 1 {
		t.Errorf("someone who may reveal got %s", reply.Body)
	}
	r.Get("/v1/variables?probe=*&name=A").WantProblem(400, "does not go with")
}

func replace(name, old, replacement string) string {
	return fmt.Sprintf(`{"op":"env.replace","name":%q,"old":%q,"new":%q}`, name, old, replacement)
}

func TestTextIsReplacedInsideMaskedValuesOnlyForThoseWhoMayReveal(t *testing.T) {
	r, _, _, prod := startFleet(t, `policies: [{targets: ["**"], protectedNames: [DB_HOST]}]`)
	ann, rest := as(r, "ann"), " LEVEL=info DB_HOST=db-prod API_KEY=prod-key-22 URL=redis://u:hunter2@"
	ann.Apply(prod, replace("*", "old-redis", "new")).Warns("masked_passed_over")
	r.WantEnv(prod, "CACHE=new:6379,new:6380"+rest+"old-redis OLD=1")
	ann.Submit(prod, replace("URL", "old-redis", "evil")).Ends(client.StateFailed, "forbidden")
	ann.Submit(prod, replace("*", "db-prod", "evil")).Ends(client.StateFailed, "protected_name")
	as(r, "cat").Post("/v1/changes", Body(prod, replace("*", "a", "b"))).WantProblem(403)
	if c := ann.Apply(prod, replace("*", "nowhere", "x")); len(c.Diff) > 0 {
		t.Errorf("with no match the diff is %+v", c.Diff)
	}
	c := r.Apply(prod, replace("*", "hunter2@old-redis", "hunter2@new"))
	r.WantEnv(prod, "CACHE=new:6379,new:6380"+rest+"new OLD=1")
	if shown := ann.Get("/v1/changes?name=URL").Body; !strings.Contains(shown, c.ID) || strings.Contains(shown+r.Log.String()+fmt.Sprint(r.Events()), "hunter2") {
		t.Errorf("the history shows %s", shown)
	}
	r.Change(r.Post("/v1/changes/"+c.ID+"/revert", "{}")).Ends(client.StateSucceeded, "")
	r.WantEnv(prod, "CACHE=new:6379,new:6380"+rest+"old-redis OLD=1")
}

func TestAnApprovedReplacementDoesOnlyWhatWasShown(t *testing.T) {
	r, _, staging, prod := startFleet(t, `policies: [{targets: ["**"], approvals: 1}]`)
	ann, bob := as(r, "ann"), as(r, "bob")
	sound, outdated := ann.Submit(staging, replace("*", "old-redis", "new")), ann.Submit(prod, replace("*", "old-redis", "new"))
	r.Apply(prod, "OTHER=old-redis", `"override":true,"reason":"x"`)
	bob.Change(bob.Post("/v1/changes/"+sound.ID+"/approve", "{}")).Ends(client.StateSucceeded, "")
	bob.Change(bob.Post("/v1/changes/"+outdated.ID+"/approve", "{}")).Ends(client.StateConflict, "expect_failed")
}

func TestARolloutGoesByEnvironmentAndSkipsWhatNoLongerMatches(t *testing.T) {
	r, dev, staging, prod := startFleet(t, "")
	r.Apply(prod, "LEVEL=debug")
	body := func(order string) string {
		return `{"selector":{"where":{"name":"LEVEL","value":"deb*"}},"waveBy":{"tag":"env","order":` + order + `,"waitSeconds":2},"operations":[{"op":"env.set","name":"LEVEL","value":"info"}]}`
	}
	r.Post("/v1/rollouts", body(`["dev","prod"]`)).WantProblem(422, `shop-staging has \"staging\"`)
	id := As[client.Rollout](r.Post("/v1/rollouts", body(`["dev","staging","prod"]`))).ID
	r.Apply(prod, "LEVEL=warn")
	got := rolloutEnds(r.API, id, client.RolloutStateSucceeded, client.RolloutProgress{Total: 3, Succeeded: 2, Skipped: 1})
	first, second := As[client.ChangeList](r.Get("/v1/changes?target=" + dev)).Items[0], As[client.ChangeList](r.Get("/v1/changes?target=" + staging)).Items[0]
	if wait := second.CreatedAt.Sub(*first.FinishedAt).Seconds(); wait < 2 || got.Waves[2].Group != "prod" || *got.Selector.Where.Value != "deb*" || !strings.Contains(r.Env(prod), "LEVEL=warn") {
		t.Errorf("staging began %.1f s after dev, in %+v", wait, got)
	}
	listed := fmt.Sprintf(`{"targets":[%q,%q],"waveBy":{"tag":"env","order":["dev","prod"]},"operations":[{"op":"restart"}]}`, prod, dev)
	if plan := As[client.RolloutPlan](r.Post("/v1/rollouts/plan", listed)); plan.Targets[0].Group != "dev" {
		t.Errorf("the plan is %+v", plan)
	}
}

func TestAPromotionAppliesWhatItsPlanShowed(t *testing.T) {
	r, _, staging, prod := startFleet(t, `policies: [{targets: ["**/shop-prod"], neverPromote: [LEVEL]}]`)
	ann, route, asked := as(r, "ann"), "/v1/targets/shop-prod/promote", `{"from":"shop-staging","except":["DB_*"]`
	plan := As[client.Plan](ann.Post(route+"/plan", asked+"}"))
	if got := fmt.Sprint(plan.LeftOut); len(plan.Diff) != 2 || len(plan.LeftOut) != 3 || !strings.Contains(got, "never promoted") || !strings.Contains(got, "API_KEY it is masked") {
		t.Errorf("the plan is %+v", plan)
	}
	r.Apply(staging, "NEW=2")
	ann.Post(route, asked+`,"digest":"`+plan.Digest+`"}`).WantProblem(412, "plan_changed")
	asked += `,"digest":"` + As[client.Plan](ann.Post(route+"/plan", asked+"}")).Digest + `"}`
	c := ann.Change(ann.Post(route, asked, "Idempotency-Key: k")).Ends(client.StateSucceeded, "").Warns("left_out")
	r.WantEnv(prod, "CACHE=old-redis:6379 LEVEL=info DB_HOST=db-prod API_KEY=prod-key-22 URL=redis://u:hunter2@old-redis OLD=1 NEW=2")
	if again := ann.Change(ann.Post(route, asked, "Idempotency-Key: k")); again.ID != c.ID {
		t.Errorf("a repeat made %s", again.ID)
	}
	if again := ann.Change(ann.Post(route, `{"from":"shop-staging","except":["DB_*"]}`)).Ends(client.StateSucceeded, ""); len(again.Diff) > 0 {
		t.Errorf("a second promotion changed %+v", again.Diff)
	}
	ann.Post(route, `{"from":"shop-staging","include":["API_KEY"]}`).WantProblem(403, "right to reveal")
	r.Change(r.Post(route, `{"from":"shop-staging","include":["API_KEY"],"prune":true}`)).Ends(client.StateSucceeded, "")
	if r.WantEnv(prod, "CACHE=old-redis:6379 LEVEL=info DB_HOST=db-staging API_KEY=staging-key-1 URL=redis://u:hunter2@old-redis NEW=2"); count(r, "value.revealed") != 1 {
		t.Error("including a masked value is not logged once")
	}
}

func TestEnvironmentsArePairedByName(t *testing.T) {
	r, _, _, _ := startFleet(t, "")
	reply := r.Get("/v1/comparison?env=staging&env=prod&env=**/z-*")
	page, rows := As[client.PairingList](reply), ""
	for _, row := range page.Items[0].Rows {
		rows += fmt.Sprintf("%s %t, ", row.Name, row.Differs)
	}
	if len(page.Items) != 2 || len(page.Items[0].Targets) != 2 || strings.Contains(reply.Body, "-key-") || rows != "API_KEY false, CACHE true, DB_HOST true, LEVEL true, NEW true, OLD true, URL true, " {
		t.Errorf("the comparison is %s", reply.Body)
	}
	if limited := As[client.PairingList](as(r, "cat").Get("/v1/comparison?env=staging&env=prod")); len(limited.Items[0].Rows) != 1 {
		t.Errorf("a caller who is limited to one name sees %+v", limited)
	}
	r.Get("/v1/comparison?env=staging&env=production").WantProblem(404, "production")
}

func TestAReplacementIsHeldToTheCallersRightsOnEachTarget(t *testing.T) {
	r := startWithAccess(t, `
grants:
  - {who: {token: ann}, role: editor, targets: ["**"], withhold: [expansion]}
  - {who: {token: ann}, role: viewer, targets: ["**/staging"], allow: [reveal]}
  - {who: {token: bob}, role: editor, targets: ["**"]}
  - {who: {token: cat}, role: editor, targets: ["**"], names: [HOST]}`)
	ann, bob := as(r, "ann"), as(r, "bob")
	staging, prod := r.App("staging", "URL=redis://u:hunter2@cache"), r.App("prod", "URL=redis://u:hunter2@cache", "HOST=cache", "LINK=good.example/$(URL)")
	made := As[client.Rollout](ann.Post("/v1/rollouts", `{"selector":{"where":{"value":"*cache"}},"reason":"from hunter2","operations":[`+replace("*", "hunter2", "hunter3")+`]}`))
	rolloutEnds(ann, made.ID, client.RolloutStateSucceeded, client.RolloutProgress{Total: 2, Succeeded: 2})
	r.WantEnv(staging, "URL=redis://u:hunter3@cache")
	r.WantEnv(prod, "URL=redis://u:hunter2@cache HOST=cache LINK=good.example/$(URL)")
	if seen := bob.Get("/v1/rollouts").Body + bob.Get("/v1/changes").Body; strings.Contains(seen, "hunter") {
		t.Errorf("someone who may not reveal sees %s", seen)
	}
	bob.Post("/v1/changes/"+As[client.ChangeList](bob.Get("/v1/changes")).Items[0].ID+"/reapply", "{}").WantProblem(403, "right to reveal")
	ann.Submit(prod, replace("LINK", "good", "evil")).Ends(client.StateFailed, "forbidden", "withholds")
	as(r, "cat").Post("/v1/rollouts", `{"selector":{"where":{"value":"cache"}},"operations":[{"op":"env.remove","name":"HOST"}]}`).WantProblem(403, "must name those")
}

func TestWhatBelongsToASiteIsNotPassedOverInSilence(t *testing.T) {
	r := newWithSites(t, "")
	site, _ := r.Site("shop", "", "MODE=live", "INDEX=old", "P=@Microsoft.KeyVault(VaultName=old-vault;SecretName=p)"), r.Site("shop/slots/staging", "", "MODE=test", "INDEX=new")
	r.Azure.Call(http.MethodPut, site+"/config/slotConfigNames", `{"properties":{"appSettingNames":["MODE"]}}`)
	r.Start()
	Until(t, "the scan", func() bool { return found(r.API, "name=INDEX") == "[shop/INDEX shop-staging/INDEX] 0" })
	r.Post("/v1/rollouts", `{"selector":{"where":{"name":"INDEX"}},"operations":[{"op":"restart"}]}`).WantProblem(422, "left out, 2 in all")
	r.Submit(site, replace("P", "old-vault", "new-vault")).Ends(client.StateFailed, "invalid_operation", "set it whole")
	if plan := As[client.Plan](r.Post("/v1/targets/shop/promote/plan", `{"from":"shop-staging"}`)); len(plan.Diff) != 1 || plan.LeftOut[0].Why != "it is sticky" {
		t.Errorf("the plan is %+v", plan)
	}
}
