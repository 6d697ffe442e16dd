//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"errors"
	"time"

	"github.com/xnic-net/xnic"
)

// MPICH cancels a receive from MPI_ANY_SOURCE, reads the completion queue once, and then calls
// the receive canceled unless that read has given its message. It would lose a message that is
// still arriving, or whose completion stands behind others. Since an endpoint matches while the
// program computes, both are common. So a cancel that comes too late leaves the receive's
// completion at the head of the queue.

// cancelTimeout bounds the wait for a matched message, whose sender may be stopped.
const cancelTimeout = 30 * time.Second

// xnicCancel cancels a receive that no message has matched. Anything else runs to its end.
//
//export xnicCancel
func xnicCancel(handle C.xnic_handle, context C.uintptr_t) result {
	e := lock[*endpoint](handle)
	defer e.unlock()
	if context == 0 {
		return 0
	}
	op := e.receives.Front()
	for op != nil && op.context != uintptr(context) {
		op = op.node.Next()
	}
	switch {
	case op == nil:
	case op.multi.node.Linked():
		e.cancelUntagged(op)
	default:
		e.cancelOrFinish(op)
	}
	if e.rx.queue != nil {
		e.rx.queue.moveToFront(uintptr(context))
	}
	return 0
}

// cancelOrFinish returns when a posted receive has been reported, as canceled or with its message.
func (e *endpoint) cancelOrFinish(op *operation) {
	request := op.request
	request.Retract()
	e.progress()
	deadline := time.Now().Add(cancelTimeout)
	// The operation is recycled when it has been reported.
	for op.request == request && e.enabled && time.Now().Before(deadline) {
		e.awaitProgress()
		request.Retract() // The receive is posted again if its sender has closed.
	}
}

// moveToFront has the next read give the tagged receive with a context, if that has a message.
func (q *queue) moveToFront(context uintptr) {
	const taggedReceive = C.FI_TAGGED | C.FI_RECV
	for i := range q.entries.Len() {
		found := q.entries.At(i)
		if found.context != context || found.flags&taggedReceive != taggedReceive || errors.Is(found.err, xnic.ErrCanceled) {
			continue
		}
		moved := *found
		for ; i > 0; i-- {
			*q.entries.At(i) = *q.entries.At(i - 1)
		}
		*q.entries.At(0) = moved
		return
	}
}
