package xnet_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/xnet"
)

// The tests of connections are in package apitest, which runs them on every transport.

func newNetworks() (a, b *xnet.Network) {
	config := xnic.Config{Key: xnic.NewKey(), Device: xnic.DeviceUDP}
	return xnet.New(config), xnet.New(config)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestHTTPRunsUnchanged(t *testing.T) {
	server, client := newNetworks()
	for _, addr := range []string{"127.0.0.1:0", ":0", "localhost:0"} {
		listener := must(server.Listen("tcp", addr))
		web := http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RemoteAddr) })}
		go func() { _ = web.Serve(listener) }()
		_, port, _ := net.SplitHostPort(listener.Addr().String())
		browser := http.Client{Transport: &http.Transport{DialContext: client.DialContext}}
		response := must(browser.Get("http://localhost:" + port))
		if body := must(io.ReadAll(response.Body)); !strings.HasPrefix(string(body), "127.0.0.1:") && !strings.HasPrefix(string(body), "[::1]:") {
			t.Errorf("the server saw the address %q", body)
		}
		if got := listener.(*xnet.Listener).Endpoint().Stats().Sockets; got.Accepted != 1 || got.BytesSent == 0 {
			t.Errorf("got %+v", got)
		}
		if err := errors.Join(response.Body.Close(), web.Shutdown(t.Context())); err != nil {
			t.Error(err)
		}
	}
}

func TestDialsShareAnEndpointAndAListenersPortComesFree(t *testing.T) {
	server, client := newNetworks()
	listener := must(server.Listen("tcp", "127.0.0.1:0"))
	addr := listener.Addr().String()
	first := must(client.DialContext(t.Context(), "tcp", addr))
	second := must(client.DialContext(t.Context(), "tcp4", addr))
	own := must(server.DialContext(t.Context(), "tcp", addr))
	if first.LocalAddr().String() != second.LocalAddr().String() || own.LocalAddr().String() != addr {
		t.Errorf("the dials came from %v, %v and %v", first.LocalAddr(), second.LocalAddr(), own.LocalAddr())
	}
	for _, n := range []*xnet.Network{server, client} {
		if _, err := n.Listen("tcp", addr); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("a second listener: %v", err)
		}
	}
	accepted := must(listener.Accept())
	_ = listener.Close()
	_ = must(server.Listen("tcp", addr)).Close() // Its connections still hold the endpoint.
	_, _ = accepted.Close(), own.Close()
	if _, err := first.Read(make([]byte, 1)); err != io.EOF { //nolint:errorlint // It must be that very error.
		t.Errorf("got %v", err)
	}
	if _, err := client.DialContext(t.Context(), "tcp", addr); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a dial to a free port: %v", err)
	}
	_ = must(client.Listen("tcp", addr)).Close()
}

func TestBadArgumentsAreRefused(t *testing.T) {
	n, _ := newNetworks()
	for _, bad := range [][2]string{{"udp", "127.0.0.1:1"}, {"tcp", "127.0.0.1"}, {"tcp6", "127.0.0.1:1"}, {"tcp", "127.0.0.1:70000"}} {
		var op *net.OpError
		if _, err := n.Listen(bad[0], bad[1]); !errors.As(err, &op) {
			t.Errorf("Listen %q: %v", bad, err)
		}
		if _, err := n.DialContext(t.Context(), bad[0], bad[1]); !errors.As(err, &op) {
			t.Errorf("DialContext %q: %v", bad, err)
		}
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := n.DialContext(ended, "tcp", "127.0.0.1:1"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	t.Setenv("XNIC_KEY_FILE", "")
	if _, err := xnet.Listen("tcp", "127.0.0.1:0"); !errors.Is(err, xnic.ErrNoKey) {
		t.Errorf("got %v", err)
	}
}

func TestAListenerOnSeveralCoresIsReplacedWithNoFailedDial(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("ReusePort needs Linux")
	}
	config := xnic.Config{Key: xnic.NewKey(), Device: xnic.DeviceUDP}
	serve := func(addr, name string) *xnet.Listener {
		n := xnet.New(config)
		n.Cores = 2
		listener := must(n.Listen("tcp", addr))
		t.Cleanup(func() { _ = listener.Close() })
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = io.WriteString(conn, name)
				go func() { _, _ = io.Copy(conn, conn); _ = conn.Close() }()
			}
		}()
		return listener.(*xnet.Listener)
	}
	old := serve("127.0.0.1:0", "old")
	addr := old.Addr().String()
	expect := func(conn net.Conn, want string) {
		got := make([]byte, len(want))
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
			t.Fatalf("got %q and %v, want %q", got, err, want)
		}
	}
	clients := map[*xnet.Network]net.Conn{}
	for range 24 {
		n := xnet.New(config)
		clients[n] = must(n.DialContext(t.Context(), "tcp", addr))
		expect(clients[n], "old")
	}
	for _, ep := range old.Endpoints() {
		if ep.Stats().Sockets.Accepted == 0 {
			t.Errorf("%v has had no connection", ep.Info())
		}
	}
	serve(addr, "new")
	_ = old.Close()
	for n, kept := range clients {
		must(io.WriteString(kept, "still"))
		expect(kept, "still")
		expect(must(n.DialContext(t.Context(), "tcp", addr)), "new")
		_ = kept.Close()
	}
}

func TestDialsFromAConfiguredAddressShareItsListenersEndpoint(t *testing.T) {
	for _, config := range []xnic.Config{{Addr: "127.0.0.1:0"}, {Interface: "127.0.0.0/8"}} {
		config.Key = xnic.NewKey()
		config.Device = xnic.DeviceUDP
		network := xnet.New(config)
		listener := must(network.Listen("tcp", "127.0.0.1:0"))
		conn := must(network.DialContext(t.Context(), "tcp", listener.Addr().String()))
		if conn.(*xnet.Conn).Endpoint() != listener.(*xnet.Listener).Endpoint() {
			t.Errorf("the listener is on %v, and the dial came from %v", listener.Addr(), conn.LocalAddr())
		}
		if err := errors.Join(conn.Close(), listener.Close()); err != nil {
			t.Error(err)
		}
	}
}
