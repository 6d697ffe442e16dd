package exporter

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/xnic-net/xnic/internal/observe"
)

// Calls sends the counts and the histograms of the calls that an endpoint has served and made.
func (s Series) Calls(served, made map[string]observe.Calls) {
	s.methods(served,
		s.describe("rpc_server_calls_total", "The calls that the server has answered.", "method", "outcome"),
		s.describe("rpc_server_call_seconds", "The time for which a handler has run.", "method"))
	s.methods(made,
		s.describe("rpc_client_calls_total", "The calls that have returned.", "method", "outcome"),
		s.describe("rpc_client_call_seconds", "The time that a call has taken, with any dial and repeat.", "method"))
}

func (s Series) methods(methods map[string]observe.Calls, counter, histogram *prometheus.Desc) {
	for name, calls := range methods {
		for outcome, count := range calls.Outcomes {
			if count > 0 {
				s.send(counter, prometheus.CounterValue, float64(count), name, observe.Outcome(outcome).String())
			}
		}
		s.histogram(histogram, name, &calls)
	}
}

func (s Series) histogram(desc *prometheus.Desc, name string, calls *observe.Calls) {
	var count uint64
	buckets := map[float64]uint64{}
	for bucket := range observe.Buckets {
		count += calls.Times[bucket]
		buckets[float64(observe.Bound(bucket))/float64(time.Second)] = count
	}
	count += calls.Times[observe.Buckets]
	metric, err := prometheus.NewConstHistogram(desc, count, calls.Nanoseconds/float64(time.Second), buckets, name)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.Out <- metric
}
