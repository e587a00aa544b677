package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/chainfollow/chainfollow/backend"
	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/follower"
)

// metrics are in a registry of their own, so that a process can have many handlers.
type metrics struct {
	scrape http.Handler

	blocks, rollbacks    prometheus.Counter
	depths, commits      prometheus.Histogram
	lastCommit           prometheus.Gauge
	calls, requests      *prometheus.HistogramVec
	callErrors, refusals *prometheus.CounterVec
}

func newMetrics(h *Handler) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	own := prometheus.WrapRegistererWithPrefix("chainfollow_", registry)
	own.MustRegister(gauges{h})
	add, seconds := promauto.With(own), prometheus.ExponentialBuckets(0.00025, 2, 17)
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "http_streams", Help: "Open event streams."},
		func() float64 { return float64(len(h.streams)) })
	node := []string{"endpoint", "method"}
	return &metrics{
		scrape:    promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		blocks:    add.NewCounter(prometheus.CounterOpts{Name: "blocks_total", Help: "Blocks committed."}),
		rollbacks: add.NewCounter(prometheus.CounterOpts{Name: "rollbacks_total", Help: "Rollbacks committed."}),
		depths: add.NewHistogram(prometheus.HistogramOpts{
			Name: "rollback_depth_blocks", Help: "Blocks that a rollback took back.", Buckets: prometheus.ExponentialBuckets(1, 2, 11),
		}),
		commits: add.NewHistogram(prometheus.HistogramOpts{
			Name: "commit_duration_seconds", Help: "Time that a commit took to reach the disk.", Buckets: seconds,
		}),
		lastCommit: add.NewGauge(prometheus.GaugeOpts{Name: "last_commit_timestamp_seconds", Help: "When this process last committed, or 0."}),
		calls: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "rpc_duration_seconds", Help: "Time that a call to a node took.", Buckets: seconds,
		}, node),
		callErrors: add.NewCounterVec(prometheus.CounterOpts{Name: "rpc_errors_total", Help: "Calls to a node that failed."}, node),
		requests: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "http_request_duration_seconds", Help: "Time that a request took, or that a stream was open.", Buckets: seconds,
		}, []string{"route"}),
		refusals: add.NewCounterVec(prometheus.CounterOpts{Name: "http_errors_total", Help: "Requests that got an error."}, []string{"code"}),
	}
}

func (m *metrics) serve(w http.ResponseWriter, r *http.Request) error {
	m.scrape.ServeHTTP(w, r)
	return nil
}

func (m *metrics) commit(c follower.Commit) {
	m.blocks.Add(float64(c.Blocks))
	m.commits.Observe(c.Took.Seconds())
	m.lastCommit.SetToCurrentTime()
	if c.RolledBack > 0 {
		m.rollbacks.Inc()
		m.depths.Observe(float64(c.RolledBack))
	}
}

func (m *metrics) call(c chain.Call) {
	m.calls.WithLabelValues(c.Endpoint, c.Method).Observe(c.Took.Seconds())
	// The series starts at zero, or rate() would miss the first error.
	failures := m.callErrors.WithLabelValues(c.Endpoint, c.Method)
	if c.Err != nil && !errors.Is(c.Err, chain.ErrNotReady) {
		failures.Inc()
	}
}

var (
	readyGauge  = prometheus.NewDesc("ready", "Whether /readyz succeeds.", nil, nil)
	tipGauge    = prometheus.NewDesc("tip_slot", "Slot of the database's tip.", nil, nil)
	headGauge   = prometheus.NewDesc("head_slot", "Newest slot on the nodes that answer, less the confirmations.", nil, nil)
	lagGauge    = prometheus.NewDesc("lag_slots", "Slots from the tip to the head.", nil, nil)
	aheadGauge  = prometheus.NewDesc("ahead_slots", "Slots by which the tip is above the head.", nil, nil)
	pointsGauge = prometheus.NewDesc("rollback_points", "Blocks that can be taken back.", nil, nil)
	phaseGauge  = prometheus.NewDesc("phase", "1 for the phase that the database is in.", []string{"phase"}, nil)
	roleGauge   = prometheus.NewDesc("role", "1 for what this process does.", []string{"role"}, nil)
)

// gauges are read from the database at each scrape, so they are right in a process
// that does not write it too. One that is unknown is left out.
type gauges struct{ h *Handler }

func (gauges) Describe(out chan<- *prometheus.Desc) {
	for _, d := range append([]*prometheus.Desc{readyGauge, tipGauge, headGauge, lagGauge, aheadGauge, pointsGauge, phaseGauge, roleGauge}, sqlMetrics...) {
		out <- d
	}
}

func (g gauges) Collect(out chan<- prometheus.Metric) {
	set := func(d *prometheus.Desc, value uint64, label ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), label...)
	}
	s, err := g.h.standing(context.Background())
	set(readyGauge, bit(err == nil && s.unready == nil))
	if err != nil {
		return
	}
	set(tipGauge, s.Tip.Slot)
	g.h.collectSQL(out, s.Tip)
	set(pointsGauge, uint64(s.RollbackPoints))
	if s.head > 0 {
		set(headGauge, s.head)
		set(lagGauge, s.lag)
		set(aheadGauge, s.ahead)
	}
	for _, phase := range []backend.Phase{follower.Empty, follower.Unfinished, backend.Restoring, backend.Following} {
		set(phaseGauge, bit(phase == s.Phase), string(phase))
	}
	for _, r := range []role{roleServer, roleFollower, roleStandby} {
		set(roleGauge, bit(r == s.role), string(r))
	}
}

func bit(on bool) uint64 {
	if on {
		return 1
	}
	return 0
}
