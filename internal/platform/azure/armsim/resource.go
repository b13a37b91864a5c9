package armsim

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A resource is an app or a job.
type resource struct {
	doc object
	// secrets are replaced, never edited.
	secrets   map[string]string
	auth      object
	job       bool
	version   int
	operation *operation // the one in progress
	held      bool
	revisions []*revision
	counter   int
	activity  Activity
	// woke is when its replicas were last replaced.
	woke time.Time
	// past has its latest bodies, each with when it stopped being true.
	past []pastBody
}

type pastBody struct {
	doc     object
	secrets map[string]string
	until   time.Time
}

func (res *resource) remember(until time.Time) {
	res.past = append(res.past[max(len(res.past)-15, 0):], pastBody{clone(res.doc), res.secrets, until})
}

func (res *resource) asOf(then time.Time) pastBody {
	if i := slices.IndexFunc(res.past, func(p pastBody) bool { return p.until.After(then) }); i >= 0 {
		return res.past[i]
	}
	return pastBody{doc: res.doc, secrets: res.secrets}
}

func (res *resource) properties() object { return ensure(res.doc, "properties") }
func (res *resource) template() object   { return ensure(res.properties(), "template") }
func (res *resource) name() string       { return text(res.doc, "name") }
func (res *resource) etag() string       { return strconv.Quote(strconv.Itoa(res.version)) }

func (s *Sim) find(id string, now time.Time) *resource {
	res := s.resources[strings.ToLower(id)]
	if res != nil {
		s.advance(res, now)
	}
	return res
}

func (r *request) resourceID() string {
	return fmt.Sprintf("/subscriptions/%s/resourcegroups/%s/providers/microsoft.app/%s/%s",
		r.param("subscription"), r.param("group"), r.param("type"), r.param("name"))
}

func (s *Sim) withResource(handle func(*request, *resource) reply) handler {
	return func(r *request) reply {
		if res := s.find(r.resourceID(), r.now); res != nil {
			return handle(r, res)
		}
		code := "ResourceGroupNotFound"
		group, _, _ := strings.Cut(r.resourceID(), "/providers/")
		for id := range s.resources {
			if strings.HasPrefix(id, group+"/") {
				code = "ResourceNotFound"
			}
		}
		return failure(http.StatusNotFound, code, fmt.Sprintf("'%s' was not found in resource group '%s'.", r.param("name"), r.param("group")))
	}
}

func (s *Sim) get(r *request, res *resource) reply {
	doc := res.doc
	if r.lag > 0 {
		doc = res.asOf(r.now.Add(-r.lag)).doc
	}
	if _, given := at(doc, "properties")["eventStreamEndpoint"]; !given && !res.job {
		doc = clone(doc)
		at(doc, "properties")["eventStreamEndpoint"] = r.logAddress(eventStream)
	}
	if host := text(at(doc, "properties", "configuration", "ingress"), "fqdn"); host != "" {
		doc = clone(doc)
		at(doc, "properties")["latestRevisionFqdn"] = revisionHost(text(at(doc, "properties"), "latestRevisionName"), host)
	}
	answer := ok(doc)
	if s.opts.ETags {
		answer.header = map[string]string{"ETag": res.etag()}
	}
	return answer
}

func (s *Sim) patch(r *request, res *resource) reply {
	answer := s.write(r, res, func(doc, sent object) { mergePatch(doc, sent) })
	if answer.status == http.StatusAccepted && (res.job || s.opts.LocationOnly) {
		delete(answer.header, "Azure-AsyncOperation")
	}
	return answer
}

func (s *Sim) put(r *request) reply {
	res := s.find(r.resourceID(), r.now)
	if res == nil {
		res = newResource(r.URL.Path)
	}
	answer := s.write(r, res, func(doc, sent object) {
		// What ARM itself keeps outlives a PUT; what the caller may set does not.
		old := at(doc, "properties")
		delete(old, "template")
		delete(old, "configuration")
		mergePatch(doc, sent)
	})
	if answer.status != http.StatusAccepted {
		return answer
	}
	s.resources[r.resourceID()] = res
	delete(answer.header, "Location")
	body := clone(res.doc)
	at(body, "systemData")["lastModifiedAt"] = text(at(body, "systemData"), "lastModifiedAt") + "Z"
	return reply{status: http.StatusCreated, header: answer.header, body: body}
}

