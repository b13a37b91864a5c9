package appservice

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/platform/azure/arm"
	"github.com/amend/amend/internal/remote"
	"github.com/amend/amend/internal/repeat"
	"github.com/amend/amend/internal/workload"
)

const (
	answerTimeout = 10 * time.Second
	// A look that must be sure asks that many times, that far apart, before it gives bad news.
	sureTries, sureGap = 3, time.Second
	// statusLag is how long the status of a reference may go on being that of the one that it replaced.
	statusLag = 2 * time.Minute
)

// Health asks the site itself, since ARM says Running of one that has crashed.
func (s *snapshot) Health(ctx context.Context, look remote.Look) (remote.Health, error) {
	if strings.EqualFold(s.resource.Properties.State, "Stopped") {
		return remote.NotObserved(remote.Stopped, "the site is stopped"), nil
	}
	references, err := s.references(ctx, look.Variables)
	if err != nil || references.Status != remote.Healthy {
		return references, err
	}
	h := s.answer(ctx)
	for try := 1; look.Sure && h.Status != remote.Healthy && try < sureTries && repeat.Sleep(ctx, sureGap); try++ {
		if again := s.answer(ctx); h.Unreachable || !again.Unreachable {
			h = again
		}
	}
	h.Broken, h.Unseen = look.Sure && h.Status != remote.Healthy && !h.Unreachable, references.Unseen
	return h, ctx.Err()
}

// answer makes one request. The path is not quoted, since it may hold a key.
func (s *snapshot) answer(ctx context.Context) remote.Health {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	path, query, _ := strings.Cut(s.settings.healthPath, "?")
	address, where := &url.URL{Scheme: "https", Host: s.state.Host, Path: "/" + strings.TrimPrefix(path, "/"), RawQuery: query}, "its root"
	if unescaped, err := url.PathUnescape(address.Path); err == nil {
		address.Path, address.RawPath = unescaped, address.Path
	}
	if s.settings.healthPath != "" {
		where = "its health check path"
	}
	reply, err := s.adapter.asker.Get(ctx, address)
	h := remote.Health{Status: remote.Degraded, Detail: fmt.Sprintf("the site answers %d at %s", reply.Status, where)}
	switch {
	case err != nil:
		h.Unreachable, h.Detail = true, "the site does not answer: "+err.Error()
	case reply.Status == http.StatusForbidden && reply.Header.Get("x-ms-forbidden-ip") != "": // App Service's front end says that, whatever is behind it
		h.Unreachable, h.Detail = true, "the site's access restrictions keep Amend out"
	case reply.Status >= 500:
		h.Erring = reply.Status == http.StatusInternalServerError
	case reply.Status/100 != 2 && s.settings.healthPath != "":
		h.Warnings = []workload.Warning{{Code: "health_path_not_ok", Detail: h.Detail + ". That shows that something answers, but App Service's own health check wants a 2xx"}}
		fallthrough
	default:
		h.Status = remote.Healthy
	}
	return h
}

type referenceStatus struct {
	Name       string `json:"name"`
	Properties struct {
		Reference string `json:"reference"`
		Status    string `json:"status"`
	} `json:"properties"`
}

// references judges the Key Vault references among some variables. One that does not resolve reaches the process as its own text.
func (s *snapshot) references(ctx context.Context, keys []workload.Key) (h remote.Health, _ error) {
	h.Status = remote.Healthy
	lists := map[string][]referenceStatus{}
	for _, key := range keys {
		v := s.state.Workload.Get(key)
		if v == nil || workload.SiteReference(*literal(v)) != "keyvault" {
			continue
		}
		below, name := "/config/configreferences/appsettings", v.Name
		if isConnection(*v) {
			_, name = workload.ConnectionOf(v.Name)
			below = "/config/configreferences/connectionstrings"
		}
		statuses, listed := lists[below]
		if !listed {
			var err error
			statuses, err = arm.List[referenceStatus](ctx, s.adapter.client, call(s.state.Target.Ref, below, "config/read"))
			if failure := remote.AsError(err); failure != nil && failure.Retryable() {
				return h, err
			} else if failure != nil {
				h.Unseen = []workload.Warning{{Code: "reference_not_checked", Detail: "whether its Key Vault references resolve could not be read: " + failure.Detail}}
				continue
			}
			lists[below] = statuses
		}
		switch status := s.statusOf(statuses, name, *literal(v)); status {
		case "Resolved":
		case "", "Initialized":
			h.Status, h.Detail = remote.Starting, fmt.Sprintf("the Key Vault reference in %q has not been resolved yet", v.Name)
		default:
			return remote.Health{Status: remote.Unhealthy, Detail: fmt.Sprintf("the Key Vault reference in %q does not resolve (%s), so the site would get its text in place of the secret", v.Name, status)}, nil
		}
	}
	return h, nil
}

func (s *snapshot) statusOf(statuses []referenceStatus, name, reference string) string {
	i := slices.IndexFunc(statuses, func(r referenceStatus) bool { return strings.EqualFold(r.Name, name) })
	if i < 0 {
		return ""
	} else if of := statuses[i].Properties.Reference; of != "" && of != reference && time.Since(s.state.Modified) < statusLag {
		return ""
	}
	return statuses[i].Properties.Status
}

// Requests implements platform.Meter. A minute that had begun by then is left out, since the old process answered in it.
func (s *snapshot) Requests(ctx context.Context, since time.Time) (all, failed float64, _ error) {
	totals, err := s.adapter.client.Totals(ctx, s.state.Target.Ref, []string{"Requests", "Http5xx"}, "", since.Add(time.Minute-1).Truncate(time.Minute))
	for _, total := range totals {
		if strings.EqualFold(total.Metric, "Requests") {
			all += total.Sum
		} else {
			failed += total.Sum
		}
	}
	return all, failed, err
}
