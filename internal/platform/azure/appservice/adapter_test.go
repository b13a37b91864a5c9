package appservice_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/amend/amend/internal/check/ask"
	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/appservice"
	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/platform/azure/armsim/recorded"
	"github.com/amend/amend/internal/platform/platformtest"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/secret"
	"github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/workload"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func adapterFor(t *testing.T, sim *armsim.Sim) *appservice.Adapter {
	server := httptest.NewServer(sim)
	t.Cleanup(server.Close)
	client := must(arm.New(arm.Options{Cloud: must(arm.Cloud("public", server.URL)), Credential: armsim.Credential("amend"), Transport: http.DefaultTransport, Metrics: prometheus.NewRegistry()}))
	return appservice.New(client, ask.Client{Transport: sim.Workloads()}, nil)
}

func add(t *testing.T, sim *armsim.Sim, name string, env ...string) string {
	if err := sim.Add(servertest.SiteBody(name, "", env...)); err != nil {
		t.Fatal(err)
	}
	return servertest.SiteID(name)
}

func byFate(_ string, c []armsim.Container) armsim.Fate {
	return map[string]armsim.Fate{"crash": {Crash: "it has crashed"}, "errors": {Status: 500}}[c[0].Value("FATE")]
}

func TestTheAdapterMeetsTheContract(t *testing.T) {
	for kind, parent := range map[string]string{"site": "", "slot": "shop/slots/"} {
		t.Run(kind, func(t *testing.T) {
			sim := armsim.New(armsim.Options{OperationTime: 100 * time.Millisecond, ReadyTime: 100 * time.Millisecond, Fate: byFate, Unthrottled: true})
			add(t, sim, "shop")
			platformtest.Run(t, platformtest.Harness{Platform: adapterFor(t, sim), Create: func(t *testing.T, name string) string { return add(t, sim, parent+name, "A=1") }})
		})
	}
}

func TestRequestsAreCountedFromTheFirstWholeMinute(t *testing.T) {
	var behind atomic.Int64
	behind.Store(int64(5*time.Minute + 30*time.Second))
	minute := time.Now().Truncate(time.Minute)
	sim := armsim.New(armsim.Options{RequestsPerMinute: 60, Fate: byFate, Now: func() time.Time { return minute.Add(-time.Duration(behind.Load())) }})
	id := add(t, sim, "shop", "FATE=errors")
	sim.Call(http.MethodPut, id+"/config/appsettings", `{"properties":{}}`)
	behind.Store(0)
	meter := must(adapterFor(t, sim).Read(t.Context(), id)).(platform.Meter)
	for since, want := range map[time.Duration][2]float64{6 * time.Minute: {360, 30}, 5*time.Minute + 30*time.Second: {300, 0}} {
		if all, failed, err := meter.Requests(t.Context(), minute.Add(-since)); err != nil || want != [2]float64{all, failed} {
			t.Errorf("in %s there were %v and %v, %v", since, all, failed, err)
		}
	}
}

var siteOf = regexp.MustCompile(`/sites/[^/?]+(/slots/[^/?]+)?`)

// Each recorded answer is given in place of the simulator's. No recorded host is asked for its health.
func TestRecordedAnswersAreRead(t *testing.T) {
	var swaps, previews, locks, keys int
	recorded.Each(t, "web/[01][0-9]-*.json", func(t *testing.T, data []byte) {
		var recording struct {
			Exchanges []struct {
				Request  struct{ Method, URL string }
				Response struct {
					Status  int
					Headers map[string]string
					Body    json.RawMessage
				}
			}
		}
		if err := json.Unmarshal(data, &recording); err != nil {
			t.Fatal(err)
		}
		for _, e := range recording.Exchanges {
			address, _, _ := strings.Cut(e.Request.URL, "?")
			below := siteOf.Split(address, 2)
			locked := e.Response.Status == http.StatusTooManyRequests
			if len(below) < 2 || !locked && (e.Response.Status != http.StatusOK || e.Request.Method != http.MethodGet && !strings.HasSuffix(address, "/list")) {
				continue
			}
			sim := armsim.New(armsim.Options{})
			id := add(t, sim, "shop")
			sim.Intercept(func(req *http.Request) *armsim.Fault {
				if req.URL.Path != id+below[1] {
					return nil
				}
				return &armsim.Fault{Status: e.Response.Status, Body: e.Response.Body, Header: map[string]string{"ETag": e.Response.Headers["etag"]}}
			})
			live, err := adapterFor(t, sim).Read(t.Context(), id)
			if locked && remote.AsError(err).Code == remote.CodeBusy {
				locks++
				continue
			} else if err != nil {
				t.Fatalf("%s: %v", address, err)
			}
			state := live.State()
			if below[1] == "" && e.Response.Headers["etag"] != "" && !state.Busy && state.Modified.Year()/10 != 202 {
				t.Errorf("%s was modified at %s", address, state.Modified)
			}
			swaps, previews = swaps+strings.Count(state.Author(time.Now()), "a swap of the slots staging and production"), previews+strings.Count(state.BusyWith, "slot staging")
			keys += maskedKeys(t, state)
			if path := state.Workload.Get(workload.Key{Container: "app", Kind: workload.KindProbe, Name: workload.Readiness}); (path != nil) != (below[1] == "/config/web" && strings.Contains(string(e.Response.Body), "/api/HealthCheck")) {
				t.Errorf("%s gave the probe %+v", address, path)
			}
		}
	})
	if min(swaps, previews, locks, keys) == 0 {
		t.Errorf("the recordings showed %d swaps, %d previews, %d locks and %d keys", swaps, previews, locks, keys)
	}
}

// maskedKeys counts the values that were secrets when they were recorded.
func maskedKeys(t *testing.T, state remote.State) (count int) {
	for _, v := range state.Workload.Containers[0].Env {
		if strings.Contains(*v.Value, "DUMMY") || strings.Contains(v.Name, "CONNSTR_") {
			if count++; !secret.SensitiveNames(nil).Hides(&v) {
				t.Errorf("%s is not masked", v.Name)
			}
		}
	}
	return count
}
