package xdpdev

import (
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/xdp"
)

const (
	receiveBatch = 64
	spinPolls    = 1536

	// kernelInterval spaces the system calls on a quiet kernel socket.
	kernelInterval = 250 * time.Microsecond
	// kernelLinger is how long after its last datagram every Receive asks that socket.
	kernelLinger = time.Millisecond
	// removalInterval spaces the checks that the interface still exists.
	removalInterval = 100 * time.Millisecond
)

// inbox is the state of Receive.
type inbox struct {
	frames    [receiveBatch]xdp.Frame
	lent      int // frames[:lent] are the caller's until the next Receive
	datagrams [receiveBatch]device.Datagram
	malformed uint64

	waiting  []device.Datagram // taken from the kernel socket, and not yet returned
	patience int               // how many batches from the ring may go before them

	askedAt, heardAt time.Duration // of the kernel socket
	checkedAt        time.Duration // for removal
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

// Spin implements device.Device.
func (d *Device) Spin() {
	if len(d.waiting) == 0 && !d.kernelDue() {
		d.socket.Spin(spinPolls)
	}
}

func (d *Device) kernelDue() bool {
	return d.now-d.askedAt >= kernelInterval || d.now-d.heardAt < kernelLinger || d.slept.Load()
}

func (d *Device) askKernel() {
	if d.slept.Load() {
		d.slept.Store(false)
	}
	d.askedAt = d.now
	if d.waiting = d.kernel.Receive(d.now); len(d.waiting) > 0 {
		d.heardAt, d.patience = d.now, 1
		if d.waiting[len(d.waiting)-1].Bounce != device.NoBounce {
			// A peer's last words are to be heard before the news that it has gone.
			d.patience = xdp.ReceiveFrames / receiveBatch
		}
	}
	if d.now-d.checkedAt >= removalInterval {
		d.checkedAt = d.now
		_ = d.socket.Check() // Err reports it
	}
}

func (d *Device) receiveRing() []device.Datagram {
	for _, f := range d.frames[:d.socket.Receive(d.frames[:])] {
		if parse(d.socket.Bytes(f), &d.datagrams[d.lent]) {
			d.frames[d.lent] = f
			d.lent++
		} else {
			d.socket.Release(f)
			d.malformed++
		}
	}
	return d.datagrams[:d.lent]
}
