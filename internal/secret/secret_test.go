package secret

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/amend/amend/internal/workload"
)

func TestSecretsAreToldByNameOrContent(t *testing.T) {
	table, err := os.ReadFile("testdata/settings.txt")
	if err != nil {
		t.Fatal(err)
	}
	all, wrong := map[string]int{}, map[string]int{}
	for line := range strings.Lines(string(table)) {
		if line[0] == '#' {
			continue
		}
		line, known := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "!")
		label, setting, _ := strings.Cut(line, " ")
		name, value, _ := strings.Cut(strings.ReplaceAll(setting, `-\n`, "-\n"), "=")
		mistaken := SensitiveNames(nil).Hides(&workload.Setting{Name: name, Value: &value}) != (label == "secret")
		if all[label]++; mistaken {
			wrong[label]++
		}
		if mistaken != known {
			t.Errorf("%s: mistaken is %v", line, mistaken)
		}
	}
	t.Logf("%d of %d secrets are shown, and %d of %d plain values are masked", wrong["secret"], all["secret"], wrong["plain"], all["plain"])
}

func TestGeneratedKeysAreMaskedUnderAnyName(t *testing.T) {
	const keys = 2000
	source := rand.NewChaCha8([32]byte{})
	for name, encode := range map[string]func([]byte) string{"hex": hex.EncodeToString, "base64": base64.StdEncoding.EncodeToString,
		"base64url": base64.RawURLEncoding.EncodeToString, "base32": base32.StdEncoding.EncodeToString} {
		for size, most := range map[int]int{16: keys / 8, 32: keys / 100} {
			key, shown := make([]byte, size), 0
			for range keys {
				if _, _ = source.Read(key); !guess("THING", encode(key)) {
					shown++
				}
			}
			if t.Logf("%d bytes in %s: %d of %d are shown", size, name, shown, keys); shown > most {
				t.Fail()
			}
		}
	}
}

func TestAProbeIsMaskedOnlyIfItHoldsThePasswordItself(t *testing.T) {
	for command, want := range map[string]bool{
		`curl -u user:hunter2 localhost`:                                 true,
		`redis-cli -a hunter2 ping`:                                      true,
		`mysqladmin ping -phunter2`:                                      true,
		`check --password $(echo hunter2)`:                               true,
		`curl -f --user user:$(< $PASSWORD_FILE) 127.0.0.1:15672/health`: false,
		`redis-cli -a "$REDIS_PASSWORD" ping`:                            false,
		`mysqladmin ping -p"${MYSQL_ROOT_PASSWORD}"`:                     false,
		`PGPASSWORD=$(cat /run/secrets/db) pg_isready`:                   false,
		`rabbitmq-diagnostics -q ping`:                                   false,
	} {
		probe := &workload.Setting{Name: workload.Liveness, Probe: &workload.Probe{Exec: &workload.Exec{Command: []string{"sh", "-c", command}}}}
		if got := SensitiveNames(nil).Hides(probe); got != want {
			t.Errorf("%s: hidden is %v", command, got)
		}
	}
}

// BenchmarkALargeValue judges 100 KB that nothing in it cuts short, for the first time and again.
func BenchmarkALargeValue(b *testing.B) {
	value := strings.Repeat("the key to https://shop.example/basic_plan is at a@b.example\n", 1700)
	for name, judge := range map[string]func(name, value string) bool{"first": guess, "again": looksSecret} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if judge("NOTES", value) {
					b.Fatal("it is masked")
				}
			}
		})
	}
}

func TestAMarkHidesALiteralButNotAReference(t *testing.T) {
	marks := SensitiveNames(nil).With([]workload.Operation{{Key: workload.Key{Kind: workload.KindEnv, Name: "A"}, Sensitive: true}})
	if !marks.Hides(&workload.Setting{Name: "A", Value: new("1")}) {
		t.Error("the literal shows")
	}
	if marks.Hides(&workload.Setting{Name: "A", SecretRef: "db"}) {
		t.Error("the reference is hidden")
	}
}

func TestScrubRemovesSecretsHoweverTheyAreQuoted(t *testing.T) {
	for _, tc := range []struct{ text, secret, want string }{
		{"Invalid value 'hunter2-hunter2'.", "hunter2-hunter2", "Invalid value '[masked]'."},
		{"Invalid value 'hunter2-hu...'.", "hunter2-hunter2", "Invalid value '[masked]...'."},
		{`got "a\"b\nc"`, "a\"b\nc", `got "[masked]"`},
		{"got a%2Fb+c", "a/b c", "got [masked]"},
		{"got aHVudGVyMg==", "hunter2", "got [masked]"},
		{"login failed with pw1x", "postgres://u:pw1x@h/d", "login failed with [masked]"},
		{"a value of e is refused", "e", "a value of [masked] is refused"},
		{"cannot reach amqp://u:other@h", "", "cannot reach amqp://u:[masked]@h"},
		{"nul\x00 and \xff", "", "nul and "},
	} {
		if got := Scrub(tc.text, []string{tc.secret}); got != tc.want {
			t.Errorf("got %q, want %q", got, tc.want)
		}
	}
}

func FuzzScrubLeavesNoSecret(f *testing.F) {
	f.Add("before ", "correct-horse", " after")
	f.Add(strings.Repeat("é", maxText/2-2), "correct-horse", "")
	f.Fuzz(func(t *testing.T, before, secret, after string) {
		got := Scrub(before+secret+after, []string{secret})
		if !utf8.ValidString(got) || strings.Contains(got, "\x00") {
			t.Errorf("%q cannot be stored", got)
		}
		if len(secret) >= fragment && strings.Contains(strings.ReplaceAll(got, Redacted, "\x00"), secret) && !strings.Contains(secret, "\x00") {
			t.Errorf("%q is still in %q", secret, got)
		}
	})
}

func TestANoteLosesItsSecretsAndKeepsItsWords(t *testing.T) {
	secrets := []string{"postgres://u:innerpassword1@h/db", "on", "from-a-file\n", "4921", "x7&Kettle-plum-41", "Winter26", "Winter26-Otter-99"}
	for note, want := range map[string]string{
		"new postgres pw innerpassword1":  "new postgres pw [masked]",
		"set it to from-a-file, pin 4921": "set it to [masked], pin [masked]",
		"DB_PASSWORD=x7&Kettle-plum-41":   "DB_PASSWORD=[masked]",
		"now Winter26-Otter-99":           "now [masked]",
		"on":                              "[masked]",
		"ran with PASSWORD=hunter2 today": "ran with PASSWORD=[masked] today",
		"rotate the token: it is on fire": "rotate the token: it is on fire",
	} {
		if got := ScrubNote(note, secrets); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
