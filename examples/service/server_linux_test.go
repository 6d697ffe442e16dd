package main

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/rpc"
)

// newClient opens an endpoint of its own, so it makes a new connection.
func (s *site) newClient(addr string, key []byte) *rpc.Client {
	ep, err := xnic.Open(xnic.Config{Addr: "127.0.0.1:0", Key: key, Device: xnic.DeviceUDP})
	s.check(err)
	s.Cleanup(func() { _ = ep.Close() }) // Its server may have been killed.
	return rpc.NewClient(ep, addr)
}

// wantDials makes enough of them to reach both cores of a server.
func (s *site) wantDials(addr string, key []byte, want error) {
	s.Helper()
	for range 8 {
		if _, err := call(s.ctx, s.newClient(addr, key), nil, nil); !errors.Is(err, want) {
			s.Fatalf("a new client gets %v, want %v", err, want)
		}
	}
}

// keepCalling has several clients call until stop. It fails the test if any call fails.
func (s *site) keepCalling(addr string, key []byte) (awaitMore, stop func()) {
	var calls atomic.Int64
	var stopped atomic.Bool
	var running sync.WaitGroup
	for range 8 {
		client := s.newClient(addr, key)
		running.Go(func() {
			for !stopped.Load() {
				reply, err := call(s.ctx, client, []byte("a"), nil)
				if err != nil || string(reply) != "A" {
					s.Errorf("a call returned %q, %v", reply, err)
					stopped.Store(true)
				}
				calls.Add(1)
			}
		})
	}
	awaitMore = func() {
		for goal := calls.Load() + 500; calls.Load() < goal && !stopped.Load(); {
			time.Sleep(time.Millisecond)
		}
	}
	stop = func() {
		stopped.Store(true)
		running.Wait()
	}
	s.Cleanup(stop)
	return awaitMore, stop
}

func (p *process) reload(keyFile, answer string) {
	p.Helper()
	p.writeKeyFile(keyFile)
	p.check(p.cmd.Process.Signal(syscall.SIGHUP))
	p.await(answer)
}

func (s *site) wantMetrics(addr string, cores int) {
	s.Helper()
	response, err := http.Get("http://" + addr + "/metrics")
	s.check(err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	s.check(err)
	if strings.Count(string(page), "\nxnic_up{") != cores || !strings.Contains(string(page), `method="upper",outcome="ok"`) {
		s.Errorf("the metrics are\n%s", page)
	}
}

func TestKeysAreReloadedUnlessTheFileIsBad(t *testing.T) {
	oldKey := xnic.NewKey()
	newKey := xnic.NewKey()
	oldLine := xnic.FormatKey(oldKey) + "\n"
	newLine := xnic.FormatKey(newKey) + "\n"
	s := newSite(t, oldKey)
	server := s.start("-cores", "2", "127.0.0.1:0")
	addr := server.await("serving on ")
	awaitMore, stop := s.keepCalling(addr, oldKey)
	for _, bad := range []string{"", newLine + oldLine[:40], newLine + newLine} {
		awaitMore()
		server.reload(bad, "the keys stay as they were")
	}
	s.wantDials(addr, oldKey, nil)
	s.wantDials(addr, newKey, xnic.ErrWrongKey)

	server.reload(oldLine+newLine, "keys loaded: 2")
	s.wantDials(addr, newKey, nil)
	awaitMore()
	stop()

	server.reload(newLine, "keys loaded: 1")
	s.wantDials(addr, newKey, nil)
	s.wantDials(addr, oldKey, xnic.ErrWrongKey)
	server.stop(syscall.SIGTERM)
}

func TestARestartFailsNoCallAndMovesTheMetrics(t *testing.T) {
	key := xnic.NewKey()
	s := newSite(t, key)
	server := s.start("-cores", "2", "-metrics", "127.0.0.1:0", "127.0.0.1:0")
	addr := server.await("serving on ")
	metricsAddr := server.await("metrics on ")
	awaitMore, stop := s.keepCalling(addr, key)
	awaitMore()
	s.wantMetrics(metricsAddr, 2)

	successor := s.start("-cores", "3", "-metrics", metricsAddr, addr)
	successor.await("serving on ")
	server.stop(syscall.SIGTERM)
	successor.await("metrics on ")
	awaitMore()
	s.wantMetrics(metricsAddr, 3)
	stop()
	successor.stop(syscall.SIGTERM)
}
