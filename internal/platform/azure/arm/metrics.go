package arm

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

type metrics struct {
	requests, throttled, held *prometheus.CounterVec
	duration                  *prometheus.HistogramVec
}

func newMetrics(r prometheus.Registerer) *metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return promauto.With(r).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		requests:  counter("amend_arm_requests_total", "Calls that ARM answered.", "method", "code"),
		throttled: counter("amend_arm_throttled_total", "Calls that ARM answered with 429.", "class"),
		held:      counter("amend_arm_held_total", "Calls put off to stay within ARM's limits.", "class"),
		duration: promauto.With(r).NewHistogramVec(prometheus.HistogramOpts{
			Name: "amend_arm_request_duration_seconds", Help: "Time that ARM took to answer."}, []string{"method"}),
	}
	for _, class := range []string{"read", "write"} {
		m.throttled.WithLabelValues(class)
		m.held.WithLabelValues(class)
	}
	return m
}

func (m *metrics) measure(next http.RoundTripper) http.RoundTripper {
	return promhttp.InstrumentRoundTripperCounter(m.requests, promhttp.InstrumentRoundTripperDuration(m.duration, next))
}
