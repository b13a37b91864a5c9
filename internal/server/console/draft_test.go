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
		wrong := faults{}
		ops := draftOf(url.Values{"probe|check|app|liveness": {"exec"}, "probe|command|app|liveness": {sent}}).entries(wrong)
		if utf8.ValidString(program) && utf8.ValidString(argument) && (len(wrong) > 0 || !slices.Equal(ops[0].Set.Probe.Exec.Command, words)) {
			t.Errorf("%q came back from %q with %v", words, sent, wrong)
		}
	})
}

func TestAnOptionalSecretStaysOptional(t *testing.T) {
	const typed = "db/password (optional)"
	if ref := (newRow{"A", asReference, typed}).entry(subject{group: groupNew}, "", faults{}).Set.ValueFrom.SecretKeyRef; ref.Key != "password" || keyRefText(ref) != typed {
		t.Errorf("got %+v", ref)
	}
}
