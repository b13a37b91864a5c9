//go:build unix

package faulttest

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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

// A change that is rolled back goes through every step. Each run kills the
// replica at one more of its calls to Azure, just after Azure has acted on it.
func TestAnotherReplicaCarriesOnAfterAKillAtAnyStep(t *testing.T) {
	Slow(t)
	database := pgtest.Database(t)
	conn := pgtest.Connect(t, database)
	c := newCluster(t, Build(t, "server"), 2, database, armsim.Options{Fate: fate}, "AMEND_LEASE=1s")
	for step := int32(1); ; step++ {
		c.revive()
		app := c.addApp(fmt.Sprint("app", step), "A=0")
		var calls, victim atomic.Int32
		submitted := make(chan struct{})
		c.azure.Intercept(func(req *http.Request) *armsim.Fault {
			if <-submitted; !namesSender(req) || calls.Add(1) != step {
				return nil
			}
			victim.Store(int32(sender(req)))
			c.kill(sender(req))
			return &armsim.Fault{AfterActing: true}
		})
		id := c.api(0).Submit(app, "A=1", "FATE=crash").ID
		close(submitted)

		Until(t, "the change to end", func() (done bool) {
			return conn.QueryRow(t.Context(), "SELECT finished_at IS NOT NULL FROM changes WHERE id = $1", id).Scan(&done) == nil && done
		})
		survivor := c.api(1 - int(victim.Load()))
		survivor.Change(survivor.Get("/v1/changes/"+id)).Ends(client.StateRolledBack, "unhealthy")
		writes := 0
		for _, w := range c.azure.Writes() {
			if strings.EqualFold(w.ID, app) {
				writes++
			}
		}
		if env := c.azure.Containers(app)[0].Env; len(env) != 1 || env[0].Value != "0" || writes != 2 {
			t.Errorf("killed at call %d, %d writes left %v", step, writes, env)
		}
		if c.azure.Intercept(nil); calls.Load() < step {
			return
		}
	}
}

func TestAWorkerThatWakesAfterItsLeaseSendsAndRecordsNothing(t *testing.T) {
	c := newCluster(t, Build(t, "server"), 2, pgtest.Database(t), armsim.Options{}, "AMEND_LEASE=1s")
	c.revive()
	app := c.addApp("shop", "A=0")
	submitted, frozen, overtaken := make(chan struct{}), make(chan int, 1), make(chan struct{})
	var calls atomic.Int32
	c.azure.Intercept(func(req *http.Request) *armsim.Fault {
		if <-submitted; calls.Add(1) == 1 { // it freezes during its first read
			c.replica(sender(req)).Signal(syscall.SIGSTOP)
			frozen <- sender(req)
			select { // a signal takes time, in which an answer would let it run on into a transaction
			case <-overtaken:
			case <-t.Context().Done():
			}
		}
		return nil
	})
	const noGate = `"healthGate":{"enabled":false}`
	first := c.api(0).Submit(app, "A=1", noGate)
	close(submitted)
	sleeper := <-frozen
	awake := c.api(1 - sleeper)
	awake.Apply(app, "A=2", noGate)
	events, writes := len(awake.Events()), len(c.azure.Writes())
	close(overtaken)
	c.replica(sleeper).Signal(syscall.SIGCONT)
	Until(t, "the worker to notice", func() bool { return strings.Contains(c.api(sleeper).Get("/metrics").Body, "amend_leases_lost_total 1") })
	awake.Change(awake.Get("/v1/changes/"+first.ID)).Ends(client.StateSucceeded, "")
	if c.azure.Containers(app)[0].Value("A") != "2" || len(awake.Events()) != events || len(c.azure.Writes()) != writes {
		t.Error("the worker acted after its lease")
	}
}

func TestReplicasWorkBehindPgBouncerInTransactionMode(t *testing.T) {
	program, err := exec.LookPath("pgbouncer")
	if err != nil {
		t.Skip("pgbouncer is not on PATH")
	}
	direct, port := must(url.Parse(pgtest.Database(t))), must(postgres.FreePort())
	password, _ := direct.User.Password()
	config := fmt.Sprintf("[databases]\namend = host=127.0.0.1 port=%s dbname=%s user=amend password=%s\n[pgbouncer]\n"+
		"listen_addr = 127.0.0.1\nlisten_port = %d\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\n"+
		// Taking the connections in turn shows at once any state that is left on one.
		"default_pool_size = 3\nserver_round_robin = 1\nmax_client_conn = 200\n", direct.Port(), direct.Path[1:], password, port)
	if os.Geteuid() == 0 {
		config += "user = nobody\n"
	}
	path := filepath.Join(t.TempDir(), "pgbouncer.ini")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	Spawn(t, program, nil, path)
	address := fmt.Sprint("127.0.0.1:", port)
	Until(t, "PgBouncer", func() bool {
		conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	})

	c := newCluster(t, Build(t, "server"), 3, "postgres://amend@"+address+"/amend?sslmode=disable", armsim.Options{Fate: fate})
	c.revive()
	app := c.addApp("shop")
	bad := c.api(0).Submit(app, "FATE=crash")
	var changes []Change
	for i := range 30 {
		changes = append(changes, c.api(i%3).Submit(app, fmt.Sprintf("V%d=1", i)))
	}
	bad.Ends(client.StateRolledBack, "unhealthy")
	for _, change := range changes {
		change.Ends(client.StateSucceeded, "")
	}
	if n := len(c.azure.Containers(app)[0].Env); n != 30 || len(c.api(1).Events()) < 62 || strings.Contains(c.logs(), `"ERROR"`) {
		t.Errorf("there are %d variables, after:\n%s", n, c.logs())
	}
}
