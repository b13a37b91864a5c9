//go:build unix

package releasetest

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/amend/amend/internal/store/postgres/pgtest"
)

var recordTo = flag.String("record", "", "first record this commit as a release, in this folder")

func TestMain(m *testing.M) { pgtest.Main(m) }

// eachRelease runs a test on the folder of every release.
func eachRelease(t *testing.T, test func(t *testing.T, dir string)) {
	dirs := must(filepath.Glob("testdata/format*"))
	if len(dirs) == 0 {
		t.Fatal("no release is recorded")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) { test(t, dir) })
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func read(dir, name string) []byte { return must(os.ReadFile(filepath.Join(dir, name))) }

func record(t *testing.T, name string, data []byte) {
	err := os.MkdirAll(*recordTo, 0o750)
	if err == nil {
		err = os.WriteFile(filepath.Join(*recordTo, name), data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}
