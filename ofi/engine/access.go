//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"math"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/proto/msg"
)

// A write with completion data is followed by an empty message in this space, once its
// bytes are in place. The message's tag is their number.
const noticeSpace = 2

const atomicNotice = 1 << 63

// orderOf returns what the endpoint must wait for to keep libfabric's orders. The others cost no wait.
func orderOf(flags C.uint64_t) msg.Order {
	order := msg.SendsAfterPuts
	if flags&(C.FI_ORDER_RAW|C.FI_ORDER_WAW|C.FI_ORDER_RMA_RAW|C.FI_ORDER_RMA_WAW) != 0 {
		order |= msg.AccessesAfterPuts
	}
	if flags&(C.FI_ORDER_WAR|C.FI_ORDER_RMA_WAR) != 0 {
		order |= msg.WritesAfterGets
	}
	if flags&C.FI_ORDER_SAR != 0 {
		order |= msg.SendsAfterGets
	}
	return order
}

func (e *endpoint) remote(index C.fi_addr_t, key, offset C.uint64_t) xnic.Remote {
	return xnic.Remote{Peer: e.recipient(index), Handle: xnic.KeyHandle(uint64(key)), Offset: int(min(offset, math.MaxInt))}
}

// noticeOf returns the message that follows an access with completion data. Its tag's top bit says that the access is atomic.
func noticeOf(t *C.struct_xnic_transfer, peer, size int) xnic.Envelope {
	tag := uint64(size)
	if t.flags&C.FI_ATOMIC != 0 {
		tag |= atomicNotice
	}
	return xnic.Envelope{Peer: peer, Space: noticeSpace, Tag: tag, Data: uint64(uint32(t.data)), Confirm: true}
}

// xnicAccess starts a remote read or write.
//
//export xnicAccess
func xnicAccess(handle C.xnic_handle, t *C.struct_xnic_transfer, key, offset C.uint64_t) result {
	e := lock[*endpoint](handle)
	defer e.unlock()
	size, refusal := e.admit(t)
	if refusal != 0 {
		return refusal
	}
	at := e.remote(t.addr, key, offset)
	op := e.newOperation(accessing, t)
	if t.flags&C.FI_READ != 0 {
		op.scatter(t, size)
		e.track(op, e.xnic.StartGet(at, op.buf))
	} else {
		op.gather(t, size)
		op.notice = noticeOf(t, at.Peer, size)
		e.track(op, e.xnic.StartPut(at, op.buf))
	}
	e.backlogs.add(op, at.Peer)
	return 0
}

func (e *endpoint) accessed(op *operation, err error) {
	if err == nil && op.flags&C.FI_REMOTE_CQ_DATA != 0 {
		op.flags &^= C.FI_REMOTE_CQ_DATA
		e.track(op, e.xnic.StartSendTo(op.notice, nil))
		return
	}
	if err == nil {
		op.spread(op.buf)
	}
	way := direction{queue: e.tx.queue, counter: e.writes}
	if op.flags&C.FI_READ != 0 {
		way.counter = e.reads
	}
	e.removeSend(op, way, err)
	done := completion{context: op.context, flags: op.flags & (C.FI_RMA | C.FI_ATOMIC | C.FI_READ | C.FI_WRITE)}
	way.report(&entry{completion: done, source: noAddress, err: err}, op.flags)
	e.recycle(op)
}

func (e *endpoint) awaitNotice(op *operation) {
	op.role = noticing
	e.track(op, e.xnic.StartRecvMatch(xnic.Match{Peer: xnic.AnyPeer, Space: noticeSpace, Ignore: math.MaxUint64}, nil))
}

func (e *endpoint) noticed(op *operation, status *xnic.Status, err error) {
	if err != nil {
		e.recycle(op)
		return
	}
	done := completion{flags: C.FI_REMOTE_WRITE | C.FI_REMOTE_CQ_DATA, len: int(status.Tag &^ atomicNotice), data: status.Data}
	if status.Tag&atomicNotice != 0 {
		done.flags |= C.FI_ATOMIC
	} else {
		done.flags |= C.FI_RMA
	}
	e.rx.enqueue(&entry{completion: done, source: e.source(status.Peer)}, C.FI_COMPLETION)
	e.awaitNotice(op)
}
