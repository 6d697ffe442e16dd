// Package metrics shows a program's xnic endpoints, and their calls, in the program's own Prometheus registry:
//
//	prometheus.MustRegister(metrics.NewCollector())
//
// The names are those of xnic stat --metrics, and docs/observing.md lists them. Packages xnic, rpc and xnet do not link Prometheus.
package metrics

import (
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/xnic-net/xnic/internal/exporter"
	"github.com/xnic-net/xnic/internal/observe"
)

// NewCollector returns a collector of all the endpoints that are open in this process at each scrape, with
// those that packages rpc and xnet have opened. A registry takes one such collector.
//
// Package rpc counts and times calls by their method only once NewCollector has been called.
func NewCollector() prometheus.Collector {
	observe.StartCounting()
	return collector{}
}

type collector struct{}

// Describe implements prometheus.Collector. The metrics come and go with the endpoints.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (collector) Collect(out chan<- prometheus.Metric) {
	// An endpoint that is closing may have its address in common with a new one, and equal labels would fail the scrape.
	seen := map[string]bool{}
	for _, e := range slices.Backward(observe.Endpoints()) {
		report := e.Report().(*exporter.Report)
		labels := exporter.Labels("endpoint", report.Info.Addr, report.Info.OwnAddr, e.Rank)
		identity := fmt.Sprint(labels)
		if seen[identity] {
			continue
		}
		seen[identity] = true

		e.Lock.Lock()
		served := e.Served.Snapshot()
		made := e.Made.Snapshot()
		e.Lock.Unlock()

		s := exporter.Series{Out: out, Labels: labels}
		s.Up(true)
		s.Endpoint(report)
		s.Calls(served, made)
	}
}
