package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/amend/amend/internal/access"
)

// CheckConfig reports every fault in an access file. It does not need the secrets that the file names.
func (s Server) CheckConfig(path string) error {
	if path == "" {
		return errors.New("name the access file, or set AMEND_CONFIG")
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	rules, err := access.Parse(data, known, false)
	if err != nil {
		return fmt.Errorf("%s:\n%w", path, err)
	}
	for _, w := range rules.Warnings {
		fmt.Fprintf(s.Out, "warning: %s\n", w.Detail)
	}
	fmt.Fprintf(s.Out, "%s is valid, with %d grants and %d policies.\n", path, len(rules.Grants), len(rules.Policies))
	return nil
}

// NewToken prints a token, which is kept nowhere, and its entry for the access file.
func (s Server) NewToken(name string) {
	token := "amend_" + strings.ToLower(rand.Text())
	fmt.Fprintf(s.Out, "Give this token to %s. It is not shown again:\n\n  %s\n\nAdd this under tokens in the access file, with a grant:\n\n  - {name: %[1]q, sha256: %[3]q}\n",
		name, token, access.Hash(token))
}

// Serve is Run, but a sandbox keeps its log in a file, so that its welcome can be read.
func (s Server) Serve(ctx context.Context) error {
	if !s.Settings.Sandbox {
		return s.Run(ctx)
	}
	dir, err := dataDir(s.Settings)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return fmt.Errorf("AMEND_DATA_DIR: %w", err)
	}
	file, err := os.OpenFile(filepath.Join(dir, "sandbox.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("AMEND_DATA_DIR: %w", err)
	}
	defer file.Close()
	fmt.Fprintf(s.Out, "Starting the sandbox. Its log is %s.\n", file.Name())
	s.Log = file
	return s.Run(ctx)
}
