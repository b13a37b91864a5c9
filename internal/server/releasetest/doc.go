// Package releasetest holds today's code to every release. Each folder under
// testdata has what one release offered and what it stored, and is never edited.
//
// To add a release, run this on its commit, with pg_dump on PATH:
//
//	go test ./internal/server/releasetest -record testdata/format2
package releasetest
