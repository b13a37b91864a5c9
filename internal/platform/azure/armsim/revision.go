package armsim

import (
	"cmp"
	"encoding/json"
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
	// RestartAfter, if not zero, restarts a container that long after it became ready.
	RestartAfter time.Duration
	// State overrides properties of the revision once it has started.
	State map[string]any
}

type revision struct {
	name            string
	template        object
	fate            Fate
	created, starts time.Time
	active          bool
}

func (rev *revision) ready(now time.Time) bool {
	return !now.Before(rev.starts) && rev.fate.Crash == "" && !rev.fate.NeverReady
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
	case now.Before(rev.starts) || rev.fate.NeverReady:
		maps.Copy(p, object{"healthState": "None", "runningState": "Activating"})
	case rev.fate.Crash != "":
		maps.Copy(p, object{"provisioningState": "Failed", "healthState": "Unhealthy", "runningState": "Failed", "provisioningError": rev.fate.Crash})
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

func (s *Sim) listReplicas(r *request, _ *resource, rev *revision) reply {
	if !rev.active {
		return s.page(r, nil)
	}
	var containers []object
	for _, c := range objects(rev.template, "containers") {
		state := object{"name": c["name"], "ready": rev.ready(r.now), "started": true, "restartCount": 0, "runningState": "Running"}
		if after := rev.fate.RestartAfter; after > 0 && !r.now.Before(rev.starts.Add(after)) {
			maps.Copy(state, object{"restartCount": 1, "runningStateDetails": "The liveness probe failed."})
		}
		containers = append(containers, state)
	}
	return s.page(r, []object{{"name": rev.name + "-0", "properties": object{"runningState": "Running", "containers": containers}}})
}

func (s *Sim) deactivate(_ *request, _ *resource, rev *revision) reply {
	rev.active = false
	return reply{status: http.StatusOK}
}
