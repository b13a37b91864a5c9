package armsim

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/amend/amend/internal/platform/azure/armsim/recorded"
)

type exchange struct {
	Request struct {
		Method, URL string
		Body        json.RawMessage
	}
	Response struct {
		Status  int
		Headers map[string]string
		Body    json.RawMessage
	}
}

// observation is what Amend relies on in one answer.
type observation struct {
	Status                       int
	AsyncHeader, LocationHeader  bool
	ETag                         bool
	OperationStatus, ErrorCode   string
	ProvisioningState, Suffix    string
	Containers, InitContainers   any
	Secrets                      int
	Listed                       map[string]string
	NewRevision, NewLastModified bool
	ZonedLastModified            bool
}

// An observer remembers the last read, to tell what has moved.
type observer struct{ revision, lastModified string }

func (o *observer) observe(method string, status int, header func(string) string, body []byte) observation {
	doc, _ := parse(body)
	properties, template := at(doc, "properties"), at(doc, "properties", "template")
	seen := observation{Status: status, AsyncHeader: header("azure-asyncoperation") != "", LocationHeader: header("location") != "",
		ETag: header("etag") != "" || doc["etag"] != nil, OperationStatus: text(doc, "status"), ErrorCode: text(at(doc, "error"), "code")}
	if method == http.MethodPost {
		seen.Listed = listed(doc)
	}
	if template == nil {
		return seen
	}
	// ARM fills in a container's resources only once the operation is under way or over.
	for _, c := range allContainers(template) {
		if text(properties, "provisioningState") == "InProgress" {
			delete(c, "resources")
			delete(c, "imageType")
		} else if strings.HasSuffix(text(doc, "type"), "/jobs") { // a job has it in some answers only
			delete(at(c, "resources"), "ephemeralStorage")
		}
	}
	// Through float64, so that 1 and 1.0 agree.
	_ = json.Unmarshal(encode(template["containers"]), &seen.Containers)
	_ = json.Unmarshal(encode(template["initContainers"]), &seen.InitContainers)
	seen.ProvisioningState, seen.Suffix = text(properties, "provisioningState"), text(template, "revisionSuffix")
	seen.Secrets = len(objects(at(properties, "configuration"), "secrets"))
	lastModified := text(at(doc, "systemData"), "lastModifiedAt")
	seen.ZonedLastModified = strings.HasSuffix(lastModified, "Z")
	if method == http.MethodGet {
		revision := text(properties, "latestRevisionName")
		seen.NewRevision, seen.NewLastModified = revision != o.revision, lastModified != o.lastModified
		o.revision, o.lastModified = revision, lastModified
	}
	return seen
}

// listed returns the secrets in the answer to listSecrets.
func listed(doc object) map[string]string {
	values := map[string]string{}
	for _, secret := range objects(doc, "value") {
		values[text(secret, "name")] = text(secret, "value")
	}
	return values
}

// Each recorded request goes to the simulator, whose answer must agree with
// ARM's. The recording decides only when an operation ends, and whether it fails.
func TestTheSimulatorAnswersAsARMWasRecordedTo(t *testing.T) {
	for _, files := range []string{"recordings/*.json", "secrets/0[1-5]-*.json"} {
		recorded.Each(t, files, func(t *testing.T, data []byte) {
			var recording struct{ Exchanges []exchange }
			if err := json.Unmarshal(data, &recording); err != nil {
				t.Fatal(err)
			}
			newReplay(t, recording.Exchanges).run()
		})
	}
}

type replay struct {
	t         *testing.T
	exchanges []exchange
	sim       *Sim
	now       time.Time
	polls     map[string]string // the simulator's address for each recorded path
}

func newReplay(t *testing.T, exchanges []exchange) *replay {
	r := &replay{t: t, exchanges: exchanges, now: time.Now(), polls: map[string]string{}}
	opts := Options{OperationTime: time.Minute, ReadyTime: time.Hour, Now: func() time.Time { return r.now }}
	var fate Fate
	for _, e := range exchanges {
		doc, _ := parse(e.Response.Body)
		if text(at(doc, "properties"), "provisioningState") == "Failed" {
			fate.OperationError = "recorded"
		}
		// Older traffic shows apps without the status address.
		opts.LocationOnly = opts.LocationOnly || e.Request.Method == http.MethodPatch && e.Response.Headers["azure-asyncoperation"] == ""
	}
	opts.Fate = func(string, []Container) Fate { return fate }
	r.sim = New(opts)
	return r
}

