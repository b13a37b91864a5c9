//go:build !linux

package postgres

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
)

// An account is who Postgres runs as, which here is always the current user.
type account struct{ dir string }

func newAccount(dir string) (*account, error) {
	if os.Geteuid() == 0 {
		return nil, errors.New("postgres cannot run as root; start as another user or set DATABASE_URL")
	}
	return &account{dir: dir}, nil
}

func (a *account) own(string) error        { return nil }
func (a *account) path(name string) string { return filepath.Join(a.dir, name) }
func (a *account) prepare(*exec.Cmd)       {}
func (a *account) close() error            { return nil }
