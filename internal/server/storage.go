package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/amend/amend/internal/local"
	"github.com/amend/amend/internal/server/logging"
	"github.com/amend/amend/internal/server/settings"
	"github.com/amend/amend/internal/store"
	"github.com/amend/amend/internal/store/keyring"
	"github.com/amend/amend/internal/store/postgres"
)

// databaseWait is how long the start waits for a database that is starting too.
const databaseWait = 5 * time.Second

// storage is the store with what it took to open it.
type storage struct {
	store      *store.Store
	adminToken string
	// tokenFile is set when the token is kept there.
	tokenFile string
	own       *postgres.Server
	// lost is closed if the server's own Postgres ends.
	lost <-chan struct{}
}

func openStorage(ctx context.Context, set settings.Settings, azure *azure, log *slog.Logger) (_ *storage, err error) {
	s := &storage{}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if set.DatabaseURL == "" {
		if err := s.startOwn(ctx, &set, log); err != nil {
			return nil, fmt.Errorf("AMEND_DATA_DIR: %w", err)
		}
	}
	if s.adminToken = strings.TrimSpace(set.AdminToken); strings.ContainsFunc(s.adminToken, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("AMEND_ADMIN_TOKEN: it must be printable ASCII without spaces, since it travels in a header")
	}
	key, err := keyring.ParseKey(set.EncryptionKey)
	if err != nil {
		return nil, fmt.Errorf("AMEND_ENCRYPTION_KEY: %w", err)
	}
	extra := make([]keyring.Key, len(set.ExtraEncryptionKeys))
	for i, text := range set.ExtraEncryptionKeys {
		if extra[i], err = keyring.ParseKey(text); err != nil {
			return nil, fmt.Errorf("AMEND_EXTRA_ENCRYPTION_KEYS, key %d: %w", i+1, err)
		}
	}
	var password func(context.Context) (string, error)
	if set.DatabaseAuth == "entra" {
		password = azure.databaseToken
	}
	s.store, err = openPatiently(ctx, set.DatabaseURL, keyring.New(key, extra...), password)
	if _, wrongKey := errors.AsType[*store.WrongKeyError](err); wrongKey {
		return nil, fmt.Errorf("AMEND_ENCRYPTION_KEY is the wrong key (its id is %s): %w; set that key, or add it to AMEND_EXTRA_ENCRYPTION_KEYS", key.ID(), err)
	} else if err != nil {
		return nil, fmt.Errorf("DATABASE_URL: %w", err)
	}
	return s, nil
}

func dataDir(set settings.Settings) (string, error) {
	if set.DataDir != "" {
		return set.DataDir, nil
	}
	return local.DefaultDataDir()
}

// startOwn starts the server's own Postgres, and fills in the settings that are kept beside it.
func (s *storage) startOwn(ctx context.Context, set *settings.Settings, log *slog.Logger) (err error) {
	dir, err := dataDir(*set)
	if err != nil {
		return err
	}
	downloads := filepath.Join(dir, "downloads")
	if set.Sandbox {
		dir = filepath.Join(dir, "sandbox")
	}
	log.Info("starting Postgres", "dir", dir)
	if s.own, err = postgres.Start(ctx, postgres.Options{Dir: filepath.Join(dir, "postgres"), DownloadDir: downloads}); err != nil {
		return err
	}
	set.DatabaseURL, s.lost = s.own.URL, s.own.Exited()
	if set.AdminToken == "" {
		s.tokenFile = filepath.Join(dir, local.TokenFile)
		if set.AdminToken, err = local.Kept(s.tokenFile, rand.Text); err != nil {
			return err
		}
	}
	if set.EncryptionKey == "" {
		set.EncryptionKey, err = local.Kept(filepath.Join(dir, local.KeyFile), func() string { return keyring.NewKey().Base64() })
	}
	return err
}

func openPatiently(ctx context.Context, url string, ring *keyring.Ring, password func(context.Context) (string, error)) (*store.Store, error) {
	for deadline := time.Now().Add(databaseWait); ; time.Sleep(250 * time.Millisecond) {
		s, err := store.Open(ctx, url, ring, password)
		pgErr, answered := errors.AsType[*pgconn.PgError](err)
		starting := !answered || strings.HasPrefix(pgErr.Code, "57")
		if !errors.Is(err, store.ErrUnavailable) || !starting || ctx.Err() != nil || time.Now().After(deadline) {
			return s, err
		}
	}
}

func (s *storage) close() {
	if s.store != nil {
		s.store.Close()
	}
	if s.own != nil {
		s.own.Stop()
	}
}

// RotateKeys re-encrypts all that is stored under AMEND_ENCRYPTION_KEY.
func (s Server) RotateKeys(ctx context.Context) error {
	if err := s.Settings.Check(); err != nil {
		return err
	}
	if s.Settings.Sandbox {
		return errors.New("--sandbox keeps a key of its own, which is not rotated")
	}
	azure, err := s.azure(prometheus.NewRegistry())
	if err != nil {
		return err
	}
	storage, err := openStorage(ctx, s.Settings, azure, logging.New(s.Log, s.Settings.LogLevel))
	if err != nil {
		return err
	}
	defer storage.close()
	moved, err := storage.store.Reencrypt(ctx)
	if err != nil {
		return fmt.Errorf("the rotation stopped, and can be run again: %w", err)
	}
	fmt.Fprintf(s.Out, "Re-encrypted %d values. Once every replica uses this AMEND_ENCRYPTION_KEY and this count is 0, no other key is needed.\n", moved)
	return nil
}
