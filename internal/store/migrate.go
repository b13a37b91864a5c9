package store

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/migrations"
)

const migrationLock = 0x616d656e64 // "amend"

// migrate brings the schema up to date. Replicas that start together take turns
// by a lock that one open transaction holds while goose works on a connection
// of its own; goose's session lock would not survive a transaction pooler.
func migrate(ctx context.Context, pool *pgxpool.Pool) error {
	var options []stdlib.OptionOpenDB
	if signIn := pool.Config().BeforeConnect; signIn != nil {
		options = append(options, stdlib.OptionBeforeConnect(signIn))
	}
	conn := stdlib.OpenDB(*pool.Config().ConnConfig, options...)
	defer conn.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, conn, migrations.FS)
	if err != nil {
		return err
	}
	for locked := false; ; {
		// Trying, not waiting, leaves a pooler's connections to the one that has the lock.
		err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if err := tx.QueryRow(ctx, "SELECT pg_try_advisory_xact_lock($1)", migrationLock).Scan(&locked); err != nil || !locked {
				return err
			}
			_, err := provider.Up(ctx)
			return err
		})
		if err != nil {
			return fmt.Errorf("migrating the schema: %w", err)
		}
		if locked {
			return nil
		}
		if !repeat.Sleep(ctx, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
}
