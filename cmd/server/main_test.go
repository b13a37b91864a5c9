//go:build unix

package main

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/keyring"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func TestTheBuiltServer(t *testing.T) {
	binary := Build(t, "server")
	for name, test := range map[string]func(*testing.T, string){
		"runs the README's curl in the sandbox, and keeps its history": testSandbox,
		"needs only a sign-in to Azure":                                testOwnPostgres,
		"changes an ECS service in moto":                               testMoto,
		"names a bad setting":                                          testBadSettings,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, binary)
		})
	}
}

// untouchable returns the address of an Azure that must not be called.
func untouchable(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("it called %s", r.URL.Path) }))
	t.Cleanup(server.Close)
	return server.URL
}

func postgresRuns(dataDir string) bool {
	_, err := os.Stat(filepath.Join(dataDir, "postgres", "data", "postmaster.pid"))
	return err == nil
}

func testSandbox(t *testing.T, binary string) {
	dir := t.TempDir()
	env := Environment(t, untouchable(t), "AMEND_DATA_DIR="+dir, "DATABASE_URL=postgres://127.0.0.1:1/production")
	server := Spawn(t, binary, env, "--sandbox")
	api := API{T: t, URL: server.URL(t), Token: "sandbox"}
	if targets := As[client.TargetList](api.Get("/v1/targets")).Items; len(targets) != 16 {
		t.Errorf("there are %d sample apps", len(targets))
	}

	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	curl := regexp.MustCompile(`(?s)curl .*?}'\n`)
	Until(t, "the greeting", func() bool { return curl.MatchString(server.Output.String()) })
	for _, text := range []string{string(readme), server.Output.String()} {
		command := strings.ReplaceAll(curl.FindString(text), "http://127.0.0.1:8080", api.URL)
		if out, err := exec.CommandContext(t.Context(), "sh", "-c", command).Output(); err != nil || !strings.Contains(string(out), `"state":"succeeded"`) {
			t.Errorf("%s gave %s, %v", command, out, err)
		}
	}
	if live := api.Get("/v1/targets/example-app").Body; !strings.Contains(live, `[{"name":"keyname","value":"keyvalue"},{"name":"testname","value":"testvalue"}]`) {
		t.Errorf("the app is %s", live)
	}
	if code := server.End(syscall.SIGTERM); code != 0 || postgresRuns(filepath.Join(dir, "sandbox")) {
		t.Errorf("it exited with %d, or left Postgres running", code)
	}

	server = Spawn(t, binary, env, "--sandbox")
	api.URL = server.URL(t)
	if history := As[client.ChangeList](api.Get("/v1/changes?name=testname")).Items; len(history) != 2 {
		t.Errorf("after a restart the history has %d changes", len(history))
	}
	if runtime.GOOS != "linux" {
		server.End(syscall.SIGTERM)
	}
	server.End(syscall.SIGKILL)
	Until(t, "Postgres to follow its parent", func() bool { return !postgresRuns(filepath.Join(dir, "sandbox")) })
}

func testOwnPostgres(t *testing.T, binary string) {
	sim := armsim.New(armsim.Options{})
	if err := sim.Add(AppBody("shop", "A=1")); err != nil {
		t.Fatal(err)
	}
	azure, dir := httptest.NewTLSServer(sim), t.TempDir()
	defer azure.Close()
	certificate := filepath.Join(dir, "ca.pem")
	if err := os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: azure.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	server := Spawn(t, binary, Environment(t, azure.URL, "AMEND_DATA_DIR="+dir, "SSL_CERT_FILE="+certificate, "AMEND_WORKERS="))
	defer server.End(syscall.SIGINT)
	url := server.URL(t)
	token, err := os.ReadFile(filepath.Join(dir, "admin-token"))
	if err != nil {
		t.Fatal(err)
	}
	api := API{T: t, URL: url, Token: strings.TrimSpace(string(token))}
	Until(t, "discovery", func() bool { return api.Get("/v1/targets/shop").Status == http.StatusOK })
	api.Apply("shop", "B=2", `"healthGate":{"soakSeconds":0}`)
	if writes := sim.Writes(); len(writes) != 1 || writes[0].By != Principal || strings.Contains(server.Output.String(), api.Token) {
		t.Errorf("the writes were %+v, or the token was printed", writes)
	}
}

func testBadSettings(t *testing.T, binary string) {
	azure := untouchable(t)
	good := []string{"DATABASE_URL=" + pgtest.Database(t), "AMEND_ADMIN_TOKEN=token", "AMEND_ENCRYPTION_KEY=" + keyring.NewKey().Base64()}
	for _, bad := range []string{
		"AMEND_LISTEN=8080", "AMEND_ADMIN_TOKEN=", "AMEND_ENCRYPTION_KEY=hunter2", "AMEND_AZURE_SCOPES=shop", "AMEND_AZURE_SCOPES=,",
		"AMEND_AZURE_CLOUD=mars", "AMEND_ARM_ENDPOINT=ftp://127.0.0.1", "AMEND_ARM_API_VERSION=latest", "AMEND_WORKERS=0",
		"AMEND_DRIFT_INTERVAL=often", "AMEND_LOG_LEVEL=loud", "SSL_CERT_FILE=/no/such/file", "AZURE_TOKEN_CREDENTIALS=nonsense",
		"DATABASE_URL=postgres://u:hunter2@[", "DATABASE_URL=postgres://u:hunter2@127.0.0.1:1/d",
	} {
		server := Spawn(t, binary, Environment(t, azure, append(good, bad)...))
		name, _, _ := strings.Cut(bad, "=")
		if code, out := server.Wait(), server.Output.String(); code == 0 || !strings.Contains(out, name) || strings.Contains(out, "hunter2") {
			t.Errorf("%s gave %d: %s", bad, code, out)
		}
	}
	if server := Spawn(t, binary, Environment(t, azure, "AMEND_LISTEN=0.0.0.0:0"), "--sandbox"); server.Wait() == 0 || !strings.Contains(server.Output.String(), "loopback") {
		t.Errorf("a public sandbox gave %s", server.Output)
	}
	for flag, want := range map[string]string{"--help": "AMEND_LISTEN", "--version": "Amend v"} {
		if server := Spawn(t, binary, Environment(t, azure), flag); server.Wait() != 0 || !strings.Contains(server.Output.String(), want) {
			t.Errorf("%s gave %s", flag, server.Output)
		}
	}
}
