//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"unsafe"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/proto/atomics"
)

type atomicStarter = func(at xnic.Remote, operation atomics.Operation, operands, result []byte) xnic.Request

// operationOf returns an operation on one element, and reports whether the provider has it in this form of call.
func operationOf(a *C.struct_xnic_atomic) (o atomics.Operation, ok bool) {
	if a._type > C.FI_DOUBLE_COMPLEX || a.op > C.FI_MSWAP {
		return o, false
	}
	o = atomics.Operation{Op: atomics.Op(a.op), Type: atomics.Type(a._type), Count: 1, Fetch: a.form != 0}
	compares := o.Op >= atomics.SwapIfEqual
	return o, o.Valid() && compares == (a.form == C.FI_COMPARE_ATOMIC) && (o.Fetch || o.Op != atomics.Read)
}

// xnicAtomicLimits gives the size of an operation's elements, and how many it may have.
//
//export xnicAtomicLimits
func xnicAtomicLimits(a *C.struct_xnic_atomic, out *C.struct_fi_atomic_attr) result {
	reserveStack(false)
	o, ok := operationOf(a)
	if !ok {
		return -C.FI_EOPNOTSUPP
	}
	out.size = C.size_t(o.Size())
	out.count = atomics.MaxBytes / out.size
	return 0
}

// An array is the memory of an atomic operation's operands, compare values or results.
type array struct {
	pieces      []C.struct_fi_ioc
	elementSize int
	count       int // of elements; negative if the memory is not valid
}

func arrayOf(pieces *C.struct_fi_ioc, count C.size_t, elementSize int) array {
	if count > C.XNIC_IOV_LIMIT || count > 0 && pieces == nil {
		return array{count: -1}
	}
	a := array{pieces: unsafe.Slice(pieces, count), elementSize: elementSize}
	for i := range a.pieces {
		piece := &a.pieces[i]
		if piece.count > 1<<56 || piece.count > 0 && piece.addr == nil {
			return array{count: -1}
		}
		a.count += int(piece.count)
	}
	return a
}

func (a *array) bytes(i int) []byte {
	if a.pieces[i].count == 0 { // its address may be anything
		return nil
	}
	return unsafe.Slice((*byte)(a.pieces[i].addr), int(a.pieces[i].count)*a.elementSize)
}

// copyTo returns the rest of buf.
func (a *array) copyTo(buf []byte) []byte {
	for i := range a.pieces {
		buf = buf[copy(buf, a.bytes(i)):]
	}
	return buf
}

// xnicAtomic starts an atomic operation. The transfer has no memory.
//
//export xnicAtomic
func xnicAtomic(handle C.xnic_handle, t *C.struct_xnic_transfer, a *C.struct_xnic_atomic) result {
	e := lock[*endpoint](handle)
	defer e.unlock()
	o, ok := operationOf(a)
	if !ok {
		return -C.FI_EOPNOTSUPP
	}
	compares := arrayOf(a.compares, a.compare_count, o.Size())
	results := arrayOf(a.results, a.result_count, o.Size())
	var operands array
	count := results.count
	if o.Op != atomics.Read {
		operands = arrayOf(a.operands, a.operand_count, o.Size())
		count = operands.count
	}
	switch {
	case count < 0 || C.size_t(count) > a.room:
		return -C.FI_EINVAL
	case o.Fetch && results.count < count, a.form == C.FI_COMPARE_ATOMIC && compares.count != count:
		return -C.FI_EINVAL
	case count > atomics.MaxBytes/o.Size():
		return -C.FI_EMSGSIZE
	}
	if _, refusal := e.admit(t); refusal != 0 {
		return refusal
	}
	o.Count = uint16(count)

	op := e.newOperation(accessing, t)
	op.hold(o.OperandsSize() + o.ResultSize())
	sent := op.buf[:o.OperandsSize()]
	op.buf = op.buf[len(sent):]
	compares.copyTo(operands.copyTo(sent))
	for i := range results.pieces {
		op.pieces = append(op.pieces, results.bytes(i))
	}
	at := e.remote(t.addr, a.key, a.offset)
	op.notice = noticeOf(t, at.Peer, o.Size())
	e.backlogs.add(op, at.Peer)
	e.track(op, e.startAtomic(at, o, sent, op.buf))
	return 0
}
