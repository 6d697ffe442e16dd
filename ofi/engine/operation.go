//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"errors"
	"unsafe"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/container/buffer"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/slot"
)

// How libfabric's envelope travels in xnic's.
const (
	taggedSpace   = 0
	untaggedSpace = 1
	// hasData, in the side data, says that its lower half is remote completion data.
	hasData = 1 << 32
	// Tags are XORed with this. The one that xnic reserves has all bits set, which
	// programs do use, and so becomes one that they have no reason to.
	tagMask = 0x9e3779b97f4a7c15
)

type role uint8

const (
	sending role = iota
	receiving
	claiming      // the next message for a multi-receive
	receivingPart // such a message, in its part of the buffer
	accessing     // remote memory
	noticing      // that a peer has written with completion data
)

// An operation is a send or a receive that has not finished.
type operation struct {
	role    role
	flags   uint64
	context uintptr
	request xnic.Request
	peer    int                  // whose backlog counts a send or a remote access
	node    list.Node[operation] // in endpoint.receives
	match   xnic.Match
	buf     []byte         // the program's memory, or copy
	copy    *buffer.Buffer // of an injected message, or of one in pieces
	pieces  [][]byte       // where a receive's copy goes
	multi   multiReceive
	notice  xnic.Envelope // that follows a write with completion data
}

func (e *endpoint) newOperation(r role, t *C.struct_xnic_transfer) *operation {
	op := e.pool.Get()
	op.role = r
	op.flags = uint64(t.flags)
	op.context = uintptr(t.context)
	return op
}

func (e *endpoint) recycle(op *operation) {
	op.node.Unlink()
	op.copy.Release()
	*op = operation{pieces: op.pieces[:0]}
	e.pool.Put(op)
}

// track has progress finish an operation when its request has.
func (e *endpoint) track(op *operation, r xnic.Request) {
	op.request = r
	r.Notify(uint64(e.pending.Add(op)))
}

func piecesOf(t *C.struct_xnic_transfer) []C.struct_iovec { return unsafe.Slice(t.iov, t.count) }

func bytesOf(piece *C.struct_iovec) []byte {
	if piece.iov_len == 0 { // its base may be anything
		return nil
	}
	return unsafe.Slice((*byte)(piece.iov_base), piece.iov_len)
}

// measure returns the size of a transfer's memory, and reports whether that is valid.
func measure(t *C.struct_xnic_transfer) (size int, ok bool) {
	if t.count > C.XNIC_IOV_LIMIT || t.count > 0 && t.iov == nil {
		return 0, false
	}
	for i := range t.count {
		piece := &piecesOf(t)[i]
		if piece.iov_len > 1<<56 || piece.iov_len > 0 && piece.iov_base == nil {
			return 0, false
		}
		size += int(piece.iov_len)
	}
	return size, true
}

// hold makes op.buf a buffer of the operation's own.
func (op *operation) hold(size int) {
	op.copy = buffer.Get(size)
	op.buf = op.copy.Bytes
}

// gather makes op.buf the bytes that a transfer sends.
func (op *operation) gather(t *C.struct_xnic_transfer, size int) {
	if t.count == 1 && t.flags&C.FI_INJECT == 0 {
		op.buf = bytesOf(t.iov)
		return
	}
	op.hold(size)
	rest := op.buf
	for i := range t.count {
		rest = rest[copy(rest, bytesOf(&piecesOf(t)[i])):]
	}
}

// scatter makes op.buf the room that a transfer fills. If that is a copy, spread passes it on.
func (op *operation) scatter(t *C.struct_xnic_transfer, size int) {
	if t.count == 1 {
		op.buf = bytesOf(t.iov)
		return
	}
	op.hold(size)
	for i := range t.count {
		op.pieces = append(op.pieces, bytesOf(&piecesOf(t)[i]))
	}
}

func (op *operation) spread(data []byte) {
	for _, piece := range op.pieces {
		data = data[copy(piece, data):]
	}
}

// progress polls the endpoint, and reports the operations that have finished.
func (e *endpoint) progress() {
	for again := e.enabled; again; {
		n := e.xnic.Poll(e.finished[:])
		again = n == len(e.finished)
		for i := range n {
			c := &e.finished[i]
			op := e.pending.Get(slot.ID(c.Cookie))
			e.pending.Remove(slot.ID(c.Cookie))
			switch op.role {
			case sending:
				e.sent(op, c.Err)
			case receiving:
				e.received(op, &c.Status, c.Err)
			case claiming:
				e.claimed(op, &c.Status, c.Err)
				again = true
			case accessing:
				e.accessed(op, c.Err)
			case noticing:
				e.noticed(op, &c.Status, c.Err)
				again = true
			case receivingPart:
				e.partReceived(op, &c.Status, c.Err)
			}
		}
	}
}

// describe returns the entry for a message of which room bytes were wanted.
func (e *endpoint) describe(context uintptr, flags uint64, status *xnic.Status, room int, err error) entry {
	done := completion{context: context, flags: C.FI_RECV | flags&(C.FI_MSG|C.FI_TAGGED)}
	out := entry{completion: done, source: noAddress, err: err}
	if flags&C.FI_TAGGED != 0 {
		out.tag = status.Tag ^ tagMask
	}
	if err != nil && !errors.Is(err, xnic.ErrTruncated) {
		return out
	}
	out.len = min(status.Len, room)
	out.overflow = max(status.Len-room, 0)
	out.source = e.source(status.Peer)
	if status.Data&hasData != 0 {
		out.flags |= C.FI_REMOTE_CQ_DATA
		out.data = status.Data &^ hasData
	}
	return out
}

// report counts an operation, and queues its entry if it has failed or flags ask for that.
func (d *direction) report(out *entry, flags uint64) {
	if d.counter != nil {
		d.counter.count(out.err)
	}
	d.enqueue(out, flags)
}

func (d *direction) enqueue(out *entry, flags uint64) {
	if d.queue != nil && (out.err != nil || flags&C.FI_COMPLETION != 0) {
		d.queue.entries.Push(*out)
		d.queue.ring()
	}
}
