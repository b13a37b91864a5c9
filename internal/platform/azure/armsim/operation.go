package armsim

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

// stampLayout has no time zone, as in ARM's reads.
const stampLayout = "2006-01-02T15:04:05.9999999"

// A Write is one entry of the simulator's own log of the writes that it accepted.
type Write struct {
	// ID is the resource's, in lower case, and By the caller's token.
	ID, By string
	At     time.Time
	// Body is the request's, and is nil for an Edit.
	Body          []byte
	Before, After []Container
	// SecretsBefore and SecretsAfter are by name.
	SecretsBefore, SecretsAfter map[string]string
}

type operation struct {
	id           string
	resource     *resource
	began, ends  time.Time
	fate         Fate
	status       string
	errorMessage string
}

// begin makes doc the resource at once, as ARM does, and starts the operation that may yet fail.
func (s *Sim) begin(res *resource, doc object, write Write, takes time.Duration) *operation {
	write.ID, write.Before = strings.ToLower(text(res.doc, "id")), view(res.template())
	old := res.template()
	res.remember(write.At)
	write.SecretsBefore, write.SecretsAfter = res.secrets, takeValues(doc, res.secrets)
	res.doc, res.secrets = doc, write.SecretsAfter
	op := &operation{id: newID(), resource: res, began: write.At, ends: write.At.Add(takes), status: "InProgress"}
	if s.opts.Fate != nil {
		op.fate = s.opts.Fate(res.name(), res.resolved(res.template()))
	}
	if op.fate.Ignored {
		res.properties()["template"] = old
	}
	write.After = view(res.template())
	s.writes = append(s.writes, write)

	res.version++
	res.operation, s.operations[op.id] = op, op
	res.properties()["provisioningState"] = "InProgress"
	s.stamp(res, write.By, write.At)
	return op
}

func (s *Sim) stamp(res *resource, by string, now time.Time) {
	const tick = 100 * time.Nanosecond
	if now = now.Round(0).Truncate(tick); !now.After(s.lastStamp) {
		now = s.lastStamp.Add(tick)
	}
	s.lastStamp = now
	data := ensure(res.doc, "systemData")
	data["lastModifiedAt"], data["lastModifiedBy"], data["lastModifiedByType"] = now.UTC().Format(stampLayout), by, "Application"
}

// advance brings a resource up to now.
func (s *Sim) advance(res *resource, now time.Time) {
	if op := res.operation; op != nil && !res.held && !now.Before(op.ends) {
		res.remember(op.ends)
		res.operation, op.errorMessage = nil, op.fate.OperationError
		if op.errorMessage == "" && !res.job {
			op.errorMessage = s.revise(res, op)
		}
		op.status = "Succeeded"
		if op.errorMessage != "" {
			op.status = "Failed"
		}
		res.properties()["provisioningState"] = op.status
	}
	s.advanceRestarts(res, now)
	res.promote(now)
}

// revise makes a revision if the template has changed, or says why it cannot.
func (s *Sim) revise(res *resource, op *operation) (errorMessage string) {
	template := res.template()
	if latest := res.latest(); latest != nil && sameTemplate(latest.template, template) {
		return ""
	}
	if latest := res.latest(); latest != nil && strings.HasSuffix(latest.name, "--latest") { // an Express environment keeps the one name
		latest.template, latest.fate, latest.starts, res.woke = clone(template), op.fate, op.ends.Add(s.opts.ReadyTime), op.ends
		latest.runs = res.resolved(template)
		return ""
	}
	suffix := text(template, "revisionSuffix")
	if suffix != "" && res.revision(res.name()+"--"+suffix) != nil {
		return fmt.Sprintf("A revision with suffix %s already exists.", suffix)
	}
	for suffix == "" || res.revision(res.name()+"--"+suffix) != nil {
		res.counter++
		suffix = fmt.Sprintf("%07d", res.counter)
	}
	rev := &revision{name: res.name() + "--" + suffix, template: clone(template), fate: op.fate, runs: res.resolved(template),
		created: op.ends, starts: op.ends.Add(s.opts.ReadyTime), active: true}
	res.revisions = append(res.revisions, rev)
	res.properties()["latestRevisionName"] = rev.name
	return ""
}

// address returns where to poll; the collection is "Statuses" or "Results".
func (op *operation) address(r *request, collection string) string {
	kind := "containerapp"
	if op.resource.job {
		kind = "containerappsjob"
	}
	location := strings.NewReplacer(" ", "", "(", "", ")", "").Replace(strings.ToLower(text(op.resource.doc, "location")))
	return fmt.Sprintf("%s/subscriptions/%s/providers/Microsoft.App/locations/%s/%sOperation%s/%s?api-version=%s&t=1&c=%s",
		r.origin(), r.param("subscription"), location, kind, collection, op.id, r.URL.Query().Get("api-version"), Signature)
}

// Signature stands for the signed parameters of an operation's address, which must not be logged.
const Signature = "signed-poll-parameters"

func (s *Sim) poll(r *request) reply {
	op := s.operations[r.param("operation")]
	if op == nil || r.URL.Query().Get("c") != Signature {
		return failure(http.StatusNotFound, "OperationNotFound", "There is no such operation.")
	}
	s.advance(op.resource, r.now)
	if strings.HasSuffix(r.param("collection"), "statuses") {
		body := object{"id": r.URL.Path, "name": op.id, "status": op.status, "startTime": op.began.UTC().Format(stampLayout)}
		if op.errorMessage != "" {
			body["error"] = object{"code": "ContainerAppOperationError", "message": op.errorMessage}
		}
		return ok(body)
	}
	if op.status == "InProgress" {
		return reply{status: http.StatusAccepted, header: map[string]string{"Location": op.address(r, "Results")}}
	}
	return ok(op.resource.doc) // a failure shows only as the provisioning state
}
