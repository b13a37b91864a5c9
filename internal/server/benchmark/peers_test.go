//go:build linux

package benchmark

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	sdk "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/appcontainers/armappcontainers/v3"

	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/terraform/tftest"
)

// A script is read, merge and write on Microsoft's SDK, as a careful person would do it. It does not check health.
type script struct {
	b    *testing.B
	ids  []string
	apps *sdk.ContainerAppsClient
}

func newScript(b *testing.B, a *azure) script {
	server := httptest.NewTLSServer(a)
	b.Cleanup(server.Close)
	apps, err := sdk.NewContainerAppsClient(strings.Split(servertest.Group, "/")[2], armsim.Credential("script"), &arm.ClientOptions{DisableRPRegistration: true,
		ClientOptions: policy.ClientOptions{Transport: server.Client(), Retry: policy.RetryOptions{MaxRetries: 1000},
			Cloud: cloud.Configuration{Services: map[cloud.ServiceName]cloud.ServiceConfiguration{cloud.ResourceManager: {Endpoint: server.URL, Audience: server.URL}}}}})
	check(b, err)
	return script{b: b, ids: a.ids, apps: apps}
}

// set starts again from the read whenever another write is in the way.
func (s script) set(app int, name string) error {
	ctx, group, appName := s.b.Context(), path.Base(servertest.Group), path.Base(s.ids[app])
	for ; ; time.Sleep(time.Second + rand.N(10*time.Second)) {
		current, err := s.apps.Get(ctx, group, appName, nil)
		if err != nil {
			return err
		} else if *current.Properties.ProvisioningState == sdk.ContainerAppProvisioningStateInProgress {
			continue
		}
		containers := current.Properties.Template.Containers
		containers[0].Env = append(containers[0].Env, &sdk.EnvironmentVar{Name: &name, Value: new("1")})
		poller, err := s.apps.BeginUpdate(ctx, group, appName, sdk.ContainerApp{Properties: &sdk.ContainerAppProperties{Template: &sdk.Template{Containers: containers}}}, nil)
		if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok && refusal.StatusCode == http.StatusConflict {
			continue
		} else if err == nil {
			_, err = poller.PollUntilDone(ctx, &runtime.PollUntilDoneOptions{Frequency: 5 * time.Second}) // the default is 30 s
		}
		return err
	}
}

// terraformApplies times applies, one after another as the state's lock requires, that each add variables to one app.
func terraformApplies(b *testing.B, applies, variables int) (took time.Duration) {
	sim := armsim.New(recorded)
	w, env := tftest.New(b, "terraform", sim, ""), ""
	w.Run("init", 0)
	for i := range applies + 1 {
		w.Write("main.tf", tftest.App("this", `"app"`, env, ""))
		began := time.Now()
		if w.Run("apply -auto-approve", 0); i > 0 { // the first makes the app
			took += time.Since(began)
		}
		for j := range variables {
			env += fmt.Sprintf("env {\nname = \"NEW_%d_%d\"\nvalue = \"1\"\n}\n", i, j)
		}
	}
	if got := len(sim.Containers(servertest.AppID("app"))[0].Env); got != applies*variables {
		b.Fatalf("the app has %d variables", got)
	}
	return took
}
