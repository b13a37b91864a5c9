package envfile

import (
	"cmp"
	"flag"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/joho/godotenv"
	"pgregory.net/rapid"

	"github.com/amend/amend/internal/workload"
)

// TestMain fixes the seed; -rapid.seed on the command line still overrides it.
func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "2000") != nil {
		panic("rapid's flags have changed")
	}
	m.Run()
}

func (f File) String() string {
	var parts []string
	for _, e := range f.Entries {
		parts = append(parts, fmt.Sprintf("%d:%s=%s", e.Line, e.Name, *cmp.Or(e.Value, new("secret "+e.SecretRef))))
	}
	return strings.Join(parts, "|")
}

var samples = map[string]string{
	"# settings\n\nexport R = West Europe  # note\nCS=Endpoint=sb://x/;Key=ab==,c\nP='$HOME\\n'\nM=\"a\nb\\t\\\"c\\\" C:\\dir\"\nE=\nH=#fff\nE=": "3:R=West Europe|4:CS=Endpoint=sb://x/;Key=ab==,c|5:P=$HOME\\n|6:M=a\nb\t\"c\" C:\\dir|8:E=|9:H=#fff",

	`{"$schema": "x", "Values": {"A": "1"}}`: "1:A=1", `{"name": "A", "value": "1"}`: "1:A=1",

	`PW="Winter2026\!x"` + "\nTOKEN=#Leave this empty": "1:PW=Winter2026!x|2:TOKEN=",

	"// appsettings\n{\"$schema\": \"x\",\n\"Logging\": {\"LogLevel\": {\"Microsoft.AspNetCore\": \"Warning\"}}, /* note */\n\"A:B\": [1.50, true, \"é\",],\n\"Big\": 12345678901234567890, \"None\": null, \"Empty\": {},\n} // end": "3:Logging__LogLevel__Microsoft.AspNetCore=Warning|4:A__B__0=1.50|4:A__B__1=true|4:A__B__2=é|5:Big=12345678901234567890|5:None=",

	"{\"IsEncrypted\": false,\n\"Values\": {\"FUNCTIONS_WORKER_RUNTIME\": \"node\", \"A:B\": 1},\n\"Host\": {\"LocalHttpPort\": 7071},\n\"ConnectionStrings\": {\"Db\": \"a\", \"Ef\": {\"ConnectionString\": \"b\", \"ProviderName\": \"c\"}}}": "2:FUNCTIONS_WORKER_RUNTIME=node|2:A:B=1|4:ConnectionStrings__Db=a|4:ConnectionStrings__Ef=b",

	"[\n{\"name\": \"A\", \"slotSetting\": false, \"value\": \"1\"},\n{\"name\": \"Db\", \"value\": \"x\", \"type\": \"SQLAzure\"},\n{\"name\": \"P\", \"secretRef\": \"p\", \"value\": \"\"},\n{\"Name\": \"N\", \"Value\": 8080}, {\"name\": \"E\"},\n]": "2:A=1|3:SQLAZURECONNSTR_Db=x|4:P=secret p|5:N=8080|5:E=",
}

func utf16(text string) string {
	out := []byte{0xff, 0xfe}
	for _, r := range text {
		out = append(out, byte(r), byte(r>>8))
	}
	return string(out)
}

func TestAFileReadsAlikeHoweverItWasSaved(t *testing.T) {
	for sample, want := range samples {
		crlf := strings.ReplaceAll(sample, "\n", "\r\n") + "\r\n"
		for _, data := range []string{sample, crlf, "\ufeff" + crlf, utf16(crlf), strings.ReplaceAll(sample, "\n", "\r"), sample + "\n\n  \n"} {
			if got, err := Parse([]byte(data)); err != nil || got.String() != want {
				t.Errorf("%q gave %q, %v", data, got, err)
			}
		}
	}
}

