package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/proto/call"
)

// The defaults of a Server's limits.
const (
	DefaultMaxCalls       = 4096
	DefaultMaxRequestSize = 256 << 20
)

// minMemory is the least that a server may hold in requests and replies, however small MaxRequestSize is.
const minMemory = 256 << 20

// A Handler appends its answer to reply, which is empty, and returns the result. It may block, and may make calls
// of its own. It may also return a part of request, or any slice that nobody changes afterwards.
//
// request and reply are valid until it returns. So is ctx: work that goes on afterwards must not use
// it, except through [context.WithoutCancel].
type Handler func(ctx context.Context, request, reply []byte) ([]byte, error)

// A Server runs handlers for the calls that reach its endpoints. Set its fields before Serve; zero stands for the default.
type Server struct {
	// MaxCalls bounds the calls that it holds for each endpoint: those that wait, run or are being answered. Their
	// requests and replies may take four times MaxRequestSize, or 256 MiB if that is more. One client gets
	// at most three quarters of either, and busy clients tend to equal parts. Beyond that, calls fail with ErrOverloaded.
	MaxCalls int
	// MaxRequestSize is the size of the largest request. An endpoint's MaxMessageSize applies too.
	MaxRequestSize int
	// Cores is how many cores Listen serves on, as for [xnic.OpenCores].
	Cores int
	// Logger, if set, gets the stack of each handler that panics.
	Logger *slog.Logger

	handlers atomic.Pointer[map[string]Handler] // replaced as a whole

	mu           sync.Mutex
	dispatchers  []*dispatcher
	opened       []*xnic.Endpoint // by Listen
	shuttingDown bool
}

// NewServer returns a server with no handlers.
func NewServer() *Server { return new(Server) }

// Handle sets the handler of a method, whose name has at most 255 bytes. It replaces any earlier one, and nil
// removes that. It may be called while the server runs.
func (s *Server) Handle(method string, h Handler) {
	s.mu.Lock()
	defer s.mu.Unlock()
	handlers := map[string]Handler{}
	if old := s.handlers.Load(); old != nil {
		maps.Copy(handlers, *old)
	}
	handlers[method] = h
	if h == nil {
		delete(handlers, method)
	}
	s.handlers.Store(&handlers)
}

// Serve serves the calls that reach an endpoint, which may carry messages and calls of its own too.
// It may run on several endpoints at once.
//
// After Shutdown it returns nil, once the calls are finished, so the endpoint may then be closed.
// If the endpoint closes or fails first, Serve returns that error.
func (s *Server) Serve(ep *xnic.Endpoint) error {
	d, err := s.add(ep)
	if d == nil {
		return err
	}
	return s.await(d)
}

// Listen opens an endpoint for each of the server's Cores, all on config's address, and serves on them from now on.
// Shutdown closes them. They are returned for their Addr, Stats and SetKeys, and for clients.
func (s *Server) Listen(config xnic.Config) ([]*xnic.Endpoint, error) {
	endpoints, err := xnic.OpenCores(config, s.Cores)
	if err != nil {
		return nil, err
	}
	for _, ep := range endpoints {
		d, err := s.add(ep)
		if d == nil {
			return nil, errors.Join(cmp.Or(err, errShutDown), closeAll(endpoints))
		}
		go func() {
			if err := s.await(d); err != nil && s.Logger != nil && !errors.Is(err, xnic.ErrClosed) {
				s.Logger.Error("rpc: an endpoint has failed", "addr", ep.Addr(), "cause", err)
			}
		}()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shuttingDown {
		return nil, errors.Join(errShutDown, closeAll(endpoints))
	}
	s.opened = append(s.opened, endpoints...)
	return endpoints, nil
}

var errShutDown = fmt.Errorf("rpc: %w: the server has been shut down; make another", xnic.ErrClosed)

func closeAll(endpoints []*xnic.Endpoint) (err error) {
	for _, ep := range endpoints {
		err = errors.Join(err, ep.Close())
	}
	return err
}

func (s *Server) await(d *dispatcher) error {
	<-d.done
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dispatchers = slices.DeleteFunc(s.dispatchers, func(other *dispatcher) bool { return other == d })
	return d.err
}

func (s *Server) add(ep *xnic.Endpoint) (*dispatcher, error) {
	if s.MaxCalls < 0 || s.MaxRequestSize < 0 {
		return nil, fmt.Errorf("rpc: %w: MaxCalls and MaxRequestSize cannot be negative", xnic.ErrInvalid)
	}
	const plenty = 1 << 48 // Sums of sizes cannot overflow below it.
	limits := call.Limits{Calls: min(cmp.Or(s.MaxCalls, DefaultMaxCalls), plenty), Request: min(cmp.Or(s.MaxRequestSize, DefaultMaxRequestSize), plenty)}
	limits.Bytes = max(4*limits.Request, minMemory)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shuttingDown {
		return nil, nil
	}
	d, err := startDispatcher(s, ep, limits)
	if err != nil {
		return nil, fmt.Errorf("rpc: cannot serve on %s: %w", ep.Addr(), err)
	}
	s.dispatchers = append(s.dispatchers, d)
	return d, nil
}

// Shutdown turns new calls away, with an error that matches ErrNotRun. It returns when the calls that
// the server had taken are finished, and their replies have reached the clients' endpoints.
//
// If ctx ends first, Shutdown ends the contexts of the handlers that still run, and returns ctx's error.
// It also fails if an endpoint closes, or another Shutdown gives up, while handlers run.
// It closes only the endpoints that Listen has opened.
//
// On a shared address it first calls StopAccepting, and clients move to the other endpoints with no failed call.
func (s *Server) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	s.shuttingDown = true
	dispatchers := slices.Clone(s.dispatchers)
	opened := s.opened
	s.mu.Unlock()
	for _, d := range dispatchers {
		d.drain()
	}
	var first error
	for _, d := range dispatchers {
		first = cmp.Or(first, d.finish(ctx))
	}
	return cmp.Or(first, closeAll(opened))
}
