package xdpdev

import (
	"bytes"
	"time"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
	"github.com/xnic-net/xnic/xdp"
)

const (
	receiveBatch = 64
	spinPolls    = 1536

	// kernelInterval spaces the system calls on a quiet kernel socket.
	kernelInterval = 250 * time.Microsecond
	// kernelLinger is how long after its last datagram every Receive asks that socket, and
	// bellLinger how long for a train, which the bell announces.
	kernelLinger = time.Millisecond
	bellLinger   = 50 * time.Microsecond
	// removalInterval spaces the checks that the interface still exists.
	removalInterval = 100 * time.Millisecond
)

// inbox is the state of Receive.
type inbox struct {
	frames    [receiveBatch]xdp.Frame
	lent      int // frames[:lent] are the caller's until the next Receive
	datagrams [receiveBatch]device.Datagram
	lender    *queue // of those frames
	turn      int    // the queue that was read last

	waiting  []device.Datagram // taken from the kernel socket, and not yet returned
	patience int               // how many batches from the ring may go before them

	bell              *bpf.Bell     // nil while there is no program
	askedAt, askUntil time.Duration // of the kernel socket
	checkedAt         time.Duration // for removal
}

// Receive implements device.Device. A batch comes from the ring or from the kernel
// socket, and neither can starve the other.
func (d *Device) Receive(now time.Duration) []device.Datagram {
	d.now = now
	d.takeBack()
	if len(d.waiting) == 0 {
		if d.kernelDue() {
			d.askKernel()
		}
		if len(d.waiting) == 0 {
			return d.receiveRing()
		}
	}
	if d.patience > 0 {
		d.patience--
		if batch := d.receiveRing(); len(batch) > 0 {
			return batch
		}
	}
	batch := d.waiting
	d.waiting = nil
	return batch
}

// Spin implements device.Device. Several rings are watched best by Receive.
func (d *Device) Spin() {
	if len(d.queues) == 1 && len(d.waiting) == 0 && !d.kernelDue() {
		d.queues[0].socket.Spin(spinPolls)
	}
}

func (d *Device) kernelDue() bool {
	return d.now-d.askedAt >= kernelInterval || d.now < d.askUntil || d.slept.Load() || d.socket == nil || d.bell != nil && d.bell.Ringing()
}

func (d *Device) askKernel() {
	if d.slept.Load() {
		d.slept.Store(false)
	}
	if d.askedAt = d.now; d.bell != nil && d.bell.Ringing() {
		d.bell.Answer()
		d.askUntil = max(d.askUntil, d.now+bellLinger)
	}
	if d.waiting = d.kernel.Receive(d.now); len(d.waiting) > 0 {
		d.askUntil, d.patience = d.now+kernelLinger, 1
		if first := d.waiting[0].Payload; len(first) > 0 && first[0]&bpf.ViaKernel != 0 {
			d.askUntil = d.now + bellLinger
		}
		d.markAstray(d.waiting)
		if d.waiting[len(d.waiting)-1].ICMP != device.NoICMP {
			// A peer's last words are to be heard before the news that it has gone.
			d.patience = len(d.queues) * xdp.ReceiveFrames / receiveBatch
		}
	}
	d.checkNetwork(d.now)
	if d.now-d.checkedAt >= removalInterval && !d.closed {
		d.checkedAt = d.now
		d.checkHome()
	}
}

// checkHome starts afresh if the device has no queue, or one that no longer serves.
func (d *Device) checkHome() {
	if d.socket != nil {
		_ = d.socket.Check() // Err reports it
	}
	if d.now >= d.homeAt && (d.socket == nil || d.lostMember() || !bytes.Equal(d.station, d.stationMAC())) {
		d.rehome()
	}
}

// receiveRing gives the queues their turns.
func (d *Device) receiveRing() []device.Datagram {
	for range len(d.queues) {
		if d.turn++; d.turn >= len(d.queues) {
			d.turn = 0
		}
		q := d.queues[d.turn]
		if n := q.socket.Receive(d.frames[:]); n > 0 {
			return d.lend(q, d.frames[:n])
		}
		if q.retired && q.spent(d.now) {
			_ = d.closeQueue(q) // nothing more could be done about it
			d.turn--
		}
	}
	return nil
}

func (d *Device) lend(q *queue, frames []xdp.Frame) []device.Datagram {
	d.lender = q
	q.hits += uint64(len(frames))
	for _, f := range frames {
		if packet.Parse(q.socket.Bytes(f), &d.datagrams[d.lent]) {
			d.frames[d.lent] = f
			d.lent++
		} else {
			q.socket.Release(f)
			d.malformed++
		}
	}
	return d.datagrams[:d.lent]
}
