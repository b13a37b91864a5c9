package armsim

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	sdk "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/appcontainers/armappcontainers/v3"
)

const group = "/subscriptions/s/resourceGroups/g/providers/Microsoft.App/containerApps/"

// withSDK returns a simulator with three apps, and Microsoft's client for it.
func withSDK(t *testing.T, opts Options) (*Sim, *sdk.ClientFactory) {
	t.Helper()
	sim := New(opts)
	for _, name := range []string{"a", "b", "c"} {
		err := sim.Add([]byte(`{"id":"` + group + name + `","properties":{"template":{"containers":[
			{"name":"app","image":"i","env":[{"name":"keyname","value":"keyvalue"}]}]}}}`))
		if err != nil {
			t.Fatal(err)
		}
	}
	server := httptest.NewTLSServer(sim)
	t.Cleanup(server.Close)
	clients, err := sdk.NewClientFactory("s", Credential("sdk"), &arm.ClientOptions{DisableRPRegistration: true, ClientOptions: policy.ClientOptions{
		Transport: server.Client(), Retry: policy.RetryOptions{MaxRetries: -1},
		Cloud: cloud.Configuration{Services: map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: server.URL, Audience: server.URL}}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return sim, clients
}

var onlyTheNewVariable = sdk.ContainerApp{Properties: &sdk.ContainerAppProperties{Template: &sdk.Template{Containers: []*sdk.Container{
	{Name: new("app"), Image: new("i"), Env: []*sdk.EnvironmentVar{{Name: new("testname"), Value: new("testvalue")}}}}}}}

func errorCode(err error) string {
	if e, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return e.ErrorCode
	}
	return ""
}

func TestAPatchNamingOnlyTheNewVariableWipesTheOthers(t *testing.T) {
	for _, locationOnly := range []bool{false, true} {
		sim, clients := withSDK(t, Options{ReadyTime: time.Hour, LocationOnly: locationOnly})
		apps := clients.NewContainerAppsClient()
		sim.Hold(group+"a", true)
		poller, err := apps.BeginUpdate(t.Context(), "g", "a", onlyTheNewVariable, nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := apps.BeginUpdate(t.Context(), "g", "a", onlyTheNewVariable, nil); errorCode(err) != "ContainerAppOperationInProgress" {
			t.Errorf("a second write got %v", err)
		}
		sim.Hold(group+"a", false)
		app, err := poller.PollUntilDone(t.Context(), &runtime.PollUntilDoneOptions{Frequency: time.Millisecond})
		if err != nil {
			t.Fatal(err)
		}
		if env := app.Properties.Template.Containers[0].Env; len(env) != 1 || *env[0].Name != "testname" {
			t.Errorf("the variables are %v", sim.Containers(group + "a")[0].Env)
		}
		revision, err := clients.NewContainerAppsRevisionsClient().GetRevision(t.Context(), "g", "a", *app.Properties.LatestRevisionName, nil)
		if err != nil || *revision.Properties.RunningState != "Activating" || *app.Properties.LatestReadyRevisionName != "a--initial" {
			t.Errorf("success should come before the revision is ready: %v", err)
		}
	}
}

func TestAFailedOperationLeavesWhatWasSubmitted(t *testing.T) {
	sim, clients := withSDK(t, Options{Fate: func(string, []Container) Fate { return Fate{OperationError: "no"} }})
	poller, err := clients.NewContainerAppsClient().BeginUpdate(t.Context(), "g", "a", onlyTheNewVariable, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := poller.PollUntilDone(t.Context(), nil); errorCode(err) != "ContainerAppOperationError" {
		t.Errorf("got %v", err)
	}
	if sim.Containers(group + "a")[0].Value("testname") == "" || !slices.Equal(sim.ActiveRevisions(group+"a"), []string{"a--initial"}) {
		t.Errorf("the app is %s", sim.Document(group+"a"))
	}
}

func TestListsArePaged(t *testing.T) {
	_, clients := withSDK(t, Options{PageSize: 2})
	var sizes []int
	for pager := clients.NewContainerAppsClient().NewListBySubscriptionPager(nil); pager.More(); {
		page, err := pager.NextPage(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		sizes = append(sizes, len(page.Value))
	}
	if !slices.Equal(sizes, []int{2, 1}) {
		t.Errorf("the pages hold %v", sizes)
	}
}

func TestTheReadBucketHolds250(t *testing.T) {
	now := time.Now()
	_, clients := withSDK(t, Options{Now: func() time.Time { return now }})
	for i := range 251 {
		_, err := clients.NewContainerAppsClient().Get(t.Context(), "g", "a", nil)
		e, _ := errors.AsType[*azcore.ResponseError](err)
		if throttled := e != nil && e.StatusCode == http.StatusTooManyRequests && e.RawResponse.Header.Get("Retry-After") == "1"; throttled != (i == 250) {
			t.Fatalf("read %d got %v", i+1, err)
		}
	}
}
