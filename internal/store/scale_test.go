package store_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/access"
	"github.com/amend/amend/internal/cli/audit"
	"github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/store/keyring"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

// BenchmarkHistory measures the server over HTTP with 100,000 changes and then 1,000,000. Run it with -benchtime 1x.
func BenchmarkHistory(b *testing.B) {
	rig, ctx := servertest.New(b, servertest.Options{}), b.Context()
	rig.Settings.AzureScopes, rig.Settings.LogLevel, rig.Settings.Config = nil, 8, filepath.Join(b.TempDir(), "access.yaml")
	rules := fmt.Sprintf(`{tokens: [{name: narrow, sha256: %q}], grants: [{who: {token: narrow}, role: viewer, targets: ["**/app7"]}]}`, access.Hash("narrow"))
	if err := os.WriteFile(rig.Settings.Config, []byte(rules), 0o600); err != nil {
		b.Fatal(err)
	}
	key, _ := keyring.ParseKey(rig.Settings.EncryptionKey)
	s, err := store.Open(ctx, rig.Settings.DatabaseURL, keyring.New(key), nil)
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	filled := 0
	for _, size := range []int{100_000, 1_000_000} {
		if err := s.Fill(ctx, filled, size); err != nil {
			b.Fatal(err)
		}
		filled = size
		rig.Start()
		middle := store.FillStart.Add(time.Duration(size/2) * time.Second)
		deep := servertest.As[client.ChangeList](rig.Get("/v1/changes?until=" + middle.Format(time.RFC3339))).NextCursor
		for _, query := range []string{"changes?", "changes?target=app7", "changes?target=**/g7/**", "changes?name=VAR_7", "changes?actor=user7", "changes?state=failed",
			"changes?since=" + middle.Format(time.RFC3339) + "&until=" + middle.Add(time.Hour).Format(time.RFC3339), "changes?q=team7", "changes?label=ticket=T-77",
			"changes?target=app7&name=VAR_7", "changes?cursor=" + deep, fmt.Sprint("events?after=", size), "changes?name=VAR_7&actor=user8",
			"narrow changes?", fmt.Sprint("narrow events?after=", size)} {
			token := servertest.Token
			path, narrow := strings.CutPrefix(query, "narrow ")
			if narrow {
				token = "narrow"
			}
			times := make([]time.Duration, 21)
			for i := range times {
				began := time.Now()
				drain(b, rig, token, "/v1/"+path+"&limit=50")
				times[i] = time.Since(began)
			}
			slices.Sort(times)
			fmt.Printf("%9d %-34.34s %6.1f ms\n", size, query, times[len(times)/2].Seconds()*1000)
		}
		var bytes int
		if err := pgtest.Connect(b, rig.Settings.DatabaseURL).QueryRow(ctx, "SELECT pg_database_size(current_database())").Scan(&bytes); err != nil {
			b.Fatal(err)
		}
		fmt.Printf("%9d stored: %d bytes a change\n", size, bytes/size)
		fmt.Printf("%9d export: %s\n", size, peakHeap(func() { drain(b, rig, servertest.Token, "/v1/changes?format=csv") }))
		fmt.Printf("%9d verify: %s\n", size, peakHeap(func() { verify(b, rig) }))
		rig.Stop()
	}
}

func drain(b *testing.B, rig *servertest.Rig, token, path string) {
	req, _ := http.NewRequestWithContext(b.Context(), http.MethodGet, rig.URL+path, nil)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		b.Fatal(err)
	}
	defer resp.Body.Close()
	if n, err := io.Copy(io.Discard, resp.Body); err != nil || resp.StatusCode != http.StatusOK || n < 50 && !strings.Contains(path, "user8") { // that pair may never coincide
		b.Fatalf("%s gave %d with %d bytes, %v", path, resp.StatusCode, n, err)
	}
}

func verify(b *testing.B, rig *servertest.Rig) {
	amend, _ := client.New(rig.URL, servertest.Token)
	err := audit.Verify(servertest.As[client.Checkpoint](rig.Get("/v1/audit/checkpoint")), nil, func(after int64) (*client.LeafList, error) {
		return client.Retry[client.LeafList](b.Context(), func() (*http.Response, error) {
			return amend.ListLeaves(b.Context(), &client.ListLeavesParams{After: after, Limit: new(int32(1000))})
		})
	})
	if err != nil {
		b.Fatal(err)
	}
}

// peakHeap reports the most that the server and its client together had live while work ran.
func peakHeap(work func()) string {
	began := time.Now()
	ctx, done := context.WithCancel(context.Background())
	peak := make(chan uint64)
	go func() {
		var most uint64
		// The first readings are of the last collection before the work.
		time.Sleep(time.Second)
		for sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			metrics.Read(sample)
			most = max(most, sample[0].Value.Uint64())
		}
		peak <- most
	}()
	work()
	done()
	return fmt.Sprintf("%.0f s, %d MB", time.Since(began).Seconds(), <-peak>>20)
}
