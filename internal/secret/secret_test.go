package secret

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/amend/amend/internal/workload"
)

func TestSecretsAreToldByNameOrContent(t *testing.T) {
	for want, variables := range map[bool][]string{
		true: {
			"DB_PASSWORD=x", "dbPassword=x", "PGPASSWORD=x", "API_KEY=x", "apikey=x", "StorageKey2=x", "PW=x", "SMTP_PASS=x",
			"GITHUB_TOKEN=x", "ConnectionStrings__Default=x", "client.secret=x", "SENTRY_DSN=x", "AWS_ACCESS_KEY_ID=x",
			"OPENAI_KEY_PRIMARY=x", "DBPASS=x", "DBPWD=x", "STORAGEKEY=x", "AUTH_HEADER=x", "WEBHOOK_ENDPOINT=x", "MIN_IO_SECRET=x",
			"U=postgres://user@srv:pw@srv.test/db", "U=postgres://u:123/abc@h/db", "U=https://hooks.slack.com/services/T0/B0/x",
			"U=postgres://shop:pw@db/shop", "U=redis://:pw@cache", "U=shop:pw@tcp(db:3306)/shop",
			"U=Server=db;User Id=sa;Password=x;", "U=Endpoint=sb://x/;SharedAccessKey=ab==", "U=https://x.test/a?sv=1&sig=abc",
			`U={"password": "x"}`, "U=-----BEGIN RSA PRIVATE KEY-----\nMIIE", "U=Bearer abcdefghijklmnop",
		},
		false: {
			"keyname=keyvalue", "testname=testvalue", "KEY_PREFIX=a", "KEY_7=a", "MONKEY=a", "BYPASS=a", "PATH=/bin", "AUTHOR=a",
			"MAX_TOKENS=5", "TOKEN_TTL=60", "U=https://shop.test:8443/a", "AZURE_KEY_VAULT_URL=a", "U=ssh://git@host/repo", "U=Basic plan", "U=a=b",
		},
	} {
		for _, variable := range variables {
			name, value, _ := strings.Cut(variable, "=")
			if got := SensitiveNames(nil).Hides(&workload.Setting{Name: name, Value: &value}); got != want {
				t.Errorf("%s: hidden is %v", variable, got)
			}
		}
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
	secrets := []string{"postgres://u:innerpassword1@h/db", "on"}
	for note, want := range map[string]string{
		"new postgres pw innerpassword1":  "new postgres pw [masked]",
		"ran with PASSWORD=hunter2 today": "ran with PASSWORD=[masked] today",
		"rotate the token: it is on fire": "rotate the token: it is on fire",
	} {
		if got := ScrubNote(note, secrets); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
