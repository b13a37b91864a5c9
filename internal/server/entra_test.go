package server_test

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/amend/amend/internal/server"
	. "github.com/amend/amend/internal/server/servertest"
	"github.com/amend/amend/internal/store/postgres/pgtest"
)

// rotating gives the database's scope a token that can be changed.
type rotating struct{ generation atomic.Int32 }

func (c *rotating) GetToken(_ context.Context, opts policy.TokenRequestOptions) (azcore.AccessToken, error) {
	token := azcore.AccessToken{Token: Principal, ExpiresOn: time.Now().Add(time.Hour)}
	if opts.Scopes[0] == "https://ossrdbms-aad.database.windows.net/.default" {
		token.Token = fmt.Sprint("token-", c.generation.Load())
	}
	return token, nil
}

func TestEachNewConnectionSignsInWithTheCurrentToken(t *testing.T) {
	t.Parallel()
	r, credential := New(t, Options{}), new(rotating)
	admin := pgtest.Connect(t, r.Settings.DatabaseURL)
	address, _ := url.Parse(r.Settings.DatabaseURL)
	role := "identity_" + address.Path[1:]
	execute := func(sql string) {
		if _, err := admin.Exec(t.Context(), strings.ReplaceAll(sql, "$role", role)); err != nil {
			t.Fatal(err)
		}
	}
	execute("CREATE ROLE $role LOGIN PASSWORD 'token-0'; GRANT ALL ON SCHEMA public TO $role")
	address.User = url.User(role)
	r.Settings.DatabaseURL, r.Settings.DatabaseAuth, r.Credential = address.String(), "entra", credential
	r.Start()
	app := r.App("shop")
	r.Apply(app, "A=1")

	credential.generation.Add(1)
	execute("ALTER ROLE $role PASSWORD 'token-1'")
	execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '$role'")
	Until(t, "a change on new connections", func() bool { return r.Post("/v1/changes", Body(app, "A=2")).Status == 202 })
	Until(t, "it to be applied", func() bool { return r.Env(app) == "A=2" })

	inClear := r.Settings
	inClear.DatabaseURL = "postgres://amend@db.invalid/amend"
	if err := (server.Server{Settings: inClear, Credential: credential, Log: io.Discard}).Run(t.Context()); err == nil || !strings.Contains(err.Error(), "sslmode") {
		t.Errorf("without TLS it gave %v", err)
	}
}
