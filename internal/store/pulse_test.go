package store

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/amend/amend/internal/store/db"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

// A planner notes the estimated cost of each statement that returns one row.
type planner struct {
	*pgx.Conn
	t    *testing.T
	cost float64
}

func (p *planner) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	var plans []struct {
		Plan struct {
			Cost float64 `json:"Total Cost"`
		}
	}
	if err := p.Conn.QueryRow(ctx, "EXPLAIN (FORMAT JSON) "+sql, args...).Scan(&plans); err != nil {
		p.t.Fatal(err)
	}
	p.cost = plans[0].Plan.Cost
	return p.Conn.QueryRow(ctx, sql, args...)
}

func TestThePulseIsTooCheapForPostgresToCompile(t *testing.T) {
	_, url := open(t)
	p := &planner{Conn: pgtest.Connect(t, url), t: t}
	must(db.New(p).Pulse(t.Context(), format, nil))
	const jitAboveCost = 100_000
	if p.cost == 0 || p.cost > jitAboveCost/10 {
		t.Errorf("on a new database its estimated cost is %.0f", p.cost)
	}
}
