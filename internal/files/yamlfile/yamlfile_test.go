package yamlfile

import (
	"encoding/json"
	"testing"
)

func TestValuesStayAsTypedAndPartsKeepTheirLines(t *testing.T) {
	doc, err := Parse([]byte("\ufeffoperations:\r\n  - {value: no, sensitive: true}\r\n  - value: 010\r\n    expect: {value: 1.10}\r\n  - {port: 80, value: ~}"))
	if err != nil {
		t.Fatal(err)
	}
	const want = `{"operations":[{"sensitive":true,"value":"no"},{"expect":{"value":"1.10"},"value":"010"},{"port":80,"value":"~"}]}`
	if got, err := doc.Change(); err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	if line := doc.Line("/operations/1/expect/absent"); line != 4 {
		t.Errorf("got line %d", line)
	}
}

func FuzzAChangeIsJSONOrAnError(f *testing.F) {
	f.Add("a: &a [*a]")
	f.Add("a: 1\n---\n")
	f.Fuzz(func(t *testing.T, text string) {
		if doc, err := Parse([]byte(text)); err == nil {
			if body, err := doc.Change(); err == nil && !json.Valid(body) || doc.Line("/a/0") < 1 {
				t.Errorf("got %s", body)
			}
		}
	})
}