func TestAFileThatCannotBeMeantIsAnErrorWithEachLine(t *testing.T) {
	for data, want := range map[string]string{
		"A=1\nB=1\nA=hunter2\nB=2": "line 3 sets A, as line 1 does, to something else; line 4 sets B", "A='1\n2'\nhunter2": "line 3 is not", "\nA=\"hunter2": "line 2: the opening",
		"A=\"a\" hunter2": "line 1: there is text", "MY NAME=hunter2": "line 1 is not", "# nothing": "it sets no variable",
		"A=(masked)\nB='(secret db)'\nC=1 (sticky)": "line 3 gives C what Amend prints", `# amend: {"name": hunter2}`: "line 1 is not as",
		"{\n\"A\": hunter2}": "line 2 is not valid JSON", `{"IsEncrypted": true, "Values": {"A": "hunter2"}}`: "encrypted",
		`[{"name": "A", "value": null}]`: "is null", `[{"name": "A", "val": "hunter2"}]`: `has no "value"`, `["hunter2"]`: "line 1 is not like",
		`{"name": "app", "image": "v1", "env": []}`: "whole Azure resource or container", `{"A": "\ud800"}`: "half of a",
		`{"ref": "x", "containers": []}`: "amend env export", strings.Repeat("[", 1<<20): "too many values",
	} {
		if _, err := Parse([]byte(data)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.80q gave %v", data, err)
		}
	}
}

func TestALineThatReadersDisagreeOnHasAWarning(t *testing.T) {
	for line, want := range map[string]string{
		"A=#Leave this empty": "taken for a comment", "A=db://${HOST}/x": "the $ is kept", `A="$HOME"`: "the $ is kept", `A="C:\temp\new"`: "read as an escape",
		`A="C:\dir"`: "the backslash is kept", "A=b#c": "the # is kept", "A=#fff ": "the # is kept", "A=pa$!x": "the $ is kept", "A=~/x": "the ~ is kept", "A=`b`": "quotes and backslashes", `A='\\host'`: "both backslashes",
		`A='${B} #c \n'`: "", "A=b c # note": "", `A="5$"`: "", "A=": "",
	} {
		f, err := Parse([]byte("\n" + line))
		if got := fmt.Sprint(f.Warnings); err != nil || !strings.Contains(got, want) || (want != "") != strings.Contains(got, "line 2, A:") {
			t.Errorf("%s gave %s, %v", line, got, err)
		}
	}
}

var awkward = rapid.StringOf(rapid.RuneFrom([]rune("aB1 \t\n\r\"'`\\$#!{}=é")))

func TestWhatGodotenvWritesIsReadAsItWasMeant(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := "x" + awkward.Draw(t, "value") // it writes a number without its leading zeros
		text, _ := godotenv.Marshal(map[string]string{"A": value})
		if f, err := Parse([]byte(text)); err != nil || *f.Entries[0].Value != value {
			t.Errorf("%s gave %q, %v", text, f, err)
		}
	})
}

func TestWhereGodotenvReadsALineDifferentlyThereIsAWarning(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		quote := rapid.SampledFrom([]string{"", `"`, "'"}).Draw(t, "quote")
		line := "A=" + quote + rapid.StringOf(rapid.RuneFrom([]rune("aB1 \\$#!{}=n"))).Draw(t, "value") + quote
		ours, err := Parse([]byte(line))
		if theirs, theirErr := godotenv.Unmarshal(line); err == nil && theirErr == nil && theirs["A"] != *ours.Entries[0].Value && ours.Warnings == nil && !strings.Contains(line, " #") {
			t.Errorf("%s is %q here and %q there", line, *ours.Entries[0].Value, theirs["A"])
		}
	})
}

func FuzzAnExportComesBackWhole(f *testing.F) {
	for sample := range samples {
		f.Add("A", sample, false)
	}
	f.Add("odd name", "(masked)", true)
	f.Add("export", `it's \\ "$HOME" # amend: sensitive`, false)
	f.Fuzz(func(t *testing.T, name, text string, sensitive bool) {
		_, _ = Parse([]byte(text))
		if !utf8.ValidString(name+" "+text) || name == "" || strings.HasPrefix(name, "_") || strings.Count(name+text, ",")+strings.Count(name+text, "[")+strings.Count(name+text, "{") > maxPunctuation/2 {
			return
		}
		entries := []Entry{NewEntry(workload.Setting{Name: name, Value: &text}), {Name: "_REF", SecretRef: "db"},
			{Name: "_FROM", ValueFrom: &workload.Source{SecretKeyRef: &workload.KeyRef{Name: "a", Key: "b"}}}, {Name: "_LEFT", Masked: true}}
		entries[0].Sensitive = sensitive
		for _, written := range []string{Dotenv(entries), JSON(entries)} {
			got, err := Parse([]byte(written))
			if err != nil || JSON(append(got.Entries, Entry{Name: got.Masked[0], Masked: true})) != JSON(entries) {
				t.Errorf("%s came back as %q, %v", written, got, err)
			}
		}
	})
}
