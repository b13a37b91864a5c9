package armsim

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/amend/amend/internal/platform/azure/armsim/recorded"
)

// siteObservation is what Amend relies on in one answer about a site.
type siteObservation struct {
	Status, Items int
	// ETag is empty if there is none, and otherwise says how it stands to the last that a read of the site gave.
	ETag                         string
	Settings                     object
	State, SwappingWith, Swapped string
}

type siteObserver map[string]string

var sitePath = regexp.MustCompile(`^.*/sites/[^/]+(/slots/[^/]+)?`)

func (etags siteObserver) observe(method, at string, status int, etag string, body []byte) siteObservation {
	doc, _ := parse(body)
	id, properties := sitePath.FindString(at), object{}
	if p, ok := doc["properties"].(object); ok {
		properties = p
	}
	seen := siteObservation{Status: status, Items: len(objects(doc, "value"))}
	switch below := strings.TrimPrefix(at, id); {
	case below == "/config/web":
		seen.Settings = object{"healthCheckPath": text(properties, "healthCheckPath"), "appSettings": properties["appSettings"]}
	case strings.HasPrefix(below, "/config/"):
		seen.Settings = properties
	case below == "":
		swap, _ := properties["slotSwapStatus"].(object)
		seen.State, seen.SwappingWith, seen.Swapped = text(properties, "state"), text(properties, "targetSwapSlot"), text(swap, "sourceSlotName")+text(swap, "destinationSlotName")
	}
	if etag != "" && (at == id || strings.HasSuffix(at, "/appsettings") && etags[id] != "") {
		if seen.ETag = map[bool]string{true: "the same", false: "another"}[etag == etags[id]]; method == http.MethodGet {
			etags[id] = etag
		}
	}
	return seen
}

// seedSites puts in place each site that a recording names, with what it is first seen to hold.
func seedSites(t *testing.T, sim *Sim, exchanges []exchange) {
	seeded := map[string]bool{}
	for _, e := range exchanges {
		u, _ := url.Parse(e.Request.URL)
		doc, _ := parse(e.Response.Body)
		ids := []string{sitePath.FindString(u.Path), strings.Split(u.Path, "/slots/")[0]}
		for _, item := range objects(doc, "value") {
			ids = append(ids, text(item, "id"))
		}
		for _, id := range ids {
			if id != "" && id == sitePath.FindString(id) && sim.sites[strings.ToLower(id)] == nil && e.Response.Status != http.StatusNotFound {
				if err := sim.Add(encode(object{"id": id})); err != nil {
					t.Fatal(err)
				}
			}
		}
		st := sim.sites[strings.ToLower(ids[0])]
		if first := !seeded[ids[0]]; strings.Contains(u.Path, "/config/appsettings") {
			if seeded[ids[0]] = true; first && e.Request.Method == http.MethodPost {
				_ = json.Unmarshal(encode(doc["properties"]), &st.settings)
			}
		} else if u.Path == ids[0] && text(doc, "kind") != "" {
			st.doc["kind"] = doc["kind"]
		} else if path := text(at(doc, "properties"), "healthCheckPath"); path != "" {
			st.healthPath = path
		}
	}
}

// Requests for what Amend has no use for are left out: a whole site's PUT, instances, deployments and a swap's polls.
func TestTheSimulatorsSitesAnswerAsARMWasRecordedTo(t *testing.T) {
	unused := regexp.MustCompile(`/instances|/deploymentStatus/|/operationresults/`)
	recorded.Each(t, "web/[01][0-9]-*.json", func(t *testing.T, data []byte) {
		var recording struct{ Exchanges []exchange }
		if err := json.Unmarshal(data, &recording); err != nil {
			t.Fatal(err)
		}
		now := time.Now()
		sim, ofARM, simulated := New(Options{Now: func() time.Time { return now }}), siteObserver{}, siteObserver{}
		seedSites(t, sim, recording.Exchanges)
		for i, e := range recording.Exchanges {
			u, _ := url.Parse(e.Request.URL)
			if now = now.Add(time.Second); unused.MatchString(u.Path) || e.Request.Method == http.MethodPut && u.Path == sitePath.FindString(u.Path) {
				continue
			}
			if path.Base(u.Path) == "sites" || path.Base(u.Path) == "slots" { // the two lists were recorded apart
				clear(sim.sites)
				seedSites(t, sim, recording.Exchanges[i:i+1])
			}
			req, answer := httptest.NewRequestWithContext(t.Context(), e.Request.Method, u.RequestURI(), bytes.NewReader(e.Request.Body)), httptest.NewRecorder()
			req.Header.Set("Authorization", "Bearer test")
			sim.ServeHTTP(answer, req)
			want := ofARM.observe(e.Request.Method, u.Path, e.Response.Status, e.Response.Headers["etag"], e.Response.Body)
			got := simulated.observe(e.Request.Method, u.Path, answer.Code, answer.Header().Get("ETag"), answer.Body.Bytes())
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("exchange %d, %s %s:\n%s", i, e.Request.Method, path.Base(u.Path), diff)
			}
		}
	})
}
