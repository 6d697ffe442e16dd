//go:build ofi

package main

// #include "engine.h"
import "C"

import "github.com/xnic-net/xnic"

//export xnicSend
func xnicSend(handle C.xnic_handle, t *C.struct_xnic_transfer) result {
	e := lock[*endpoint](handle)
	defer e.unlock()
	size, refusal := e.admit(t)
	if refusal != 0 {
		return refusal
	}
	e.send(t, size)
	return 0
}

// admit returns the size of a send or a remote access, or why it cannot start. It passes FI_MORE on to the
// driver, which alone decides whether the transfer waits to share a packet.
func (e *endpoint) admit(t *C.struct_xnic_transfer) (size int, refusal result) {
	size, ok := measure(t)
	switch {
	case !e.enabled:
		return 0, -C.FI_EOPBADSTATE
	case !ok || !e.vector.has(t.addr) || t.tag^tagMask == C.uint64_t(xnic.AnyTag):
		return 0, -C.FI_EINVAL
	case t.flags&C.FI_INJECT != 0 && size > C.XNIC_INJECT_SIZE:
		return 0, -C.FI_EMSGSIZE
	case !e.backlogs.hasRoom(e.destinations[t.addr].peer, t.flags&C.FI_INJECT != 0):
		e.progress()
		return 0, -C.FI_EAGAIN
	}
	e.driver.Promise(t.flags&C.FI_MORE != 0)
	return size, 0
}

func (e *endpoint) send(t *C.struct_xnic_transfer, size int) {
	to := xnic.Envelope{
		Peer:        e.destinations[t.addr].peer,
		Space:       untaggedSpace,
		Confirm:     t.flags&(C.FI_TRANSMIT_COMPLETE|C.FI_DELIVERY_COMPLETE) != 0,
		Synchronous: t.flags&C.FI_MATCH_COMPLETE != 0,
	}
	if t.flags&C.FI_TAGGED != 0 {
		to.Tag = uint64(t.tag) ^ tagMask
		to.Space = taggedSpace
	}
	if t.flags&C.FI_REMOTE_CQ_DATA != 0 {
		to.Data = hasData | uint64(uint32(t.data))
	}
	if t.count == 1 && e.xnic.TrySend(to, bytesOf(t.iov)) {
		e.reportSend(uintptr(t.context), uint64(t.flags), nil)
		return
	}
	to.Peer = e.recipient(t.addr)
	op := e.newOperation(sending, t)
	op.gather(t, size)
	e.backlogs.add(op, to.Peer)
	e.track(op, e.xnic.StartSendTo(to, op.buf))
}

// removeSend ends a send or a remote access. way is where its result goes.
func (e *endpoint) removeSend(op *operation, way direction, err error) {
	e.backlogs.remove(op)
	if err != nil && op.flags&C.FI_INJECT != 0 && way == (direction{}) {
		e.unsent = err
	}
}

func (e *endpoint) sent(op *operation, err error) {
	e.removeSend(op, e.tx, err)
	e.reportSend(op.context, op.flags, err)
	e.recycle(op)
}

func (e *endpoint) reportSend(context uintptr, flags uint64, err error) {
	done := completion{context: context, flags: C.FI_SEND | flags&(C.FI_MSG|C.FI_TAGGED)}
	e.tx.report(&entry{completion: done, source: noAddress, err: err}, flags)
}
