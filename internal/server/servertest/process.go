package servertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/amend/amend/internal/platform/azure/armsim"
)

// Build compiles one of the programs under cmd, and returns its path.
func Build(t testing.TB, program string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), program)
	cmd := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-w", "-o", path, "github.com/amend/amend/cmd/"+program)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // as in a release
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return path
}

// Environment returns a server's whole environment, in which Azure and its
// sign-in are both at azureURL. Naming the one credential keeps azidentity from
// trying its default chain, which would call the cloud's metadata address.
func Environment(t testing.TB, azureURL string, more ...string) []string {
	return append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "AMEND_LISTEN=127.0.0.1:0", "AMEND_ARM_ENDPOINT=" + azureURL,
		"AZURE_TOKEN_CREDENTIALS=ManagedIdentityCredential", "IDENTITY_ENDPOINT=" + azureURL + armsim.IdentityPath, "IDENTITY_HEADER=" + Principal,
	}, more...)
}

// A Process is a running server binary.
type Process struct {
	// Output is its standard output and error.
	Output *Buffer
	cmd    *exec.Cmd
	ended  chan struct{}
}

// Spawn starts a server, which is killed when the test ends.
func Spawn(t testing.TB, path string, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{Output: new(Buffer), cmd: exec.CommandContext(t.Context(), path, args...), ended: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = env, p.Output, p.Output
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.ended)
		_ = p.cmd.Wait() // Wait returns the exit code
	}()
	t.Cleanup(func() { p.End(syscall.SIGKILL) })
	return p
}

var serving = regexp.MustCompile(`(?:"msg":"serving","url":"|The API is at )(http://[^"/]+)["/]`)

// URL waits until the server serves, and returns its address.
func (p *Process) URL(t testing.TB) string {
	t.Helper()
	Until(t, "the server to start", func() bool { return p.Ended() || serving.MatchString(p.Output.String()) })
	match := serving.FindStringSubmatch(p.Output.String())
	if match == nil {
		t.Fatal("the server did not start:\n" + p.Output.String())
	}
	return match[1]
}

// ID returns the process id.
func (p *Process) ID() int { return p.cmd.Process.Pid }

// Signal sends a signal, if the process still runs.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Ended reports whether the process has exited.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	<-p.ended
	return p.cmd.ProcessState.ExitCode()
}

// End sends a signal and waits.
func (p *Process) End(signal syscall.Signal) int {
	p.Signal(signal)
	return p.Wait()
}

// Slow skips a test unless AMEND_SLOW_TESTS is set.
func Slow(t testing.TB) {
	t.Helper()
	if os.Getenv("AMEND_SLOW_TESTS") == "" {
		t.Skip("it is slow; set AMEND_SLOW_TESTS=1 to run it")
	}
}

// PeakMegabytes returns the most resident memory that the process has had. It needs Linux.
func (p *Process) PeakMegabytes(t testing.TB) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.ID()))
	if err != nil {
		t.Fatal(err)
	}
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	kilobytes, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	return kilobytes * 1024 / 1e6
}
