package server_test

import (
	"bufio"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

// behindProxy starts a server whose database is behind a proxy.
func behindProxy(t *testing.T, opts Options) (*Rig, *pgtest.Proxy) {
	r := New(t, opts)
	proxy := pgtest.NewProxy(t, r.Settings.DatabaseURL)
	r.Settings.DatabaseURL = proxy.URL
	r.Start()
	return r, proxy
}

// open sends a GET, and returns the reply once its headers have come.
func open(r *Rig, path, header, value string) (*http.Response, error) {
	req, _ := http.NewRequestWithContext(r.T.Context(), http.MethodGet, r.URL+path, nil)
	req.Header.Set("Authorization", "Bearer "+Token)
	req.Header.Set(header, value)
	return http.DefaultClient.Do(req)
}

func TestWaitingCostsTheSameHoweverManyWait(t *testing.T) {
	Slow(t)
	t.Parallel()
	r, proxy := behindProxy(t, Options{})
	staysWithin := func(what string, perSecond float64) {
		t.Helper()
		Until(t, fmt.Sprintf("%s to cost at most %.0f statements a second", what, perSecond), func() bool {
			began, before := time.Now(), proxy.Statements.Load()
			time.Sleep(3 * time.Second) // the span that is measured
			rate := float64(proxy.Statements.Load()-before) / time.Since(began).Seconds()
			t.Logf("%s: %.1f statements a second", what, rate)
			return rate <= perSecond
		})
	}
	staysWithin("an idle replica", 5)

	r.App("shop")
	r.Post("/v1/pause", "")
	id := As[client.Rollout](r.Post("/v1/rollouts", everyApp("A=1"))).ID
	var all sync.WaitGroup
	var told, streaming atomic.Int32
	for i := range 1000 {
		header, value, path, want := "Prefer", "wait=120", "/v1/rollouts/"+id, `"state":"succeeded"`
		if i%2 == 0 {
			header, value, path, want = "Accept", "text/event-stream", "/v1/events", "rollout.finished"
		}
		all.Go(func() {
			resp, err := open(r, path, header, value)
			for err == nil && resp.StatusCode == http.StatusServiceUnavailable { // so many at once can outrun the database
				resp.Body.Close()
				resp, err = open(r, path, header, value)
			}
			if err != nil {
				return
			}
			defer resp.Body.Close()
			if header == "Accept" {
				streaming.Add(1)
			}
			for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
				if strings.Contains(lines.Text(), want) {
					told.Add(1)
					return
				}
			}
		})
	}
	Until(t, "every stream to open", func() bool { return streaming.Load() == 500 })
	staysWithin("500 streams and 500 waiters", 40)
	if r.Post("/v1/resume", ""); told.Load() != 0 {
		t.Error("some did not wait")
	}
	if all.Wait(); told.Load() != 1000 {
		t.Errorf("%d were told of the end", told.Load())
	}
}

func TestOneReplicaScansEachArea(t *testing.T) {
	const interval, rounds = time.Second, 5
	r := startWith(t, Options{Settings: func(s *settings.Settings) { s.DriftInterval = interval }})
	for range 2 {
		Start(t, Options{Settings: func(s *settings.Settings) { *s = r.Settings }})
	}
	lists := make(chan time.Time, 1000)
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.HasSuffix(req.URL.Path, "/jobs") {
			lists <- time.Now()
		}
		return nil
	})
	first, last := <-lists, time.Time{}
	for range rounds {
		last = <-lists
	}
	if last.Sub(first) < rounds*interval*2/3 {
		t.Errorf("%d scans came within %s", rounds, last.Sub(first))
	}
}

// The window is two seconds of real time, which a busy machine can miss, so this does not run beside the package's other tests.
func TestADistantDatabaseMakesNoWriteMissItsWindow(t *testing.T) {
	Slow(t)
	r, proxy := behindProxy(t, Options{Azure: armsim.Options{Latency: armsim.RealLatency}})
	ids := apps(r, 64)
	r.Post("/v1/pause", "")
	var changes []Change
	for _, id := range ids {
		changes = append(changes, r.Submit(id, "A=1"))
	}
	proxy.RoundTrip.Store(int64(60 * time.Millisecond))
	began := time.Now()
	r.Post("/v1/resume", "")
	for _, c := range changes {
		c.Ends(client.StateSucceeded, "")
	}
	t.Logf("it took %s", time.Since(began))
	if dropped := count(r, "write.failed"); dropped > 0 {
		t.Errorf("%d writes were dropped", dropped)
	}
}

