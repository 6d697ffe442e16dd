//go:build ofi

package main

// #include "engine.h"
import "C"

import (
	"errors"
	"syscall"
	"unsafe"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/container/fifo"
)

// noAddress is both FI_ADDR_UNSPEC and FI_ADDR_NOTAVAIL.
const noAddress = ^C.fi_addr_t(0)

var errNoMessage = errors.New("no message fits")

// A completion is laid out as struct fi_cq_tagged_entry. A context can be any number,
// so it must not look like a pointer to the collector.
type completion struct {
	context   uintptr
	flags     uint64
	len       int
	buf       uintptr
	data, tag uint64
}

// An entry is a completion, or a failure if err is set.
type entry struct {
	completion
	source   C.fi_addr_t
	overflow int
	err      error
}

// A queue is a completion queue.
type queue struct {
	member
	entries fifo.Queue[entry]
}

//export xnicOpenQueue
func xnicOpenQueue(domain C.xnic_handle, out *C.xnic_handle) result {
	return add(domain, &queue{}, out)
}

// xnicRead writes the first size bytes of each entry. It polls the endpoints even if
// entries are waiting, since that sends what was held back to share a packet.
//
//export xnicRead
func xnicRead(handle C.xnic_handle, buf unsafe.Pointer, size, count C.size_t, sources *C.fi_addr_t) result {
	q := lock[*queue](handle)
	defer q.unlock()
	q.progress()
	n := C.size_t(0)
	for ; n < count && q.entries.Len() > 0 && q.entries.At(0).err == nil; n++ {
		e := q.entries.At(0)
		copy(unsafe.Slice((*byte)(unsafe.Add(buf, n*size)), size), unsafe.Slice((*byte)(unsafe.Pointer(e)), size))
		if sources != nil {
			unsafe.Slice(sources, count)[n] = e.source
		}
		q.entries.Pop()
	}
	switch {
	case n > 0:
		return result(n)
	case q.entries.Len() == 0:
		return -C.FI_EAGAIN
	case q.entries.At(0).err != nil:
		return -C.FI_EAVAIL
	}
	return 0
}

// xnicReadError leaves cause empty for the errors that are part of ordinary use.
//
//export xnicReadError
func xnicReadError(handle C.xnic_handle, out *C.struct_fi_cq_err_entry, source *C.fi_addr_t, cause *C.struct_xnic_text) result {
	q := lock[*queue](handle)
	defer q.unlock()
	if q.entries.Len() == 0 || q.entries.At(0).err == nil {
		return -C.FI_EAGAIN
	}
	e := q.entries.Pop()
	*(*completion)(unsafe.Pointer(out)) = e.completion
	out.olen = C.size_t(e.overflow)
	out.err = errorNumber(e.err)
	*source = e.source
	cause.bytes[0] = 0
	if out.err != C.FI_ENOMSG && out.err != C.FI_ECANCELED && out.err != C.FI_ETRUNC {
		explain(cause, e.err)
	}
	return 1
}

var errorNumbers = []struct {
	err    error
	number C.int
}{
	{err: errNoMessage, number: C.FI_ENOMSG},
	{err: xnic.ErrCanceled, number: C.FI_ECANCELED},
	{err: xnic.ErrTruncated, number: C.FI_ETRUNC},
	{err: xnic.ErrNoKey, number: C.FI_ENOKEY},
	{err: xnic.ErrWrongKey, number: C.FI_EKEYREJECTED},
	{err: xnic.ErrRefused, number: C.FI_ECONNREFUSED},
	{err: xnic.ErrPeerLost, number: C.FI_EHOSTUNREACH},
	{err: xnic.ErrPeerClosed, number: C.FI_ECONNRESET},
	{err: xnic.ErrAborted, number: C.FI_ECONNABORTED},
	{err: xnic.ErrAccess, number: C.FI_EACCES},
	{err: xnic.ErrLimit, number: C.FI_ENOSPC},
	{err: xnic.ErrInvalid, number: C.FI_EINVAL},
	{err: syscall.EADDRINUSE, number: C.FI_EADDRINUSE},
}

func errorNumber(err error) C.int {
	for _, known := range errorNumbers {
		if errors.Is(err, known.err) {
			return known.number
		}
	}
	return C.FI_EIO
}
