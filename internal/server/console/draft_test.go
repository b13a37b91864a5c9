package console

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzACommandComesBackFromTheFormAsItWas(f *testing.F) {
	f.Add("sh", "set -e\nping -t 5\n")
	f.Add(`["a"]`, " ")
	f.Add("[", "a\rb")
	f.Fuzz(func(t *testing.T, program, argument string) {
		words := []string{program, argument}
		sent := strings.ReplaceAll(lines(commandText(words)), "\n", "\r\n")
		ops, err := draftOf(url.Values{"probe|check|app|liveness": {"exec"}, "probe|command|app|liveness": {sent}}).operations()
		if utf8.ValidString(program) && utf8.ValidString(argument) && (err != nil || !slices.Equal(ops[0].Set.Probe.Exec.Command, words)) {
			t.Errorf("%q came back from %q with %v", words, sent, err)
		}
	})
}

func TestAnOptionalSecretStaysOptional(t *testing.T) {
	const typed = "db/password (optional)"
	if ref := (newRow{"A", asReference, typed}).operation("app").Set.ValueFrom.SecretKeyRef; ref.Key != "password" || keyRefText(ref) != typed {
		t.Errorf("got %+v", ref)
	}
}
