// Package store keeps Amend's state in Postgres: targets and their queues,
// changes, encrypted values and the event log.
//
// It uses nothing that outlives a transaction on a connection (no named
// statement, session lock or LISTEN), so it works behind a transaction pooler.
package store

//go:generate go tool -modfile=../../tools/go.mod sqlc generate

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/semaphore"

	"github.com/amend/amend/internal/local"
	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/store/keyring"
)

var (
	// ErrNotFound means that there is no such row.
	ErrNotFound = pgx.ErrNoRows
	// ErrUnavailable means that Postgres could not be reached or could not serve.
	// A write that fails so may still have committed.
	ErrUnavailable = errors.New("the database is unavailable")
)

// format is what this release stores. Raise it when the release before would misread
// anything, such as a new state, kind or field of unfinished work; migration 00009 then keeps that one away.
const format = 2

// A Store is safe for concurrent use, and any number may share a database.
type Store struct {
	pool *pgxpool.Pool
	// q runs statements that each stand alone.
	q                   *db.Queries
	ring                *keyring.Ring
	hashKey, signingKey keyring.Key
	intake              intake
	// transactions leaves some connections to single statements, which are quick even when the database is far away.
	transactions *semaphore.Weighted
	heartbeat    heartbeat
}

// Open connects, migrates the schema, and checks that ring opens what is stored.
// Unless it is nil, password is asked for each new connection, and may only travel under TLS.
func Open(ctx context.Context, url string, ring *keyring.Ring, password func(context.Context) (string, error)) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// pgx's message quotes the address, and cannot always find the password in a malformed one.
		return nil, errors.New("it is not an address such as postgres://user:password@host:5432/database")
	}
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 3 * time.Second
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = 16
	}
	if c := config.ConnConfig; password != nil {
		inClear := c.TLSConfig == nil || slices.ContainsFunc(c.Fallbacks, func(f *pgconn.FallbackConfig) bool { return f.TLSConfig == nil })
		if inClear && !local.IsLoopback(c.Host) {
			return nil, errors.New("it is sent a token, so it needs sslmode=verify-full")
		}
		config.BeforeConnect = func(ctx context.Context, c *pgx.ConnConfig) (err error) {
			c.Password, err = password(ctx)
			return err
		}
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	s := &Store{pool: pool, q: db.New(single{pool}), ring: ring, transactions: semaphore.NewWeighted(int64(config.MaxConns - config.MaxConns/4))}
	if _, err = (single{pool}).Exec(ctx, "-- ping"); err == nil {
		err = migrate(ctx, pool)
	}
	if err == nil {
		err = s.checkKeys(ctx)
	}
	if err == nil {
		s.hashKey, err = s.wrappedKey(ctx, "fingerprint")
	}
	if err == nil {
		s.signingKey, err = s.wrappedKey(ctx, "signing")
	}
	if err != nil {
		pool.Close()
		return nil, err
	}
	return s, nil
}

// Close releases the connections.
func (s *Store) Close() { s.pool.Close() }
