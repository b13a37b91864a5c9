//go:build unix

package faulttest

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

var (
	seed       = flag.Uint64("seed", 1, "seeds the changes and the faults; the scheduler still varies a run")
	minChanges = flag.Int64("changes", 500, "the least number of changes")
	minKills   = flag.Int("kills", 8, "the least number of kills")
)

const (
	marker = "marker-7c1f9e4b2d"
	// Callers rotate one secret, which this variable uses, and give another a wrong value. Nobody names the third.
	usesSecret, bystander, wrongSecret = "OUT_DB", "bystander-52e8d0a7", marker + "wrong"
	replicas                           = 3
	callers                            = 8
	// An outside operation outlasts the two seconds for which a read is good, as real ones do.
	outsideOperation = 2500 * time.Millisecond
	// It also outlasts a lagging read. One from before an outside deploy that Amend has never seen could not be told from a fresh one.
	readLag = 400 * time.Millisecond
	// A freeze outlasts the lease.
	freeze = 3300 * time.Millisecond
)

// A storm is a cluster under load and faults. Its waits pace the faults; none stands in for a condition.
type storm struct {
	*cluster
	apps     []string
	database *postgres.Server
	dataDir  string

	// ambush, when set, strikes the next replica to call Azure, in the middle of its visit.
	// onWrite does the same at the next write.
	ambush, onWrite    atomic.Pointer[func(replica int)]
	submitted          atomic.Int64
	faults, lastDenial atomic.Int64

	kills, freezes, crashes int

	sentMu sync.Mutex
	sent   map[string]client.ChangeRequest // by the id that the server answered with
}

func TestNothingIsLostInAStormOfFaults(t *testing.T) {
	s := &storm{dataDir: t.TempDir(), sent: map[string]client.ChangeRequest{}}
	s.startDatabase(t, 0)
	s.cluster = newCluster(t, Build(t, "server"), replicas, s.database.URL,
		armsim.Options{OperationTime: 50 * time.Millisecond, ReadyTime: 50 * time.Millisecond, Unthrottled: true, Fate: fate}, "AMEND_READ_LAG=5s")
	for i := range 30 {
		s.apps = append(s.apps, s.addApp(fmt.Sprint("app", i), "DB_PASSWORD="+marker, "OUT0=0"))
		s.azure.Edit(s.apps[i], armsim.Edit{Secrets: map[string]string{"rotated": marker, "checked": marker, "bystander": bystander},
			Set: []armsim.EnvVar{{Name: usesSecret, SecretRef: "rotated"}, {Name: "OUT_CHECKED", SecretRef: "checked"}}})
	}
	s.revive()
	s.azure.Intercept(s.misbehave(rand.New(rand.NewPCG(*seed, 0))))

	ctx, calm := context.WithCancel(t.Context())
	defer calm()
	var load sync.WaitGroup
	for i := range uint64(callers) {
		load.Go(func() { s.call(ctx, rand.New(rand.NewPCG(*seed, 10+i))) })
	}
	load.Go(func() { s.deployFromOutside(ctx, rand.New(rand.NewPCG(*seed, 1))) })
	load.Go(func() { s.scale(ctx, rand.New(rand.NewPCG(*seed, 3))) })
	for random := rand.New(rand.NewPCG(*seed, 2)); s.kills < *minKills || s.submitted.Load() < *minChanges; {
		s.strike(random)
	}
	calm()
	load.Wait()
	Until(t, "the queue to drain", func() bool { return strings.Contains(s.api(0).Get("/metrics").Body, "amend_queue_depth 0\n") })
	s.azure.Intercept(nil)

	replies := s.check()
	for place, text := range map[string]string{"a log": s.logs(), "a reply": replies, "the metrics": s.api(0).Get("/metrics").Body, "the database": pgtest.Dump(t, s.database.URL)} {
		if strings.Contains(text, marker) || strings.Contains(text, bystander) {
			t.Errorf("a secret is in %s", place)
		}
	}
	t.Logf("%d changes, %d writes, %d kills, %d freezes, %d Postgres crashes, %d ARM faults",
		len(s.sent), len(s.azure.Writes()), s.kills, s.freezes, s.crashes, s.faults.Load())
}

