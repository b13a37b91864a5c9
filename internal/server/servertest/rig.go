// Package servertest runs Amend for tests: the whole server on real Postgres,
// with only the clouds simulated, driven over HTTP.
package servertest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/alecthomas/kong"
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/amend/amend/internal/platform/azure/armsim"
	"github.com/amend/amend/internal/platform/ecs/ecssim"
	"github.com/amend/amend/internal/server"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store/keyring"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

const (
	// Token is the admin token.
	Token = "test-admin-token"
	// Principal is the name by which the simulator knows Amend.
	Principal = "amend"
	// Group is the resource group in scope.
	Group = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/shop"
)

// Options adjust a Rig.
type Options struct {
	Azure armsim.Options
	// ECS, if set, adds a simulated cluster.
	ECS *ecssim.Options
	// Settings edits the settings before the first start.
	Settings func(*settings.Settings)
}

// A Rig is a server and its simulated Azure. Its methods fail the test on an error.
type Rig struct {
	API
	Azure    *armsim.Sim
	ECS      *ecssim.Sim
	Settings settings.Settings
	// Credential gives the server its tokens.
	Credential azcore.TokenCredential
	aws        *aws.Config
	Log        *Buffer
	stop       func()
}

// New returns a rig whose server has not started.
func New(t testing.TB, opts Options) *Rig {
	t.Helper()
	r := &Rig{API: API{T: t, Token: Token}, Azure: armsim.New(opts.Azure), Credential: armsim.Credential(Principal), Log: new(Buffer)}
	azure := httptest.NewServer(r.Azure)
	t.Cleanup(azure.Close)
	// Only the defaults are wanted, never the environment of whoever runs the tests.
	noEnvironment := kong.PostBuild(func(k *kong.Kong) error {
		for _, flag := range k.Model.Flags {
			flag.Envs, flag.Tag.Envs = nil, nil
		}
		return nil
	})
	if _, err := kong.Must(&r.Settings, noEnvironment).Parse(nil); err != nil {
		t.Fatal(err)
	}
	s := &r.Settings
	s.Listen, s.AdminToken, s.EncryptionKey = "127.0.0.1:0", Token, keyring.NewKey().Base64()
	s.ARMEndpoint, s.AzureScopes, s.Soak, s.RateLimit = azure.URL, []string{Group}, 0, 0
	s.ReadLag, s.SiteRestartTime = 3*time.Second, time.Second
	if r.aws = ecssim.Config(azure.URL); opts.ECS != nil { // never the default chain, whatever the settings
		r.ECS, s.ECSClusters = ecssim.New(*opts.ECS), []string{ecssim.Cluster}
		ecs := httptest.NewServer(r.ECS)
		t.Cleanup(ecs.Close)
		r.aws = ecssim.Config(ecs.URL)
	}
	if opts.Settings != nil {
		opts.Settings(s)
	}
	if s.DatabaseURL == "" {
		s.DatabaseURL = pgtest.Database(t)
	}
	t.Cleanup(func() {
		if r.Stop(); t.Failed() {
			log := r.Log.String()
			t.Log("the end of the server's log:\n" + log[max(len(log)-6000, 0):])
		}
	})
	return r
}

// Start returns a running rig.
func Start(t *testing.T, opts Options) *Rig {
	t.Helper()
	r := New(t, opts)
	r.Start()
	return r
}

// Start starts the server, or starts it again on the same database.
func (r *Rig) Start() {
	r.T.Helper()
	if err := r.TryStart(); err != nil {
		r.T.Fatal(err)
	}
}

// TryStart is Start for a start that may be refused.
func (r *Rig) TryStart() error {
	ctx, cancel := context.WithCancel(context.Background())
	started, ended := make(chan string, 1), make(chan error, 1)
	s := server.Server{Settings: r.Settings, Credential: r.Credential, AWS: r.aws, Workloads: r.Azure.Workloads(), Log: r.Log, Out: io.Discard,
		Started: func(url string) { started <- url }}
	go func() { ended <- s.Run(ctx) }()
	select {
	case err := <-ended:
		cancel()
		return err
	case r.URL = <-started:
	}
	r.stop = func() {
		cancel()
		if err := <-ended; err != nil {
			r.T.Error(err)
		}
	}
	return nil
}

// Stop stops the server as SIGTERM does.
func (r *Rig) Stop() {
	if r.stop != nil {
		r.stop()
		r.stop = nil
	}
}

// AppID returns the id of an app in Group.
func AppID(name string) string { return Group + "/providers/Microsoft.App/containerApps/" + name }

