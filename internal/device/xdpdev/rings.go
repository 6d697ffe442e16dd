package xdpdev

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/xdp"
)

const receiveBatch = 64

// rings moves frames through the AF_XDP sockets of one NIC.
type rings struct {
	queues []*queue // those that receive reads, retired ones included
	turn   int      // the one that was read last

	tx    *xdp.Socket // nil while the kernel carries everything
	spare []xdp.Frame // allocated from tx and not yet sent; the last goes first

	lender    *queue // of the last batch
	lent      int    // frames[:lent] are the caller's until takeBack
	frames    [receiveBatch]xdp.Frame
	datagrams [receiveBatch]device.Datagram
	kept      [receiveBatch]*hold // the batch counts as one holder of each
	holds     pool.Pool[hold]

	tellsLocal bool          // the device has a wildcard address
	retired    *atomic.Int32 // counts those queues for the whole device
	past       device.Stats  // of the sockets that are closed
	malformed  uint64
}

// reserve lends the size bytes that follow a header in each of some frames.
func (r *rings) reserve(frames [][]byte, headerLen, size int) int {
	want := min(len(frames), device.MaxBatch)
	for len(r.spare) < want {
		f, ok := r.tx.Alloc()
		if !ok {
			break
		}
		r.spare = append(r.spare, f)
	}
	n := min(want, len(r.spare))
	end := headerLen + size
	for i := range n {
		frames[i] = r.tx.Bytes(r.spare[len(r.spare)-1-i])[headerLen:end:end]
	}
	return n
}

// send queues the next reserved frame, which has a payload of n bytes.
func (r *rings) send(header *packet.Header, n int) {
	last := len(r.spare) - 1
	f := r.spare[last]
	header.Write(r.tx.Bytes(f), n)
	// Only a socket that has failed for good refuses, and Err reports that.
	if r.tx.Send(f, header.Len+n) == nil {
		r.spare = r.spare[:last]
	}
}

// skip gives up the next reserved frame.
func (r *rings) skip() {
	last := len(r.spare) - 1
	r.tx.Release(r.spare[last])
	r.spare = r.spare[:last]
}

// transmitOn changes the socket that sends, to none if it is nil.
func (r *rings) transmitOn(socket *xdp.Socket) {
	for len(r.spare) > 0 {
		r.skip()
	}
	r.tx = socket
}

// receive returns a batch from the next queue that has any.
func (r *rings) receive() []device.Datagram {
	for range len(r.queues) {
		r.turn++
		if r.turn >= len(r.queues) {
			r.turn = 0
		}
		q := r.queues[r.turn]
		n := q.socket.Receive(r.frames[:])
		if q.draining {
			q.drained = n == 0
		}
		if n > 0 {
			return r.lend(q, r.frames[:n])
		}
	}
	return nil
}

func (r *rings) lend(q *queue, frames []xdp.Frame) []device.Datagram {
	r.lender = q
	q.hits += uint64(len(frames))
	q.unrenewed += len(frames)
	if q.unrenewed >= receiveBatch {
		q.renewQuota()
	}
	for _, f := range frames {
		frame, datagram := q.socket.Bytes(f), &r.datagrams[r.lent]
		parsed := packet.Parse(frame, datagram)
		if !parsed {
			q.socket.Release(f)
			r.malformed++
			continue
		}
		if r.tellsLocal {
			datagram.Local = packet.Destination(frame)
		}
		r.frames[r.lent] = f
		r.lent++
	}
	return r.datagrams[:r.lent]
}

// takeBack ends the loans of the last batch.
func (r *rings) takeBack() {
	for i, f := range r.frames[:r.lent] {
		if h := r.kept[i]; h != nil {
			r.kept[i] = nil
			h.Release()
		} else {
			r.lender.socket.Release(f)
		}
	}
	r.lent = 0
}

// A hold keeps a received frame from the fill ring.
type hold struct {
	rings   *rings
	queue   *queue
	frame   xdp.Frame
	holders int
}

// keep holds the ith frame of the last batch.
func (r *rings) keep(i int) device.Hold {
	if r.kept[i] == nil {
		if r.holds.Out == device.MaxHolds {
			return nil
		}
		r.kept[i] = r.holds.Get()
		*r.kept[i] = hold{rings: r, queue: r.lender, frame: r.frames[i], holders: 1}
		r.lender.held++
	}
	r.kept[i].holders++
	return r.kept[i]
}

// Release implements device.Hold.
func (h *hold) Release() {
	h.holders--
	if h.holders == 0 {
		h.queue.releaseHeld(h.frame)
		h.rings.holds.Put(h)
	}
}

func (r *rings) add(q *queue) { r.queues = append(r.queues, q) }

// retire starts the countdown of a queue to which the program no longer steers.
func (r *rings) retire(q *queue, now time.Duration) {
	q.retired = true
	q.retiredAt = now
	r.retired.Add(1)
}

// remove ends all use of a retired queue's socket, which the caller then closes.
func (r *rings) remove(q *queue) {
	redirected := q.addCounts(&r.past)
	r.past.Redirected += redirected
	r.queues = slices.DeleteFunc(r.queues, func(other *queue) bool { return other == q })
	r.retired.Add(-1)
	q.removed = true
}

// active returns the queues that are not retired.
func (r *rings) active() []*queue {
	return slices.DeleteFunc(slices.Clone(r.queues), func(q *queue) bool { return q.retired })
}

// stats counts as Redirected only what went to sockets that are closed.
func (r *rings) stats() device.Stats {
	stats := r.past
	for _, q := range r.queues {
		q.addCounts(&stats)
	}
	stats.XDPReceived -= r.malformed
	stats.ReceiveDropped += r.malformed
	return stats
}