func TestADatabaseThatCannotBeWrittenToShows(t *testing.T) {
	r := start(t)
	app, conn := r.App("shop"), pgtest.Connect(t, r.Settings.DatabaseURL)
	readOnly := func(on bool) {
		_, err := conn.Exec(t.Context(), fmt.Sprintf("ALTER DATABASE %s SET default_transaction_read_only = %t", conn.Config().Database, on))
		if err == nil && on {
			_, err = conn.Exec(t.Context(), "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()")
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	readOnly(true)
	Until(t, "it to show while reads work", func() bool {
		return r.Get("/readyz").Status != http.StatusOK && r.Get("/v1/changes").Status == http.StatusOK && strings.Contains(r.Log.String(), "read-only")
	})
	r.Get("/readyz").WantProblem(http.StatusServiceUnavailable, "database_unavailable")
	if metrics := r.Get("/metrics").Body; !strings.Contains(metrics, "amend_database_up 0") {
		t.Error("the metric does not show it")
	}
	readOnly(false)
	Until(t, "readiness", func() bool { return r.Get("/readyz").Status == http.StatusOK })
	Until(t, "a change to be accepted", func() bool { return r.Post("/v1/changes", Body(app, "A=1")).Status == http.StatusAccepted })
}

func TestANarrowGrantGetsFullPagesAndNothingElse(t *testing.T) {
	r := startWithAccess(t, `grants:
  - {who: {token: ann}, role: viewer, targets: ["**/QUIET"]}
  - {who: {token: bob}, role: viewer, targets: ["**"], names: [FLAG_*]}
  - {who: {token: bob}, role: viewer, targets: ["**/quiet"], names: [OTHER]}`)
	quiet, busy := r.App("quiet", "A=0"), r.App("busy")
	r.Get("/v1/targets/" + url.PathEscape(quiet))
	r.Azure.Edit(quiet, armsim.Edit{Set: []armsim.EnvVar{{Name: "A", Value: "outside"}}})
	r.Get("/v1/targets/quiet")
	r.Post("/v1/pause", "")
	for i := range 3 {
		r.Submit(quiet, fmt.Sprint("FLAG_A=", i))
		for range 60 {
			r.Submit(busy, "FLAG_B=1", "OTHER=1")
		}
	}
	for _, who := range []string{"ann", "bob"} {
		first := As[client.ChangeList](as(r, who).Get("/v1/changes?limit=2"))
		rest := As[client.ChangeList](as(r, who).Get("/v1/changes?limit=2&cursor=" + first.NextCursor))
		events := As[client.EventList](as(r, who).Get("/v1/events?limit=3"))
		if len(first.Items) != 2 || len(rest.Items) != 1 || rest.NextCursor != "" || *rest.Items[0].Operations[0].Value != "0" || len(events.Items) != 3 || events.Items[2].Target.Name != "quiet" {
			t.Errorf("%s got %d changes, then %d, and the events %+v", who, len(first.Items), len(rest.Items), events.Items)
		}
		if drifts := As[client.DriftList](as(r, who).Get("/v1/drift")).Items; (len(drifts) == 1) != (who == "ann") {
			t.Errorf("%s got the outside edits %+v", who, drifts)
		}
	}
}

func TestAFleetIsWatchedFromListsAndACrashInItsSoakIsStillCaught(t *testing.T) {
	Slow(t)
	r := startWith(t, Options{
		Azure: armsim.Options{OperationTime: 2 * time.Second, Fate: func(app string, c []armsim.Container) armsim.Fate {
			return map[bool]armsim.Fate{true: {RestartAfter: 12 * time.Second}}[strings.HasSuffix(app, "app070") && c[0].Value("A") == "1"]
		}}})
	ids := apps(r, 100)
	var lists atomic.Int32
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.HasSuffix(req.URL.Path, "/containerApps") {
			lists.Add(1)
		}
		return nil
	})
	id := As[client.Rollout](r.Post("/v1/rollouts", everyApp("A=1", `"waves":["100%"]`, `"maxFailures":1`, `"healthGate":{"soakSeconds":15}`))).ID
	rolloutEnds(r.API, id, client.RolloutStateSucceeded, client.RolloutProgress{Total: 100, Succeeded: 99, Failed: 1})
	if r.WantEnv(ids[70], ""); lists.Load() < 2 {
		t.Errorf("it made %d lists", lists.Load())
	}
}