func (s *storm) startDatabase(t *testing.T, port int) {
	s.database = must(postgres.Start(t.Context(), postgres.Options{Dir: s.dataDir, Port: port}))
	t.Cleanup(s.database.Stop)
}

// strike does one harm, and lets the cluster recover from it.
func (s *storm) strike(random *rand.Rand) {
	time.Sleep(time.Duration(200+random.IntN(800)) * time.Millisecond)
	// Most blows land on a replica that is talking to Azure, the rest at any moment.
	hit := func(blow func(replica int)) int {
		struck := make(chan int, 1)
		land := func(replica int) { blow(replica); struck <- replica }
		if random.IntN(4) == 0 {
			land(random.IntN(replicas))
		} else {
			s.ambush.Store(&land)
		}
		select {
		case replica := <-struck:
			return replica
		case <-time.After(time.Minute):
			s.t.Fatal("no replica calls Azure any more")
			return 0
		}
	}
	switch turn := (s.kills + s.freezes + s.crashes) % 8; turn {
	case 1:
		s.freezeFor(hit(func(replica int) { s.replica(replica).Signal(syscall.SIGSTOP) }))
	case 5:
		s.freezeInTransaction()
	case 3:
		s.database.Crash()
		s.startDatabase(s.t, s.database.Port)
		s.crashes++
	default:
		hit(s.kill)
		s.revive()
		s.kills++
	}
}

func (s *storm) freezeFor(replica int) {
	time.Sleep(freeze)
	s.replica(replica).Signal(syscall.SIGCONT)
	s.freezes++
}

// freezeInTransaction catches a replica halfway through recording a write, by
// holding the event log shut until that transaction is waiting for it.
func (s *storm) freezeInTransaction() {
	ctx, locked := s.t.Context(), make(chan int, 1)
	tx := must(pgtest.Connect(s.t, s.database.URL).Begin(ctx))
	s.onWrite.Store(new(func(replica int) {
		_, _ = tx.Exec(ctx, "LOCK TABLE events IN EXCLUSIVE MODE") // if it fails, so does the commit
		locked <- replica
	}))
	replica := <-locked
	time.Sleep(300 * time.Millisecond)
	s.replica(replica).Signal(syscall.SIGSTOP)
	if err := tx.Commit(ctx); err != nil {
		s.t.Fatal(err)
	}
	s.freezeFor(replica)
}

// misbehave makes Azure refuse, throttle, fail, lag and lose answers, quoting secrets as it does.
func (s *storm) misbehave(random *rand.Rand) func(*http.Request) *armsim.Fault {
	var mu sync.Mutex
	return func(req *http.Request) *armsim.Fault {
		body, _ := io.ReadAll(req.Body)
		mu.Lock()
		roll := random.IntN(1000)
		mu.Unlock()
		write := req.Method == http.MethodPatch
		if write || roll%4 == 0 && namesSender(req) { // writes are the rarer and the more telling moment
			if land := s.ambush.Swap(nil); land != nil {
				(*land)(sender(req))
			}
		}
		if write {
			if land := s.onWrite.Swap(nil); land != nil {
				(*land)(sender(req))
				return nil
			}
		}
		fault := &armsim.Fault{Code: "Fault", Message: marker + " " + string(body)}
		switch {
		case roll < 2:
			fault.Status, fault.RetryAfter = http.StatusTooManyRequests, 1
		case roll < 20:
			fault.Status = http.StatusInternalServerError
		case !write && roll < 30:
			fault.Status = []int{http.StatusForbidden, http.StatusNotFound}[roll%2]
			if s.lastDenial.Load() > time.Now().Add(-2*time.Second).UnixNano() { // it is to be a lone one
				return nil
			}
			s.lastDenial.Store(time.Now().UnixNano())
		case !write && roll < 130:
			fault = &armsim.Fault{Lag: time.Duration(roll-29) * readLag / 100}
		case write && roll < 70:
			fault.Status = http.StatusConflict
		case write && roll < 100:
			fault.Status, fault.AfterActing = http.StatusInternalServerError, true
		case write && roll < 130:
			fault.AfterActing = true
		default:
			return nil
		}
		s.faults.Add(1)
		return fault
	}
}

