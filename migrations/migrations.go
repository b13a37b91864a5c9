// Package migrations holds the database schema as goose migrations. One that
// has been released is never edited.
package migrations

import "embed"

// FS holds the migration files.
//
//go:embed *.sql
var FS embed.FS
