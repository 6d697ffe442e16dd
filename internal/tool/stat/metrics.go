package stat

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/xnic-net/xnic/internal/exporter"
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
		s := exporter.Series{Out: out, Labels: exporter.Labels(string(e.Role), e.Addr, e.OwnAddr, e.Rank)}
		s.Labels["pid"] = fmt.Sprint(e.PID)
		s.Labels["uid"] = fmt.Sprint(e.UID)
		s.Labels["netns"] = fmt.Sprint(e.Netns)
		switch {
		case e.Trouble != "":
		case e.Manager != nil:
			s.Counters("manager", e.Manager.Stats)
			s.RoundTrips(e.Manager.RoundTrips)
		default:
			s.Endpoint(e.Endpoint)
		}
		s.Up(e.Trouble == "")
	}
}
