package access

import (
	"math"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/amend/amend/internal/check"
)

// A Check is put to some targets after every change.
type Check struct {
	check.Check `yaml:",inline"`
	Targets     TargetPatterns `yaml:"targets"`
}

// ChecksFor returns a target's checks.
func (r *Rules) ChecksFor(ref string) (checks []check.Check) {
	for _, c := range r.Checks {
		if c.Targets.Match(ref) {
			checks = append(checks, c.Check)
		}
	}
	return checks
}

func (c *checker) check(entry *Check) {
	c.name(entry.Name)
	for i, pattern := range entry.Targets {
		_ = entry.Targets[i].UnmarshalText(pattern.trimmed()) // it has compiled with the spaces
	}
	c.targets(entry.Targets)
	given := slices.DeleteFunc([]bool{entry.HTTP != nil, entry.Prometheus != nil, entry.ErrorRate != nil}, func(is bool) bool { return !is })
	c.need(len(given) == 1, "name", "give exactly one of http, prometheus and errorRate")
	if h := entry.HTTP; h != nil {
		_, err := h.URL.Address(check.Example())
		c.need(err == nil, "http/url", "%v", err)
		c.need(entry.Window == 0, "window", "a request looks at no window")
	}
	if entry.Prometheus != nil {
		c.prometheus(entry.Prometheus)
	}
	if e := entry.ErrorRate; e != nil {
		c.need(e.Max != nil && *e.Max >= 0 && *e.Max < 1, "errorRate/max", "give a share below 1, such as 0.05 for 5%%")
		c.need(e.MinRequests >= 0, "errorRate/minRequests", "it cannot be negative")
	}
	entry.Check = entry.WithDefaults()
	c.need(entry.Interval >= 100*time.Millisecond && entry.Interval <= 10*time.Minute, "interval", "it is from 100ms to 10m")
	c.need(entry.Timeout >= 100*time.Millisecond && entry.Timeout <= 30*time.Second, "timeout", "it is from 100ms to 30s")
	c.need(entry.Window >= 0 && entry.Window <= time.Hour, "window", "a change would be watched for %s; give a window of at most 1h", entry.Window)
	c.need(entry.Failures >= 1 && entry.Failures <= 20, "failures", "it is from 1 to 20")
	c.need(entry.NoData == check.Warn || entry.NoData == check.Fail, "noData", "it is warn or fail")
}

func (c *checker) prometheus(p *check.Prometheus) {
	u, err := url.Parse(p.URL)
	c.need(err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && !strings.Contains(p.URL, "{{"),
		"prometheus/url", "give the server's address, such as http://prometheus:9090, with no placeholder and no password")
	_, err = p.Query.Query(check.Example())
	c.need(err == nil, "prometheus/query", "%v", err)
	c.need(strings.TrimSpace(string(p.Query)) != "", "prometheus/query", "give a query")
	finite := func(bound *float64) bool { return bound == nil || !math.IsNaN(*bound) && !math.IsInf(*bound, 0) }
	c.need((p.Max != nil || p.Min != nil) && finite(p.Max) && finite(p.Min), "prometheus", "give a number as max, min or both")
	c.need(p.Max == nil || p.Min == nil || *p.Min <= *p.Max, "prometheus/min", "it is over max")
	if p.SecretEnv != "" {
		secret := Secret{SecretEnv: p.SecretEnv}
		c.address("prometheus/url", p.URL)
		c.secret(&secret, false)
		p.Token = secret.Value
	}
}
