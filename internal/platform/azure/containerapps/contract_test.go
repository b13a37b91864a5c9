package containerapps_test

import (
	"testing"

	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/platform/azure/containerapps"
	"github.com/amend/amend/internal/platform/platformtest"
	"github.com/amend/amend/internal/server/servertest"
)

// With ETags, since only they let Azure refuse a stale write.
func TestTheAdapterMeetsTheContract(t *testing.T) {
	sim := armsim.New(armsim.Options{ETags: true, Fate: func(_ string, c []armsim.Container) armsim.Fate {
		return map[string]armsim.Fate{"crash": {Crash: "Container crashing: app"}}[c[0].Value("FATE")]
	}})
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
