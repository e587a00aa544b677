package api

import (
	"encoding/json"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/chainfollow/chainfollow/chain"
	"github.com/chainfollow/chainfollow/mirror/sink"
	"github.com/chainfollow/chainfollow/store"
)

// sqlStatus is the SQL mirror's part of /status.
type sqlStatus struct {
	State sink.State      `json:"state"`
	Tip   *point          `json:"tip,omitempty"`
	Lag   json.RawMessage `json:"lag,omitempty"`
	Error string          `json:"error,omitempty"`
}

// sqlStatus is nil without a mirror.
func (h *Handler) sqlStatus(tip chain.Point) *sqlStatus {
	if h.sql == nil {
		return nil
	}
	s := h.sql()
	shown := &sqlStatus{State: s.State}
	if s.HasTip {
		shown.Tip, shown.Lag = new(point(s.Tip)), number(sqlLag(s, tip))
	}
	switch {
	case errors.Is(s.Err, store.ErrUnavailable): // whose text may name the server
		shown.Error = "its server is out of reach, or another session holds a lock on its tables: see the log"
	case s.Err != nil:
		shown.Error = s.Err.Error()
	}
	return shown
}

func sqlLag(s sink.Status, tip chain.Point) uint64 { return tip.Slot - min(tip.Slot, s.Tip.Slot) }

var (
	sqlState    = prometheus.NewDesc("sql_state", "1 for what the SQL mirror is doing.", []string{"state"}, nil)
	sqlTip      = prometheus.NewDesc("sql_tip_slot", "Slot that the SQL tables are at.", nil, nil)
	sqlLagSlots = prometheus.NewDesc("sql_lag_slots", "Slots from the SQL tables to the database's tip.", nil, nil)
	sqlCopies   = prometheus.NewDesc("sql_copies_total", "Copies of all rows to SQL.", nil, nil)
	sqlFailures = prometheus.NewDesc("sql_failures_total", "Attempts to reach or write the SQL tables that failed.", nil, nil)
	sqlDelay    = prometheus.NewDesc("sql_delay_seconds", "Time from a commit to that of its changes in SQL.", nil, nil)

	sqlMetrics = []*prometheus.Desc{sqlState, sqlTip, sqlLagSlots, sqlCopies, sqlFailures, sqlDelay}
)

// collectSQL is given the database's tip.
func (h *Handler) collectSQL(out chan<- prometheus.Metric, tip chain.Point) {
	if h.sql == nil {
		return
	}
	s := h.sql()
	for _, state := range sink.States {
		out <- prometheus.MustNewConstMetric(sqlState, prometheus.GaugeValue, float64(bit(state == s.State)), string(state))
	}
	if s.HasTip {
		out <- prometheus.MustNewConstMetric(sqlTip, prometheus.GaugeValue, float64(s.Tip.Slot))
		out <- prometheus.MustNewConstMetric(sqlLagSlots, prometheus.GaugeValue, float64(sqlLag(s, tip)))
	}
	out <- prometheus.MustNewConstMetric(sqlCopies, prometheus.CounterValue, float64(s.Copies))
	out <- prometheus.MustNewConstMetric(sqlFailures, prometheus.CounterValue, float64(s.Failures))
	out <- prometheus.MustNewConstSummary(sqlDelay, uint64(s.Updates), s.Delay.Seconds(), nil)
}
