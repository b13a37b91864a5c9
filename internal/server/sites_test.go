package server_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

// newWithSites returns a rig whose sites' old processes go on answering for most of the time that a restart is given.
func newWithSites(t *testing.T, access string) *Rig {
	t.Parallel()
	return newWithAccess(t, armsim.Options{Fate: byFate, OperationTime: 600 * time.Millisecond, ReadyTime: 200 * time.Millisecond, Unthrottled: true}, access)
}

func startWithSites(t *testing.T) *Rig {
	r := newWithSites(t, "")
	r.Start()
	return r
}

func siteVariables(r *Rig, id string) map[string]client.Variable {
	variables := map[string]client.Variable{}
	for _, v := range As[client.LiveTarget](r.Get("/v1/targets/" + url.PathEscape(id))).Containers[0].Env {
		variables[v.Name] = v
	}
	return variables
}

func healthPath(spec string) string {
	return `{"op":"probe.set","probe":"readiness","spec":` + spec + `}`
}

func TestASiteGetsOnlyWhatWasNamedInEachOfItsParts(t *testing.T) {
	r := startWithSites(t)
	site := r.Site("shop", `"siteConfig":{"connectionStrings":[{"name":"Old","type":"MySql","connectionString":"Server=a;Pwd=hunter2"},{"name":"Odd","type":"Novel","connectionString":"x"}]}`,
		"Keep=", "Level=info", "CUSTOMCONNSTR_plain=1", "Gone=1")
	c := r.Apply(site, "LEVEL=debug", "gone", "customconnstr_plain=2", "sqlazureconnstr_Db=Server=b;Password=hunter3", healthPath(`{"httpGet":{"path":"/healthz"}}`))
	r.WantEnv(site, "CUSTOMCONNSTR_plain=2 Keep= Level=debug SQLAzure:Db=Server=b;Password=hunter3 Novel:Odd=x MySql:Old=Server=a;Pwd=hunter2")
	if writes := r.Writes(site); len(writes) != 3 || string(writes[2].Body) != `{"properties":{"healthCheckPath":"/healthz"}}` {
		t.Errorf("the writes were %s", writes)
	}
	if v := siteVariables(r, site); !v["SQLAZURECONNSTR_Db"].Masked || !v["MYSQLCONNSTR_Old"].Masked || strings.Contains(r.Log.String()+fmt.Sprint(r.Events()), "hunter") {
		t.Errorf("a connection string shows in %+v", v)
	}
	r.Change(r.Post("/v1/changes/"+c.ID+"/revert", "{}")).Ends(client.StateSucceeded, "")
	r.WantEnv(site, "CUSTOMCONNSTR_plain=1 Gone=1 Keep= Level=info Novel:Odd=x MySql:Old=Server=a;Pwd=hunter2")
	r.Apply(site, `{"op":"restart"}`)
	if writes := r.Writes(site); len(writes) != 7 || writes[6].Body != nil || r.Azure.Containers(site)[0].Probes != nil {
		t.Errorf("the writes were %s", writes)
	}
	if drift := As[client.DriftList](r.Get("/v1/drift")); len(drift.Items) > 0 {
		t.Errorf("Amend's own writes show as %+v", drift.Items)
	}
}

func TestWhatASiteCannotTakeIsRefused(t *testing.T) {
	r := startWithSites(t)
	windows := r.Site("windows", `"siteConfig":{"connectionStrings":[{"name":"Db","type":"MySql","connectionString":"x"}]}`)
	r.Add([]byte(`{"id":"` + SiteID("linux") + `","kind":"app,linux"}`))
	for want, body := range map[string]string{
		"ignore letter case":     Body(windows, "a=1", "A=2"),
		"@Microsoft.KeyVault":    Body(windows, `{"op":"env.set","name":"A","secretRef":"a"}`),
		"httpGet.path alone":     Body(windows, healthPath(`{"httpGet":{"path":"/","port":80}}`)),
		"only a readiness probe": Body(windows, `{"op":"probe.set","probe":"liveness","spec":{"httpGet":{"path":"/"}}}`),
		"keeps this name":        Body(windows, "website_auth_enabled=1"),
		"another type":           Body(windows, "SQLCONNSTR_db=1"),
		"on a Linux site":        Body(SiteID("linux"), "Logging:Level=1"),
		"a slot's adds":          Body(windows+"/slot/x", "A=1"),
	} {
		r.Post("/v1/plans", body).WantProblem(http.StatusUnprocessableEntity, want)
	}
	r.Apply(windows, "Logging:Level=1", "MYSQLCONNSTR_Db", "SQLCONNSTR_Db=y")
	r.WantEnv(windows, "Logging:Level=1 SQLServer:Db=y")
}

