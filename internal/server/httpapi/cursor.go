package httpapi

import (
	"encoding/base64"
	"strconv"
	"strings"
	"unicode/utf8"
)

var errBadCursor = badParameter("cursor", "it is not a nextCursor of this list; start again without it")

// A cursor is the name of its list and the sort key of a page's last item.
func makeCursor(list string, key ...string) string {
	return base64.RawURLEncoding.EncodeToString([]byte(list + "\n" + strings.Join(key, "\n")))
}

// readCursor fills in key from a cursor, and leaves it alone if there is none.
func readCursor(cursor, list string, key ...*string) error {
	if cursor == "" {
		return nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(cursor)
	parts := strings.Split(string(raw), "\n")
	if err != nil || parts[0] != list || len(parts) != len(key)+1 || !utf8.Valid(raw) || strings.Contains(string(raw), "\x00") {
		return errBadCursor
	}
	for i, part := range parts[1:] {
		*key[i] = part
	}
	return nil
}

// readNumberCursor reads a cursor that holds one number, or returns start if there is none.
func readNumberCursor(cursor, list string, start int64) (int64, error) {
	text := strconv.FormatInt(start, 10)
	err := readCursor(cursor, list, &text)
	number, parseErr := strconv.ParseInt(text, 10, 64)
	if err != nil || parseErr != nil {
		return 0, errBadCursor
	}
	return number, nil
}
