package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"sync"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/xnet"
)

func (v httpVersion) role(a *agent, addr string) error {
	listener, err := a.listen(addr)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/echo", httpEcho)
	mux.HandleFunc("/hash", func(w http.ResponseWriter, r *http.Request) {
		hash := sha256.New()
		// A failure shows at the client as a wrong hash.
		_, _ = io.Copy(hash, r.Body)
		_, _ = w.Write(hash.Sum(nil))
	})
	mux.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	})
	server := &http.Server{Handler: mux, Protocols: v.protocols()}
	inBackground(func() error { return server.Serve(listener) })
	return nil
}

// An httpPair is a server on the second host, and the test's client of it.
type httpPair struct {
	*site
	version  httpVersion
	server   *process
	endpoint *xnic.Endpoint
	client   *http.Client
}

func (v httpVersion) String() string { return fmt.Sprint("http", int(v)) }

func newHTTPPair(s *site, v httpVersion) *httpPair {
	p := &httpPair{site: s, version: v, endpoint: s.open(), server: s.start(v.String(), 1)}
	p.client = &http.Client{Transport: &http.Transport{DialContext: xnet.On(p.endpoint).DialContext, Protocols: v.protocols()}}
	return p
}

func testHTTP(t *testing.T, test func(*testing.T, *httpPair)) {
	for _, v := range []httpVersion{http1, http2} {
		t.Run(v.String(), func(t *testing.T) {
			withAndWithoutLoss(t, 2, func(t *testing.T, s *site) { test(t, newHTTPPair(s, v)) })
		})
	}
}

func (p *httpPair) url(path string) string { return "http://" + p.addr(1) + path }

// wantService checks many requests, and the path that they took.
func (p *httpPair) wantService() {
	p.t.Helper()
	check(p.t, echoBodies(func(data []byte) ([]byte, error) {
		return p.version.post(p.ctx, p.client, p.url("/echo"), bytes.NewReader(data))
	}))
	p.wantPath(p.endpoint.Stats(), p.server.stats())
}

func TestHTTP(t *testing.T) {
	testHTTP(t, func(_ *testing.T, p *httpPair) { p.wantService() })
}

func TestHTTPServerKilled(t *testing.T) {
	testHTTP(t, func(t *testing.T, p *httpPair) {
		request, err := http.NewRequestWithContext(p.ctx, http.MethodGet, p.url("/endless"), nil)
		check(t, err)
		response, err := p.client.Do(request)
		check(t, err)
		defer response.Body.Close()
		p.server.kill()
		if _, err := io.ReadAll(response.Body); !errors.Is(err, xnic.ErrPeerLost) {
			t.Fatalf("the body ended with %v", err)
		}
		p.server = p.start(p.version.String(), 1)
		p.wantService()
	})
}

func TestHTTPBodyOfOneGiB(t *testing.T) {
	const size = 1 << 30
	p := newHTTPPair(newSite(t, 2, 0), http1)
	hash := sha256.New()
	data := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), hash)
	got, err := p.version.post(p.ctx, p.client, p.url("/hash"), data)
	check(t, err)
	if want := hash.Sum(nil); !bytes.Equal(got, want) {
		t.Errorf("the server's hash is %x, not %x", got, want)
	}
	stats := p.server.stats()
	p.wantPath(p.endpoint.Stats(), stats)
	if stats.Sockets.BytesReceived < size {
		t.Errorf("xnet has delivered only %d bytes", stats.Sockets.BytesReceived)
	}
}

// dialerRole is an HTTP client whose only mention of xnic is xnet.DialContext, but for finding its counters.
func dialerRole(a *agent, _ string) error {
	client := &http.Client{Transport: &http.Transport{DialContext: xnet.DialContext}}
	var once sync.Once
	ctx := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		once.Do(func() { a.endpoint = info.Conn.(*xnet.Conn).Endpoint() })
	}})
	a.commands["echo"] = func(args []string) (any, error) {
		return nil, echoBodies(func(data []byte) ([]byte, error) { return http1.post(ctx, client, args[0], bytes.NewReader(data)) })
	}
	return nil
}

func TestVariablesAloneConfigureBothEnds(t *testing.T) {
	withAndWithoutLoss(t, 2, func(t *testing.T, s *site) {
		server := s.start("http1", 1)
		client := s.start("dialer", 0)
		check(t, client.ask(nil, "echo", "http://"+s.addr(1)+"/echo"))
		s.wantPath(client.stats(), server.stats())
	})
}
