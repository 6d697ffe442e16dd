//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"math"

	"github.com/xnic-net/xnic"
)

//export xnicReceive
func xnicReceive(handle C.xnic_handle, t *C.struct_xnic_transfer) result {
	e := lock[*endpoint](handle)
	defer e.unlock()
	if !e.enabled {
		return -C.FI_EOPBADSTATE
	}
	if t.flags&(C.FI_CLAIM|C.FI_PEEK) == C.FI_CLAIM {
		return e.receiveClaimed(t)
	}
	match, ok := e.matchOf(t)
	switch {
	case !ok || t.flags&(C.FI_DISCARD|C.FI_PEEK) == C.FI_DISCARD:
		return -C.FI_EINVAL
	case t.flags&C.FI_PEEK != 0:
		return e.peek(t, match)
	}
	op := e.newReceive(t)
	if op == nil {
		return -C.FI_EINVAL
	}
	op.match = match
	if t.flags&C.FI_MULTI_RECV != 0 || t.flags&C.FI_MSG != 0 && e.untagged.Len() > 0 {
		e.queueUntagged(op)
	} else {
		e.track(op, e.xnic.StartRecvMatch(match, op.buf))
	}
	return 0
}

func (e *endpoint) matchOf(t *C.struct_xnic_transfer) (m xnic.Match, ok bool) {
	m = xnic.Match{Peer: xnic.AnyPeer, Space: untaggedSpace}
	if t.flags&C.FI_TAGGED != 0 {
		m.Tag = uint64((t.tag ^ tagMask) &^ t.ignore)
		m.Ignore = uint64(t.ignore)
		m.Space = taggedSpace
	}
	if e.caps&C.FI_DIRECTED_RECV != 0 && t.addr != noAddress {
		if !e.vector.has(t.addr) {
			return m, false
		}
		m.Peer = e.sender(t.addr, m)
	}
	return m, m.Tag != xnic.AnyTag
}

// newReceive returns nil if the transfer's memory is not valid.
func (e *endpoint) newReceive(t *C.struct_xnic_transfer) *operation {
	size, ok := measure(t)
	if !ok || t.count != 1 && t.flags&C.FI_MULTI_RECV != 0 {
		return nil
	}
	op := e.newOperation(receiving, t)
	e.receives.PushBack(&op.node, op)
	op.scatter(t, size)
	return op
}

func (e *endpoint) received(op *operation, status *xnic.Status, err error) {
	out := e.describe(op.context, op.flags, status, len(op.buf), err)
	op.spread(op.buf[:out.len])
	e.rx.report(&out, op.flags)
	e.recycle(op)
}

// peek looks for a message that has arrived. It is no receive, so no counter counts it.
func (e *endpoint) peek(t *C.struct_xnic_transfer, match xnic.Match) result {
	keep := t.flags&(C.FI_CLAIM|C.FI_DISCARD) == C.FI_CLAIM
	drop := t.flags&C.FI_DISCARD != 0
	if _, taken := e.claims[uintptr(t.context)]; keep && (t.context == 0 || taken) {
		return -C.FI_EINVAL
	}
	start := e.xnic.StartProbe
	if keep || drop {
		start = e.xnic.StartClaim
	}
	status, err := lookOnce(start(match))
	switch {
	case err == nil && drop:
		e.xnic.Drop(status.Claim)
	case err == nil && keep:
		e.claims[uintptr(t.context)] = status.Claim
	}
	out := e.describe(uintptr(t.context), uint64(t.flags), &status, math.MaxInt, err)
	e.rx.enqueue(&out, C.FI_COMPLETION)
	return 0
}

// receiveClaimed receives or discards the message that a peek with the same context has claimed.
func (e *endpoint) receiveClaimed(t *C.struct_xnic_transfer) result {
	claim, ok := e.claims[uintptr(t.context)]
	switch {
	case !ok:
		return -C.FI_EINVAL
	case t.flags&C.FI_DISCARD != 0:
		e.xnic.Drop(claim)
		done := completion{context: uintptr(t.context), flags: C.FI_RECV | C.FI_TAGGED, tag: uint64(t.tag)}
		e.rx.enqueue(&entry{completion: done, source: noAddress}, uint64(t.flags))
	default:
		op := e.newReceive(t)
		if op == nil {
			return -C.FI_EINVAL
		}
		e.track(op, e.xnic.StartRecvClaimed(claim, op.buf))
	}
	delete(e.claims, uintptr(t.context))
	return 0
}
