package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/amend/amend/internal/memory"
	"github.com/amend/amend/internal/store/db"
)

// callTimeout bounds each use of the database, so that one that hangs is
// reported like one that is down.
const callTimeout = 8 * time.Second

// transact runs statements as one transaction.
func (s *Store) transact(ctx context.Context, do func(context.Context, *db.Queries) error) error {
	// The server ends the transaction of a frozen process, whose row locks
	// would otherwise keep every other replica off its targets.
	options := pgx.TxOptions{BeginQuery: fmt.Sprint("BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '4s'; SET LOCAL amend.format = ", format)}
	ctx, cancel := context.WithTimeout(memory.Exempt(ctx), callTimeout) // there are few at once, and others wait for their locks
	defer cancel()
	if err := s.transactions.Acquire(ctx, 1); err != nil {
		return classify(err, true)
	}
	defer s.transactions.Release(1)
	ctx, conn, done, err := acquire(ctx, s.pool)
	if err != nil {
		return err
	}
	return done(pgx.BeginTxFunc(ctx, conn, options, func(tx pgx.Tx) error { return do(ctx, db.New(tx)) }))
}

// sendTogether is transact in one round trip, for statements that return nothing.
func (s *Store) sendTogether(ctx context.Context, do func(*db.Queries) error) error {
	var statements queue
	if err := do(db.New(&statements)); err != nil {
		return err
	}
	ctx, conn, done, err := acquire(ctx, s.pool)
	if err != nil {
		return err
	}
	return done(conn.SendBatch(ctx, &statements.batch).Close())
}

// A queue gathers statements. It can only Exec.
type queue struct {
	db.DBTX
	batch pgx.Batch
}

func (q *queue) Exec(_ context.Context, sql string, args ...any) (tag pgconn.CommandTag, _ error) {
	q.batch.Queue(sql, args...)
	return tag, nil
}

// acquire takes a connection for at most callTimeout. Calling done gives it back, and classifies the outcome.
func acquire(ctx context.Context, pool *pgxpool.Pool) (_ context.Context, _ *pgxpool.Conn, done func(error) error, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	conn, err := pool.Acquire(ctx)
	if err != nil {
		cancel()
		return nil, nil, nil, classify(err, true)
	}
	return ctx, conn, func(err error) error {
		defer cancel()
		defer conn.Release()
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && pgErr.Code == codeReadOnly {
			_ = conn.Conn().Close(ctx) // a new one may reach a new primary, or find the setting gone
		}
		return classify(err, conn.Conn().IsClosed())
	}, nil
}

const codeReadOnly = "25006"

// required has the error for each code that the SQL function require is called with.
var required = map[string]error{"AM001": ErrLeaseLost, "AM002": ErrChanged}

func classify(err error, disconnected bool) error {
	if err == nil {
		return nil
	}
	// The classes are: connection, transaction state (a read-only standby),
	// rollback, resources, operator intervention and system error.
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if ok && required[pgErr.Code] != nil {
		return required[pgErr.Code]
	} else if disconnected || errors.Is(err, context.DeadlineExceeded) || ok && slices.Contains([]string{"08", "25", "40", "53", "57", "58"}, pgErr.Code[:2]) {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

// single runs each statement on a connection of its own.
type single struct{ pool *pgxpool.Pool }

func (s single) Exec(ctx context.Context, sql string, args ...any) (tag pgconn.CommandTag, _ error) {
	ctx, conn, done, err := acquire(ctx, s.pool)
	if err != nil {
		return tag, err
	}
	tag, err = conn.Exec(ctx, sql, args...)
	return tag, done(err)
}

func (s single) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	ctx, conn, done, err := acquire(ctx, s.pool)
	if err != nil {
		return nil, err
	}
	found, _ := conn.Query(ctx, sql, args...) // its rows have any error
	return rows{found, sync.OnceValue(func() error { found.Close(); return done(found.Err()) })}, nil
}

func (s single) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return scanner(func(into ...any) error {
		ctx, conn, done, err := acquire(ctx, s.pool)
		if err != nil {
			return err
		}
		return done(conn.QueryRow(ctx, sql, args...).Scan(into...))
	})
}

type scanner func(into ...any) error

func (f scanner) Scan(into ...any) error { return f(into...) }

// rows give their connection back when they are closed, or asked how they ended.
type rows struct {
	pgx.Rows
	end func() error
}

func (r rows) Close()     { _ = r.end() }
func (r rows) Err() error { return r.end() }