func TestListsThatAreTooSlowToUseGiveWayToSingleReads(t *testing.T) {
	Slow(t)
	r := startWith(t, Options{Azure: armsim.Options{OperationTime: 2 * time.Second}})
	apps(r, 100)
	r.Post("/v1/pause", "")
	id := As[client.Rollout](r.Post("/v1/rollouts", everyApp("A=1", `"waves":["100%"]`))).ID
	var lists atomic.Int32
	r.Azure.Intercept(func(req *http.Request) *armsim.Fault {
		if strings.HasSuffix(req.URL.Path, "/containerApps") {
			lists.Add(1)
			time.Sleep(14 * time.Second) // the simulator's latency
		}
		return nil
	})
	r.Post("/v1/resume", "")
	if rolloutEnds(r.API, id, client.RolloutStateSucceeded, client.RolloutProgress{Total: 100, Succeeded: 100}); lists.Load() == 0 {
		t.Error("it tried no list")
	}
}

// Hourly limits do not refill, so they run out however slow the machine is.
func TestARolloutThatHasRunOutOfWritesLetsOthersGoAhead(t *testing.T) {
	Slow(t)
	const elsewhere = "/subscriptions/11111111-1111-1111-1111-111111111111/resourceGroups/shop"
	r := startWith(t, Options{Azure: armsim.Options{Hourly: true}, Settings: func(s *settings.Settings) {
		s.AzureCloud, s.AzureScopes = "usgovernment", append(s.AzureScopes, elsewhere)
	}})
	second := Start(t, Options{Settings: func(s *settings.Settings) { *s = r.Settings }})
	metrics := func() string { return r.Get("/metrics").Body + second.Get("/metrics").Body }
	ids := apps(r, 50)
	far := elsewhere + "/providers/Microsoft.App/containerApps/far"
	r.Add([]byte(strings.Replace(string(AppBody("far")), Group, elsewhere, 1)))
	spendElsewhere(t, r, http.MethodPost, ids[0]+"/listSecrets", 1140)
	r.Apply(ids[0], "FIRST=1")
	r.Post("/v1/rollouts", everyApp("A=1", `"waves":["100%"]`))
	Until(t, "the rollout to be held", func() bool { return strings.Count(metrics(), `amend_arm_held_total{class="write"} 0`) < 2 })
	second.Apply(r.App("other"), "A=1")
	Until(t, "the other subscription", func() bool { return len(r.Writes(far)) > 0 })
	if strings.Contains(metrics(), `code="429"`) || len(r.Azure.Writes()) > 30 {
		t.Errorf("it was throttled, or made %d writes", len(r.Azure.Writes()))
	}
}

func TestARolloutIsPlannedFromSingleReadsWhenAListIsTooLargeToHold(t *testing.T) {
	Slow(t)
	r := start(t)
	var ids []string
	for i := range 30 {
		ids = append(ids, r.App(fmt.Sprint("app", i), "BIG="+strings.Repeat("<", 150_000)))
	}
	plan := As[client.RolloutPlan](r.Post("/v1/rollouts/plan", `{"targets":["`+strings.Join(ids, `","`)+`"],"operations":[{"op":"env.set","name":"A","value":"1"}]}`))
	if len(plan.Targets) != len(ids) || len(plan.Targets[29].Diff) != 1 {
		t.Errorf("the plan is %+v", plan)
	}
	r.Post("/v1/rollouts/plan", everyApp("A=1")).WantProblem(http.StatusServiceUnavailable, "platform_unavailable")
}