func (s *storm) deployFromOutside(ctx context.Context, random *rand.Rand) {
	for n := 0; ctx.Err() == nil; n++ {
		s.azure.Edit(s.apps[random.IntN(len(s.apps))], armsim.Edit{Image: fmt.Sprint("v", n), Takes: outsideOperation,
			Set: []armsim.EnvVar{{Name: fmt.Sprint("OUT", random.IntN(3)), Value: fmt.Sprint(n)}}})
		time.Sleep(300 * time.Millisecond)
	}
}

// scale has one app after another scale out or start cold for a moment.
func (s *storm) scale(ctx context.Context, random *rand.Rand) {
	for ctx.Err() == nil {
		app := s.apps[random.IntN(len(s.apps))]
		s.azure.SetActivity(app, []armsim.Activity{armsim.Scaling, armsim.Waking}[random.IntN(2)])
		time.Sleep(400 * time.Millisecond)
		s.azure.SetActivity(app, armsim.Steady)
	}
}

// serverErrors matches the log's line for each request that has failed with a 500.
var serverErrors = regexp.MustCompile(`.*"level":"ERROR".*"request":.*`)

// call submits changes, each under one idempotency key until some replica answers.
func (s *storm) call(ctx context.Context, random *rand.Rand) {
	var clients []*client.Client
	for _, url := range s.urls {
		clients = append(clients, must(client.New(url, Token, client.WithHTTPClient(&http.Client{Timeout: time.Second}))))
	}
	for ctx.Err() == nil {
		name := fmt.Sprint(s.submitted.Add(1))
		body := client.ChangeRequest{Target: s.apps[random.IntN(len(s.apps))], Operations: drawOperations(random, name)}
		c, err := client.Retry[client.Change](s.t.Context(), func() (*http.Response, error) {
			return clients[random.IntN(replicas)].SubmitChange(s.t.Context(), &client.SubmitChangeParams{IdempotencyKey: &name}, body)
		})
		if err != nil {
			s.t.Errorf("change %s was refused: %v\n%s", name, err, strings.Join(serverErrors.FindAllString(s.logs(), -1), "\n"))
			return
		}
		s.sentMu.Lock()
		s.sent[c.ID] = body
		s.sentMu.Unlock()
		time.Sleep(time.Duration(random.IntN(300)) * time.Millisecond)
	}
}

// drawOperations makes a change that signs itself in LAST, and contends with others for a few more names.
func drawOperations(random *rand.Rand, name string) []client.Operation {
	set := func(name, value string) client.Operation {
		return client.Operation{Op: client.OpEnvSet, Name: name, Value: &value}
	}
	op := set(fmt.Sprint("K", random.IntN(6)), name)
	switch roll := random.IntN(100); {
	case roll < 1:
		op = set("FATE", []string{"crash", "loop"}[random.IntN(2)])
	case roll < 2:
		op = set("FATE", "refuse")
	case roll < 25:
		op = client.Operation{Op: client.OpEnvRemove, Name: op.Name}
	case roll < 40:
		op.Expect = &client.Expect{Absent: true}
	case roll < 50:
		op = set("HIDDEN", marker+name)
		op.Sensitive = true
	case roll < 51:
		op = client.Operation{Op: client.OpSecretSet, Name: "checked", Value: new(wrongSecret)}
	case roll < 58:
		op = client.Operation{Op: client.OpSecretSet, Name: "rotated", Value: new(marker + name)}
	case roll < 62:
		op = client.Operation{Op: client.OpRestart}
	}
	return []client.Operation{op, set("LAST", name)}
}
