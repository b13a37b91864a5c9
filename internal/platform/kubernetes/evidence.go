package kubernetes

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/workload"
)

// At most maxPods are quoted, and maxLogs of their containers.
const maxPods, maxLogs = 2, 2

// unrunnable matches the kubelet's report of a probe whose program cannot be started. A probe can also "error" because its container is stopping.
// One that has "failed" did run, and what it printed is for the evidence alone.
var unrunnable = regexp.MustCompile(`^Liveness probe errored.*(executable file not found|exec: .*(no such file or directory|permission denied)|exec format error)`)

func (l *snapshot) events(ctx context.Context, selector string) ([]event, error) {
	return list[event](ctx, l.cluster.api, "/api/v1/namespaces/"+l.namespace+"/events", url.Values{"fieldSelector": {selector}})
}

// withProbes fails liveness probes that cannot run. The kubelet restarts nothing for those, and only reports events.
func (l *snapshot) withProbes(ctx context.Context, h remote.Health, pods []pod, probes []workload.Key) (remote.Health, error) {
	probes = slices.DeleteFunc(slices.Clone(probes), func(key workload.Key) bool {
		setting := l.state.Workload.Get(key)
		return setting == nil || setting.Probe.Exec == nil
	})
	if len(probes) == 0 || len(pods) == 0 {
		return h, nil
	}
	events, err := l.events(ctx, "reason=Unhealthy")
	if failure := remote.AsError(err); failure != nil && failure.Retryable() {
		return h, err
	} else if failure != nil {
		h.Unseen = append(h.Unseen, workload.Warning{Code: "probe_not_observed", Detail: "it is not known whether the probe's command can be run: " + failure.Detail})
	}
	for _, e := range events {
		at := slices.IndexFunc(pods, func(p pod) bool { return p.Metadata.UID == e.About.UID })
		ours := slices.ContainsFunc(probes, func(key workload.Key) bool { return strings.HasSuffix(e.About.FieldPath, "{"+key.Container+"}") })
		if at >= 0 && ours && unrunnable.MatchString(e.Message) {
			h.Status, h.Detail = remote.Unhealthy, fmt.Sprintf("the liveness probe of pod %s cannot run: %s", pods[at].Metadata.Name, e.Message)
		}
	}
	return h, nil
}

// Evidence implements platform.Witness.
func (l *snapshot) Evidence(ctx context.Context) (evidence []remote.Evidence, _ error) {
	r, err := l.rollout(ctx)
	pods := slices.DeleteFunc(slices.Clone(r.pods), func(p pod) bool { return p.ready() && !p.relapsed() })
	if len(pods) == 0 { // then a probe that cannot run is at fault
		pods = r.pods
	}
	pods = pods[:min(len(pods), maxPods)]
	for _, p := range pods { // the logs come first, since they go with the pod
		for _, c := range p.containers() {
			started := c.State.Waiting == nil || c.LastState.Terminated != nil
			if len(evidence) < maxLogs && started && (!c.Ready || c.RestartCount > 0) {
				text, logErr := l.lastLines(ctx, p, c)
				evidence, err = append(evidence, remote.Evidence{Source: fmt.Sprintf("log of container %q of pod %s", c.Name, p.Metadata.Name), Text: text}), cmp.Or(err, logErr)
			}
		}
	}
	for _, p := range pods {
		events, listErr := l.events(ctx, "type=Warning,involvedObject.uid="+p.Metadata.UID)
		var lines []string
		for _, e := range events {
			lines = append(lines, e.Reason+": "+strings.TrimSpace(e.Message))
		}
		evidence, err = append(evidence, remote.Evidence{Source: "events of pod " + p.Metadata.Name, Text: strings.Join(lines, "\n")}), cmp.Or(err, listErr)
	}
	return evidence, err
}

// lastLines returns the end of the run that failed.
func (l *snapshot) lastLines(ctx context.Context, p pod, c containerStatus) (string, error) {
	previous := c.State.Terminated == nil && c.LastState.Terminated != nil
	text, _, err := l.cluster.api.do(ctx, http.MethodGet, "/api/v1/namespaces/"+l.namespace+"/pods/"+p.Metadata.Name+"/log",
		url.Values{"container": {c.Name}, "previous": {strconv.FormatBool(previous)}, "tailLines": {"20"}, "limitBytes": {"262144"}}, nil)
	return string(text), err
}
