// Package xdpdev is the device on AF_XDP sockets.
//
// It also holds a kernel UDP socket on its port. That socket reserves the port, receives ICMP
// errors and what the steering program passes, and sends what cannot be put straight on the
// wire. So steering affects speed, never delivery.
//
// The data path is the types rings, fallback and path. The control plane is the type control, with
// a nic for each interface. It makes decisions during Receive, and has its worker's goroutine make the slow calls.
package xdpdev

import (
	"errors"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
)

// A Device is a device.Device on some queues of an interface or, with a wildcard address, of several.
type Device struct {
	now     time.Duration // as of the latest Receive
	kernel  fallback
	lender  *rings // of the batch that is on loan, unless that is the kernel socket's
	turn    int    // the NIC that was read last
	control control
}

var _ device.Device = (*Device)(nil)

// Receive implements device.Device. A batch comes from a ring or from the kernel socket,
// and neither can starve the other.
func (d *Device) Receive(now time.Duration) []device.Datagram {
	d.now = now
	d.takeBack()
	if len(d.kernel.waiting) == 0 {
		if d.kernelDue() {
			// After a pause the system calls below take longer than a message does, so the rings go first, once.
			if batch := d.ringsFirst(); len(batch) > 0 {
				return batch
			}
			d.kernel.poll(now, d.countQueues())
			d.control.step(now, d.kernel.waiting)
		}
		if len(d.kernel.waiting) == 0 {
			return d.receiveRings()
		}
	}
	if d.kernel.yieldToRings() {
		if batch := d.receiveRings(); len(batch) > 0 {
			return batch
		}
	}
	return d.kernel.takeWaiting()
}

func (d *Device) ringsFirst() (batch []device.Datagram) {
	if !d.kernel.passedOver {
		batch = d.receiveRings()
	}
	d.kernel.passedOver = len(batch) > 0
	return batch
}

// receiveRings returns a batch from the next NIC that has any.
func (d *Device) receiveRings() []device.Datagram {
	nics := d.control.nics
	for range len(nics) {
		d.turn++
		if d.turn >= len(nics) {
			d.turn = 0
		}
		r := &nics[d.turn].rings
		if batch := r.receive(); len(batch) > 0 {
			d.lender = r
			return batch
		}
	}
	return nil
}

func (d *Device) takeBack() {
	if d.lender != nil {
		d.lender.takeBack()
		d.lender = nil
	}
}

// kernelDue is always true while the kernel carries everything.
func (d *Device) kernelDue() bool {
	for _, n := range d.control.nics {
		if n.rings.tx != nil {
			return d.kernel.due(d.now)
		}
	}
	return true
}

func (d *Device) countQueues() (count int) {
	for _, n := range d.control.nics {
		count += len(n.rings.queues)
	}
	return count
}

// Keep implements device.Device.
func (d *Device) Keep(datagram *device.Datagram) device.Hold {
	if r := d.lender; r != nil {
		for i := range r.lent {
			if datagram == &r.datagrams[i] {
				return r.keep(i)
			}
		}
	}
	return d.kernel.socket.Keep(datagram)
}

// Spin implements device.Device. Several rings are watched best by Receive.
func (d *Device) Spin() {
	const polls = 1536
	if d.countQueues() != 1 || len(d.kernel.waiting) > 0 || d.kernelDue() {
		return
	}
	for _, n := range d.control.nics {
		for _, q := range n.rings.queues {
			q.socket.Spin(polls)
		}
	}
}

// gsoThreshold is where a batch makes up for the two system calls that the kernel's socket needs to take and give it.
const gsoThreshold = 7

// GSOThreshold implements device.Sender. The kernel's one pass for a whole batch beats a copy and
// a pass for each frame. In zero-copy mode a frame needs neither.
func (d *Device) GSOThreshold() int {
	for _, n := range d.control.nics {
		if n.zeroCopy {
			return 0
		}
	}
	kernel := d.kernel.socket.GSOThreshold()
	if kernel == 0 || len(d.control.nics) == 0 {
		return kernel
	}
	return gsoThreshold
}

// SendTo implements device.Sender. The kernel finds the next hop.
func (d *Device) SendTo(to netip.AddrPort, local netip.Addr, payload []byte) {
	d.kernel.socket.SendTo(to, local, payload)
}

// Flush implements device.Device. While the link is down, what was queued waits.
func (d *Device) Flush() (again bool) {
	for _, n := range d.control.nics {
		for _, q := range n.rings.queues {
			again = q.socket.Flush() || again
		}
	}
	return d.kernel.socket.Flush() || again
}

// Sleep implements device.Device. It is short while a retired queue is open, since it does
// not watch that queue. It also ends in time for a wildcard address to leave unused interfaces.
func (d *Device) Sleep(timeout time.Duration) {
	if d.control.inDemand.Load() {
		timeout = min(timeout, hopLifetime)
	}
	if d.control.retired.Load() > 0 {
		timeout = min(timeout, time.Millisecond)
	}
	d.kernel.sleep(timeout)
}

// StayAwake implements device.Device.
func (d *Device) StayAwake() { d.kernel.socket.StayAwake() }

// Watch implements device.Device.
func (d *Device) Watch(fd int) error { return d.kernel.socket.Watch(fd) }

// Wake implements device.Device.
func (d *Device) Wake() { d.kernel.socket.Wake() }

// WakeAfter implements device.Device.
func (d *Device) WakeAfter(delay time.Duration) { d.kernel.socket.WakeAfter(delay) }

// Err implements device.Device. Once the interface is removed, it matches xdp.ErrRemoved,
// unless the address is a wildcard.
func (d *Device) Err() error {
	if err := d.kernel.socket.Err(); err != nil {
		return err
	}
	for _, n := range d.control.nics {
		if n.rings.tx != nil && n.rings.tx.Err() != nil && !n.outlivesSocket() {
			return n.rings.tx.Err()
		}
	}
	return nil
}

// Close implements device.Device. The port goes last, so that whoever gets it next
// finds the queue free too.
func (d *Device) Close() error {
	if d.kernel.socket.Err() != nil {
		return nil
	}
	d.takeBack()
	d.kernel.takeWaiting()
	return errors.Join(d.control.close(), d.kernel.socket.Close())
}
