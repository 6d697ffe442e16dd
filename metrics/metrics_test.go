package metrics_test

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/metrics"
	"github.com/xnic-net/xnic/rpc"
	"github.com/xnic-net/xnic/xnet"
)

var config = xnic.Config{Addr: "127.0.0.1:0", Key: xnic.NewKey(), Device: xnic.DeviceUDP}

// A service is a server, a client of it, and a registry that shows both.
type service struct {
	*testing.T
	*rpc.Client
	registry *prometheus.Registry
	server   *rpc.Server
	members  []*xnic.Endpoint
	near     *xnic.Endpoint
}

func newService(t *testing.T, cores int) *service {
	s := &service{T: t, registry: prometheus.NewPedanticRegistry(), server: &rpc.Server{Cores: cores, MaxRequestSize: 100}}
	s.registry.MustRegister(metrics.NewCollector())
	s.server.Handle("echo", func(_ context.Context, request, reply []byte) ([]byte, error) { return append(reply, request...), nil })
	var err error
	s.members, err = s.server.Listen(config)
	check(t, err)
	t.Cleanup(func() { check(t, s.server.Shutdown(context.Background())) })
	s.near, err = xnic.Open(config)
	check(t, err)
	t.Cleanup(func() { check(t, s.near.Close()) })
	s.Client = rpc.NewClient(s.near, s.members[0].Addr())
	return s
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scrape returns the sum of a metric's series that have all the labels, and how many those are.
func (s *service) scrape(name string, labels ...string) (sum float64, series int) {
	s.Helper()
	response := httptest.NewRecorder()
	promhttp.HandlerFor(s.registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest("GET", "/metrics", nil))
	if response.Code != 200 {
		s.Fatal(response.Body)
	}
	for line := range strings.Lines(response.Body.String()) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if !strings.HasPrefix(line, name+"{") || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		check(s.T, err)
		sum += value
		series++
	}
	return sum, series
}

func (s *service) want(sum float64, name string, labels ...string) {
	s.Helper()
	if got, _ := s.scrape(name, labels...); got != sum {
		s.Errorf("%s%v is %v, want %v", name, labels, got, sum)
	}
}

func TestEndpointsComeAndGo(t *testing.T) {
	s := newService(t, 0)
	s.want(2, "xnic_up", `role="endpoint"`)
	listener, err := xnet.New(config).Listen("tcp", "127.0.0.1:0")
	check(t, err)
	s.want(1, "xnic_endpoint_info", fmt.Sprintf(`{addr="%s"`, listener.Addr()), `device="udp"`)
	check(t, listener.Close())
	s.want(2, "xnic_up")
}

func TestCallsAreCountedByOutcome(t *testing.T) {
	s := newService(t, 0)
	s.server.Handle("fail", func(context.Context, []byte, []byte) ([]byte, error) { return nil, errors.New("no") })
	s.server.Handle("panic", func(context.Context, []byte, []byte) ([]byte, error) { panic("no") })
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	for _, c := range []struct {
		ctx             context.Context
		method, outcome string
		size            int
		served          float64
	}{
		{t.Context(), "echo", "ok", 1, 1},
		{t.Context(), "fail", "handler_error", 1, 1},
		{t.Context(), "panic", "panic", 1, 1},
		{t.Context(), "echo", "too_large", 101, 0},
		{canceled, "echo", "canceled", 1, 0},
		{expired, "echo", "deadline_exceeded", 1, 0},
	} {
		if _, err := s.Call(c.ctx, c.method, make([]byte, c.size), nil); (err == nil) != (c.outcome == "ok") {
			t.Fatalf("the call for %s returned %v", c.outcome, err)
		}
		labels := fmt.Sprintf("method=%q,outcome=%q", c.method, c.outcome)
		s.want(1, "xnic_rpc_client_calls_total", labels)
		s.want(c.served, "xnic_rpc_server_calls_total", labels)
	}
	s.want(4, "xnic_rpc_client_call_seconds_count", `method="echo"`)
	s.want(3, "xnic_calls_served_total")
}

func TestASlowCallIsInNoShortBucket(t *testing.T) {
	s := newService(t, 0)
	s.server.Handle("sleep", func(context.Context, []byte, []byte) ([]byte, error) {
		time.Sleep(3 * time.Millisecond)
		return nil, nil
	})
	_, err := s.Call(t.Context(), "sleep", nil, nil)
	check(t, err)
	for _, histogram := range []string{"xnic_rpc_server_call_seconds", "xnic_rpc_client_call_seconds"} {
		s.want(1, histogram+"_bucket", `le="16.777216"`)
		s.want(0, histogram+"_bucket", `le="0.002048"`)
		if seconds, _ := s.scrape(histogram + "_sum"); seconds < 0.003 || seconds > 17 {
			t.Errorf("%s adds up to %v", histogram, seconds)
		}
	}
}

func TestUnknownMethodsGetNoLabels(t *testing.T) {
	const names = 1000
	s := newService(t, 0)
	for i := range names {
		if _, err := s.Call(t.Context(), fmt.Sprint("\xff"[:i%2], i), nil, nil); !errors.Is(err, rpc.ErrUnknownMethod) {
			t.Fatal(err)
		}
	}
	for _, counter := range []string{"xnic_rpc_server_calls_total", "xnic_rpc_client_calls_total"} {
		s.want(names, counter, `method="(other)",outcome="unknown_method"`)
		if _, series := s.scrape(counter); series != 1 {
			t.Errorf("%s has %d series", counter, series)
		}
	}
}

func TestACountedCallDoesNotAllocate(t *testing.T) {
	build, _ := debug.ReadBuildInfo()
	if slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("sync.Pool drops buffers under the race detector")
	}
	const runs = 2000
	s := newService(t, 0)
	buf := make([]byte, 64)
	allocations := testing.AllocsPerRun(runs, func() {
		_, err := s.Call(context.Background(), "echo", buf, buf[:0])
		check(t, err)
	})
	if allocations != 0 {
		t.Errorf("a call allocates %v times", allocations)
	}
	s.want(runs+1, "xnic_rpc_client_calls_total")
	s.want(runs+1, "xnic_rpc_server_calls_total")
}