func TestASitesVerdictComesFromAskingItOnceItHasRestarted(t *testing.T) {
	r := newWithSites(t, `checks: [{name: buys, targets: ["**/sites/checked"], http: {url: "https://{{ host }}/buy"}, interval: 100ms}]`)
	r.Start()
	const reference = "DB_PASSWORD=@Microsoft.KeyVault(VaultName=v;SecretName=%s)"
	const hasPath = `"siteConfig":{"healthCheckPath":"/healthz"}`
	crash, hang := r.Submit(r.Site("crash", "", "A=1"), "FATE=crash"), r.Submit(r.Site("hang", ""), "FATE=hang", `"healthGate":{"timeoutSeconds":2}`)
	checked, locked := r.Submit(r.Site("checked", hasPath), "FATE=errors"), r.Submit(r.Site("locked", ""), "FATE=locked")
	private, stopped := r.Submit(r.Site("private", `"publicNetworkAccess":"Disabled"`), "FATE=crash"), r.Submit(r.Site("stopped", `"state":"Stopped"`), "A=1")
	missing, found := r.Submit(r.Site("missing", ""), fmt.Sprintf(reference, "missing")), r.Submit(r.Site("found", "", "OLD=@Microsoft.KeyVault(VaultName=v;SecretName=missing)"), fmt.Sprintf(reference, "db"))

	if c := crash.Ends(client.StateRolledBack, "unhealthy", "answers 500"); !c.Recovery.Healthy {
		t.Errorf("it recovered as %+v", c.Recovery)
	}
	r.WantEnv(SiteID("crash"), "A=1")
	hang.Ends(client.StateRolledBack, "health_timeout", "does not answer")
	checked.Ends(client.StateRolledBack, "check_failed")
	locked.Ends(client.StateSucceeded, "")
	private.Ends(client.StateSucceeded, "").Warns("health_not_observed")
	stopped.Ends(client.StateSucceeded, "").Warns("health_not_observed")
	missing.Ends(client.StateRolledBack, "unhealthy", "SecretNotFound")
	if found.Ends(client.StateSucceeded, ""); siteVariables(r, SiteID("found"))["DB_PASSWORD"].Masked {
		t.Error("a reference is masked")
	}
}

// beforeCall runs do once, just before the simulator acts on the nth request of Amend's whose method and path end so.
func beforeCall(r *Rig, ending string, nth int32, do func() *armsim.Fault) {
	var seen atomic.Int32
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.HasSuffix(req.URL.Path+" "+req.Method, ending) && seen.Add(1) == nth {
			return do()
		}
		return nil
	})
}

func TestAWriteThatComesBetweenIsKeptOrElseSaidLoudly(t *testing.T) {
	r := startWithSites(t)
	site := r.Site("shop", "", "A=1")
	theirs := func(settings string) func() *armsim.Fault {
		return func() *armsim.Fault {
			r.Azure.Call(http.MethodPut, site+"/config/appsettings", `{"properties":`+settings+`}`)
			return nil
		}
	}
	beforeCall(r, "/appsettings/list POST", 2, theirs(`{"A":"1","THEIRS":"1"}`))
	if c := r.Apply(site, "B=1"); len(c.Warnings) > 0 {
		t.Errorf("it warns of %+v", c.Warnings)
	}
	r.WantEnv(site, "A=1 B=1 THEIRS=1")

	var ifMatch atomic.Value
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if req.Method == http.MethodPut && ifMatch.CompareAndSwap(nil, req.Header.Get("If-Match")) {
			return theirs(`{"A":"1","B":"1","THEIRS":"2"}`)()
		}
		return nil
	})
	r.Apply(site, "C=1").Warns("write_crossed")
	if ifMatch.Load() == "" || count(r, "write.crossed") != 1 || !strings.Contains(r.Get("/metrics").Body, "amend_writes_crossed_total 1") {
		t.Errorf("If-Match was %q, and the events are %v", ifMatch.Load(), eventTypes(r))
	}
}

func TestAWriteThatLandsInPartIsFinishedOrUndone(t *testing.T) {
	r := startWithSites(t)
	site := r.Site("shop", `"sku":"FlexConsumption"`)
	beforeCall(r, "/appsettings PUT", 1, func() *armsim.Fault { return &armsim.Fault{Status: http.StatusConflict} })
	r.Apply(site, "A=1", "CUSTOMCONNSTR_a=1")
	r.Submit(site, "FUNCTIONS_WORKER_RUNTIME=node", "CUSTOMCONNSTR_a=2").Ends(client.StateRolledBack, "operation_failed", "is not allowed")
	r.WantEnv(site, "A=1 Custom:a=1")
}