// AppBody returns an app whose one container, "app", has the variables given as NAME=VALUE.
func AppBody(name string, env ...string) []byte {
	return fmt.Appendf(nil, `{"id":%q,"properties":{"template":{"containers":[{"name":"app","image":"v1","env":%s}]}}}`, AppID(name), envList(env))
}

func envList(env []string) string {
	entries := make([]string, len(env))
	for i, text := range env {
		name, value, _ := strings.Cut(text, "=")
		entries[i] = fmt.Sprintf(`{"name":%q,"value":%q}`, name, value)
	}
	return "[" + strings.Join(entries, ",") + "]"
}

// SiteID returns the id of a site in Group. A slot's name is SITE/slots/SLOT.
func SiteID(name string) string { return Group + "/providers/Microsoft.Web/sites/" + name }

// SiteBody returns a site with some members of its properties, and the settings given as NAME=VALUE.
func SiteBody(name, properties string, env ...string) []byte {
	if !strings.Contains(properties, `"siteConfig":{`) {
		properties = strings.TrimPrefix(properties+`,"siteConfig":{"alwaysOn":true}`, ",")
	}
	return fmt.Appendf(nil, `{"id":%q,"properties":{%s}}`, SiteID(name), strings.Replace(properties, `"siteConfig":{`, `"siteConfig":{"appSettings":`+envList(env)+",", 1))
}

// Site adds the site that SiteBody describes, and returns its id.
func (r *Rig) Site(name, properties string, env ...string) string {
	r.T.Helper()
	r.Add(SiteBody(name, properties, env...))
	return SiteID(name)
}

// App adds the app that AppBody describes, and returns its id.
func (r *Rig) App(name string, env ...string) string {
	r.T.Helper()
	r.Add(AppBody(name, env...))
	return AppID(name)
}

// AppWith adds an app with the given JSON as its properties, and returns its id.
func (r *Rig) AppWith(name, properties string) string {
	r.T.Helper()
	r.Add(fmt.Appendf(nil, `{"id":%q,"properties":%s}`, AppID(name), properties))
	return AppID(name)
}

// TaskDefinition returns one whose container, "app", has the variables given as NAME=VALUE.
func TaskDefinition(family string, env ...string) string {
	return fmt.Sprintf(`{"family":%q,"executionRoleArn":"arn:aws:iam::111122223333:role/pull","containerDefinitions":[{"name":"app","image":"v1","environment":%s}]}`, family, envList(env))
}

// Service adds an ECS service, by default with A=1, and returns its ARN.
func (r *Rig) Service(spec ecssim.Service) string {
	r.T.Helper()
	spec.Definition = cmp.Or(spec.Definition, TaskDefinition(spec.Name, "A=1"))
	arn, err := r.ECS.Add(spec)
	if err != nil {
		r.T.Fatal(err)
	}
	return arn
}

// Add adds a resource from the body of a read.
func (r *Rig) Add(body []byte) {
	r.T.Helper()
	if err := r.Azure.Add(body); err != nil {
		r.T.Fatal(err)
	}
}

// Env returns the first container's variables as the simulator has them: "A=1 B=@secret".
func (r *Rig) Env(id string) string {
	var texts []string
	for _, v := range r.Azure.Containers(id)[0].Env {
		if v.SecretRef != "" {
			v.Value += "@" + v.SecretRef
		}
		texts = append(texts, v.Name+"="+v.Value)
	}
	return strings.Join(texts, " ")
}

// WantEnv fails the test unless Env returns want.
func (r *Rig) WantEnv(id, want string) {
	r.T.Helper()
	if got := r.Env(id); got != want {
		r.T.Errorf("the app has [%s], want [%s]", got, want)
	}
}

// Writes returns the writes to a resource that the simulator accepted from Amend.
func (r *Rig) Writes(id string) (writes []armsim.Write) {
	for _, w := range r.Azure.Writes() {
		if w.By == Principal && strings.EqualFold(w.ID, id) {
			writes = append(writes, w)
		}
	}
	return writes
}

// Until waits for a condition, and fails the test if it does not come about.
func Until(t testing.TB, what string, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(90 * time.Second); ; {
		asked := time.Now()
		if met() {
			return
		} else if asked.After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
		// A costly question, as by kubectl, is asked less often, or it would take the processor from what it waits for.
		time.Sleep(min(20*time.Millisecond+3*time.Since(asked), 250*time.Millisecond))
	}
}

// A Buffer can be written and read at the same time.
type Buffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
