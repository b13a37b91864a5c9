// Package textfile reads text as people really save it.
package textfile

import (
	"bytes"
	"fmt"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode returns data as UTF-8 without a byte order mark. It takes UTF-8, and
// UTF-16 with the mark, as Windows writes it. Anything else is an error, never a guess.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	converted := !bytes.HasSuffix(data, text)
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d is not valid UTF-8; save the text as UTF-8", i+1)
		} else if converted && bytes.ContainsRune(line, utf8.RuneError) { // which the decoder leaves in place of what it cannot read
			return nil, fmt.Errorf("line %d is UTF-16 that is cut short or damaged; save the text as UTF-8", i+1)
		} else if bytes.IndexByte(line, 0) >= 0 {
			return nil, fmt.Errorf("line %d has a NUL byte, so this is not text, or is UTF-16 without a byte order mark; save it as UTF-8", i+1)
		}
	}
	return text, nil
}

// Read returns a file's text, as Decode does.
func Read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if data, err = Decode(data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return data, nil
}
