package workload

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
)

func variable(text string) Setting {
	name, value, _ := strings.Cut(text, "=")
	return Setting{Name: name, Value: &value}
}

func app(env ...string) Workload {
	c := Container{Name: "app"}
	for _, text := range env {
		c.Env = append(c.Env, variable(text))
	}
	return Workload{Name: "shop", Containers: []Container{c}}
}

// operations reads "A=1" as a set and "A" as a removal.
func operations(texts ...string) []Operation {
	var ops []Operation
	for _, text := range texts {
		s := variable(text)
		op := Operation{Key: Key{Kind: KindEnv, Name: s.Name}}
		if strings.Contains(text, "=") {
			op.Set = &s
		}
		ops = append(ops, op)
	}
	return ops
}

func envOf(w Workload) string {
	var texts []string
	for _, s := range w.Containers[0].Env {
		texts = append(texts, s.Name+"="+*s.Value)
	}
	return strings.Join(texts, " ")
}

func mustApply(t *testing.T, w Workload, ops []Operation) Result {
	t.Helper()
	result, refusal := Apply(w, ops)
	if refusal != nil {
		t.Fatal(refusal)
	}
	return result
}

func parseProbe(t *testing.T, text string) *Probe {
	t.Helper()
	var p Probe
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		t.Fatal(err)
	}
	return &p
}

func TestVariablesLandInOrderWithTheirWarnings(t *testing.T) {
	for _, tc := range []struct{ name, before, ops, want, warnings string }{
		{"a new one goes last", "keyname=keyvalue", "testname=testvalue", "keyname=keyvalue testname=testvalue", ""},
		{"an old one keeps its place", "A=1 B=2 D=4", "B=9 C=3", "A=1 B=9 D=4 C=3", ""},
		{"removing what is absent is harmless", "A=1", "B", "A=1", ""},
		{"a used one is set", "Z=1 A=$(Z)", "Z=2", "Z=2 A=$(Z)", "value_referenced"},
		{"a used one is removed", "Z=1 A=$(Z)", "Z", "A=$(Z)", "reference_broken"},
		{"a new one precedes its user", "URL=x", "URL=$(HOST) HOST=h", "HOST=h URL=$(HOST)", ""},
		{"a chain of new ones is sorted", "U=$(H)", "H=$(D) X=1 D=d", "D=d H=$(D) U=$(H) X=1", ""},
		{"a cycle ends", "", "A=$(B) B=$(A)", "B=$(A) A=$(B)", "forward_reference"},
		{"an escaped reference orders nothing", "U=x", "U=$$(H) H=h", "U=$$(H) H=h", "dollar_escape"},
		{"old ones are not reordered", "U=x H=h", "U=$(H)", "U=$(H) H=h", "forward_reference"},
		{"every duplicate is set", "A=1 B=2 A=3", "A=4", "A=4 B=2 A=4", "duplicate_name"},
		{"every duplicate is removed", "A=1 B=2 A=3", "A", "B=2", "duplicate_name"},
		{"letter case matters", "Level=1", "LEVEL=2", "Level=1 LEVEL=2", "similar_name"},
		{"the CLI's prefix is text", "", "A=secretref:db", "A=secretref:db", "secretref_literal"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			result := mustApply(t, app(strings.Fields(tc.before)...), operations(strings.Fields(tc.ops)...))
			var codes []string
			for _, w := range result.Warnings {
				codes = append(codes, w.Code)
			}
			if got := envOf(result.Workload); got != tc.want || !slices.Equal(codes, strings.Fields(tc.warnings)) {
				t.Errorf("got [%s] with warnings %v, want [%s] with [%s]", got, codes, tc.want, tc.warnings)
			}
		})
	}
}