// seed puts in place what existed before the recording began.
func (r *replay) seed() {
	for _, e := range r.exchanges {
		u, _ := url.Parse(e.Request.URL)
		doc, _ := parse(e.Response.Body)
		id, _, _ := strings.Cut(u.Path, "/revisions")
		switch {
		case strings.HasSuffix(id, "/listSecrets"):
			return
		case !strings.Contains(id, "/Microsoft.App/") || e.Request.Method == http.MethodPut || strings.Contains(id, "/locations/"):
			if e.Response.Status == http.StatusCreated {
				return
			}
			continue
		case text(at(doc, "error"), "code") == "ResourceNotFound": // its group existed
			doc = object{"id": path.Dir(id) + "/neighbour"}
		case e.Response.Status >= 400 || strings.HasSuffix(u.Path, "/revisions") && len(r.exchanges) > 3 && !strings.Contains(r.exchanges[1].Request.URL, "/restart"):
			continue
		case id != u.Path: // only revisions were recorded
			first := objects(doc, "value")[0]
			doc = object{"id": id, "properties": object{"latestRevisionName": first["name"], "template": at(first, "properties", "template")}}
		case e.Request.Method == http.MethodPatch: // the whole read was sent back
			doc, _ = parse(e.Request.Body)
			doc["id"], at(doc, "properties", "template")["revisionSuffix"] = id, ""
		}
		if err := r.sim.Add(encode(doc)); err != nil {
			r.t.Fatal(err)
		}
		if e.Response.Status < 400 {
			return
		}
	}
}

// seedSecrets gives a resource the values that its first list shows, unless it has been written by then.
func (r *replay) seedSecrets(e exchange, written map[string]bool) {
	u, _ := url.Parse(e.Request.URL)
	id, lists := strings.CutSuffix(strings.ToLower(u.Path), "/listsecrets")
	if written[id] = written[id] || !lists && e.Request.Method != http.MethodGet; !lists || written[id] {
		return
	}
	doc, _ := parse(e.Response.Body)
	if res := r.sim.resources[id]; res != nil {
		res.secrets = listed(doc)
	} else if err := r.sim.Add(encode(object{"id": path.Dir(u.Path), "properties": object{"configuration": object{"secrets": doc["value"]}}})); err != nil {
		r.t.Fatal(err)
	}
}

func (r *replay) run() {
	r.seed()
	written := map[string]bool{}
	var azure, simulated observer
	for i, e := range r.exchanges {
		want := azure.observe(e.Request.Method, e.Response.Status, func(name string) string { return e.Response.Headers[name] }, e.Response.Body)
		if outsideTheModel(e, want) {
			continue
		}
		if want.OperationStatus == "Succeeded" || want.ProvisioningState == "Succeeded" || want.ProvisioningState == "Failed" {
			r.now = r.now.Add(time.Minute)
		}
		if r.seedSecrets(e, written); strings.HasSuffix(strings.Split(e.Request.URL, "?")[0], "/listSecrets") { // the polls before it were cut
			r.now = r.now.Add(time.Minute)
		}
		answer := r.send(e)
		got := simulated.observe(e.Request.Method, answer.Code, answer.Header().Get, answer.Body.Bytes())
		if strings.Contains(e.Request.URL, "/revisions/") { // its state is the recording's own history
			want.ProvisioningState = got.ProvisioningState
		}
		if diff := cmp.Diff(want, got); diff != "" {
			r.t.Errorf("exchange %d, %s (-ARM +simulator):\n%s", i, e.Request.Method, diff)
		}
	}
}

// outsideTheModel picks out other providers, and errors that depend on things the simulator has none of.
func outsideTheModel(e exchange, want observation) bool {
	return !strings.Contains(e.Request.URL, "/Microsoft.App/") || strings.Contains(e.Request.URL, "/roleAssignments/") ||
		strings.Contains(e.Request.URL, "/activate?") || want.ErrorCode == "AuthConfigSecretRefNotFound" || !strings.Contains(e.Request.URL, "api-version") ||
		want.ErrorCode == "ManagedEnvironmentNotProvisioned" || want.ErrorCode == "ContainerAppsJobNotFound"
}

func (r *replay) send(e exchange) *httptest.ResponseRecorder {
	address := e.Request.URL
	if own, ok := r.polls[strings.Split(address, "?")[0]]; ok {
		address = own
	}
	req := httptest.NewRequestWithContext(r.t.Context(), e.Request.Method, address, bytes.NewReader(e.Request.Body))
	req.Header.Set("Authorization", "Bearer replay")
	answer := httptest.NewRecorder()
	r.sim.ServeHTTP(answer, req)
	for _, name := range []string{"azure-asyncoperation", "location"} {
		if theirs := e.Response.Headers[name]; theirs != "" {
			r.polls[strings.Split(theirs, "?")[0]] = answer.Header().Get(name)
		}
	}
	return answer
}
