package postgres

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"

	embedded "github.com/fergusstrange/embedded-postgres/v2"
)

const (
	oldestMajor   = 14
	downloadMajor = "17"
)

// usualPlaces are where packages put the server's programs when they are not on PATH.
var usualPlaces = []string{
	"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin", "/usr/libexec/postgresql*", "/usr/local/pgsql/bin",
	"/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/*/bin", `C:\Program Files\PostgreSQL\*\bin`,
}

var majorVersion = regexp.MustCompile(`\(PostgreSQL\) (\d+)`)

type installation struct {
	dir     string
	release func() error
}

// locate finds programs of the given major version, or the newest if it is
// empty: data opens only with the version that made it.
func locate(ctx context.Context, major, downloadDir string) (installation, error) {
	var best installation
	bestMajor := oldestMajor - 1
	for _, dir := range candidates(ctx) {
		out, _ := exec.CommandContext(ctx, filepath.Join(dir, "initdb"), "--version").Output()
		match := majorVersion.FindSubmatch(out)
		if match == nil || major != "" && string(match[1]) != major {
			continue
		}
		// Client-only packages can have initdb without the server.
		if _, err := exec.LookPath(filepath.Join(dir, "postgres")); err != nil {
			continue
		}
		if found, _ := strconv.Atoi(string(match[1])); found > bestMajor {
			best, bestMajor = installation{dir: dir}, found
		}
	}
	if best.dir != "" {
		return best, nil
	}
	advice := fmt.Sprintf("install PostgreSQL %s (apt install postgresql, brew install postgresql) or set DATABASE_URL",
		cmp.Or(major, strconv.Itoa(oldestMajor)+" or later"))
	if downloadDir == "" || cmp.Or(major, downloadMajor) != downloadMajor {
		return best, fmt.Errorf("no Postgres was found; %s", advice)
	}
	asRoot := runtime.GOOS == "linux" && os.Geteuid() == 0
	if asRoot { // Postgres then runs as another user, who may not enter root's own folders
		downloadDir = "/var/cache/amend"
	}
	got, err := embedded.DownloadProvider{CacheDir: downloadDir}.Acquire(ctx,
		embedded.BinaryRequest{Version: embedded.V17, GOOS: runtime.GOOS, GOARCH: runtime.GOARCH})
	if err != nil {
		return best, fmt.Errorf("no Postgres was found and none could be downloaded (%s); %s", strings.Join(strings.Fields(err.Error()), " "), advice)
	}
	if asRoot {
		err = openToAll(downloadDir)
	}
	return installation{dir: filepath.Join(got.Dir, "bin"), release: got.Release}, err
}

// openToAll lets every user read, and run, what its owner may in a folder.
func openToAll(dir string) error {
	return filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.Mode()&fs.ModeSymlink != 0 {
			return err
		}
		own := info.Mode().Perm() & 0o500
		return os.Chmod(path, info.Mode().Perm()|own>>3|own>>6)
	})
}

func candidates(ctx context.Context) []string {
	var dirs []string
	if path, err := exec.LookPath("initdb"); err == nil {
		dirs = append(dirs, filepath.Dir(path))
	}
	if out, err := exec.CommandContext(ctx, "pg_config", "--bindir").Output(); err == nil {
		dirs = append(dirs, strings.TrimSpace(string(out)))
	}
	for _, pattern := range usualPlaces {
		matches, _ := filepath.Glob(pattern) // the patterns are well formed
		dirs = append(dirs, matches...)
	}
	return dirs
}
