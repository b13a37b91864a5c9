// Package pgtest gives tests real databases, on one Postgres for each test binary.
package pgtest

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/amend/amend/internal/store/postgres"
)

var (
	shared    func() (*postgres.Server, error)
	databases atomic.Int64
)

// Main runs a package's tests, from TestMain, and stops Postgres after them.
func Main(m *testing.M) {
	_ = flag.Set("test.parallel", fmt.Sprint(max(runtime.GOMAXPROCS(0), 8))) // these tests mostly wait. The command line is read later, and wins
	stop := func() {}
	shared = sync.OnceValues(func() (*postgres.Server, error) {
		dir, err := os.MkdirTemp("", "amend-pgtest-")
		if err != nil {
			return nil, err
		}
		server, err := postgres.Start(context.Background(), postgres.Options{Dir: dir})
		stop = func() {
			if server != nil {
				server.Crash() // the data is not wanted
			}
			_ = os.RemoveAll(dir)
		}
		return server, err
	})
	m.Run()
	stop()
}

// Database returns the address of a new, empty database.
func Database(t testing.TB) string {
	t.Helper()
	server, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	name := fmt.Sprintf("test_%d", databases.Add(1))
	conn, err := pgx.Connect(t.Context(), server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	if _, err := conn.Exec(t.Context(), "CREATE DATABASE "+name); err != nil {
		t.Fatal(err)
	}
	return strings.Replace(server.URL, "/postgres?", "/"+name+"?", 1)
}

// Connect opens a connection that closes with the test.
func Connect(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Dump returns every row of every table as text, with binary columns as their bytes.
func Dump(t testing.TB, url string) string {
	t.Helper()
	conn := Connect(t, url)
	if _, err := conn.Exec(t.Context(), "SET bytea_output = escape"); err != nil {
		t.Fatal(err)
	}
	column := func(sql string) []string {
		rows, _ := conn.Query(t.Context(), sql)
		texts, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err != nil {
			t.Fatal(err)
		}
		return texts
	}
	var dump []string
	for _, table := range column("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'") {
		dump = append(dump, column("SELECT t::text FROM "+pgx.Identifier{table}.Sanitize()+" t")...)
	}
	return strings.Join(dump, "\n")
}
