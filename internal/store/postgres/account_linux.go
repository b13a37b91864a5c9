package postgres

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// An account is who Postgres runs as. It refuses to run as root, so root lends
// its directory to another user.
type account struct {
	dir        string
	credential *syscall.Credential
	// handle lets that user reach the directory even where it may not cross the
	// parents, as under /root, without any of them being opened up.
	handle *os.File
}

func newAccount(dir string) (*account, error) {
	a := &account{dir: dir}
	if os.Geteuid() != 0 {
		return a, nil
	}
	u, err := user.Lookup("postgres")
	if err != nil {
		if u, err = user.Lookup("nobody"); err != nil {
			return nil, fmt.Errorf(`postgres cannot run as root, and there is no user "postgres" or "nobody": %w`, err)
		}
	}
	// On Linux these are always numbers.
	uid, _ := strconv.ParseUint(u.Uid, 10, 32)
	gid, _ := strconv.ParseUint(u.Gid, 10, 32)
	a.credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	if err := a.own(dir); err != nil {
		return nil, err
	}
	a.handle, err = os.Open(dir)
	return a, err
}

// own gives the account a file that this process made.
func (a *account) own(path string) error {
	if a.credential == nil {
		return nil
	}
	return os.Lchown(path, int(a.credential.Uid), int(a.credential.Gid))
}

// path returns how a child process names a file in the directory.
func (a *account) path(name string) string {
	if a.handle == nil {
		return filepath.Join(a.dir, name)
	}
	return "/proc/self/fd/3/" + name
}

func (a *account) prepare(cmd *exec.Cmd) {
	// Its own process group keeps Ctrl-C from reaching it before the workers have stopped.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: a.credential, Setpgid: true, Pdeathsig: syscall.SIGINT}
	if a.handle != nil {
		cmd.ExtraFiles, cmd.Dir = []*os.File{a.handle}, "/"
	}
}

func (a *account) close() error {
	if a.handle == nil {
		return nil
	}
	return a.handle.Close()
}
