package ecs_test

import (
	"net/http/httptest"
	"testing"

	"github.com/amend/amend/internal/platform/ecs"
	"github.com/amend/amend/internal/platform/ecs/ecssim"
	"github.com/amend/amend/internal/platform/platformtest"
)

func TestTheAdapterMeetsTheContract(t *testing.T) {
	sim := ecssim.New(ecssim.Options{Fate: func(env map[string]string) ecssim.Fate {
		return map[string]ecssim.Fate{"crash": ecssim.Exits}[env["FATE"]]
	}})
	server := httptest.NewServer(sim)
	defer server.Close()
	adapter, err := ecs.New(*ecssim.Config(server.URL), []string{ecssim.Cluster})
	if err != nil {
		t.Fatal(err)
	}
	platformtest.Run(t, platformtest.Harness{Platform: adapter, Create: func(t *testing.T, name string) string {
		arn, err := sim.Add(ecssim.Service{Name: name, Definition: `{"family":"` + name + `","containerDefinitions":[{"name":"init"},
			{"name":"app","dependsOn":[{"containerName":"init","condition":"SUCCESS"}],"environment":[{"name":"A","value":"1"}],"healthCheck":{"command":["CMD","true"],"timeout":2}}]}`})
		if err != nil {
			t.Fatal(err)
		}
		return arn
	}})
}
