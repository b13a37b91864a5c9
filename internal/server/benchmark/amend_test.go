//go:build linux

package benchmark

import (
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

// The benchmarks that are bound by the processor come first.

func BenchmarkAccept(b *testing.B) {
	const clients, changes = 32, 30_000
	a := newAzure(b, recorded, 1000)
	inserts := pgbench(b, clients)
	in := install(b, a, 1, noSoak)
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
	took := together(b, changes, clients, func(i int) error {
		req, _ := http.NewRequestWithContext(b.Context(), http.MethodPost, in.url+"/v1/changes", strings.NewReader(servertest.Body(a.ids[i%len(a.ids)], fmt.Sprint("LOG_LEVEL=", i))))
		req.Header.Set("Authorization", "Bearer "+servertest.Token)
		req.Header.Set("Idempotency-Key", strconv.Itoa(i))
		resp, err := web.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		if _, err = io.Copy(io.Discard, resp.Body); resp.StatusCode != http.StatusAccepted {
			err = fmt.Errorf("the answer is %s", resp.Status)
		}
		return err
	})
	if stored := in.one("SELECT count(*) FROM changes"); stored != changes {
		b.Fatalf("%d changes are stored", stored)
	}
	rate := changes / took.Seconds()
	report(b, map[string]float64{"changes/s": rate, "pgbench-inserts/s": inserts, "%-of-pgbench": 100 * rate / inserts})
}

var transactionRate = regexp.MustCompile(`tps = ([\d.]+)`)

func pgbench(b *testing.B, clients int) float64 {
	database, script := pgtest.Database(b), filepath.Join(b.TempDir(), "insert.sql")
	_, err := pgtest.Connect(b, database).Exec(b.Context(), "CREATE TABLE inserted (id bigserial PRIMARY KEY, body text)")
	check(b, err)
	check(b, os.WriteFile(script, []byte("INSERT INTO inserted (body) VALUES ('one row');"), 0o600))
	out, err := exec.CommandContext(b.Context(), "pgbench", "--no-vacuum", "--time=15", "--jobs=2", "--client="+strconv.Itoa(clients), "--file="+script, database).CombinedOutput()
	match := transactionRate.FindSubmatch(out)
	if match == nil {
		b.Fatalf("pgbench: %v: %s", err, out)
	}
	rate, _ := strconv.ParseFloat(string(match[1]), 64)
	return rate
}

// In these Azure answers at once and has no limit, so that what is measured is Amend's own work.
func BenchmarkScale(b *testing.B) {
	perChange := func(b *testing.B, in *installation, changes int, took time.Duration) {
		pages, rows := in.databaseWork()
		n := float64(changes)
		report(b, map[string]float64{"ms/change": took.Seconds() * 1000 / n, "pages/change": float64(pages) / n, "rows/change": float64(rows) / n})
	}
	for _, targets := range []int{500, 5000} {
		b.Run(fmt.Sprint("targets=", targets), func(b *testing.B) {
			a := newAzure(b, armsim.Options{Unthrottled: true}, targets)
			in := install(b, a, 1, noSoak)
			perChange(b, in, targets, in.rollOut(a, a.ids, 0))
		})
	}
	for _, backlog := range []int{5000, 50_000} {
		b.Run(fmt.Sprint("backlog=", backlog), func(b *testing.B) {
			a := newAzure(b, armsim.Options{Unthrottled: true}, 100)
			in := install(b, a, 1, noSoak)
			began := time.Now()
			_, err := client.Decode[client.Status](in.PauseAll(b.Context(), client.Note{}))
			check(b, err)
			together(b, backlog, 32, func(i int) error {
				ops := []client.Operation{{Op: client.OpEnvSet, Name: "LOG_LEVEL", Value: new(strconv.Itoa(i))}}
				_, err := in.Submit(b.Context(), client.ChangeRequest{Target: a.ids[i%len(a.ids)], Operations: ops}, nil)
				return err
			})
			_, err = client.Decode[client.Status](in.ResumeAll(b.Context(), client.Note{}))
			check(b, err)
			for in.one("SELECT sum(unfinished) FROM targets") > 0 {
				time.Sleep(200 * time.Millisecond)
			}
			took := time.Since(began)
			if succeeded := in.one("SELECT count(*) FROM changes WHERE state = 'succeeded'"); int(succeeded) != backlog {
				b.Fatalf("%d succeeded", succeeded)
			}
			perChange(b, in, backlog, took)
		})
	}
}

// BenchmarkFind searches apps of 30 variables each for a part of a value that 1 in 100 has.
func BenchmarkFind(b *testing.B) {
	for _, targets := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("targets=", targets), func(b *testing.B) {
			a := newAzure(b, armsim.Options{Unthrottled: true}, 0)
			for i := range targets {
				env := []string{fmt.Sprintf("CACHE=redis-%02d.shop.internal:6379", i%100), fmt.Sprint("API_KEY=key-of-app-", i)}
				for len(env) < 30 {
					env = append(env, fmt.Sprintf("FEATURE_%d_URL=https://service-%[1]d.shop.internal/v1/%d", len(env), i))
				}
				name := fmt.Sprintf("app%05d", i)
				a.ids = append(a.ids, servertest.AppID(name))
				check(b, a.Add(servertest.AppBody(name, env...)))
			}
			in := install(b, a, 1)
			for b.Loop() {
				found, err := client.Decode[client.MatchList](in.FindVariables(b.Context(), &client.FindVariablesParams{Value: new("*redis-07*"), Limit: new(int32(1000))}))
				if check(b, err); len(found.Items) != targets/100 {
					b.Fatalf("it found %d", len(found.Items))
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "ms/search")
		})
	}
}

