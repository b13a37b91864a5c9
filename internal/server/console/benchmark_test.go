package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

// BenchmarkPages times whole pages, over HTTP, among 10,000 targets of 30 variables.
func BenchmarkPages(b *testing.B) {
	const targets = 10_000
	r := New(b, Options{Azure: armsim.Options{Unthrottled: true}})
	for i := range targets {
		environment, env := []string{"staging", "prod"}[i%2], []string{fmt.Sprint("HOST=host-", i, "-a")}
		for n := range 29 {
			env = append(env, fmt.Sprintf("NAME_%d=%d", n, n))
		}
		appIn(r, environment, fmt.Sprintf("app%04d-%s", i/2, environment), env...)
	}
	r.Start()
	conn := pgtest.Connect(b, r.Settings.DatabaseURL)
	for seen := 0; seen < targets; time.Sleep(time.Second) {
		_ = conn.QueryRow(b.Context(), "SELECT count(*) FROM target_states").Scan(&seen)
	}
	admin := session(r, Token)
	for _, page := range [][2]string{{"targets", "/"}, {"target search", "/?q=app4999"}, {"one target", "/targets/app4999-prod"},
		{"variable by name", "/variables?name=HOST"}, {"variable by value", "/variables?value=host-9999-a"}, {"environments", "/environments"}} {
		b.Run(page[0], func(b *testing.B) {
			for b.Loop() {
				if status, text := admin.get(page[1]); status != http.StatusOK || !strings.Contains(text, "-prod<") {
					b.Fatal(text)
				}
			}
		})
	}
}
