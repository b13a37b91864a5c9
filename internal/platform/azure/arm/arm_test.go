package arm

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/amend/amend/internal/platform"
	"github.com/amend/amend/internal/platform/azure/armsim/recorded"
	"github.com/amend/amend/internal/remote"
)

// wire stands in for both the network and the credential, and notes what they are asked.
type wire struct{ host, scope string }

func (w *wire) GetToken(_ context.Context, opts policy.TokenRequestOptions) (azcore.AccessToken, error) {
	w.scope = opts.Scopes[0]
	return azcore.AccessToken{Token: "t", ExpiresOn: time.Now().Add(time.Hour)}, nil
}

func (w *wire) RoundTrip(req *http.Request) (*http.Response, error) {
	w.host = req.URL.Host
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader("{}")), Request: req}, nil
}

func TestEachCloudHasItsOwnEndpointAndAudience(t *testing.T) {
	for name, want := range map[string][2]string{
		"public":       {"management.azure.com", "management.core.windows.net"},
		"usgovernment": {"management.usgovcloudapi.net", "management.core.usgovcloudapi.net"},
		"china":        {"management.chinacloudapi.cn", "management.core.chinacloudapi.cn"},
	} {
		var w wire
		cloud, err := Cloud(name, "")
		if err != nil {
			t.Fatal(err)
		}
		client, err := New(Options{Cloud: cloud, Credential: &w, Transport: &w, Metrics: prometheus.NewRegistry()})
		if err != nil {
			t.Fatal(err)
		}
		if _, err := client.Get(t.Context(), Call{Path: "/x"}, &struct{}{}); err != nil || w.host != want[0] || !strings.Contains(w.scope, want[1]) {
			t.Errorf("%s: %+v, %v", name, w, err)
		}
	}
	if _, err := Cloud("public", "http://arm.example"); err == nil {
		t.Error("a token may travel in clear")
	}
}

func TestEveryReportedErrorIsReadAndClassed(t *testing.T) {
	recorded.Each(t, "reported/errors.json", func(t *testing.T, data []byte) {
		var reported struct {
			Errors []struct {
				Status int
				Body   json.RawMessage
			}
		}
		if err := json.Unmarshal(data, &reported); err != nil {
			t.Fatal(err)
		}
		for _, e := range reported.Errors {
			if e.Status == http.StatusOK {
				if done, reason := outcome("Failed", e.Body); !done || !strings.Contains(reason, "Failed to provision") {
					t.Errorf("%s gave %q", e.Body, reason)
				}
				continue
			}
			failure := (&reply{method: http.MethodPatch, status: e.Status, body: e.Body}).failure("fallback")
			passing := e.Status == http.StatusTooManyRequests || e.Status == http.StatusConflict && !strings.Contains(string(e.Body), "ScopeLocked")
			if parseFault(e.Body).String() == "" || (failure.Class == remote.Transient) != passing || strings.Contains(failure.Detail, "fallback") {
				t.Errorf("%s gave %+v", e.Body, failure)
			}
		}
	})
}

func FuzzAnyErrorBodyGivesADetail(f *testing.F) {
	f.Add(400, []byte(`{"error":{"code":5,"details":[{"errors":{"$":["x"]}}]}}`))
	f.Fuzz(func(t *testing.T, status int, body []byte) {
		if failure := (&reply{method: http.MethodPatch, status: status, body: body}).failure("a"); failure.Code == "" || failure.Detail == "" {
			t.Errorf("got %+v", failure)
		}
	})
}

func TestOnlyTheCloudsOwnLogHostsAreTrusted(t *testing.T) {
	const public, china = "https://management.azure.com", "https://management.chinacloudapi.cn"
	for pair, want := range map[[2]string]bool{
		{public, "https://eastus.azurecontainerapps.dev/a"}:               true,
		{china, "https://chinanorth3.azurecontainerapps-dev.cn/a"}:        true,
		{china, "https://eastus.azurecontainerapps.dev/a"}:                false,
		{"http://127.0.0.1:1", "https://eastus.azurecontainerapps.dev/a"}: false,
		{public, "http://eastus.azurecontainerapps.dev/a"}:                false,
		{public, "https://eastus.azurecontainerapps.dev.example/a"}:       false,
		{public, "https://eastus.azurecontainerapps.dev@example/a"}:       false,
		{public, "https://shop.eastus.azurecontainerapps.io/a"}:           false,
	} {
		origin, _ := url.Parse(pair[0])
		address, _ := url.Parse(pair[1])
		if got := (&Client{origin: origin}).servesLogs(address); got != want {
			t.Errorf("%v gave %v", pair, got)
		}
	}
}

func TestOutsideThePublicCloudNoHourHasMoreThanItsLimit(t *testing.T) {
	a, start := account{limits: hourlyLimits}, time.Date(2026, 1, 1, 0, 40, 0, 0, time.UTC)
	var granted []time.Time
	for now := start; now.Sub(start) < 3*time.Hour; now = now.Add(100 * time.Millisecond) {
		a.refill(now)
		if wait, _ := a.take(startClaims[platform.Bulk]); wait == 0 {
			granted = append(granted, now)
		}
	}
	for i := 1200; i < len(granted); i++ {
		if granted[i].Sub(granted[i-1200]) < time.Hour {
			t.Fatalf("write %d is the 1,201st in an hour", i)
		}
	}
	if wait, _ := a.take(writeClaim); len(granted) < 3*1150 || wait > 0 {
		t.Errorf("a rollout got %d writes in three hours, and a rollback would wait %s", len(granted), wait)
	}
}
