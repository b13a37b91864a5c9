package containerapps_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/platform/azure/containerapps"
	"github.com/amend/amend/internal/platform/platformtest"
	"github.com/amend/amend/internal/server/servertest"
)

// As in Azure, there are no ETags. Time passes with each read, so an operation is in progress until it is asked about.
func TestTheAdapterMeetsTheContract(t *testing.T) {
	var reads atomic.Int64
	began := time.Now()
	clock := func() time.Time { return began.Add(time.Duration(reads.Load()) * time.Second) }
	sim := armsim.New(armsim.Options{Now: clock, OperationTime: 3 * time.Second, Fate: func(_ string, c []armsim.Container) armsim.Fate {
		return map[string]armsim.Fate{"crash": {Crash: "Container crashing: app"}}[c[0].Value("FATE")]
	}})
	sim.Intercept(func(req *http.Request) *armsim.Fault {
		if req.Method == http.MethodGet {
			reads.Add(1)
		}
		return nil
	})
	platformtest.Run(t, platformtest.Harness{Platform: containerapps.AdapterFor(t, sim), Create: func(t *testing.T, name string) string {
		id := servertest.AppID(name)
		err := sim.Add([]byte(`{"id":"` + id + `","properties":{"template":{"initContainers":[{"name":"init"}],"containers":[{"name":"app",
			"env":[{"name":"D","value":"1"},{"name":"A","value":"1"},{"name":"D","value":"2"}],
			"probes":[{"type":"Liveness","tcpSocket":{"port":80},"periodSeconds":30}]}]}}}`))
		if err != nil {
			t.Fatal(err)
		}
		return id
	}})
}
