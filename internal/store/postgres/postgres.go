// Package postgres runs a private Postgres server as a child process.
package postgres

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5/pgconn"
)

// Options say where a server lives.
type Options struct {
	// Dir holds the data, the password and the log. It is made if need be.
	Dir string
	// DownloadDir receives Postgres if none is installed. If it is empty nothing is downloaded.
	DownloadDir string
	// Port is chosen freely when it is 0.
	Port int
}

// A Server listens on loopback, with a password, until it is stopped. On Linux
// it also stops when its parent is killed.
type Server struct {
	// URL is the superuser's address, password included.
	URL  string
	Port int

	dir     string
	bin     installation
	account *account
	lock    *flock.Flock
	process *os.Process
	exited  chan struct{}
}

// Start creates the cluster if there is none, and returns when it takes connections.
func Start(ctx context.Context, opts Options) (_ *Server, err error) {
	s := &Server{Port: opts.Port}
	if s.dir, err = filepath.Abs(opts.Dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	s.lock = flock.New(filepath.Join(s.dir, "lock"))
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, fmt.Errorf("another server is using %s", s.dir)
	}
	defer func() {
		if err != nil {
			s.Stop()
		}
	}()
	version, err := os.ReadFile(filepath.Join(s.dir, "data", "PG_VERSION"))
	fresh := errors.Is(err, fs.ErrNotExist)
	if s.bin, err = locate(ctx, strings.TrimSpace(string(version)), opts.DownloadDir); err != nil {
		return nil, err
	}
	if s.account, err = newAccount(s.dir); err != nil {
		return nil, err
	}
	if fresh {
		if err := s.create(ctx); err != nil {
			return nil, err
		}
	}
	// One whose parent was killed may still be running or stopping. If none is, this fails and no harm is done.
	_ = s.control(ctx, "stop", "--mode=fast")
	return s, s.run(ctx)
}

// create builds the cluster beside its place, so that one cut short is never taken for whole.
func (s *Server) create(ctx context.Context) error {
	password := filepath.Join(s.dir, "password")
	err := errors.Join(os.RemoveAll(filepath.Join(s.dir, "new")), os.WriteFile(password, []byte(rand.Text()), 0o600), s.account.own(password))
	if err != nil {
		return err
	}
	out, err := s.command(ctx, "initdb", "--pgdata", s.account.path("new"), "--pwfile", s.account.path("password"),
		"--username=amend", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w: %s", err, lastLines(out))
	}
	return os.Rename(filepath.Join(s.dir, "new"), filepath.Join(s.dir, "data"))
}

func (s *Server) run(ctx context.Context) error {
	password, err := os.ReadFile(filepath.Join(s.dir, "password"))
	if err != nil {
		return err
	}
	if s.Port == 0 {
		if s.Port, err = FreePort(); err != nil {
			return err
		}
	}
	port := strconv.Itoa(s.Port)
	s.URL = (&url.URL{Scheme: "postgres", User: url.UserPassword("amend", string(password)),
		Host: "127.0.0.1:" + port, Path: "/postgres", RawQuery: "sslmode=disable"}).String()
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.command(context.WithoutCancel(ctx), "postgres", "-D", s.account.path("data"), "-p", port,
		"-c", "listen_addresses=127.0.0.1", "-c", "max_connections=300", "-c", "unix_socket_directories=")
	cmd.Stdout, cmd.Stderr = log, log
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The parent-death signal follows the thread that started the child.
		runtime.LockOSThread()
		defer close(exited)
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // the log says why
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	s.process, s.exited = cmd.Process, exited
	for {
		if conn, err := pgconn.Connect(ctx, s.URL); err == nil {
			return conn.Close(ctx)
		} else if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(pgErr.Code, "28") {
			return fmt.Errorf("the password in %s is not the database's: %w", s.dir, pgErr)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.exited:
			out, _ := os.ReadFile(log.Name())
			return fmt.Errorf("postgres stopped at once: %s", lastLines(out))
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Exited is closed when the server's process has ended, for whatever reason.
func (s *Server) Exited() <-chan struct{} { return s.exited }

// Stop shuts the server down cleanly, and returns when its processes are gone.
func (s *Server) Stop() { s.stop("fast") }

// Crash stops the server without a checkpoint, so that the next start has to recover.
func (s *Server) Crash() { s.stop("immediate") }

func (s *Server) stop(mode string) {
	if s.process != nil {
		if s.control(context.Background(), "stop", "--mode="+mode, "--no-wait") != nil {
			_ = s.process.Kill() // it has usually gone already
		}
		<-s.exited
		s.process = nil
	}
	// The process is ending or done with these; there is nothing to do about a failure.
	if s.account != nil {
		_ = s.account.close()
	}
	if s.bin.release != nil {
		_ = s.bin.release()
	}
	_ = s.lock.Unlock()
	s.account, s.bin = nil, installation{}
}

func (s *Server) control(ctx context.Context, args ...string) error {
	return s.command(ctx, "pg_ctl", append(args, "--pgdata", s.account.path("data"))...).Run()
}

func (s *Server) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(s.bin.dir, program), args...)
	s.account.prepare(cmd)
	return cmd
}

// FreePort returns a loopback port that was free a moment ago. It is below those that the system hands out, so no connection takes it meanwhile.
func FreePort() (port int, err error) {
	for range 100 {
		var listener *net.TCPListener
		port = 12000 + mathrand.IntN(18000)
		if listener, err = net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}); err == nil {
			return port, listener.Close()
		}
	}
	return 0, err
}

func lastLines(out []byte) []byte {
	lines := bytes.Split(bytes.TrimSpace(out), []byte("\n"))
	return bytes.Join(lines[max(len(lines)-3, 0):], []byte("; "))
}
