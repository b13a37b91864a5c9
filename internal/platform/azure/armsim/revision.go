package armsim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A Fate is what becomes of a submitted template. The zero Fate is a healthy revision.
type Fate struct {
	// Ignored makes the write succeed and change nothing.
	Ignored bool
	// OperationError fails the operation. The template stays as submitted, with no revision.
	OperationError string
	// Crash is the error of a revision that fails instead of becoming ready.
	Crash string
	// NeverReady keeps the revision activating.
	NeverReady bool
	// CrashLoop does too, and shows only in its replica.
	CrashLoop bool
	// Log is what its containers print.
	Log string
	// RestartAfter, if not zero, restarts a container that long after it became ready.
	RestartAfter time.Duration
	// Status, if not zero, is what it answers every request with, although it runs.
	Status int
	// State overrides properties of the revision once it has started.
	State map[string]any
}

// An Activity is what an app's newest revision is doing for reasons that are not its template's.
type Activity int

// The activities. An app that is asleep shows nothing of a template's fate.
const (
	Steady Activity = iota
	Scaling
	Asleep
	Waking
	// Restarting has its replica down after one restart. The revision's own states do not show that yet.
	Restarting
)

type revision struct {
	name            string
	template        object
	fate            Fate
	created, starts time.Time
	active          bool
	// It has had that many restarts, and runs is what its replica started with. The times of the last and the next can be zero.
	restarts              int
	runs                  []Container
	restarted, restartDue time.Time
}

func (rev *revision) ready(now time.Time) bool {
	return !now.Before(rev.starts) && rev.fate.Crash == "" && !rev.fate.NeverReady && !rev.fate.CrashLoop
}

func (res *resource) latest() *revision {
	if len(res.revisions) == 0 {
		return nil
	}
	return res.revisions[len(res.revisions)-1]
}

func (res *resource) revision(name string) *revision {
	for _, rev := range slices.Backward(res.revisions) {
		if strings.EqualFold(rev.name, name) {
			return rev
		}
	}
	return nil
}

func (res *resource) singleMode() bool {
	return strings.EqualFold(cmp.Or(text(at(res.properties(), "configuration"), "activeRevisionsMode"), "Single"), "Single")
}

// promote lets a revision that has become ready take over. In Single mode the
// old ones serve until then.
func (res *resource) promote(now time.Time) {
	latest := res.latest()
	if latest == nil || !latest.ready(now) || res.properties()["latestReadyRevisionName"] == latest.name {
		return
	}
	res.properties()["latestReadyRevisionName"] = latest.name
	for _, rev := range res.revisions {
		rev.active = rev.active && (rev == latest || !res.singleMode())
	}
}

func (res *resource) trafficWeight(rev *revision) (weight int64) {
	ingress := at(res.properties(), "configuration", "ingress")
	rules := objects(ingress, "traffic")
	if ingress != nil && len(rules) == 0 && rev == res.latest() {
		return 100
	}
	for _, rule := range rules {
		if rule["latestRevision"] == true && rev == res.latest() || text(rule, "revisionName") == rev.name {
			number, _ := rule["weight"].(json.Number)
			n, _ := number.Int64()
			weight += n
		}
	}
	return weight
}

func (res *resource) describe(rev *revision, now time.Time) object {
	p := object{"createdTime": rev.created.UTC().Format(time.RFC3339), "template": rev.template, "active": rev.active, "replicas": 1,
		"trafficWeight": res.trafficWeight(rev), "provisioningState": "Provisioned", "healthState": "Healthy", "runningState": "Running"}
	switch {
	case !rev.active: // it says Healthy, whatever it was
		maps.Copy(p, object{"runningState": "Stopped", "replicas": 0})
	case res.activity == Asleep:
		maps.Copy(p, object{"runningState": "ScaledToZero", "replicas": 0})
	case res.activity == Waking:
		p["runningState"] = "Activating"
	case now.Before(rev.starts) || rev.fate.NeverReady || rev.fate.CrashLoop:
		maps.Copy(p, object{"healthState": "None", "runningState": "Activating"})
	case rev.fate.Crash != "":
		maps.Copy(p, object{"provisioningState": "Failed", "healthState": "Unhealthy", "runningState": "Failed", "provisioningError": rev.fate.Crash})
	case res.activity == Scaling:
		maps.Copy(p, object{"runningState": "Processing", "replicas": 2})
	default:
		maps.Copy(p, rev.fate.State)
	}
	id := strings.Replace(text(res.doc, "id"), "/containerapps/", "/containerApps/", 1) + "/revisions/" + rev.name
	return object{"id": id, "name": rev.name, "type": "Microsoft.App/containerapps/revisions", "properties": p}
}

func (s *Sim) withRevision(handle func(*request, *resource, *revision) reply) handler {
	return s.withResource(func(r *request, res *resource) reply {
		if rev := res.revision(r.param("revision")); rev != nil {
			return handle(r, res, rev)
		}
		return failure(http.StatusNotFound, "RevisionNotFound", "There is no such revision.")
	})
}

func (s *Sim) getRevision(r *request, res *resource, rev *revision) reply {
	return ok(res.describe(rev, r.now))
}

func (s *Sim) listRevisions(r *request, res *resource) reply {
	var items []object
	for _, rev := range res.revisions {
		items = append(items, res.describe(rev, r.now))
	}
	return s.page(r, items)
}

func (s *Sim) listReplicas(r *request, res *resource, rev *revision) reply {
	if !rev.active || res.activity == Asleep {
		return s.page(r, nil)
	}
	replicas := []object{rev.replica(r, fmt.Sprint("-", 2*rev.restarts), slices.MaxFunc([]time.Time{rev.created, rev.restarted, res.woke}, time.Time.Compare), res.activity)}
	if res.activity == Scaling {
		replicas = append(replicas, rev.replica(r, "-1", r.now, Waking))
	}
	return s.page(r, replicas)
}

func (rev *revision) replica(r *request, suffix string, created time.Time, activity Activity) object {
	cold := activity == Waking || activity == Restarting
	var containers []object
	for _, c := range objects(rev.template, "containers") {
		state := object{"name": c["name"], "ready": rev.ready(r.now) && !cold, "started": true, "restartCount": 0, "runningState": "Running",
			"logStreamEndpoint": r.logAddress(rev.name)}
		switch after := rev.fate.RestartAfter; {
		case activity == Restarting:
			maps.Copy(state, object{"restartCount": 1, "runningStateDetails": "Container was terminated with reason: Error, exit code: 1."})
		case cold || r.now.Before(rev.starts):
		case rev.fate.CrashLoop:
			maps.Copy(state, object{"restartCount": 4, "runningState": "Waiting", "runningStateDetails": "Container was terminated with reason: Error, exit code: 1."})
		case after > 0 && !r.now.Before(rev.starts.Add(after)):
			maps.Copy(state, object{"restartCount": 1, "runningStateDetails": "The liveness probe failed."})
		}
		containers = append(containers, state)
	}
	return object{"name": rev.name + suffix, "properties": object{"createdTime": created.UTC().Format(time.RFC3339), "runningState": "Running", "containers": containers}}
}

func (s *Sim) deactivate(_ *request, _ *resource, rev *revision) reply {
	if !rev.active {
		return failure(http.StatusConflict, "RevisionAlreadyInRequestedState", "The revision is inactive already.")
	}
	rev.active = false
	return reply{status: http.StatusOK}
}
