package kubetest

import (
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/amend/amend/internal/server/servertest"
)

//go:embed node.sh
var nodeScript string

// nodeRoot is the user that the node's root is outside its namespaces, where it has no rights.
const nodeRoot = 200000

// StartWithNode returns a cluster with a real kubelet, which has the busybox images and any others. The node
// lives in namespaces of its own, so it changes nothing on this machine, and its network reaches nothing else.
func StartWithNode(t *testing.T, images ...Image) *Cluster {
	t.Helper()
	return startWithNode(t, false, images)
}

// StartWithAccounts is StartWithNode for pods that call the API server, as their service accounts.
func StartWithAccounts(t *testing.T, images ...Image) *Cluster {
	t.Helper()
	c := startWithNode(t, true, images)
	c.backward(t, "10.0.0.1:443", fmt.Sprint("127.0.0.1:", c.port))
	return c
}

func startWithNode(t *testing.T, accounts bool, images []Image) *Cluster {
	t.Helper()
	for _, program := range []string{"kubelet", "kube-scheduler", "containerd", "runc", "nsenter"} {
		Require(t, program)
	}
	c := newCluster(t)
	c.accounts = accounts
	dir := must(os.MkdirTemp("", "amend-node-"))
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	err := os.WriteFile(dir+"/kubeconfig", []byte(c.kubeconfig(adminToken, `"insecure-skip-tls-verify":true`)), 0o644)
	for i, image := range append(busyboxImages(t), images...) {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".tar")), image.archive(), 0o644))
	}
	if err != nil {
		t.Fatal(err)
	}
	ids, output := []syscall.SysProcIDMap{{HostID: nodeRoot, Size: 65536}}, new(servertest.Buffer)
	node := exec.CommandContext(t.Context(), "/bin/sh", "-c", nodeScript)
	node.Dir, node.Env, node.Stdout, node.Stderr = dir, []string{"PATH=" + os.Getenv("PATH")}, output, output
	node.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID,
		UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true, Credential: &syscall.Credential{}}
	must(node.StdinPipe())
	if err = os.Chown(dir, nodeRoot, nodeRoot); err == nil {
		err = node.Start()
	}
	if err != nil {
		t.Skip("the node's namespaces cannot be made, which takes root: ", err)
	}
	t.Cleanup(func() {
		if _ = node.Wait(); t.Failed() { // the test's context has killed it
			log := output.String()
			t.Log("the end of the node's log:\n" + log[max(len(log)-3000, 0):])
		}
	})
	servertest.Until(t, "the node's runtime", func() bool { return strings.Contains(output.String(), "the node has started") })

	network := fmt.Sprintf("/proc/%d/ns/net", node.Process.Pid)
	c.inNetwork = []string{"nsenter", "--net=" + network}
	c.forward = func(t testing.TB, listen, dial string) { relay(t, "", listen, network, dial) }
	c.backward = func(t testing.TB, listen, dial string) { relay(t, network, listen, "", dial) }
	c.forward(t, fmt.Sprint("127.0.0.1:", c.port), fmt.Sprint("127.0.0.1:", c.port))
	c.start(t)
	c.spawn(t, "kube-scheduler", "--kubeconfig="+c.Admin, "--secure-port=0", "--leader-elect=false")
	servertest.Until(t, "the node", func() bool {
		_, err := c.Try(t, "kubectl", "", "wait", "node/node", "--for=condition=Ready")
		return err == nil
	})
	return c
}

// within opens a socket in a network namespace, or in this one if that is "".
func within[Socket any](network string, open func() (Socket, error)) (socket Socket, err error) {
	if network == "" {
		return open()
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // it is never unlocked, so the thread ends with this
		var file *os.File
		if file, err = os.Open(network); err != nil {
			return
		}
		defer file.Close()
		if err = unix.Setns(int(file.Fd()), unix.CLONE_NEWNET); err == nil {
			socket, err = open()
		}
	}()
	<-done
	return socket, err
}

// relay joins an address in one network namespace to an address in another.
func relay(t testing.TB, from, listen, to, dial string) {
	listener := must(within(from, func() (net.Listener, error) { return new(net.ListenConfig).Listen(t.Context(), "tcp", listen) }))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			outer, err := listener.Accept()
			if err != nil {
				return
			}
			inner, err := within(to, func() (net.Conn, error) { return new(net.Dialer).DialContext(t.Context(), "tcp", dial) })
			if err != nil {
				_ = outer.Close()
				continue
			}
			for _, ends := range [][2]net.Conn{{inner, outer}, {outer, inner}} {
				go func() {
					_, _ = io.Copy(ends[0], ends[1])
					_ = ends[0].Close()
				}()
			}
		}
	}()
}
