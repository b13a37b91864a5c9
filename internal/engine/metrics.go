package engine

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/amend/amend/internal/change"
	"github.com/amend/amend/internal/store"
)

type metrics struct {
	outcomes, rollouts                                             *prometheus.CounterVec
	duration                                                       *prometheus.HistogramVec
	batchSize                                                      prometheus.Histogram
	leasesLost, rollbacksIncomplete, writesCrossed, expiriesFailed prometheus.Counter
}

func newMetrics(r prometheus.Registerer, s *store.Store) *metrics {
	r.MustRegister(queueCollector{s})
	with := promauto.With(r)
	m := &metrics{
		outcomes: with.NewCounterVec(prometheus.CounterOpts{Name: "amend_changes_finished_total",
			Help: "Changes that this replica's workers brought to a final state."}, []string{"state"}),
		rollouts: with.NewCounterVec(prometheus.CounterOpts{Name: "amend_rollouts_finished_total",
			Help: "Rollouts that succeeded, or were stopped by their failures."}, []string{"state"}),
		duration: with.NewHistogramVec(prometheus.HistogramOpts{Name: "amend_change_duration_seconds",
			Help: "Time from joining the queue to a final state.", Buckets: prometheus.ExponentialBuckets(0.5, 2, 13)}, []string{"state"}),
		batchSize: with.NewHistogram(prometheus.HistogramOpts{Name: "amend_write_batch_size",
			Help: "Changes in each write that the platform accepted.", Buckets: prometheus.ExponentialBuckets(1, 4, 6)}),
		rollbacksIncomplete: with.NewCounter(prometheus.CounterOpts{Name: "amend_rollbacks_incomplete_total",
			Help: "Rollbacks that were given up, leaving a workload that needs a person."}),
		expiriesFailed: with.NewCounter(prometheus.CounterOpts{Name: "amend_expiries_failed_total",
			Help: "Changes whose time was up, and that could not be reverted in full."}),
		writesCrossed: with.NewCounter(prometheus.CounterOpts{Name: "amend_writes_crossed_total",
			Help: "Writes to a site that may have replaced someone else's."}),
		leasesLost: with.NewCounter(prometheus.CounterOpts{Name: "amend_leases_lost_total",
			Help: "Visits that outlasted their lease and recorded nothing."}),
	}
	for _, state := range []change.State{change.Succeeded, change.Conflict, change.Failed, change.RolledBack} {
		m.outcomes.WithLabelValues(string(state))
	}
	m.rollouts.WithLabelValues(string(change.Succeeded))
	m.rollouts.WithLabelValues(string(change.Failed))
	return m
}

func (m *metrics) finished(c *change.Change) {
	if c.ExpiryFailed() {
		m.expiriesFailed.Inc()
	}
	m.outcomes.WithLabelValues(string(c.State)).Inc()
	m.duration.WithLabelValues(string(c.State)).Observe(c.FinishedAt.Sub(c.ReadyAt).Seconds())
}

var (
	queueDepth = prometheus.NewDesc("amend_queue_depth", "Changes that are queued or running, on all replicas.", nil, nil)
	queueAge   = prometheus.NewDesc("amend_queue_oldest_seconds", "Age of the oldest change that is queued or running.", nil, nil)
	databaseUp = prometheus.NewDesc("amend_database_up", "1 if the database could be read and written at this scrape.", nil, nil)
)

// queueCollector reads the queue's figures from the database at each scrape.
type queueCollector struct{ store *store.Store }

func (queueCollector) Describe(out chan<- *prometheus.Desc) {
	out <- queueDepth
	out <- queueAge
	out <- databaseUp
}

func (c queueCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	depth, oldest, err := c.store.QueueStats(ctx)
	if err != nil {
		out <- prometheus.MustNewConstMetric(databaseUp, prometheus.GaugeValue, 0)
		return
	}
	up := 1.0
	if c.store.Writable(ctx) != nil {
		up = 0
	}
	out <- prometheus.MustNewConstMetric(databaseUp, prometheus.GaugeValue, up)
	out <- prometheus.MustNewConstMetric(queueDepth, prometheus.GaugeValue, float64(depth))
	out <- prometheus.MustNewConstMetric(queueAge, prometheus.GaugeValue, oldest.Seconds())
}
