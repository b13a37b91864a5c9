//go:build linux

package benchmark

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/keyring"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// recorded is the median of recorded operations, with a quick start after it, and calls that take as long as real ones.
var recorded = armsim.Options{OperationTime: 14 * time.Second, ReadyTime: 2 * time.Second, Latency: armsim.RealLatency}

// noSoak is the setting for the rows without one.
const noSoak = "AMEND_SOAK=0s"

// An azure is the simulator, and a count of what it was asked.
type azure struct {
	*armsim.Sim
	ids []string

	reads, throttled atomic.Int64
	// judged holds each app whose new revision has been read.
	judged sync.Map
	// firstLook holds when each app's new revision, or its replicas, were first read.
	firstLook sync.Map
}

func newAzure(b *testing.B, opts armsim.Options, apps int) *azure {
	a := &azure{Sim: armsim.New(opts)}
	for i := range apps {
		name := fmt.Sprintf("app%05d", i)
		a.ids = append(a.ids, servertest.AppID(name))
		check(b, a.Add(servertest.AppBody(name, "NODE_ENV=production", "LOG_LEVEL=info", "REGION=West Europe", "API_HOST=catalog", "POOL_SIZE=20")))
	}
	return a
}

// latestFirstLook returns the longest that an app went unwatched once it was ready.
func (a *azure) latestFirstLook() (latest time.Duration) {
	for _, w := range a.Writes() {
		if at, ok := a.firstLook.Load(strings.ToLower(w.ID)); ok {
			latest = max(latest, at.(time.Time).Sub(w.At)-recorded.OperationTime-recorded.ReadyTime)
		}
	}
	return latest
}

type statusWriter struct {
	http.ResponseWriter
	throttled *atomic.Int64
}

func (w statusWriter) WriteHeader(status int) {
	if w.ResponseWriter.WriteHeader(status); status == http.StatusTooManyRequests {
		w.throttled.Add(1)
	}
}

func (a *azure) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		a.reads.Add(1)
	}
	if app, revision, ok := strings.Cut(r.URL.Path, "/revisions/"); ok && !strings.Contains(revision, "initial") {
		if a.firstLook.LoadOrStore(strings.ToLower(app), time.Now()); !strings.Contains(revision, "/") {
			a.judged.Store(app, true)
		}
	}
	a.Sim.ServeHTTP(statusWriter{w, &a.throttled}, r)
}

// An installation is replicas of the built server on a new database.
type installation struct {
	*client.Client
	b        *testing.B
	url      string
	database string
	replicas []*servertest.Process
}

func install(b *testing.B, a *azure, replicas int, settings ...string) *installation {
	arm := httptest.NewServer(a)
	b.Cleanup(arm.Close)
	in := &installation{b: b, database: pgtest.Database(b)}
	if in.one("SELECT (current_setting('fsync') = 'on' AND current_setting('synchronous_commit') = 'on')::int") != 1 {
		b.Fatal("fsync is off")
	}
	binary, env := servertest.Build(b, "server"), servertest.Environment(b, arm.URL, "DATABASE_URL="+in.database, "AMEND_ADMIN_TOKEN="+servertest.Token,
		"AMEND_ENCRYPTION_KEY="+keyring.NewKey().Base64(), "AMEND_AZURE_SCOPES="+servertest.Group, "AMEND_RATE_LIMIT=0")
	env = append(env, settings...)
	for range replicas {
		p := servertest.Spawn(b, binary, env)
		in.replicas, in.url = append(in.replicas, p), p.URL(b)
	}
	in.Client, _ = client.New(in.url, servertest.Token, client.WithHTTPClient(&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 200}}))
	conn := pgtest.Connect(b, in.database)
	defer conn.Close(b.Context())
	servertest.Until(b, "discovery", func() bool {
		var seen int
		return conn.QueryRow(b.Context(), "SELECT max(id) FROM target_states").Scan(&seen) == nil && seen >= len(a.ids)
	})
	time.Sleep(2 * time.Second) // ARM's read bucket refills after the scans
	a.reads.Store(0)
	return in
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (in *installation) one(sql string) (n int64) {
	conn := pgtest.Connect(in.b, in.database)
	defer conn.Close(context.Background())
	check(in.b, conn.QueryRow(in.b.Context(), sql).Scan(&n))
	return n
}

