package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/rpc"
)

// journalFile gets a line for each run of a handler, and outlives the servers.
const journalFile = "journal"

func rpcRole(a *agent, addr string) error {
	journal, err := os.OpenFile(journalFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	a.endpoint, err = xnic.Open(xnic.Config{Addr: addr})
	if err != nil {
		return err
	}
	record := func(_ context.Context, request, _ []byte) ([]byte, error) {
		_, err := fmt.Fprintf(journal, "%s\n", request)
		return request, err
	}
	blocked := make(chan struct{}, 1)
	server := rpc.NewServer()
	server.Handle("record", record)
	server.Handle("block", func(ctx context.Context, request, reply []byte) ([]byte, error) {
		reply, err := record(ctx, request, reply)
		blocked <- struct{}{}
		<-ctx.Done()
		return reply, err
	})
	inBackground(func() error { return server.Serve(a.endpoint) })
	a.commands["await blocked"] = func([]string) (any, error) { return <-blocked, nil }
	return nil
}

// A ledger makes calls that each have a request of their own, and keeps their results.
type ledger struct {
	*site
	client    *rpc.Client
	made      atomic.Int64
	succeeded atomic.Int64
	results   sync.Map // from a request to its error
}

func (l *ledger) call(method string) error {
	request := fmt.Sprint(l.made.Add(1))
	reply, err := l.client.Call(l.ctx, method, []byte(request), nil)
	l.results.Store(request, err)
	if err != nil {
		return err
	}
	if string(reply) != request {
		l.t.Errorf("the reply to %s is %q", request, reply)
	}
	l.succeeded.Add(1)
	return nil
}

// keepCalling calls from several goroutines, until stop is called.
func (l *ledger) keepCalling() (stop func()) {
	var stopped atomic.Bool
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for !stopped.Load() && l.ctx.Err() == nil {
				_ = l.call("record") // The audit judges the errors.
			}
		})
	}
	return func() {
		stopped.Store(true)
		callers.Wait()
	}
}

func (l *ledger) awaitMoreCalls() {
	l.t.Helper()
	goal := l.succeeded.Load() + 3000
	l.await(func() error {
		if missing := goal - l.succeeded.Load(); missing > 0 {
			return fmt.Errorf("%d more calls should have succeeded", missing)
		}
		return nil
	})
}

// audit compares what each caller was told with what the handlers did.
func (l *ledger) audit() {
	journal, err := os.ReadFile(filepath.Join(l.dir, journalFile))
	check(l.t, err)
	runs := map[string]int{}
	for _, request := range strings.Fields(string(journal)) {
		runs[request]++
	}
	for request, result := range l.results.Range {
		err, _ := result.(error)
		n := runs[request.(string)]
		wrongCount := n > 1 || err == nil && n == 0 || errors.Is(err, rpc.ErrNotRun) && n > 0
		if wrongCount || err != nil && !errors.Is(err, rpc.ErrUnavailable) {
			l.t.Fatalf("call %s ran %d times, and returned %v", request, n, err)
		}
	}
}

func TestRPCServerKilledAndRestarted(t *testing.T) {
	withAndWithoutLoss(t, 2, func(t *testing.T, s *site) {
		ep := s.open()
		server := s.start("rpc", 1)
		l := &ledger{site: s, client: rpc.NewClient(ep, s.addr(1))}
		stop := l.keepCalling()
		defer stop()

		// The first restart is at once, so the client's old packets may reach the new server.
		// The second waits until the client has found the server absent.
		for _, awaitAbsence := range []bool{false, true} {
			l.awaitMoreCalls()
			interrupted := make(chan error, 1)
			go func() { interrupted <- l.call("block") }()
			check(t, server.ask(nil, "await blocked"))
			server.kill()
			if awaitAbsence {
				s.await(func() error {
					if err := l.call("record"); !errors.Is(err, rpc.ErrNotRun) {
						return errors.Join(errors.New("a call to no server may have run"), err)
					}
					return nil
				})
			}
			server = s.start("rpc", 1)
			if err := <-interrupted; !errors.Is(err, rpc.ErrUnavailable) || errors.Is(err, rpc.ErrNotRun) {
				t.Errorf("the call whose handler was killed returned %v", err)
			}
		}
		l.awaitMoreCalls()
		stop()
		l.audit()
		s.wantPath(ep.Stats(), server.stats())
	})
}
