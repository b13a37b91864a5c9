package console_test

import (
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/amend/amend/client"
	"github.com/amend/amend/internal/platform/azure/armsim"
	. "github.com/amend/amend/internal/server/servertest"
)

func TestHistoryPagesThroughChangesAndOutsideEditsUnderItsFilters(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "A=0")
	r.Azure.Edit(app, armsim.Edit{})
	for i := range 60 { // more than a page of each
		target(r, app)
		r.Azure.Edit(app, armsim.Edit{By: "script", Set: []armsim.EnvVar{{Name: "A", Value: fmt.Sprint(i + 1)}}})
	}
	target(r, app)
	var last Change
	for i := range 60 {
		last = r.Submit(app, fmt.Sprint("B=", i), fmt.Sprintf(`"reason":"step %d"`, i))
	}
	last.Ends(client.StateSucceeded, "")
	b := signedIn(r, "vic")
	b.open("/history")
	b.sees("Succeeded 60")
	var rows []string
	for next := "/history"; next != "undefined"; next = b.eval(`document.querySelector("[rel=next]")?.getAttribute("href")`) {
		b.open(next)
		rows = append(rows, strings.Split(b.eval(`[...document.querySelectorAll("tbody .badge")].map(e => e.innerText)`), ",")...)
	}
	if got := strings.Join(rows, ","); got+"," != strings.Repeat("Succeeded,", 60)+strings.Repeat("Outside edit,", 60) {
		t.Errorf("the pages hold %s", got)
	}
	b.goes("Newer")
	b.want(`document.querySelectorAll("tbody tr").length + document.querySelector("tbody .badge").innerText`, "50Succeeded")
	b.fill("[name=q]", "step 7")
	b.goes("Filter")
	b.sees("Succeeded 1 ")
	b.want(`document.querySelectorAll("tbody tr").length`, "1")
	status, csv := session(r, "vic").get(b.eval(`document.querySelector("a.button").getAttribute("href")`))
	if status != http.StatusOK || strings.Count(csv, "\n") != 2 || !strings.Contains(csv, "step 7") {
		t.Errorf("the export is %d %s", status, csv)
	}
}

func TestHistoryTakesWhatIsTypedInAnIncident(t *testing.T) {
	r := start(t, "")
	app := r.App("shop", "LOG_LEVEL=info")
	r.Apply(app, "FEATURE_X=1")
	since := time.Now().UTC().Truncate(time.Second).Add(time.Second)
	Until(t, "the next second", func() bool { return time.Now().After(since) })
	c := r.Apply(app, "LOG_LEVEL=debug")
	r.Azure.Edit(app, armsim.Edit{By: "script", Set: []armsim.EnvVar{{Name: "LOG_LEVEL", Value: "trace"}}})
	target(r, app)
	b := signedIn(r, "ann")
	const rows = `[...document.querySelectorAll("tbody .lead a")].map(e => e.innerText)`
	for query, want := range map[string]string{
		"name=log_level": "Outside edit to LOG_LEVEL,Change to LOG_LEVEL",
		"name=FEATURE_*": "Change to FEATURE_X",
		"actor=Admin":    "Change to LOG_LEVEL,Change to FEATURE_X",
		"state=outside":  "Outside edit to LOG_LEVEL",
	} {
		b.open("/history?" + query)
		b.want(rows, want)
		b.goes("Last hour")
		b.want(rows, want)
	}
	b.open("/history?last=1ms&until=" + since.Format(time.RFC3339))
	b.want(rows, "Change to FEATURE_X")
	b.open("/history?since=" + since.Format(time.RFC3339))
	b.goes("Filter")
	b.want(rows, "Outside edit to LOG_LEVEL,Change to LOG_LEVEL")
	b.sees(c.FinishedAt.UTC().Format(time.TimeOnly))
	if _, csv := session(r, "ann").get(b.eval(`document.querySelector("a.button").getAttribute("href")`)); strings.Count(csv, "\n") != 3 || !strings.Contains(csv, "script") {
		t.Errorf("the export is %s", csv)
	}
	b.goes("Outside edit to")
	b.sees("script", "Was debug Becomes trace", "It undid "+c.ID)
	b.goes("Restore the target")
	b.goes("Apply")
	b.sees("Restore of LOG_LEVEL Succeeded")
	r.WantEnv(app, "LOG_LEVEL=debug FEATURE_X=1")

	b.open("/history?target=shpo")
	b.want(`document.querySelector("[aria-invalid]").name`, "target")
	b.lacks("Export CSV")
	b.open("/targets/shop/past?at=2100-01-01")
	b.sees("That time has not come yet")
}

func TestAGrantOnSomeNamesShowsNothingElseAndLinksToNothingHidden(t *testing.T) {
	r := start(t, `  - {who: {token: dot}, role: editor, targets: ["**"], names: ["FEATURE_*"]}`)
	app := r.App("shop")
	r.Apply(app, "FEATURE_Y=1")
	r.Apply(app, "FEATURE_X=1", "HIDDEN=2", `"reason":"private"`)
	r.Azure.Edit(app, armsim.Edit{Set: []armsim.EnvVar{{Name: "HIDDEN", Value: "3"}, {Name: "FEATURE_Z", Value: "1"}}})
	b := signedIn(r, "dot")
	b.sees("Succeeded")
	dot, paths := session(r, "dot"), []string{"/", "/variables?name=*"}
	for i := 0; i < len(paths); i++ {
		status, page := dot.get(paths[i])
		if status >= http.StatusBadRequest || strings.Contains(page, "private") || strings.Contains(page, "HIDDEN") {
			t.Errorf("%s gave %d %s", paths[i], status, page)
		}
		for _, link := range links.FindAllStringSubmatch(page, -1) {
			if path := html.UnescapeString(link[1]); !slices.Contains(paths, path) {
				paths = append(paths, path)
			}
		}
	}
	if !slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, "/changes/") }) {
		t.Errorf("it reached only %v", paths)
	}
}

var links = regexp.MustCompile(`<a [^>]*href="(/[^"#]*)`)