func TestProbesMergeFieldByField(t *testing.T) {
	const old = `{"httpGet":{"path":"/a","port":80,"futureY":1},"periodSeconds":30,"futureX":[2]}`
	for _, tc := range []struct {
		name, spec, want string
		replace          bool
	}{
		{name: "a timing", spec: `{"timeoutSeconds":5}`,
			want: `{"httpGet":{"path":"/a","port":80,"futureY":1},"periodSeconds":30,"timeoutSeconds":5,"futureX":[2]}`},
		{name: "the same handler", spec: `{"httpGet":{"path":"/b"}}`,
			want: `{"httpGet":{"path":"/b","port":80,"futureY":1},"periodSeconds":30,"futureX":[2]}`},
		{name: "another handler", spec: `{"exec":{"command":["true"]}}`,
			want: `{"exec":{"command":["true"]},"periodSeconds":30,"futureX":[2]}`},
		{name: "another handler without a port", spec: `{"tcpSocket":{}}`,
			want: `{"tcpSocket":{"port":80},"periodSeconds":30,"futureX":[2]}`},
		{name: "a replacement", spec: `{"tcpSocket":{"port":"amqp"}}`, replace: true, want: `{"tcpSocket":{"port":"amqp"}}`},
	} {
		t.Run(tc.name, func(t *testing.T) {
			w := app()
			w.Containers[0].Probes = []Setting{{Name: Liveness, Probe: parseProbe(t, old)}}
			result := mustApply(t, w, []Operation{{Key: Key{Kind: KindProbe, Name: Liveness},
				Set: &Setting{Name: Liveness, Probe: parseProbe(t, tc.spec)}, Replace: tc.replace}})
			got, _ := json.Marshal(result.Workload.Containers[0].Probes[0].Probe)
			if string(got) != tc.want {
				t.Errorf("got  %s\nwant %s", got, tc.want)
			}
		})
	}
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	two := Workload{Name: "shop", Containers: []Container{{Name: "sidecar"}, {Name: "app"}}}
	in := func(container string) Operation {
		return Operation{Key: Key{Container: container, Kind: KindEnv, Name: "A"}, Set: new(variable("A=1"))}
	}
	probe := func(spec string) []Operation {
		return []Operation{{Key: Key{Kind: KindProbe, Name: Startup}, Set: &Setting{Name: Startup, Probe: parseProbe(t, spec)}}}
	}
	expecting := func(s *Setting) []Operation {
		op := in("")
		op.Expect = &Expect{Setting: s}
		return []Operation{op}
	}
	for want, tc := range map[string]struct {
		w   Workload
		ops []Operation
	}{
		`shop has the containers "sidecar" and "app"`:               {two, []Operation{in("")}},
		`container "ap" is not in shop; it has "sidecar" and "app"`: {two, []Operation{in("ap")}},
		"operation 0 names the same variable":                       {app(), []Operation{in(""), in("app")}},
		"needs a handler":                                           {app(), probe(`{"periodSeconds":5}`)},
		"needs a port":                                              {app(), probe(`{"httpGet":{"path":"/"}}`)},
		"expected to be absent":                                     {app("A=0"), expecting(nil)},
		"expected to exist":                                         {app(), expecting(new(variable("A=0")))},
		"has changed":                                               {app("A=5"), expecting(new(variable("A=0")))},
	} {
		if _, refusal := Apply(tc.w, tc.ops); refusal == nil || !strings.Contains(refusal.Detail, want) {
			t.Errorf("got %v, want a refusal with %q", refusal, want)
		}
	}
}

func TestUndoLeavesWhatOthersSetMeanwhile(t *testing.T) {
	first := mustApply(t, app("A=0", "GONE=g", "B=0"), operations("A=1", "GONE", "B=1", "NEW=n"))
	second := mustApply(t, first.Workload, operations("B=2"))
	// B happens to be set to what the first change had left there.
	undone := Undo(app("THEIRS=t", "A=1", "B=1", "NEW=n"), [][]Edit{first.Edits(), second.Edits()})
	if got, want := envOf(undone), "THEIRS=t A=0 GONE=g B=1"; got != want {
		t.Errorf("got [%s], want [%s]", got, want)
	}
}

func TestSpellingsThatBehaveAlikeAreEquivalent(t *testing.T) {
	for _, pair := range [][2]Setting{
		{{Name: "A"}, variable("A=")},
		{{Name: "A", SecretRef: "db"}, {Name: "A", SecretRef: "db", Value: new("")}},
		{{Probe: parseProbe(t, `{"httpGet":{"port":80}}`)},
			{Probe: parseProbe(t, `{"httpGet":{"port":80,"path":"/","scheme":"Http","httpHeaders":[]},"periodSeconds":10,"x":1}`)}},
	} {
		if !Equivalent(&pair[0], &pair[1]) {
			t.Errorf("%s and %s differ", pair[0].Canonical(), pair[1].Canonical())
		}
	}
	if Equivalent(&Setting{Name: "A", SecretRef: "db"}, new(variable("A=db"))) {
		t.Error("a reference equals a literal of the same text")
	}
}

func TestTimeToFailCoversTheDelayAndEveryAttempt(t *testing.T) {
	for spec, want := range map[string]time.Duration{
		`{}`: 30 * time.Second,
		`{"initialDelaySeconds":120,"periodSeconds":30,"failureThreshold":6}`: 300 * time.Second,
		`{"periodSeconds":1,"timeoutSeconds":20,"failureThreshold":2}`:        40 * time.Second,
	} {
		if got := parseProbe(t, spec).TimeToFail(); got != want {
			t.Errorf("%s: got %v, want %v", spec, got, want)
		}
	}
}

func FuzzReferencesAppearInTheirText(f *testing.F) {
	f.Add("$(A)$$(B)$($(C))$")
	f.Fuzz(func(t *testing.T, text string) {
		for _, name := range references(Setting{Value: &text}) {
			if !strings.Contains(text, "$("+name+")") {
				t.Errorf("%q is not a reference in %q", name, text)
			}
		}
		escaped := strings.ReplaceAll(text, "$", "$$")
		if diff := cmp.Diff([]string(nil), references(Setting{Value: &escaped})); diff != "" {
			t.Errorf("escaped text has references: %s", diff)
		}
	})
}
