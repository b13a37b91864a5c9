// Package kubetest runs real Kubernetes for tests: a control plane on loopback, with or without a node.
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
	"slices"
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
	adminToken = "admin-token"
)

// A Cluster runs until its test ends.
type Cluster struct {
	// Kubeconfig is Amend's, and Admin the one with every right.
	Kubeconfig, Admin string
	dir               string
	port              int
	// inNetwork starts a command that joins the node's network, if there is a node.
	inNetwork []string
	// forward makes an address of that network reachable at one here, and backward the reverse.
	forward, backward func(t testing.TB, listen, dial string)
	// accounts gives pods the tokens of their service accounts.
	accounts bool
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

// Start returns a cluster with Amend's RBAC applied. It has no node, so its pods stay pending.
func Start(t *testing.T) *Cluster {
	t.Helper()
	c := newCluster(t)
	c.start(t)
	return c
}

func newCluster(t *testing.T) *Cluster {
	for _, program := range []string{"etcd", "kube-apiserver", "kube-controller-manager", "kubectl"} {
		Require(t, program)
	}
	c := &Cluster{dir: t.TempDir(), port: must(postgres.FreePort())}
	const trust = `"certificate-authority":"apiserver.crt"`
	c.Admin, c.Kubeconfig = c.write(t, "admin", c.kubeconfig(adminToken, trust)), c.write(t, "amend", c.kubeconfig(AmendToken, trust))
	return c
}

func (c *Cluster) kubeconfig(token, trust string) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":"Config","current-context":%[1]q,"clusters":[{"name":"c","cluster":{"server":"https://127.0.0.1:%d",%s}}],
		"users":[{"name":"u","user":{"token":%q}}],"contexts":[{"name":%[1]q,"context":{"cluster":"c","user":"u"}}]}`, Name, c.port, trust, token)
}

func (c *Cluster) spawn(t testing.TB, program string, args ...string) *servertest.Process {
	command := slices.Concat(c.inNetwork, []string{Require(t, program)}, args)
	return servertest.Spawn(t, command[0], nil, command[1:]...)
}

func (c *Cluster) start(t *testing.T) {
	etcdURL, peerURL := fmt.Sprint("http://127.0.0.1:", must(postgres.FreePort())), fmt.Sprint("http://127.0.0.1:", must(postgres.FreePort()))
	c.spawn(t, "etcd", "--data-dir="+c.dir+"/etcd", "--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)
	key := x509.MarshalPKCS1PrivateKey(must(rsa.GenerateKey(rand.Reader, 2048)))
	keyFile := c.write(t, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: key})))
	tokens := c.write(t, "tokens.csv", adminToken+",admin,1,system:masters\n"+AmendToken+",system:serviceaccount:amend:amend,2\n")
	disabled, controllers := "ServiceAccount,", ""
	if c.accounts {
		disabled, controllers = "", ",serviceaccount,root-ca-cert-publisher"
	}
	server := c.spawn(t, "kube-apiserver", "--etcd-servers="+etcdURL, "--cert-dir="+c.dir, fmt.Sprint("--secure-port=", c.port),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--feature-gates=WatchList=false",
		"--service-cluster-ip-range=10.0.0.0/24", "--token-auth-file="+tokens, "--authorization-mode=RBAC", "--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=test", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile,
		"--disable-admission-plugins="+disabled+"TaintNodesByCondition")
	servertest.Until(t, "the API server", func() bool {
		if server.Ended() {
			t.Fatal(server.Output)
		}
		_, err := c.Try(t, "kubectl", "", "get", "--raw=/readyz")
		return err == nil
	})
	c.spawn(t, "kube-controller-manager", "--kubeconfig="+c.Admin, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=200",
		"--controllers=deployment,replicaset,statefulset,daemonset,garbagecollector"+controllers, "--root-ca-file="+c.dir+"/apiserver.crt")
	_, source, _, _ := runtime.Caller(0)
	c.Kubectl(t, "", "apply", "--filename="+filepath.Join(filepath.Dir(source), "../../../../deploy/kubernetes"))
}

func (c *Cluster) write(t testing.TB, name, content string) string {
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

// Prometheus starts a real one beside the node, which scrapes a namespace's pods. It returns its address.
func (c *Cluster) Prometheus(t testing.TB, namespace string) string {
	address := fmt.Sprint("127.0.0.1:", must(postgres.FreePort()))
	config := c.write(t, "prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 500ms}
scrape_configs:
  - job_name: pods
    metrics_path: /metrics.txt
    kubernetes_sd_configs: [{role: pod, kubeconfig_file: %q, namespaces: {names: [%s]}}]
    relabel_configs: [{source_labels: [__meta_kubernetes_namespace], target_label: namespace}, {source_labels: [__meta_kubernetes_pod_name], target_label: pod}]`, c.Admin, namespace))
	server := c.spawn(t, "prometheus", "--config.file="+config, "--storage.tsdb.path="+t.TempDir(), "--web.listen-address="+address)
	c.forward(t, address, address)
	servertest.Until(t, "Prometheus", func() bool {
		if server.Ended() {
			t.Fatal(server.Output)
		}
		return strings.Contains(server.Output.String(), "ready to receive web requests")
	})
	return "http://" + address
}

// Reach returns a loopback address that leads to one on the node's network, such as a pod's.
func (c *Cluster) Reach(t testing.TB, address string) string {
	here := fmt.Sprint("127.0.0.1:", must(postgres.FreePort()))
	c.forward(t, here, address)
	return here
}

// Offer returns an address at which pods reach a loopback one here.
func (c *Cluster) Offer(t testing.TB, address string) string {
	there := fmt.Sprint("10.88.0.1:", must(postgres.FreePort()))
	c.backward(t, there, address)
	return there
}