func TestASwapIsForeseenWaitedForAndNamed(t *testing.T) {
	r := newWithSites(t, "")
	r.Settings.DriftInterval = 300 * time.Millisecond
	site, slot := r.Site("shop", `"stickySettings":["ENV"]`, "ENV=prod", "A=1"), r.Site("shop/slots/staging", "", "ENV=staging", "A=2")
	r.Start()
	if v := siteVariables(r, "shop-staging"); !v["ENV"].Sticky || v["A"].Sticky {
		t.Errorf("it shows %+v", v)
	}
	for op, warnings := range map[string]int{"A=3": 1, "ENV=live": 0} {
		if plan := As[client.Plan](r.Post("/v1/plans", Body("shop", op))); len(plan.Warnings) != warnings || warnings > 0 && plan.Warnings[0].Code != "swap_carries" {
			t.Errorf("%s warns of %+v", op, plan.Warnings)
		}
	}
	edit := r.Apply(site, "A=3")
	r.Azure.Call(http.MethodPost, slot+"/applySlotConfig", `{"targetSlot":"production"}`)
	waiting := []Change{r.Submit(site, "B=1").WaitsFor("a swap with the slot staging"), r.Submit(slot, "B=2").WaitsFor("a swap with the slot production")}
	if len(r.Writes(site))+len(r.Writes(slot)) != 1 {
		t.Error("something was written during the preview")
	}
	r.Azure.Call(http.MethodPost, slot+"/slotsswap", `{"targetSlot":"production"}`)
	for _, c := range waiting {
		c.Ends(client.StateSucceeded, "")
	}
	r.WantEnv(site, "A=2 B=1 ENV=prod")
	r.WantEnv(slot, "A=3 B=2 ENV=staging")
	drift := As[client.DriftList](r.Get("/v1/drift?target=shop")).Items
	if len(drift) != 1 || drift[0].Actor.Name != "a swap of the slots staging and production" || drift[0].Undoes[0] != edit.ID {
		t.Errorf("the outside edits are %+v", drift)
	}
}

func TestAScanListsTheSettingsOfOnlyTheSitesThatHaveMoved(t *testing.T) {
	r := newWithSites(t, "")
	r.Settings.DriftInterval = 100 * time.Millisecond
	moves := r.Site("moves", "", "A=1")
	r.Site("still", "", "A=1")
	var scans, stillLists atomic.Int32
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		scans.Add(int32(strings.Count(req.URL.Path+"?", "/sites?")))
		stillLists.Add(int32(strings.Count(req.URL.Path, "/still/config/appsettings/list")))
		return nil
	})
	r.Start()
	Until(t, "some scans", func() bool { return scans.Load() > 2 })
	r.Azure.Call(http.MethodPut, moves+"/config/appsettings", `{"properties":{"A":"2"}}`)
	Until(t, "the outside edit", func() bool { return count(r, "target.drifted") == 1 })
	if stillLists.Load() != 1 {
		t.Errorf("an unmoved site was listed %d times in %d scans", stillLists.Load(), scans.Load())
	}
}

func TestWithoutTheRoleForSitesAllGoesOnQuietly(t *testing.T) {
	t.Parallel()
	for _, action := range []string{"Microsoft.Web/sites/read", "Microsoft.Web/sites/config/list/action"} {
		t.Run(action, func(t *testing.T) {
			r := newWithSites(t, "")
			r.Azure.Withhold(action)
			site := r.Site("site", "")
			r.App("app")
			r.Start()
			if targets := As[client.TargetList](r.Get("/v1/targets")).Items; len(targets) != 1 || strings.Contains(r.Log.String(), `"WARN"`) {
				t.Errorf("it has %+v", targets)
			}
			r.Submit(site, "A=1").Ends(client.StateFailed, "platform_forbidden", action)
		})
	}
}

func TestOnlyAGrantOrASelectorThatNamesTheKindReachesASite(t *testing.T) {
	r := newWithSites(t, `
grants:
  - {who: {token: ann}, role: editor, targets: ["**"]}
  - {who: {token: bob}, role: editor, targets: ["/subscriptions/*/resourceGroups/shop/providers/Microsoft.Web/sites/*/slots/*"], kinds: [slot], withhold: [references]}
policies: [{targets: ["**"], protectedNames: [DB_*]}]`)
	site, slot := r.Site("shop", "", "Level=1"), r.Site("shop/slots/staging", "")
	r.App("app", "LEVEL=1")
	r.Start()
	as(r, "ann").Post("/v1/changes", Body(site, "A=1")).WantProblem(http.StatusForbidden)
	as(r, "ann").Post("/v1/changes", Body(slot, "A=1")).WantProblem(http.StatusForbidden)
	as(r, "bob").Post("/v1/changes", Body(slot, "db_host=1")).WantProblem(http.StatusForbidden, "protected")
	as(r, "bob").Post("/v1/changes", Body(slot, "A=@Microsoft.KeyVault(VaultName=v;SecretName=s)")).WantProblem(http.StatusForbidden, "references")
	as(r, "bob").Apply(slot, "A=1")
	for kinds, want := range map[string]string{"": "app", `,"kinds":["site","slot"]`: "shop"} {
		body := `{"selector":{"hasVariable":"LEVEL"` + kinds + `},"operations":[{"op":"env.set","name":"LEVEL","value":"2"}]}`
		if plan := As[client.RolloutPlan](r.Post("/v1/rollouts/plan", body)); len(plan.Targets) != 1 || plan.Targets[0].Target.Name != want {
			t.Errorf("with %q it selects %+v", kinds, plan.Targets)
		} else if got := As[client.Rollout](r.Post("/v1/rollouts", body, "Prefer: wait=60")); got.State != "succeeded" {
			t.Errorf("it ended %+v", got)
		}
	}
	r.WantEnv(site, "Level=2")
}
