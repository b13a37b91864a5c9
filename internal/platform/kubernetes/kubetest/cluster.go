// Package kubetest runs a real Kubernetes control plane on loopback for tests.
// It has no kubelet: a stand-in writes each pod's status.
package kubetest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres"
)

const (
	// Name is the cluster's context.
	Name = "test"
	// AmendToken has only the rights in deploy/kubernetes/rbac.yaml.
	AmendToken = "amend-token"
)

// A Cluster runs until its test ends.
type Cluster struct {
	// Kubeconfig is Amend's, and Admin the one with every right.
	Kubeconfig, Admin string
	dir               string
}

// Require returns the path of a program, and skips the test without it.
func Require(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skip(program + " is not on PATH")
	}
	return path
}

// Start returns a cluster with one node, and with Amend's RBAC applied.
func Start(t *testing.T) *Cluster {
	t.Helper()
	etcd, apiServer, controllers := Require(t, "etcd"), Require(t, "kube-apiserver"), Require(t, "kube-controller-manager")
	Require(t, "kubectl")
	c := &Cluster{dir: t.TempDir()}
	var ports [3]int
	for i := range ports {
		ports[i], _ = postgres.FreePort() // a failure shows when the port is used
	}
	etcdURL, peerURL := fmt.Sprint("http://127.0.0.1:", ports[0]), fmt.Sprint("http://127.0.0.1:", ports[1])
	servertest.Spawn(t, etcd, nil, "--data-dir="+c.dir+"/etcd", "--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)

	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keyFile := c.write(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	tokens := c.write(t, "tokens.csv", "admin-token,admin,1,system:masters\n"+AmendToken+",system:serviceaccount:amend:amend,2\n")
	server := servertest.Spawn(t, apiServer, nil, "--etcd-servers="+etcdURL, "--cert-dir="+c.dir, fmt.Sprint("--secure-port=", ports[2]),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--feature-gates=WatchList=false",
		"--service-cluster-ip-range=10.0.0.0/24", "--token-auth-file="+tokens, "--authorization-mode=RBAC",
		"--service-account-issuer=test", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile,
		"--disable-admission-plugins=ServiceAccount,TaintNodesByCondition")
	kubeconfig := func(file, token string) string {
		return c.write(t, file, fmt.Sprintf(`{"apiVersion":"v1","kind":"Config","current-context":%[1]q,
			"clusters":[{"name":"c","cluster":{"server":"https://127.0.0.1:%d","certificate-authority":"apiserver.crt"}}],
			"users":[{"name":"u","user":{"token":%q}}],"contexts":[{"name":%[1]q,"context":{"cluster":"c","user":"u"}}]}`, Name, ports[2], token))
	}
	c.Admin, c.Kubeconfig = kubeconfig("admin", "admin-token"), kubeconfig("amend", AmendToken)
	servertest.Until(t, "the API server", func() bool {
		if server.Ended() {
			t.Fatal(server.Output)
		}
		_, err := c.Try(t, "kubectl", "", "get", "--raw=/readyz")
		return err == nil
	})
	servertest.Spawn(t, controllers, nil, "--kubeconfig="+c.Admin, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=200",
		"--controllers=deployment,replicaset,statefulset,daemonset")

	_, source, _, _ := runtime.Caller(0)
	c.Kubectl(t, "", "apply", "--filename="+filepath.Join(filepath.Dir(source), "../../../../deploy/kubernetes/rbac.yaml"))
	c.Kubectl(t, `{"apiVersion":"v1","kind":"Node","metadata":{"name":"node"}}`, "create", "--filename=-")
	c.runPods(t)
	return c
}

func (c *Cluster) write(t *testing.T, name, content string) string {
	path := filepath.Join(c.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Try runs kubectl or Helm as the administrator, and returns all its output.
func (c *Cluster) Try(t testing.TB, program, stdin string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env, cmd.Stdin = []string{"KUBECONFIG=" + c.Admin, "HOME=" + c.dir}, strings.NewReader(stdin)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// Kubectl is Try for a command that must work.
func (c *Cluster) Kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	out, err := c.Try(t, "kubectl", stdin, args...)
	if err != nil {
		t.Fatalf("kubectl %v: %s", args, out)
	}
	return out
}
