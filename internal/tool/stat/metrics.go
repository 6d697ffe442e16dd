package stat

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/xnic-net/xnic/internal/statsock"
	"github.com/xnic-net/xnic/proto/link"
)

// A manager's descriptors and time are for its clients, so scrapers get few of either.
const (
	maxConnections = 32
	maxScrapes     = 4
	scrapeTimeout  = 30 * time.Second
)

// ListenMetrics listens on a TCP address. 0.0.0.0 means IPv4 alone, unlike for net.Listen.
func ListenMetrics(addr string) (net.Listener, error) {
	network := "tcp"
	if literal, err := netip.ParseAddrPort(addr); err == nil && literal.Addr().Is4() {
		network = "tcp4"
	}
	listener, err := net.Listen(network, addr)
	if err != nil {
		return nil, fmt.Errorf("serve metrics: %w; name a free address and port of this host, such as 127.0.0.1:9740", err)
	}
	return listener, nil
}

// ServeMetrics calls entries for each scrape of /metrics until ctx ends, and closes listener.
func ServeMetrics(ctx context.Context, listener net.Listener, entries func() []Entry) error {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector(entries))
	routes := http.NewServeMux()
	// A process that claims another's labels must not fail the scrape.
	options := promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, MaxRequestsInFlight: maxScrapes}
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, options))
	server := &http.Server{Handler: routes, ReadTimeout: scrapeTimeout, WriteTimeout: scrapeTimeout, MaxHeaderBytes: 16 << 10}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	if err := server.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve metrics: %w", err)
	}
	return nil
}

type collector func() []Entry

// Describe implements prometheus.Collector. The metrics come and go with the entries.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, e := range c() {
		s := series{out: out, labels: prometheus.Labels{
			"role": string(e.Role), "addr": e.Addr, "pid": fmt.Sprint(e.PID), "uid": fmt.Sprint(e.UID),
			"netns": fmt.Sprint(e.Netns), "rank": "",
		}}
		if e.Rank != statsock.NoRank {
			s.labels["rank"] = fmt.Sprint(e.Rank)
		}
		up := 1.0
		switch {
		case e.Trouble != "":
			up = 0
		case e.Manager != nil:
			s.counters("manager", reflect.ValueOf(e.Manager.Stats))
			s.roundTrips(e.Manager.RoundTrips)
		default:
			s.endpoint(e.Endpoint)
		}
		s.gauge("up", "Whether the endpoint or manager has answered.", up)
	}
}

// A series sends the metrics of one entry.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) gauge(name, help string, value float64) {
	s.send(name, help, prometheus.GaugeValue, value, nil)
}

func (s series) send(name, help string, kind prometheus.ValueType, value float64, labelNames []string, labels ...string) {
	desc := prometheus.NewDesc("xnic_"+name, help, labelNames, s.labels)
	metric, err := prometheus.NewConstMetric(desc, kind, value, labels...)
	if err != nil {
		metric = prometheus.NewInvalidMetric(desc, err)
	}
	s.out <- metric
}

func (s series) endpoint(e *Endpoint) {
	s.send("endpoint_info", "How the endpoint reaches the network.", prometheus.GaugeValue, 1,
		[]string{"device", "interface", "attach", "zero_copy", "protection"},
		string(e.Info.Device), e.Info.Interface, string(e.Info.Attach), fmt.Sprint(e.Info.ZeroCopy), string(e.Info.Protection))
	s.counters("", reflect.ValueOf(e.Stats))
	s.roundTrips(e.RoundTrips)
	var longest time.Duration
	for _, w := range e.Waits {
		if w.Blocked {
			longest = max(longest, w.Age)
		}
	}
	s.gauge("pending_operations", "Operations that have not finished.", float64(e.Pending))
	s.gauge("blocked_seconds", "The age of the oldest operation for which a goroutine waits.", longest.Seconds())
}

func (s series) roundTrips(trips link.RoundTrips) {
	if trips.Connections > 0 {
		s.gauge("round_trip_mean_seconds", "The mean of the connections' smoothed round trips.", trips.Mean.Seconds())
		s.gauge("round_trip_longest_seconds", "The longest of the connections' smoothed round trips.", trips.Longest.Seconds())
	}
}

// counters sends each field of a layer's Stats under its JSON name. Every layer keeps
// counts in a uint64 and present amounts in an int.
func (s series) counters(layer string, stats reflect.Value) {
	for field, value := range stats.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch what := name + " of " + layer + ", as in xnic stat --json."; value.Kind() {
		case reflect.Struct:
			s.counters(name, value)
		case reflect.Uint64:
			s.send(layer+"_"+name+"_total", "The count "+what, prometheus.CounterValue, float64(value.Uint()), nil)
		case reflect.Int:
			s.gauge(layer+"_"+name, "The present amount "+what, float64(value.Int()))
		}
	}
}
