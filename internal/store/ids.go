package store

import (
	"strings"
	"time"

	"github.com/oklog/ulid/v2"
)

// An id begins with its kind.
const (
	changeIDPrefix  = "chg_"
	RolloutIDPrefix = "rol_"
)

func newID(prefix string, id ulid.ULID) string { return prefix + strings.ToLower(id.String()) }

// CreatedAt reads the time out of the id of a change or a rollout.
func CreatedAt(id string) time.Time {
	parsed, _ := ulid.Parse(id[len(changeIDPrefix):]) // only newID makes stored ids
	return parsed.Timestamp().UTC()
}

// firstIDAt returns the lowest id of a change accepted at or after t.
func firstIDAt(t time.Time) string {
	var id ulid.ULID
	_ = id.SetTime(uint64(max(t.Add(time.Millisecond-1).UnixMilli(), 0))) // year 9999 fits
	return newID(changeIDPrefix, id)
}
