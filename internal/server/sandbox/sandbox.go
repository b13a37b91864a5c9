// Package sandbox is a simulated Azure and ECS with sample apps, for trying Amend
// without a subscription. Its apps start afresh each time.
package sandbox

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/platform/ecs/ecssim"
	"github.com/amend/amend/internal/server/settings"
)

const (
	// Token is the sandbox's admin token.
	Token = "sandbox"
	// Credential stands in for every real one.
	Credential = armsim.Credential("amend-sandbox")

	operationTime, readyTime = 800 * time.Millisecond, 500 * time.Millisecond

	subscription = "/subscriptions/00000000-0000-0000-0000-000000000000"
)

var (
	//go:embed apps.json
	apps []byte
	//go:embed sites.json
	sites []byte
	//go:embed orders.json
	orders string
)

// Rules is the sandbox's access file, unless it is given another.
const Rules = `
checks:
  - name: search-works
    targets: ["**/sites/help-centre", "**/sites/help-centre/slots/*"]
    http: {url: "https://{{ host }}/search?q=returns"}
    interval: 500ms
`

// Clouds are the simulators, serving on loopback.
type Clouds struct {
	sim    *armsim.Sim
	server *http.Server
	url    string
}

// Start serves the sample apps until Close.
func Start() (*Clouds, error) {
	sim := armsim.New(armsim.Options{OperationTime: operationTime, ReadyTime: readyTime, Fate: fate, RequestsPerMinute: 600})
	var bodies, more []json.RawMessage
	if err := errors.Join(json.Unmarshal(apps, &bodies), json.Unmarshal(sites, &more)); err != nil {
		return nil, fmt.Errorf("the sample apps: %w", err)
	}
	for _, body := range append(bodies, more...) {
		if err := sim.Add(body); err != nil {
			return nil, fmt.Errorf("the sample apps: %w", err)
		}
	}
	services, mux := ecssim.New(ecssim.Options{Step: readyTime / 2, Fate: taskFate}), http.NewServeMux()
	if _, err := services.Add(ecssim.Service{Name: "orders", Definition: orders, Breaker: true, Tags: map[string]string{"env": "prod", "team": "shop"}}); err != nil {
		return nil, fmt.Errorf("the sample service: %w", err)
	}
	mux.Handle("/", sim)
	mux.Handle("/aws/", services)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	c := &Clouds{sim: sim, server: &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}, url: "http://" + listener.Addr().String()}
	go func() { _ = c.server.Serve(listener) }() // it ends with Close
	return c, nil
}

// Workloads answers for the sample apps, and reaches nothing else but loopback.
func (c *Clouds) Workloads() http.RoundTripper { return c.sim.Workloads() }

// AWS reaches the simulated ECS, with credentials of its own.
func (c *Clouds) AWS() *aws.Config { return ecssim.Config(c.url + "/aws/") }

// Close stops the simulator.
func (c *Clouds) Close() { _ = c.server.Close() }

// Settings returns s with everything that could reach real systems or real data replaced.
func (c *Clouds) Settings(s settings.Settings) settings.Settings {
	s.DatabaseURL, s.DatabaseAuth, s.EncryptionKey, s.ExtraEncryptionKeys, s.AdminToken = "", "password", "", nil, Token
	if _, given := os.LookupEnv("AMEND_SOAK"); !given { // a change should take seconds here
		s.Soak, s.MaxProbeSoak = min(s.Soak, time.Second), min(s.MaxProbeSoak, 3*time.Second)
	}
	s.SiteRestartTime = min(s.SiteRestartTime, 2*time.Second)
	s.Kubeconfig, s.InCluster, s.AKSClusters, s.KubeNamespaces = "", "", nil, nil
	s.ECSClusters = []string{ecssim.Cluster}
	s.AzureCloud, s.ARMEndpoint, s.AzureScopes = "public", c.url, []string{subscription}
	return s
}

// fate gives checkout-api and help-centre their documented weaknesses.
func fate(app string, containers []armsim.Container) armsim.Fate {
	if app == "checkout-api" && containers[0].Value("CACHE_MODE") == "broken" {
		return armsim.Fate{Crash: "Container crashing: " + containers[0].Name, Log: "starting checkout-api\nfatal: CACHE_MODE must be memory or redis"}
	}
	if app == "checkout-api" && containers[0].Value("DB_PASSWORD") == "wrong" {
		return armsim.Fate{Crash: "Container crashing: " + containers[0].Name, Log: "starting checkout-api\nfatal: the database refused to sign it in"}
	}
	if strings.HasPrefix(app, "help-centre") && containers[0].Value("SEARCH_BACKEND") == "legacy" {
		return armsim.Fate{Status: http.StatusInternalServerError}
	}
	if containers[0].ProbesClosedPort() {
		return armsim.Fate{Crash: "Container failed its liveness probe: " + containers[0].Name}
	}
	return armsim.Fate{}
}

func taskFate(env map[string]string) ecssim.Fate {
	if env["QUEUE_MODE"] == "broken" {
		return ecssim.Exits
	}
	return ecssim.Healthy
}

// Greeting tells a newcomer what to try.
func Greeting(url string) string {
	return fmt.Sprintf(`
The Amend sandbox is running, and Azure and AWS are simulated. This link signs you in to the console:

  %[1]s/signin?token=%[2]s

The API is at %[1]s/docs. Try:

  curl %[1]s/v1/changes -H 'Authorization: Bearer %[2]s' -H 'Prefer: wait=30' -H 'Content-Type: application/json' \
    -d '{"target": "example-app", "reason": "Try Amend", "operations": [{"op": "env.set", "name": "testname", "value": "testvalue"}]}'

Or, in another terminal: amend status checkout-api

To see a rollback, set CACHE_MODE=broken on checkout-api, or set its secret db-password to "wrong".
To see a value that starts well and fails a check, set SEARCH_BACKEND=legacy on help-centre.

`, url, Token)
}
