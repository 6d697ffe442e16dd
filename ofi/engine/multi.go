//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"unsafe"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/container/list"
)

// A multiReceive is the state of a buffer that takes many messages. It claims one at a
// time, to learn its length, and receives it into the next free bytes.
//
// Between two claims it is not posted. So that no later receive can overtake it there,
// those that could match the same messages wait in endpoint.untagged for their turn.
type multiReceive struct {
	node     list.Node[operation] // in endpoint.untagged
	started  bool
	canceled bool
	parts    int        // messages that are on their way into the buffer
	end      error      // why it takes no more, unless it is full
	buffer   *operation // for such a message
}

func (e *endpoint) queueUntagged(op *operation) {
	e.untagged.PushBack(&op.multi.node, op)
	if !e.behindAnother(op) {
		e.start(op)
	}
}

func (e *endpoint) behindAnother(op *operation) bool {
	for earlier := e.untagged.Front(); earlier != op; earlier = earlier.multi.node.Next() {
		if a, b := earlier.match.Peer, op.match.Peer; a == b || a == xnic.AnyPeer || b == xnic.AnyPeer {
			return true
		}
	}
	return false
}

func (e *endpoint) start(op *operation) {
	if op.flags&C.FI_MULTI_RECV == 0 {
		op.multi.node.Unlink()
		e.track(op, e.xnic.StartRecvMatch(op.match, op.buf))
		return
	}
	op.role = claiming
	op.multi.started = true
	e.track(op, e.xnic.StartClaim(op.match))
}

// unqueueUntagged takes a receive out of endpoint.untagged, and starts those that waited only for it.
func (e *endpoint) unqueueUntagged(op *operation) {
	op.node.Unlink()
	op.multi.node.Unlink()
	for waiting := e.untagged.Front(); waiting != nil; {
		next := waiting.multi.node.Next()
		if !waiting.multi.started && !e.behindAnother(waiting) {
			e.start(waiting)
		}
		waiting = next
	}
}

func (e *endpoint) claimed(op *operation, status *xnic.Status, err error) {
	if err == nil {
		size := min(status.Len, len(op.buf))
		part := e.pool.Get()
		part.role = receivingPart
		part.buf = op.buf[:size]
		part.multi.buffer = op
		op.buf = op.buf[size:]
		op.multi.parts++
		e.track(part, e.xnic.StartRecvClaimed(status.Claim, part.buf))
	}
	full := len(op.buf) < max(e.minMulti, 1)
	switch {
	case err == nil && !full && !op.multi.canceled:
		e.start(op)
		return
	case err == nil && !full:
		err = xnic.ErrCanceled
	}
	op.multi.end = err
	e.unqueueUntagged(op)
	e.releaseIfFinished(op)
}

func (op *operation) finished() bool { return op.multi.parts == 0 && !op.multi.node.Linked() }

func (e *endpoint) partReceived(part *operation, status *xnic.Status, err error) {
	op := part.multi.buffer
	flags := op.flags
	out := e.describe(op.context, flags, status, len(part.buf), err)
	out.buf = uintptr(unsafe.Pointer(unsafe.SliceData(part.buf)))
	e.recycle(part)
	op.multi.parts--
	if op.finished() && op.multi.end == nil {
		out.flags |= C.FI_MULTI_RECV
		flags = C.FI_COMPLETION
	}
	e.rx.report(&out, flags)
	e.releaseIfFinished(op)
}

func (e *endpoint) releaseIfFinished(op *operation) {
	if !op.finished() {
		return
	}
	if op.multi.end != nil {
		out := e.describe(op.context, op.flags, &xnic.Status{}, 0, op.multi.end)
		out.flags |= op.flags & C.FI_MULTI_RECV
		e.rx.report(&out, op.flags)
	}
	e.recycle(op)
}

// cancelUntagged cancels a receive in endpoint.untagged.
func (e *endpoint) cancelUntagged(op *operation) {
	if op.multi.started {
		op.multi.canceled = true
		op.request.Retract()
		return
	}
	op.multi.end = xnic.ErrCanceled
	e.unqueueUntagged(op)
	e.releaseIfFinished(op)
}
