// Package textfile reads text as people really save it.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"unicode/utf16"
	"unicode/utf8"
)

// Decode returns data as UTF-8 without a byte order mark. It takes UTF-8, and
// UTF-16 as PowerShell writes it. Anything else is an error, never a guess.
func Decode(data []byte) ([]byte, error) {
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), len(data) >= 4 && data[0] != 0 && data[1] == 0 && data[3] == 0:
		return fromUTF16(data, binary.LittleEndian)
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), len(data) >= 4 && data[0] == 0 && data[1] != 0 && data[2] == 0:
		return fromUTF16(data, binary.BigEndian)
	}
	return checked(data)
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

func checked(data []byte) ([]byte, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		return data, nil
	}
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d is not valid UTF-8; save the text as UTF-8", i+1)
		}
	}
	before, _, _ := bytes.Cut(data, []byte{0})
	return nil, fmt.Errorf("line %d has a NUL byte, so this is not text", bytes.Count(before, []byte("\n"))+1)
}

func fromUTF16(data []byte, order binary.ByteOrder) ([]byte, error) {
	errDamaged := errors.New("the text looks like UTF-16 but is cut short or damaged; save it as UTF-8")
	if len(data)%2 != 0 {
		return nil, errDamaged
	}
	out := make([]byte, 0, len(data)/2)
	for ; len(data) > 0; data = data[2:] {
		r := rune(order.Uint16(data))
		if utf16.IsSurrogate(r) {
			if data = data[2:]; len(data) == 0 {
				return nil, errDamaged
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(data))); r == utf8.RuneError {
				return nil, errDamaged
			}
		}
		out = utf8.AppendRune(out, r)
	}
	return checked(out)
}
