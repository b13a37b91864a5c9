package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// The files in the data directory that stand in for settings.
const (
	TokenFile = "admin-token"
	KeyFile   = "encryption-key"
)

// DefaultDataDir returns the data directory when AMEND_DATA_DIR is unset.
func DefaultDataDir() (string, error) {
	if dir := os.Getenv("XDG_DATA_HOME"); dir != "" {
		return filepath.Join(dir, "amend"), nil
	}
	if runtime.GOOS == "linux" {
		home, err := os.UserHomeDir()
		return filepath.Join(home, ".local", "share", "amend"), err
	}
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "amend"), err
}

// Kept returns the text of a private file, which it first makes with generate if need be.
func Kept(path string, generate func() string) (string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		text = []byte(generate() + "\n")
		err = writeDurably(path, text)
	}
	kept := strings.TrimSpace(string(text))
	if err == nil && kept == "" {
		err = fmt.Errorf("%s is empty", path)
	}
	return kept, err
}

// writeDurably syncs the file, since data encrypted under a key that a crash then loses is lost too.
func writeDurably(path string, text []byte) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
