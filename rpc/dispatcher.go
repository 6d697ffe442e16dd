package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/hooks"
	"github.com/xnic-net/xnic/internal/observe"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/proto/call"
	"github.com/xnic-net/xnic/proto/msg"
)

// maxParked is how many idle workers a dispatcher keeps.
const maxParked = 512

// A dispatcher serves one endpoint with a pool of workers, after the pattern of leader and followers.
//
// The leader polls the endpoint, and runs each handler itself. Before it runs one that has been slow lately, it
// has another worker take its place. If a handler is slow without warning, the endpoint's background goroutine
// starts polling, and has another worker come as soon as a request waits.
//
// The driver's lock guards all its fields that change.
type dispatcher struct {
	server   *Server
	endpoint *xnic.Endpoint
	driver   *progress.Driver
	calls    *call.Server
	served   *observe.Methods
	memory   int // call.Limits.Bytes

	leader    *progress.Waiter // of the worker that polls, while it waits
	available int              // the workers that are neither parked nor in a handler
	running   int              // those that are in one
	parked    []*worker

	methods methods
	callers map[int]*caller

	idle    chan struct{} // closed once it drains and holds no call
	isIdle  bool
	done    chan struct{} // closed once it has stopped
	stopped bool
	cutOff  bool // it held calls when it stopped
	err     error
}

func startDispatcher(s *Server, ep *xnic.Endpoint, limits call.Limits) (*dispatcher, error) {
	d := &dispatcher{
		server: s, endpoint: ep, driver: hooks.Driver(ep), memory: limits.Bytes, callers: map[int]*caller{},
		served: &hooks.Observed(ep).Served, idle: make(chan struct{}), done: make(chan struct{}),
	}
	d.driver.Lock()
	defer d.driver.Unlock()
	var err error
	d.calls, err = d.driver.Stack().Calls.Serve(d, limits)
	if err != nil {
		return nil, err
	}
	d.driver.WatchClosely(true)
	d.ensureWorker()
	return d, nil
}

// ensureWorker sees to it that some worker is free to take requests.
func (d *dispatcher) ensureWorker() {
	if d.available > 0 || d.stopped {
		return
	}
	d.available++
	last := len(d.parked) - 1
	if last < 0 {
		go newWorker(d).run()
		return
	}
	d.parked[last].unpark()
	d.parked[last] = nil
	d.parked = d.parked[:last]
}

// Now implements call.Owner.
func (d *dispatcher) Now() time.Duration { return d.driver.Now() }

// OnReady implements call.Owner.
func (d *dispatcher) OnReady() {
	if d.leader != nil {
		d.leader.Wake()
	}
	d.ensureWorker()
}

// OnIdle implements call.Owner.
func (d *dispatcher) OnIdle() {
	if !d.isIdle {
		d.isIdle = true
		close(d.idle)
	}
}

// OnDeparture implements call.Owner.
func (d *dispatcher) OnDeparture(peer int) { delete(d.callers, peer) }

// OnEnd implements call.Owner.
func (d *dispatcher) OnEnd(cause error) { d.stop(cause) }

func (d *dispatcher) stop(cause error) {
	if d.stopped {
		return
	}
	d.stopped = true
	d.cutOff = !d.calls.Idle()
	d.err = cause
	d.driver.WatchClosely(false)
	for _, w := range d.parked {
		d.available++
		w.unpark()
	}
	d.parked = nil
	d.OnReady()
	close(d.done)
}

func (d *dispatcher) drain() {
	if d.endpoint.Info().OwnAddr != "" {
		d.endpoint.StopAccepting()
	}
	d.driver.Lock()
	defer d.driver.Unlock()
	d.calls.Drain()
	if d.calls.Idle() {
		d.OnIdle()
	}
}

var errOtherShutdown = errors.New("another Shutdown has run out of time")

// finish stops a dispatcher that drains, once its calls are answered or ctx has ended.
func (d *dispatcher) finish(ctx context.Context) (err error) {
	select {
	case <-d.idle:
	case <-d.done:
	case <-ctx.Done():
	}
	d.driver.Lock()
	defer d.driver.Unlock()
	if d.cutOff {
		return fmt.Errorf("rpc: calls on %s were left unfinished: %w", d.endpoint.Addr(), cmp.Or(d.err, errOtherShutdown))
	}
	if d.stopped {
		return nil
	}
	if !d.isIdle || !d.confirmReplies(ctx) {
		err = ctx.Err()
	}
	if !d.stopped {
		d.stop(nil)
		d.calls.Close()
		d.driver.Push()
	}
	return err
}

// confirmReplies reports false if ctx ends before each client has its replies, or has gone.
func (d *dispatcher) confirmReplies(ctx context.Context) bool {
	messages := d.driver.Stack().Messages
	var pings []*msg.Op
	for _, peer := range d.calls.Unconfirmed() {
		pings = append(pings, messages.Ping(peer))
	}
	all := true
	for _, ping := range pings {
		d.driver.Await(ctx, ping, progress.Never)
		all = all && ping.Done()
		messages.Abandon(ping)
	}
	return all
}