// BenchmarkLargeValues reads a page of ten changes, each with 100 KB of certificates.
func BenchmarkLargeValues(b *testing.B) {
	a := newAzure(b, armsim.Options{}, 10)
	in := install(b, a, 1, noSoak)
	for _, id := range a.ids {
		der := make([]byte, 75_000)
		_, _ = rand.Read(der) // it never fails
		ops := []client.Operation{{Op: client.OpEnvSet, Name: "CA_BUNDLE", Value: new(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))}}
		_, err := in.Submit(b.Context(), client.ChangeRequest{Target: id, Operations: ops}, &client.SubmitChangeParams{Prefer: new("wait=60")})
		check(b, err)
	}
	const pages = 20
	report(b, map[string]float64{"ms/page": together(b, pages, 1, func(int) error {
		page, err := client.Decode[client.ChangeList](in.ListChanges(b.Context(), &client.ListChangesParams{}))
		if err == nil && len(page.Items) != len(a.ids) {
			err = fmt.Errorf("the page has %d changes", len(page.Items))
		}
		return err
	}).Seconds() * 1000 / pages})
}

func BenchmarkOneChange(b *testing.B) {
	platformTime := (recorded.OperationTime + recorded.ReadyTime + 15*time.Second).Seconds() // with the default soak
	b.Run("amend", func(b *testing.B) {
		a := newAzure(b, recorded, 5)
		in := install(b, a, 1)
		var seconds, sent []float64
		for i, id := range a.ids {
			began := time.Now()
			check(b, in.apply(id, "NEW"))
			seconds, sent = append(seconds, time.Since(began).Seconds()), append(sent, a.Writes()[i].At.Sub(began).Seconds()*1000)
		}
		report(b, map[string]float64{"worst-s": slices.Max(seconds), "worst-x-platform": slices.Max(seconds) / platformTime,
			"worst-ms-to-write": slices.Max(sent), "median-ms-to-write": slices.Sorted(slices.Values(sent))[len(sent)/2]})
	})
	b.Run("sdk", func(b *testing.B) {
		a := newAzure(b, recorded, 1)
		s := newScript(b, a)
		report(b, map[string]float64{"s": together(b, 1, 1, func(int) error { return s.set(0, "NEW") }).Seconds()})
	})
	b.Run("terraform", func(b *testing.B) { report(b, map[string]float64{"s": terraformApplies(b, 3, 1).Seconds() / 3}) })
}

// BenchmarkRollback times the undoing write from the moment that the platform shows a crash, at start-up and in the soak.
func BenchmarkRollback(b *testing.B) {
	for name, fate := range map[string]armsim.Fate{"crash": {Crash: "it crashed", Log: "fatal"}, "restart": {RestartAfter: 8 * time.Second, Log: "fatal"}} {
		b.Run(name, func(b *testing.B) {
			opts := recorded
			opts.Fate = func(_ string, c []armsim.Container) armsim.Fate {
				return map[bool]armsim.Fate{true: fate}[c[0].Value("NEW") != ""]
			}
			a := newAzure(b, opts, 5)
			in := install(b, a, 1)
			var delays []float64
			for i, id := range a.ids {
				// Each shows its fault at another point between two looks.
				shows := opts.OperationTime + opts.ReadyTime + time.Duration(i)*2200*time.Millisecond
				a.SetTimes(opts.OperationTime, shows-opts.OperationTime)
				_, err := in.Submit(b.Context(), client.ChangeRequest{Target: id, HealthGate: client.HealthGate{SoakSeconds: new(15)},
					Operations: []client.Operation{{Op: client.OpEnvSet, Name: "NEW", Value: new("1")}}}, nil)
				check(b, err)
				servertest.Until(b, "the undoing write", func() bool { return len(a.Writes()) == 2*i+2 })
				delays = append(delays, (a.Writes()[2*i+1].At.Sub(a.Writes()[2*i].At) - shows - fate.RestartAfter).Seconds())
			}
			report(b, map[string]float64{"worst-s": slices.Max(delays), "best-s": slices.Min(delays)})
		})
	}
}

