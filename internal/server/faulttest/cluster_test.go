//go:build unix

package faulttest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/keyring"
	"github.com/amend/amend/internal/store/postgres"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

// A cluster is replicas of the real binary on one database and one simulator.
type cluster struct {
	t      *testing.T
	binary string
	azure  *armsim.Sim
	env    []string
	urls   []string

	mu       sync.Mutex
	replicas []*Process
	outputs  []*Buffer
}

func newCluster(t *testing.T, binary string, size int, databaseURL string, opts armsim.Options, env ...string) *cluster {
	c := &cluster{t: t, binary: binary, azure: armsim.New(opts), replicas: make([]*Process, size)}
	azure := httptest.NewServer(c.azure)
	t.Cleanup(azure.Close)
	c.env = Environment(t, azure.URL, append([]string{"DATABASE_URL=" + databaseURL, "AMEND_ADMIN_TOKEN=" + Token, "AMEND_AZURE_SCOPES=" + Group,
		"AMEND_ENCRYPTION_KEY=" + keyring.NewKey().Base64(), "AMEND_SOAK=0s", "AMEND_LEASE=2s", "AMEND_RATE_LIMIT=0"}, env...)...)
	for range size {
		c.urls = append(c.urls, "http://127.0.0.1:"+strconv.Itoa(must(postgres.FreePort())))
	}
	return c
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (c *cluster) addApp(name string, env ...string) string {
	if err := c.azure.Add(AppBody(name, env...)); err != nil {
		c.t.Fatal(err)
	}
	return AppID(name)
}

// revive starts, all together, the replicas that are not running, and waits for them.
func (c *cluster) revive() {
	c.mu.Lock()
	for i, p := range c.replicas {
		if p == nil || p.Ended() {
			c.replicas[i] = Spawn(c.t, c.binary, append(c.env[:len(c.env):len(c.env)],
				"AMEND_LISTEN="+strings.TrimPrefix(c.urls[i], "http://"), fmt.Sprintf("IDENTITY_HEADER=%s%d", Principal, i)))
			c.outputs = append(c.outputs, c.replicas[i].Output)
		}
	}
	c.mu.Unlock()
	for i := range c.urls {
		c.replica(i).URL(c.t)
	}
}

func (c *cluster) replica(i int) *Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.replicas[i]
}

// namesSender is false for a query of the logs, whose token is the same for every replica.
func namesSender(req *http.Request) bool {
	return strings.HasPrefix(req.Header.Get("Authorization"), "Bearer "+Principal)
}

// sender returns the number of the replica that made a request to Azure.
func sender(req *http.Request) int {
	return must(strconv.Atoi(strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer "+Principal)))
}

func (c *cluster) kill(i int) { c.replica(i).End(syscall.SIGKILL) }

func (c *cluster) api(i int) API { return API{T: c.t, URL: c.urls[i], Token: Token} }

func (c *cluster) logs() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all strings.Builder
	for _, output := range c.outputs {
		all.WriteString(output.String())
	}
	return all.String()
}

// fate fails a template that has FATE or the wrong secret, in words that quote its secrets.
func fate(_ string, containers []armsim.Container) armsim.Fate {
	c := containers[0]
	reason := fmt.Sprintf("cannot start with %s and %s", c.Value("DB_PASSWORD"), c.Value("HIDDEN"))
	if c.Value("OUT_CHECKED") == wrongSecret {
		return armsim.Fate{Crash: "cannot sign in with " + wrongSecret, Log: wrongSecret}
	}
	return map[string]armsim.Fate{"crash": {Crash: reason, Log: reason}, "loop": {CrashLoop: true, Log: reason}, "refuse": {OperationError: reason}}[c.Value("FATE")]
}
