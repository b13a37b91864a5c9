package server_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

func TestAnEditThatASwapCarriesAwayIsNotCalledUndone(t *testing.T) {
	r := newWithSites(t, "")
	r.Settings.Soak = 5 * time.Second
	site, slot := r.Site("shop", "", "A=1"), r.Site("shop/slots/staging", "", "A=1")
	r.Start()
	swap := func() { r.Azure.Call(http.MethodPost, slot+"/slotsswap", `{"targetSlot":"production"}`) }
	soaking := r.Submit(slot, "A=2").WaitsFor("the soak")
	swap()
	lost := soaking.Ends(client.StateFailed, "overwritten")

	var swapped atomic.Bool
	r.Azure.Intercept(func(*http.Request) *armsim.Fault {
		if strings.Contains(r.Log.String(), "rollback.started") && swapped.CompareAndSwap(false, true) {
			swap()
		}
		return nil
	})
	failed := r.Submit(slot, "FATE=crash").Ends(client.StateFailed, "rollback_incomplete")
	r.WantEnv(site, "A=1 FATE=crash")
	for _, detail := range []string{lost.Error.Detail, failed.Error.Detail} {
		if !strings.Contains(detail, "is now in the other slot") {
			t.Errorf("the error is %q", detail)
		}
	}
}

func TestARevertDoesNotReplaceAConnectionStringOfAnotherType(t *testing.T) {
	r := startWithSites(t)
	site := r.Site("shop", `"siteConfig":{"connectionStrings":[{"name":"Db","type":"MySql","connectionString":"old"}]}`)
	removal := r.Apply(site, "MYSQLCONNSTR_Db")
	r.Apply(site, "SQLCONNSTR_Db=new")
	r.Change(r.Post("/v1/changes/"+removal.ID+"/revert", "{}")).Ends(client.StateFailed, "invalid_operation")
	r.WantEnv(site, "SQLServer:Db=new")
}

func TestOneVariableInTwoSpellingsIsOneVariable(t *testing.T) {
	r := startWithSites(t)
	site, other := r.Site("shop", "", "Level=1"), r.Site("other", "", "LEVEL=3", "X=1")
	r.Apply(site, "X=1")
	r.Post("/v1/pause", "") // so that the two are queued together
	unset, set := r.Submit(site, "Level"), r.Submit(site, "LEVEL=oops")
	r.Post("/v1/resume", "")
	unset.Ends(client.StateSucceeded, "")
	set.Ends(client.StateSucceeded, "")
	r.WantEnv(site, "Level=oops X=1")
	if diff := r.Get("/v1/targets/shop/diff?other=" + other).Body; strings.Count(strings.ToLower(diff), `"name":"level"`) != 1 {
		t.Errorf("against %s the difference is %s", other, diff)
	}
	r.Apply(site, "Level=2")
	r.Post("/v1/targets/shop/erase", `{"name":"level","reason":"pasted by mistake"}`)
	if kept := r.Get("/v1/changes/" + set.ID).Body; strings.Contains(kept, "oops") {
		t.Errorf("after the erasure the change is %s", kept)
	}
}

func TestASoakThatIsShorterThanARestartShowsInThePlan(t *testing.T) {
	r := startWithSites(t)
	if plan := r.Post("/v1/plans", Body(r.Site("shop", ""), "A=1", `"healthGate":{"soakSeconds":0}`)).Body; !strings.Contains(plan, "soak_cut") {
		t.Errorf("the plan is %s", plan)
	}
}

func TestAReferenceThatIsSetAlreadyMustResolveAllTheSame(t *testing.T) {
	r := startWithSites(t)
	const reference = "P=@Microsoft.KeyVault(VaultName=v;SecretName=missing)"
	r.Submit(r.Site("shop", "", reference), reference).Ends(client.StateFailed, "unhealthy")
}
