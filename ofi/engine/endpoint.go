//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"slices"
	"sync"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/internal/progress"
	"github.com/xnic-net/xnic/proto/msg"
)

// An endpoint is libfabric's, on one of xnic's.
type endpoint struct {
	member
	xnic          *xnic.Endpoint   // nil until it is opened
	driver        *progress.Driver // xnic's
	enabled       bool
	polling       bool          // its poller goroutine is polling it
	wakePoller    chan struct{} // starts that goroutine polling; nil until it is first needed
	closing       sync.Once
	unsent        error // of an injected message that had no queue to fail in
	caps          uint64
	order         msg.Order
	startAtomic   atomicStarter // xnic's
	bound         []*member
	tx, rx        direction
	reads, writes *counter // of remote accesses; either may be nil

	vector       *vector
	destinations []destination // for each index of the vector
	sources      map[int]C.fi_addr_t

	pool     pool.Pool[operation]
	pending  slot.Table[operation] // by their cookies
	receives list.List[operation]  // those that may yet be canceled
	untagged list.List[operation]  // multi-receives, and the receives that wait behind them
	claims   map[uintptr]xnic.Claim
	minMulti int
	finished [32]xnic.Completion
	backlogs backlogs
}

// A direction is where the results of sends, or of receives, go. Either may be nil.
type direction struct {
	queue   *queue
	counter *counter
}

//export xnicNewEndpoint
func xnicNewEndpoint(domain C.xnic_handle, caps, order C.uint64_t, out *C.xnic_handle) result {
	e := &endpoint{
		caps:     uint64(caps),
		order:    orderOf(order),
		sources:  map[int]C.fi_addr_t{},
		claims:   map[uintptr]xnic.Claim{},
		backlogs: backlogs{byPeer: map[int]backlog{}},
	}
	return add(domain, e, out)
}

//export xnicBind
func xnicBind(handle, bound C.xnic_handle, flags C.uint64_t) result {
	o := lock[object](bound)
	o.base().unlock()
	e := lock[*endpoint](handle)
	defer e.unlock()
	if o.base().domain != e.domain {
		return -C.FI_EDOMAIN
	}
	sends := flags&C.FI_SEND != 0
	receives := flags&C.FI_RECV != 0
	free := false
	switch o := o.(type) {
	case *vector:
		free = occupy(o, &e.vector, &e.vector, true, false)
	case *queue:
		free = occupy(o, &e.tx.queue, &e.rx.queue, sends, receives)
	case *counter:
		reads := flags&C.FI_READ != 0
		writes := flags&C.FI_WRITE != 0
		free = (!reads || e.reads == nil) && (!writes || e.writes == nil) &&
			occupy(o, &e.tx.counter, &e.rx.counter, sends, receives) && occupy(o, &e.reads, &e.writes, reads, writes)
	}
	if !free {
		return -C.FI_EINVAL
	}
	o.base().bind(e)
	return 0
}

// occupy puts an object in the places that are wanted, if all of those are free.
func occupy[T vector | queue | counter](o *T, first, second **T, wantFirst, wantSecond bool) (free bool) {
	if wantFirst && *first != nil || wantSecond && *second != nil {
		return false
	}
	if wantFirst {
		*first = o
	}
	if wantSecond {
		*second = o
	}
	return true
}

func (e *endpoint) unbind() {
	e.stopBeingTarget()
	for _, m := range e.bound {
		m.users = slices.DeleteFunc(m.users, func(user *endpoint) bool { return user == e })
	}
	e.bound = nil
	e.stopReporting()
}

// stopReporting detaches the endpoint from its queues and counters.
func (e *endpoint) stopReporting() {
	e.tx = direction{}
	e.rx = direction{}
	e.reads = nil
	e.writes = nil
}

// xnicEnable may be called again, to change the least room that a multi-receive keeps.
//
//export xnicEnable
func xnicEnable(handle C.xnic_handle, minMulti C.size_t) result {
	e := lock[*endpoint](handle)
	defer e.unlock()
	e.minMulti = int(min(minMulti, 1<<62))
	switch {
	case e.enabled:
		return 0
	case e.vector == nil:
		return -C.FI_ENOAV
	case e.tx == direction{} && e.caps&C.FI_SEND != 0, e.rx == direction{} && e.caps&C.FI_RECV != 0:
		return -C.FI_ENOCQ
	}
	e.enabled = true
	for index := range e.vector.addrs {
		e.resolve(C.fi_addr_t(index))
	}
	e.becomeTarget()
	e.startPolling()
	return 0
}
