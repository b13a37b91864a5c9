package textfile

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func TestWhatIsNotTextIsRefusedWithItsLine(t *testing.T) {
	for data, want := range map[string]string{
		"a\nb\xe9":                               "line 2 is not valid UTF-8",
		"A\x00=\x001\x00":                        "UTF-16 without a byte order mark",
		"\ufeffa\nb\xe9":                         "line 2 is not valid UTF-8",
		"ab\n\n\x00":                             "line 3 has a NUL",
		"\xff\xfea\x00b":                         "cut short",
		"\xff\xfe\x3d\xd8":                       "cut short",
		"\xff\xfe\x3d\xd8a\x00":                  "damaged",
		"\xff\xfe\xef\xbf\xbd\x4e\x00\xd8\n\x00": "damaged",
	} {
		if _, err := Decode([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", data, err, want)
		}
	}
}

func FuzzEveryEncodingReadsAlike(f *testing.F) {
	f.Add("A=é😀\r\n")
	f.Add("\xff\xfe\x00")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := Decode([]byte(text)); err == nil && (!utf8.Valid(got) || bytes.IndexByte(got, 0) >= 0) {
			t.Fatalf("%q is not text", got)
		}
		if !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\ufffd") { // in UTF-16 the second cannot be told from damage
			return
		}
		encodings := [][]byte{[]byte("\ufeff" + text)}
		for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
			data, _ := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+text)))
			encodings = append(encodings, data)
		}
		for _, data := range encodings {
			if got, err := Decode(data); err != nil || string(got) != text {
				t.Errorf("%q read as %q, %v", data, got, err)
			}
		}
	})
}

func TestWhatCannotBeSeenIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`C:\temp new é`: `C:\temp new é`, "C:\temp\new": "C:<TAB>emp<LF>ew", " a b  ": "<SPACE>a b<SPACE><SPACE>", "a\u200b\u00a0\x1b": "a<U+200B><U+00A0><U+001B>",
	} {
		if got := Visible(text); got != want {
			t.Errorf("%q shows as %q", text, got)
		}
	}
}