func set(name string) []client.Operation {
	return []client.Operation{{Op: client.OpEnvSet, Name: name, Value: new("1")}}
}

func (in *installation) apply(target, name string) error {
	c, err := in.Submit(in.b.Context(), client.ChangeRequest{Target: target, Operations: set(name)}, &client.SubmitChangeParams{Prefer: new("wait=120")})
	if err == nil && c.State != client.StateSucceeded {
		err = fmt.Errorf("the change is %s: %+v", c.State, c.Error)
	}
	return err
}

// crashes picks that many of 600 apps to fail in their soak.
func crashes(id string, failing int) bool {
	n, err := strconv.Atoi(id[len(id)-5:])
	return err == nil && failing > 0 && n%(600/failing) == 150%(600/failing)
}

// rollOut sets one variable on the apps in one wave, and returns how long that took.
func (in *installation) rollOut(a *azure, ids []string, failing int) time.Duration {
	ctx, began, wait := in.b.Context(), time.Now(), new("wait=120")
	var all client.Size
	check(in.b, all.FromSize1("100%"))
	r, err := client.Decode[client.Rollout](in.SubmitRollout(ctx, &client.SubmitRolloutParams{Prefer: wait}, client.RolloutRequest{Targets: ids, Operations: set("NEW"), MaxFailures: &all, Waves: []client.Size{all}}))
	for err == nil && !r.Done {
		r, err = client.Decode[client.Rollout](in.GetRollout(ctx, r.ID, &client.GetRolloutParams{Prefer: wait}))
	}
	took := time.Since(began)
	if check(in.b, err); r.Progress.Succeeded != len(ids)-failing {
		in.b.Fatalf("the rollout is %s: %+v %+v", r.State, r.Progress, r.Error)
	}
	for _, id := range ids {
		if _, judged := a.judged.Load(id); !judged || (a.Containers(id)[0].Value("NEW") == "1") == crashes(id, failing) {
			in.b.Fatalf("%s did not end as it should, or its health was not read", id)
		}
	}
	return took
}

// peakMegabytes returns the most memory that any replica has held.
func (in *installation) peakMegabytes() (peak float64) {
	for _, p := range in.replicas {
		peak = max(peak, p.PeakMegabytes(in.b))
	}
	return peak
}

// databaseWork stops the replicas,
// which makes Postgres report their work, and returns the pages and rows that they touched.
func (in *installation) databaseWork() (pages, rows int64) {
	for _, p := range in.replicas {
		p.End(syscall.SIGTERM)
	}
	servertest.Until(in.b, "the connections to close", func() bool {
		return in.one("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state IS NOT NULL AND query NOT LIKE 'SELECT count%'") == 0
	})
	const stats = " FROM pg_stat_database WHERE datname = current_database()"
	return in.one("SELECT blks_hit + blks_read" + stats), in.one("SELECT tup_returned + tup_inserted + tup_updated + tup_deleted" + stats)
}

// together runs do for 0 to n-1, at most width at a time, and returns how long that took.
func together(b *testing.B, n, width int, do func(i int) error) time.Duration {
	began := time.Now()
	var next atomic.Int64
	var workers sync.WaitGroup
	for range width {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < n && !b.Failed(); i = int(next.Add(1) - 1) {
				if err := do(i); err != nil {
					b.Error(err)
				}
			}
		})
	}
	if workers.Wait(); b.Failed() {
		b.FailNow()
	}
	return time.Since(began)
}

// report prints pairs of a figure and its unit, in place of the time for each iteration.
func report(b *testing.B, figures map[string]float64) {
	b.ReportMetric(0, "ns/op")
	for unit, figure := range figures {
		b.ReportMetric(figure, unit)
	}
}