func newResource(id string) *resource {
	parts := strings.Split(id, "/")
	res := &resource{secrets: map[string]string{}, job: strings.EqualFold(parts[7], "jobs"), doc: object{"name": parts[8], "location": "East US"}}
	// An app's id and type differ in letter case on the real service too.
	parts[7], res.doc["type"] = "containerapps", "Microsoft.App/containerApps"
	if res.job {
		parts[7], res.doc["type"] = "jobs", "Microsoft.App/jobs"
	} else {
		maps.Copy(res.properties(), object{"runningStatus": "Running", "latestRevisionName": "", "latestReadyRevisionName": ""})
	}
	res.doc["id"] = strings.Join(parts, "/")
	return res
}

// write is what PUT and PATCH share: the checks, then an operation.
func (s *Sim) write(r *request, res *resource, merge func(doc, sent object)) reply {
	sent, err := parse(r.body)
	if err != nil {
		return failure(http.StatusBadRequest, "InvalidRequestContent", "The body is not a JSON object.")
	}
	if match := r.Header.Get("If-Match"); s.opts.ETags && match != "" && match != "*" && match != res.etag() {
		return failure(http.StatusPreconditionFailed, "PreconditionFailed", "The ETag does not match.")
	}
	if res.operation != nil && !s.opts.Unlocked {
		code := "ContainerAppOperationInProgress"
		if res.job {
			code = "ContainerAppsJobOperationInProgress"
		}
		return failure(http.StatusConflict, code, fmt.Sprintf("'%s' has an operation in progress.", res.name()))
	}
	for _, readOnly := range []string{"id", "name", "type", "systemData"} {
		delete(sent, readOnly)
	}
	for _, readOnly := range []string{"provisioningState", "runningStatus", "latestRevisionName", "latestReadyRevisionName"} {
		delete(at(sent, "properties"), readOnly)
	}
	doc := clone(res.doc)
	merge(doc, sent)
	properties := ensure(doc, "properties")
	normalise(ensure(properties, "template"), res.job, strings.HasSuffix(r.URL.Query().Get("api-version"), "-preview"))
	if refused := cmp.Or(refusal(properties), res.secretsRefusal(sent, doc)); refused != nil {
		return *refused
	}
	op := s.begin(res, doc, Write{By: r.caller, Body: r.body, At: r.now}, s.opts.OperationTime)
	return reply{status: http.StatusAccepted, header: map[string]string{
		"Azure-AsyncOperation": op.address(r, "Statuses"), "Location": op.address(r, "Results")}}
}

// scope starts the ids that a list is of.
func (r *request) scope() string {
	prefix := "/subscriptions/" + r.param("subscription") + "/"
	if group := r.param("group"); group != "" {
		prefix += "resourcegroups/" + group + "/"
	}
	return prefix
}

func (s *Sim) listResources(r *request) reply {
	var items []object
	for _, id := range slices.Sorted(maps.Keys(s.resources)) {
		if strings.HasPrefix(id, r.scope()) && s.resources[id].job == (r.param("type") == "jobs") {
			items = append(items, s.find(id, r.now).doc)
		}
	}
	return s.page(r, items)
}

func (s *Sim) listSubscriptions(r *request) reply {
	names := map[string]bool{}
	for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(s.sites)), maps.Keys(s.resources)) {
		names[strings.Split(id, "/")[2]] = true
	}
	var items []object
	for _, name := range slices.Sorted(maps.Keys(names)) {
		items = append(items, object{"id": "/subscriptions/" + name, "subscriptionId": name, "state": "Enabled"})
	}
	return s.page(r, items)
}

func (s *Sim) page(r *request, items []object) reply {
	query := r.URL.Query()
	skip, _ := strconv.Atoi(query.Get("$skiptoken"))
	items = items[min(max(skip, 0), len(items)):]
	body := object{"value": append([]object{}, items[:min(len(items), s.opts.PageSize)]...)}
	if len(items) > s.opts.PageSize {
		query.Set("$skiptoken", strconv.Itoa(skip+s.opts.PageSize))
		body["nextLink"] = r.origin() + r.URL.EscapedPath() + "?" + query.Encode()
	}
	return ok(body)
}
