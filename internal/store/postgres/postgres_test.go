package postgres

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestDataSurvivesARestartAndNothingIsLeftRunning(t *testing.T) {
	opts := Options{Dir: filepath.Join(t.TempDir(), "with space")}
	for _, sql := range []string{"CREATE TABLE kept AS SELECT 7 AS n", "DROP TABLE kept"} {
		server, err := Start(t.Context(), opts)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(server.Stop)
		if _, err := Start(t.Context(), opts); err == nil || !strings.Contains(err.Error(), "another server") {
			t.Errorf("a second start on the same data gave %v", err)
		}
		conn, err := pgx.Connect(t.Context(), server.URL)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := conn.Exec(t.Context(), sql); err != nil {
			t.Error(err)
		}
		server.Stop()
		if conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", "127.0.0.1:"+strconv.Itoa(server.Port)); err == nil {
			conn.Close()
			t.Error("it still listens")
		}
	}
}

func TestDataOfAVersionThatIsNotInstalledSaysWhatToInstall(t *testing.T) {
	dir := t.TempDir()
	if err := os.MkdirAll(filepath.Join(dir, "data"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, "data", "PG_VERSION"), []byte("99\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := Start(t.Context(), Options{Dir: dir})
	if err == nil || !strings.Contains(err.Error(), "install PostgreSQL 99") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v", err)
	}
}

func TestADownloadIsOpenedToTheAccountThatRunsIt(t *testing.T) {
	dir := t.TempDir()
	program, text := filepath.Join(dir, "initdb"), filepath.Join(dir, "sample")
	if err := errors.Join(os.Chmod(dir, 0o700), os.WriteFile(program, nil, 0o700), os.WriteFile(text, nil, 0o600), openToAll(dir)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]os.FileMode{dir: 0o755, program: 0o755, text: 0o644} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s is %v, %v; want %v", path, info, err, want)
		}
	}
}
