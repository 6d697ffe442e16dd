// Package exporter turns reports into Prometheus metrics, for package metrics and for the xnic command alike.
package exporter

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/observe"
	"github.com/xnic-net/xnic/proto/link"
)

// A Report is the state of an endpoint.
type Report = observe.Report[xnic.Info, xnic.Stats]

// A Series sends the metrics of one endpoint or manager.
type Series struct {
	Out    chan<- prometheus.Metric
	Labels prometheus.Labels
}

// Labels returns those that tell apart the endpoints and managers of a process. Outside a job, rank is negative.
// Prometheus takes an empty label for none.
func Labels(role, addr, ownAddr string, rank int) prometheus.Labels {
	labels := prometheus.Labels{"role": role, "addr": addr, "own_addr": ownAddr, "rank": ""}
	if rank >= 0 {
		labels["rank"] = fmt.Sprint(rank)
	}
	return labels
}

func (s Series) describe(name, help string, labelNames ...string) *prometheus.Desc {
	return prometheus.NewDesc("xnic_"+name, help, labelNames, s.Labels)
}

func (s Series) send(desc *prometheus.Desc, kind prometheus.ValueType, value float64, labels ...string) {
	metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.Out <- metric
}

func (s Series) gauge(name, help string, value float64) {
	s.send(s.describe(name, help), prometheus.GaugeValue, value)
}

// Up sends whether there is a report.
func (s Series) Up(answered bool) {
	up := 0.0
	if answered {
		up = 1
	}
	s.gauge("up", "Whether the endpoint or manager has answered.", up)
}

// Endpoint sends an endpoint's report.
func (s Series) Endpoint(r *Report) {
	info := s.describe("endpoint_info", "How the endpoint reaches the network.", "device", "interface", "attach", "zero_copy", "protection")
	s.send(info, prometheus.GaugeValue, 1,
		string(r.Info.Device), r.Info.Interface, string(r.Info.Attach), fmt.Sprint(r.Info.ZeroCopy), string(r.Info.Protection))
	s.Counters("", r.Stats)
	s.RoundTrips(r.RoundTrips)
	var longest time.Duration
	for _, w := range r.Waits {
		if w.Blocked {
			longest = max(longest, w.Age)
		}
	}
	s.gauge("pending_operations", "Operations that have not finished.", float64(r.Pending))
	s.gauge("blocked_seconds", "The age of the oldest operation for which a goroutine waits.", longest.Seconds())
}

// RoundTrips sends nothing if no connection has measured one.
func (s Series) RoundTrips(trips link.RoundTrips) {
	if trips.Connections > 0 {
		s.gauge("round_trip_mean_seconds", "The mean of the connections' smoothed round trips.", trips.Mean.Seconds())
		s.gauge("round_trip_longest_seconds", "The longest of the connections' smoothed round trips.", trips.Longest.Seconds())
	}
}

// Counters sends each field of a layer's Stats under its JSON name. Every layer keeps
// counts in a uint64 and present amounts in an int.
func (s Series) Counters(layer string, stats any) {
	for field, value := range reflect.ValueOf(stats).Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		what := name + " of " + layer + ", as in xnic stat --json."
		switch value.Kind() {
		case reflect.Struct:
			s.Counters(name, value.Interface())
		case reflect.Uint64:
			s.send(s.describe(layer+"_"+name+"_total", "The count "+what), prometheus.CounterValue, float64(value.Uint()))
		case reflect.Int:
			s.gauge(layer+"_"+name, "The present amount "+what, float64(value.Int()))
		}
	}
}
