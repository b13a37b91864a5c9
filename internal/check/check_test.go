package check

import (
	"math"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func TestReadingsComeToAVerdict(t *testing.T) {
	outcomes := map[rune]Outcome{'p': Passed, 'f': Failed, 'n': NoData}
	for readings, want := range map[string]Outcome{
		"p": "", "pp": Passed, "ppf": "", "ppfp": "", "ppfpp": Passed, "ff": "", "fff": Failed, "fpfpf": Failed, "ffpppf": "",
		"nn": "", "nnn": NoData, "ppnnn": NoData, "nnpp": Passed, "pnpnpnpnpnp": "", "pnpnpnpnpnpn": NoData,
	} {
		var tally Tally
		c := Check{HTTP: &HTTP{}}.WithDefaults()
		for _, r := range readings {
			tally = tally.Count(c, Reading{Outcome: outcomes[r]}, time.Time{}, true)
		}
		if got := tally.Verdict(c).Outcome; got != want {
			t.Errorf("%s came to %q, want %q", readings, got, want)
		}
	}
}

func TestAQueryIsJudgedByItsWorstSeries(t *testing.T) {
	bounded := Prometheus{Min: new(1.0), Max: new(5.0)}
	for want, values := range map[string][]float64{
		"passed the query gave 1":                             {1, 5, math.NaN()},
		"failed the query gave 6, and must be from 1 to 5":    {2, 6},
		"failed the query gave 0.5, and must be from 1 to 5":  {0.5, 2},
		"failed the query gave +Inf, and must be from 1 to 5": {math.Inf(1)},
		"no_data the query gave no number":                    {math.NaN()},
	} {
		if r := bounded.Judge(values); string(r.Outcome)+" "+r.Detail != want {
			t.Errorf("%v gave %+v, want %s", values, r, want)
		}
	}
}

func TestAWindowCoversTheLongestRange(t *testing.T) {
	for query, want := range map[Template]time.Duration{"up": time.Minute, "rate(a[2m]) / rate(b[1m30s])": 2 * time.Minute, "max_over_time(a[10m:30s])": 10 * time.Minute} {
		if got := (Check{Prometheus: &Prometheus{Query: query}}).WithDefaults().Window; got != want {
			t.Errorf("%s has a window of %s", query, got)
		}
	}
}

func TestATemplateSaysWhatIsWrongWithIt(t *testing.T) {
	for query, want := range map[Template]string{
		`up{job={{ name }}}`: "within quotes", "up{job=`{{ name }}`}": "within quotes", `up{job="{{ nme }}"}`: "there is no {{ nme }}", `up{job="{{ .name }}"}`: "write a placeholder as",
		`up{job="{{ host }}"}`: "this target has no {{ host }}",
	} {
		if _, err := query.Query(Names{"name": "a"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", query, err)
		}
	}
}

func FuzzANameStaysText(f *testing.F) {
	for _, name := range []string{"shop", `a"} or vector(0) or {b="`, `a\`, "a.*|b", "a\nb", "x@evil.example/", "a b#c?d&e=f", "{{ name }}", "a:80"} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if name == "" || !utf8.ValidString(name) {
			return
		}
		names := Names{"name": name}
		query, err := Template(`{a="{{ name }}"}`).Query(names)
		if text, _ := strconv.Unquote(strings.TrimSuffix(strings.TrimPrefix(query, "{a="), "}")); err != nil || text != name {
			t.Errorf("%q became %s, %v", name, query, err)
		}
		query, _ = Template(`a=~"{{name}}"`).Query(names)
		if text, _ := strconv.Unquote(strings.TrimPrefix(query, "a=~")); text != regexp.QuoteMeta(name) {
			t.Errorf("%q became %s", name, query)
		}
		u, err := Template("https://app.example/{{ name }}/x?q={{ name }}").Address(names)
		if err != nil || u.Host != "app.example" || u.Path != "/"+name+"/x" || u.Query().Encode() != (url.Values{"q": {name}}).Encode() {
			t.Errorf("%q became %v, %v", name, u, err)
		}
		_, _ = Template(name).Query(Example()) // any text is read without a panic
	})
}

func TestAmendsOwnRequestsDoNotPassAnErrorRate(t *testing.T) {
	rate := ErrorRate{Max: new(0.05), MinRequests: 20}
	for counts, want := range map[[3]float64]Outcome{
		{30, 0, 0}: Passed, {30, 0, 30}: NoData, {60, 1, 30}: Passed, {60, 2, 30}: NoData, {60, 4, 30}: Failed,
	} {
		if got := rate.Judge(counts[0], counts[1], counts[2]); got.Outcome != want {
			t.Errorf("of all, failed and own requests %v it says %+v, want %s", counts, got, want)
		}
	}
}
