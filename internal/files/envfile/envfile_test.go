package envfile

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
)

const sample = "# settings\n\nexport R = West Europe  # note\nCS=Endpoint=sb://x/;Key=ab==,c\nP='$HOME\\n'\nM=\"a\nb\\t\\\"c\\\" C:\\dir\"\nE=\nH=#fff"

func TestAFileReadsAlikeHoweverItWasSaved(t *testing.T) {
	want := []Entry{{"R", "West Europe", 3}, {"CS", "Endpoint=sb://x/;Key=ab==,c", 4}, {"P", `$HOME\n`, 5}, {"M", "a\nb\t\"c\" C:\\dir", 6}, {"E", "", 8}, {"H", "#fff", 9}}
	crlf := strings.ReplaceAll(sample, "\n", "\r\n") + "\r\n"
	for _, data := range []string{sample, crlf, "\ufeff" + crlf, "\xff\xfe" + strings.Join(strings.Split(crlf, ""), "\x00") + "\x00"} {
		got, err := Parse([]byte(data))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%q: %v %s", data, err, diff)
		}
	}
}

func TestAnUnclearLineIsAnErrorWithItsNumber(t *testing.T) {
	for data, want := range map[string]string{
		"A=1\n\nA=hunter2": "line 3 sets A, as line 1", "A='1\n2'\nhunter2": "line 3 is not", "\nA=\"hunter2": "line 2: the opening",
		"A=\"a\" hunter2": "line 1: there is text", "MY NAME=hunter2": "line 1 is not",
	} {
		if _, err := Parse([]byte(data)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", data, err)
		}
	}
}

func FuzzAQuotedValueComesBackWhole(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = Parse([]byte(text))
		if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
			return
		}
		got, err := Parse([]byte(`A="` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\r", `\r`).Replace(text) + `"`))
		if err != nil || got[0].Value != text {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
