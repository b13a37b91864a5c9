package armsim

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"time"
)

// This file has what the workloads answer to their customers, and Azure Monitor's count of that.

const metricsPath = "/providers/microsoft.insights/metrics"

// Workloads answers for the hosts of the apps and the sites, and dials nothing but loopback.
func (s *Sim) Workloads() http.RoundTripper { return workloads{s} }

type workloads struct{ sim *Sim }

func (w workloads) RoundTrip(req *http.Request) (*http.Response, error) {
	if net.ParseIP(req.URL.Hostname()).IsLoopback() || req.URL.Hostname() == "localhost" {
		return http.DefaultTransport.RoundTrip(req)
	}
	w.sim.mu.Lock()
	defer w.sim.mu.Unlock()
	answer := httptest.NewRecorder()
	if !w.sim.answerAsSite(answer, req) && !w.sim.answerAsApp(answer, req) {
		return nil, fmt.Errorf("no simulated workload answers at %s", req.URL.Hostname())
	}
	return answer.Result(), nil
}

func (s *Sim) answerAsSite(w http.ResponseWriter, req *http.Request) bool {
	now := s.opts.Now()
	for id, st := range s.sites {
		if text(st.properties(), "defaultHostName") != req.URL.Host {
			continue
		}
		switch p := s.findSite(id, now).process(now); {
		case st.properties()["publicNetworkAccess"] == "Disabled":
			w.Header().Set("x-ms-forbidden-ip", "192.0.2.1")
			w.WriteHeader(http.StatusForbidden)
		case st.properties()["state"] == "Stopped":
			w.WriteHeader(http.StatusForbidden)
		case p.fate.NeverReady && !now.Before(p.ready):
			return false
		case now.Before(p.ready) || p.fate.CrashLoop:
			w.WriteHeader(http.StatusServiceUnavailable)
		case p.fate.Crash != "":
			w.WriteHeader(http.StatusInternalServerError)
		case req.URL.Path == st.healthPath:
			answerWith(w, Fate{})
		default:
			answerWith(w, p.fate)
		}
		return true
	}
	return false
}

func answerWith(w http.ResponseWriter, fate Fate) {
	status := cmp.Or(fate.Status, http.StatusOK)
	w.WriteHeader(status)
	fmt.Fprint(w, http.StatusText(status))
}

func revisionHost(revision, appHost string) string {
	_, domain, _ := strings.Cut(appHost, ".")
	return revision + "." + domain
}

// answerAsApp gives a request for the app's own host to the newest revision that is ready and has traffic, or had it last.
func (s *Sim) answerAsApp(w http.ResponseWriter, req *http.Request) bool {
	now := s.opts.Now()
	for id, res := range s.resources {
		host := text(at(res.properties(), "configuration", "ingress"), "fqdn")
		var serving *revision
		for _, rev := range s.find(id, now).revisions {
			own, shared := revisionHost(rev.name, host) == req.URL.Host, host == req.URL.Host && (res.singleMode() || res.trafficWeight(rev) > 0)
			if host != "" && rev.active && rev.ready(now) && (own || shared) {
				serving = rev
			}
		}
		if serving != nil {
			answerWith(w, serving.fate)
			return true
		}
	}
	return false
}

// series gives, for each minute of the timespan, the requests in the seconds that are counted. An empty minute lacks its number.
func (s *Sim) series(r *request, counted func(time.Time) bool) (data []object) {
	from, _, _ := strings.Cut(r.URL.Query().Get("timespan"), "/")
	start, _ := time.Parse(time.RFC3339, from)
	for minute := start.Truncate(time.Minute); !start.IsZero() && minute.Before(r.now); minute = minute.Add(time.Minute) {
		point, seconds := object{"timeStamp": minute.UTC().Format(time.RFC3339)}, 0
		for t := minute; t.Before(minute.Add(time.Minute)) && t.Before(r.now.Add(-s.opts.MetricsDelay)); t = t.Add(time.Second) {
			if counted(t) {
				seconds++
			}
		}
		if total := seconds * s.opts.RequestsPerMinute / 60; total > 0 {
			point["total"] = total
		}
		data = append(data, point)
	}
	return data
}

func metric(name string, series ...object) object {
	return object{"name": object{"value": name}, "errorCode": "Success", "timeseries": append([]object{}, series...)}
}

var revisionFilter = regexp.MustCompile(`^revisionName eq '([^']*)' and statusCodeCategory eq '\*'$`)

func (s *Sim) appMetrics(r *request, res *resource) reply {
	match := revisionFilter.FindStringSubmatch(r.URL.Query().Get("$filter"))
	if match == nil || r.URL.Query().Get("metricnames") != "Requests" {
		return failure(http.StatusBadRequest, "BadRequest", "The simulator counts only the requests of one revision, by category.")
	}
	rev := res.revision(match[1])
	if rev == nil || s.opts.RequestsPerMinute == 0 {
		return ok(object{"value": []object{metric("Requests")}})
	}
	category := fmt.Sprintf("%dxx", cmp.Or(rev.fate.Status, http.StatusOK)/100)
	return ok(object{"value": []object{metric("Requests", object{"data": s.series(r, rev.ready), "metadatavalues": []object{
		{"name": object{"value": "revisionname"}, "value": rev.name}, {"name": object{"value": "statuscodecategory"}, "value": category}}})}})
}

func (s *Sim) siteMetrics(r *request, st *site) reply {
	failing := func(t time.Time) bool {
		p := st.process(t)
		return t.Before(p.ready) || p.fate.Status >= 500 || p.fate.Crash != ""
	}
	return ok(object{"value": []object{metric("Requests", object{"data": s.series(r, func(time.Time) bool { return true })}), metric("Http5xx", object{"data": s.series(r, failing)})}})
}
