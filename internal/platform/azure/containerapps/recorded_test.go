package containerapps

import (
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/platform/azure/armsim/recorded"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// AdapterFor returns the real adapter and pipeline, on a simulator.
func AdapterFor(t *testing.T, sim *armsim.Sim) *Adapter {
	t.Helper()
	server := httptest.NewTLSServer(sim)
	t.Cleanup(server.Close)
	cloud, err := arm.Cloud("public", server.URL)
	if err != nil {
		t.Fatal(err)
	}
	client, err := arm.New(arm.Options{Cloud: cloud, Credential: armsim.Credential("amend"), Transport: server.Client().Transport, Metrics: prometheus.NewRegistry()})
	if err != nil {
		t.Fatal(err)
	}
	return New(client, "2025-07-01", nil)
}

type recordedBody struct {
	ID         string
	Properties struct {
		ProvisioningState string
		Template          map[string]any
	}
}

func TestEveryRecordedAppGainsOneVariableAndLosesNothing(t *testing.T) {
	recorded.Each(t, "apps/[0-9]*.json", func(t *testing.T, data []byte) {
		var body, sent recordedBody
		sim := armsim.New(armsim.Options{})
		if err := json.Unmarshal(data, &body); err != nil || sim.Add(data) != nil {
			t.Fatal("the body cannot be served")
		}
		live, err := AdapterFor(t, sim).Read(t.Context(), body.ID)
		if err != nil {
			t.Fatal(err)
		}
		state, provisioning := live.State(), body.Properties.ProvisioningState
		if state.Failed != (provisioning == "Failed") || state.Busy != (provisioning == "InProgress" || provisioning == "Deleting") {
			t.Errorf("%s was read as %+v", provisioning, state)
		}
		var ops []workload.Operation
		for _, c := range state.Workload.Containers {
			ops = append(ops, workload.Operation{Key: workload.Key{Container: c.Name, Kind: workload.KindEnv, Name: "ADDED"},
				Set: &workload.Setting{Name: "ADDED", Value: new("1")}})
		}
		result, refusal := remote.NewPlan(live, state.Workload, ops, remote.ReviewInput{}, workload.Edit.Changed)
		if refusal != nil {
			t.Fatal(refusal)
		}
		if _, err := live.Write(t.Context(), result.Workload, time.Now().Add(time.Minute)); err != nil {
			t.Fatal(err)
		}

		want := map[string]any{}
		if !strings.Contains(body.ID, "/jobs/") {
			want["revisionSuffix"] = nil
		}
		for _, name := range []string{"containers", "initContainers"} {
			containers, _ := body.Properties.Template[name].([]any)
			for _, c := range containers {
				env, _ := c.(map[string]any)["env"].([]any)
				c.(map[string]any)["env"], want[name] = append(env, map[string]any{"name": "ADDED", "value": "1"}), containers
			}
		}
		if err := json.Unmarshal(sim.Writes()[0].Body, &sent); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, sent.Properties.Template); diff != "" {
			t.Errorf("-want +sent:\n%s", diff)
		}
	})
}

func TestAWriteThatMissesItsDeadlineNeverLeaves(t *testing.T) {
	const id = "/subscriptions/s/resourceGroups/g/providers/Microsoft.App/containerApps/a"
	sim := armsim.New(armsim.Options{})
	if err := sim.Add([]byte(`{"id":"` + id + `"}`)); err != nil {
		t.Fatal(err)
	}
	live, err := AdapterFor(t, sim).Read(t.Context(), id)
	if err != nil {
		t.Fatal(err)
	}
	_, err = live.Write(t.Context(), live.State().Workload, time.Now().Add(-time.Millisecond))
	if err == nil || remote.AsError(err).Class != remote.Transient || len(sim.Writes()) > 0 {
		t.Errorf("got %v after %d writes", err, len(sim.Writes()))
	}
}

func FuzzAResolvedReferenceIsSafeInAURLAndStable(f *testing.F) {
	f.Add("/SUBSCRIPTIONS/s/resourcegroups/a(b).é/providers/microsoft.app/JOBS/n/")
	f.Add("/subscriptions/s/resourceGroups/../providers/Microsoft.App/containerApps/n")
	f.Fuzz(func(t *testing.T, ref string) {
		target, err := new(Adapter).Resolve(ref)
		if err != nil {
			return
		}
		again, err := new(Adapter).Resolve(target.Ref)
		if err != nil || again != target || strings.Count(target.Ref, "/") != 8 || strings.ContainsAny(target.Ref, "?#%\\ \n") || strings.Contains(target.Ref, "./") {
			t.Errorf("%q became %+v", ref, target)
		}
	})
}

func TestRecordedLogsAreReadWithoutTheStreamsOwnNotices(t *testing.T) {
	recorded.Each(t, "secrets/07-logs.json", func(t *testing.T, data []byte) {
		var recording struct {
			Exchanges []struct{ Response struct{ Body any } }
		}
		if err := json.Unmarshal(data, &recording); err != nil {
			t.Fatal(err)
		}
		var texts []string
		for _, exchange := range recording.Exchanges {
			if body, ok := exchange.Response.Body.(string); ok {
				texts = append(texts, logText([]byte(body), "capp000002--vj8vzrq"))
			}
		}
		if len(texts) != 2 || strings.Contains(texts[0], "\n") || !strings.HasPrefix(texts[0], "Listening") || texts[1] != "" {
			t.Errorf("got %q", texts)
		}
	})
}

func FuzzALogLineSurvivesWhateverComesBeforeIt(f *testing.F) {
	f.Add([]byte("{\"Log\":1}\n{\"Log\":\"\xff\"}\n{\"Log\":\"cut"))
	f.Fuzz(func(t *testing.T, before []byte) {
		if text := logText(append(before, "\n{\"Log\":\"last\"}"...), "r"); !strings.HasSuffix(text, "last") || !utf8.ValidString(text) {
			t.Errorf("got %q", text)
		}
	})
}
