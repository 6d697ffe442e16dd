// Package xdpdev is the device on AF_XDP sockets.
//
// It also holds a kernel UDP socket on its port. That socket reserves the port, receives ICMP
// errors and what the steering program passes, and sends what cannot be put straight on the
// wire. So steering affects speed, never delivery.
//
// The data path is the types rings, fallback and path. The control plane is the type control,
// which makes decisions during Receive and has its worker's goroutine make the slow calls.
package xdpdev

import (
	"errors"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/device"
)

// A Device is a device.Device on some queues of an interface.
type Device struct {
	now     time.Duration // as of the latest Receive
	kernel  fallback
	rings   rings
	control control
}

var _ device.Device = (*Device)(nil)

// Receive implements device.Device. A batch comes from a ring or from the kernel socket,
// and neither can starve the other.
func (d *Device) Receive(now time.Duration) []device.Datagram {
	d.now = now
	d.rings.takeBack()
	if len(d.kernel.waiting) == 0 {
		if d.kernelDue() {
			// After a pause the system calls below take longer than a message does, so the rings go first, once.
			if batch := d.ringsFirst(); len(batch) > 0 {
				return batch
			}
			d.kernel.poll(now, len(d.rings.queues))
			d.control.step(now, d.kernel.waiting)
		}
		if len(d.kernel.waiting) == 0 {
			return d.rings.receive()
		}
	}
	if d.kernel.yieldToRings() {
		if batch := d.rings.receive(); len(batch) > 0 {
			return batch
		}
	}
	return d.kernel.takeWaiting()
}

func (d *Device) ringsFirst() (batch []device.Datagram) {
	if !d.kernel.passedOver {
		batch = d.rings.receive()
	}
	d.kernel.passedOver = len(batch) > 0
	return batch
}

func (d *Device) kernelDue() bool { return d.rings.tx == nil || d.kernel.due(d.now) }

// Keep implements device.Device.
func (d *Device) Keep(datagram *device.Datagram) device.Hold {
	for i := range d.rings.lent {
		if datagram == &d.rings.datagrams[i] {
			return d.rings.keep(i)
		}
	}
	return d.kernel.socket.Keep(datagram)
}

// Spin implements device.Device. Several rings are watched best by Receive.
func (d *Device) Spin() {
	const polls = 1536
	if len(d.rings.queues) == 1 && len(d.kernel.waiting) == 0 && !d.kernelDue() {
		d.rings.queues[0].socket.Spin(polls)
	}
}

// OffersGSO implements device.Sender. The kernel's one pass for a whole batch beats a copy and
// a pass for each frame. In zero-copy mode a frame needs neither.
func (d *Device) OffersGSO() bool { return !d.control.info.ZeroCopy && d.kernel.socket.OffersGSO() }

// SendTo implements device.Sender. The kernel finds the next hop.
func (d *Device) SendTo(to netip.AddrPort, local netip.Addr, payload []byte) {
	d.kernel.socket.SendTo(to, local, payload)
}

// Flush implements device.Device. While the link is down, what was queued waits.
func (d *Device) Flush() (again bool) {
	for _, q := range d.rings.queues {
		again = q.socket.Flush() || again
	}
	return d.kernel.socket.Flush() || again
}

// Sleep implements device.Device. It is short while a retired queue is open, since it does
// not watch that queue.
func (d *Device) Sleep(timeout time.Duration) {
	if d.rings.retired.Load() > 0 {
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

// Info implements device.Device.
func (d *Device) Info() device.Info {
	info := d.control.info
	wanted := d.control.config.BusyPoll || info.ZeroCopy && d.control.bound.placement.PollDriver
	if wanted && d.rings.tx != nil {
		_, info.WhyNoBusyPoll = d.rings.tx.BusyPoll()
	}
	return info
}

// Stats implements device.Device.
func (d *Device) Stats() device.Stats {
	stats := d.rings.stats()
	kernel := d.kernel.socket.Stats()
	stats.KernelSent = kernel.KernelSent
	stats.KernelReceived = kernel.KernelReceived
	stats.SendDropped += kernel.SendDropped
	stats.ReceiveDropped += kernel.ReceiveDropped
	steered := d.control.attachment.counters(d.rings.queues)
	stats.Redirected += steered.Redirected
	stats.Missed = steered.Missed
	return stats
}

// Err implements device.Device. Once the interface is removed, it matches xdp.ErrRemoved.
func (d *Device) Err() error {
	if err := d.kernel.socket.Err(); err != nil || d.rings.tx == nil {
		return err
	}
	if err := d.rings.tx.Err(); err != nil && !d.control.lostMember() {
		return err
	}
	return nil
}

// Close implements device.Device. The port goes last, so that whoever gets it next
// finds the queue free too.
func (d *Device) Close() error {
	if d.kernel.socket.Err() != nil {
		return nil
	}
	d.rings.takeBack()
	d.kernel.takeWaiting()
	return errors.Join(d.control.close(), d.kernel.socket.Close())
}
