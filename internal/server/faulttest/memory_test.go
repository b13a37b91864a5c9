//go:build linux && !race

package faulttest

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

// TestNoMixOfRequestsTakesTheServerPast400MB runs the heaviest that the limits allow, all at once.
// The race detector would make the simulator take many minutes over values of this size.
func TestNoMixOfRequestsTakesTheServerPast400MB(t *testing.T) {
	Slow(t)
	rules := filepath.Join(t.TempDir(), "access.yaml")
	must(0, os.WriteFile(rules, []byte("hooks: [{name: gh, kind: github, secretEnv: HOOK_SECRET}]"), 0o600))
	c := newCluster(t, Build(t, "server"), 1, pgtest.Database(t), armsim.Options{Unthrottled: true}, "AMEND_CONFIG="+rules, "HOOK_SECRET=a-made-up-secret", "AMEND_LEASE=10s")
	const backlogged, fleet = 16, 2000
	for i := range fleet {
		c.addApp(fmt.Sprint("app", i), "A=0")
	}
	server := Spawn(t, c.binary, c.env)
	api := API{T: t, URL: server.URL(t), Token: Token}
	var busy atomic.Int32
	// send repeats a request for as long as the server is busy, and returns the size of its answer.
	send := func(method, path, body string, want int) int64 {
		for ; ; busy.Add(1) {
			req := must(http.NewRequestWithContext(t.Context(), method, api.URL+path, strings.NewReader(body)))
			req.Header.Set("Authorization", "Bearer "+Token)
			resp, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Error(err)
				return 0
			}
			size := must(io.Copy(io.Discard, resp.Body))
			if resp.Body.Close(); resp.StatusCode == want {
				return size
			} else if resp.StatusCode != http.StatusServiceUnavailable || resp.Header.Get("Retry-After") == "" {
				t.Errorf("%s gave %s", path, resp.Status)
				return 0
			}
			time.Sleep(500 * time.Millisecond)
		}
	}
	var all sync.WaitGroup
	api.Post("/v1/pause", "")
	for app := range backlogged {
		all.Go(func() {
			for n := range 16 {
				var parts []string
				for v := range 8 {
					parts = append(parts, fmt.Sprintf("BIG_%d=%d %s", v, n, strings.Repeat("word ", 24_000)))
				}
				send(http.MethodPost, "/v1/changes", Body(AppID(fmt.Sprint("app", app)), parts...), http.StatusAccepted)
			}
		})
	}
	all.Wait()
	api.Post("/v1/resume", "")
	unsigned := strings.Repeat("x", 24<<20)
	for range 16 {
		all.Go(func() { send(http.MethodPost, "/v1/hooks/gh", unsigned, http.StatusUnauthorized) })
	}
	for range 8 {
		all.Go(func() { send(http.MethodGet, "/v1/changes?limit=1000", "", http.StatusOK) })
	}
	all.Go(func() {
		plan := fmt.Sprintf(`{"selector":{"pattern":"**"},"operations":[{"op":"env.set","name":"A","value":%q}]}`, strings.Repeat("word ", 20_000))
		if size := send(http.MethodPost, "/v1/rollouts/plan", plan, http.StatusOK); size < fleet*100_000 {
			t.Errorf("the plan has only %d bytes", size)
		}
	})
	api.Apply(AppID("app100"), "SMALL=1") // ordinary work is never kept out
	all.Wait()
	for i := range backlogged {
		for n := range 16 { // each step has its own patience, so only a backlog that stands still fails
			Until(t, "the backlog to drain", func() bool {
				text, _, _ := strings.Cut(c.azure.Containers(AppID(fmt.Sprint("app", i)))[0].Value("BIG_7"), " ")
				reached, err := strconv.Atoi(text)
				return err == nil && reached >= n
			})
		}
	}
	peak := server.PeakMegabytes(t)
	if t.Logf("the peak was %.0f MB, and %d requests were told to try again", peak, busy.Load()); peak >= 400 {
		t.Error("that is too much")
	}
}
