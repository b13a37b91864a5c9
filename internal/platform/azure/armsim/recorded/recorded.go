// Package recorded gives tests the traffic that was recorded from real Azure.
// It is not part of this repository: AMEND_ARM_DATA names its folder.
package recorded

import (
	"os"
	"path/filepath"
	"testing"
)

// Each runs a subtest for every file that matches pattern, and skips without the data.
func Each(t *testing.T, pattern string, test func(t *testing.T, data []byte)) {
	t.Helper()
	dir := os.Getenv("AMEND_ARM_DATA")
	if dir == "" {
		t.Skip("AMEND_ARM_DATA does not name a folder of recorded Azure traffic")
	}
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if err != nil || len(paths) == 0 {
		t.Fatalf("nothing in %s matches %s", dir, pattern)
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(filepath.Base(path), func(t *testing.T) { test(t, data) })
	}
}