func BenchmarkFleet(b *testing.B) {
	figures := func(a *azure, apps int, soak, took time.Duration) map[string]float64 {
		floor := float64(apps-200)/10 + (recorded.OperationTime + recorded.ReadyTime + soak).Seconds() // 200 writes at once, the rest at 10 a second, and the last one's time
		return map[string]float64{"s": took.Seconds(), "x-floor": took.Seconds() / floor, "reads/app": float64(a.reads.Load()) / float64(apps), "429s": float64(a.throttled.Load())}
	}
	for _, row := range []struct {
		apps, replicas, failing int
		soak                    time.Duration
	}{{600, 1, 1, 15 * time.Second}, {600, 3, 1, 15 * time.Second}, {600, 1, 30, 15 * time.Second}, {1000, 1, 0, 0}, {1000, 3, 0, 0}} {
		b.Run(fmt.Sprintf("amend/apps=%d/replicas=%d/failing=%d", row.apps, row.replicas, row.failing), func(b *testing.B) {
			opts := recorded
			opts.Fate = func(app string, c []armsim.Container) armsim.Fate {
				return map[bool]armsim.Fate{true: {RestartAfter: row.soak / 2}}[crashes(app, row.failing) && c[0].Value("NEW") != ""]
			}
			a, elsewhere := newAzure(b, opts, row.apps), strings.NewReplacer(servertest.Group, servertest.Group+"-other").Replace
			check(b, a.Add([]byte(elsewhere(string(servertest.AppBody("urgent"))))))
			in := install(b, a, row.replicas, fmt.Sprint("AMEND_SOAK=", row.soak), "AMEND_AZURE_SCOPES="+servertest.Group+","+elsewhere(servertest.Group))
			urgent := make(chan time.Duration, 1)
			go func() { urgent <- in.interrupt(a, elsewhere(servertest.AppID("urgent"))) }()
			all := figures(a, row.apps, row.soak, in.rollOut(a, a.ids, row.failing))
			all["peak-MB"], all["s-to-urgent-write"] = in.peakMegabytes(), (<-urgent).Seconds()
			all["worst-s-to-first-look"] = a.latestFirstLook().Seconds()
			report(b, all)
		})
	}
	for _, apps := range []int{600, 1000} {
		b.Run(fmt.Sprint("sdk/apps=", apps), func(b *testing.B) {
			a := newAzure(b, recorded, apps)
			s := newScript(b, a)
			report(b, figures(a, apps, 0, together(b, apps, 100, func(i int) error { return s.set(i, "NEW") })))
		})
	}
}

// interrupt sends an urgent change to another app of the subscription when a rollout has emptied both of ARM's buckets, and returns how long it took to reach ARM.
func (in *installation) interrupt(a *azure, id string) time.Duration {
	time.Sleep(27 * time.Second)
	sent := time.Now()
	_, err := in.Submit(in.b.Context(), client.ChangeRequest{Target: id, Operations: set("URGENT"), Urgent: true, Reason: "an incident"}, nil)
	for ; err == nil; time.Sleep(200 * time.Millisecond) {
		if writes := slices.DeleteFunc(a.Writes(), func(w armsim.Write) bool { return !strings.EqualFold(w.ID, id) }); len(writes) > 0 {
			return writes[0].At.Sub(sent)
		}
	}
	in.b.Error(err)
	return 0
}

func BenchmarkOneApp(b *testing.B) {
	const changes = 100
	race := func(b *testing.B, a *azure, set func(name string) error) {
		took := together(b, changes, changes, func(i int) error { return set(fmt.Sprint("NEW_", i)) })
		report(b, map[string]float64{"s": took.Seconds(), "writes": float64(len(a.Writes())), "lost": float64(5 + changes - len(a.Containers(a.ids[0])[0].Env))})
	}
	b.Run("amend", func(b *testing.B) {
		a := newAzure(b, recorded, 1)
		in := install(b, a, 1)
		race(b, a, func(name string) error { return in.apply(a.ids[0], name) })
	})
	b.Run("terraform-in-one-apply", func(b *testing.B) { report(b, map[string]float64{"s": terraformApplies(b, 1, changes).Seconds()}) })
	b.Run("sdk", func(b *testing.B) {
		a := newAzure(b, recorded, 1)
		s := newScript(b, a)
		race(b, a, func(name string) error { return s.set(0, name) })
	})
}
