// Package check has the questions that an operator has Amend put to a workload, or to its
// metrics, and works out what the answers come to. It does no I/O: package ask does that.
package check

import (
	"cmp"
	"fmt"
	"regexp"
	"time"

	"github.com/prometheus/common/model"
)

// A Check has exactly one of HTTP, Prometheus and ErrorRate. Its YAML names are those of the access file.
type Check struct {
	Name       string      `yaml:"name"`
	HTTP       *HTTP       `yaml:"http"`
	Prometheus *Prometheus `yaml:"prometheus"`
	ErrorRate  *ErrorRate  `yaml:"errorRate"`
	// Interval is the time between readings, and Timeout the most that one may take.
	Interval time.Duration `yaml:"interval"`
	Timeout  time.Duration `yaml:"timeout"`
	// Window is how far back a reading looks, and so how long it takes to speak of the change alone.
	Window time.Duration `yaml:"window"`
	// Failures is how many readings must fail, and be the greater part of the latest ones.
	Failures int `yaml:"failures"`
	// NoData is Warn or Fail.
	NoData string `yaml:"noData"`
}

// What an operator can make of a check that has no answer.
const (
	Warn = "warn"
	Fail = "fail"
)

// HTTP passes when a GET is answered with a 2xx, and with the text if one is given.
type HTTP struct {
	URL      Template `yaml:"url"`
	Contains string   `yaml:"contains"`
}

// Prometheus passes when every series of an instant query is within the bounds.
type Prometheus struct {
	URL   string   `yaml:"url"`
	Query Template `yaml:"query"`
	Max   *float64 `yaml:"max"`
	Min   *float64 `yaml:"min"`
	// SecretEnv names the environment variable that holds Token, which is sent as a bearer token.
	SecretEnv string `yaml:"secretEnv"`
	Token     string `yaml:"-"`
}

// ErrorRate passes when the share of requests that the platform counts as 5xx is at most Max.
type ErrorRate struct {
	Max         *float64 `yaml:"max"`
	MinRequests int      `yaml:"minRequests"`
}

// Kind returns the YAML name of the check's question.
func (c Check) Kind() string {
	switch {
	case c.Prometheus != nil:
		return "prometheus"
	case c.ErrorRate != nil:
		return "errorRate"
	}
	return "http"
}

// WithDefaults fills in what the operator has left out.
func (c Check) WithDefaults() Check {
	switch {
	case c.Prometheus != nil: // three intervals are Prometheus's own default between scrapes
		c.Interval = cmp.Or(c.Interval, 20*time.Second)
		c.Window = cmp.Or(c.Window, max(3*c.Interval, longestRange(string(c.Prometheus.Query))))
	case c.ErrorRate != nil: // Azure Monitor counts by the minute, and the newest is incomplete
		c.Interval, c.Window = cmp.Or(c.Interval, 30*time.Second), cmp.Or(c.Window, 3*time.Minute)
		c.ErrorRate = &ErrorRate{Max: c.ErrorRate.Max, MinRequests: cmp.Or(c.ErrorRate.MinRequests, 20)}
	default:
		c.Interval = cmp.Or(c.Interval, 5*time.Second)
	}
	c.Timeout, c.Failures, c.NoData = cmp.Or(c.Timeout, 5*time.Second), cmp.Or(c.Failures, 3), cmp.Or(c.NoData, Warn)
	return c
}

var rangeSelector = regexp.MustCompile(`\[\s*(\d\w*)\s*[:\]]`)

func longestRange(query string) (longest time.Duration) {
	for _, match := range rangeSelector.FindAllStringSubmatch(query, -1) {
		length, _ := model.ParseDuration(match[1]) // what is no duration is part of some text
		longest = max(longest, time.Duration(length))
	}
	return longest
}

// LeastTime is how long a workload is watched, at the least, before the check can pass.
func (c Check) LeastTime() time.Duration { return max(c.Window, c.Interval) }

// String says what must be so for the check to pass. It gives no address, since one may hold a key.
func (c Check) String() string {
	switch {
	case c.Prometheus != nil:
		return "a Prometheus query is " + c.Prometheus.bounds()
	case c.ErrorRate != nil:
		return fmt.Sprintf("at most %s of at least %d requests are answered with a 5xx", percent(*c.ErrorRate.Max), c.ErrorRate.MinRequests)
	case c.HTTP.Contains != "":
		return "a request is answered with a 2xx and the expected text"
	}
	return "a request is answered with a 2xx"
}

func (p Prometheus) bounds() string {
	switch {
	case p.Min == nil:
		return fmt.Sprintf("at most %g", *p.Max)
	case p.Max == nil:
		return fmt.Sprintf("at least %g", *p.Min)
	}
	return fmt.Sprintf("from %g to %g", *p.Min, *p.Max)
}

func percent(share float64) string { return fmt.Sprintf("%.3g%%", 100*share) }
