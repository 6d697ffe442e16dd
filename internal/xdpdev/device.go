// Package xdpdev is the device on an AF_XDP socket.
//
// It also holds a kernel UDP socket on its port. That reserves the port, hears of
// bounces, catches what the steering program passes, and sends what cannot be put
// straight on the wire. So steering affects speed, never delivery.
package xdpdev

import (
	"errors"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/internal/udpdev"
	"github.com/xnic-net/xnic/xdp"
)

// A Device is a device.Device on one queue of an interface.
type Device struct {
	socket  *xdp.Socket
	kernel  *udpdev.Device
	program *bpf.Program
	routes  *route.Table
	nic     route.Interface
	info    device.Info

	now time.Duration // as of the latest Receive

	// spare is the frame that Path.Frame lends, kept until some path sends it.
	spare      xdp.Frame
	spareBytes []byte // nil if there is none

	inbox
	holds
	slept atomic.Bool // set by Sleep, cleared by Receive

	stats device.Stats // the counters that are not the kernel socket's, as last read
}

var _ device.Device = (*Device)(nil)

// SendTo implements device.Sender. The kernel finds the next hop.
func (d *Device) SendTo(to netip.AddrPort, payload []byte) { d.kernel.SendTo(to, payload) }

// Flush implements device.Device. While the link is down, what was queued waits.
func (d *Device) Flush() (again bool) {
	again = d.socket.Flush()
	return d.kernel.Flush() || again
}

// Sleep implements device.Device.
func (d *Device) Sleep(timeout time.Duration) {
	d.kernel.Sleep(timeout)
	d.slept.Store(true)
}

// Wake implements device.Device.
func (d *Device) Wake() { d.kernel.Wake() }

// Info implements device.Device.
func (d *Device) Info() device.Info { return d.info }

// Err implements device.Device. Once the interface is removed, it matches xdp.ErrRemoved.
func (d *Device) Err() error {
	if err := d.kernel.Err(); err != nil {
		return err
	}
	return d.socket.Err()
}

// Stats implements device.Device.
func (d *Device) Stats() device.Stats {
	d.readCounters()
	stats, kernel := d.stats, d.kernel.Stats()
	stats.KernelSent, stats.KernelReceived = kernel.KernelSent, kernel.KernelReceived
	stats.SendDropped += kernel.SendDropped
	stats.ReceiveDropped += kernel.ReceiveDropped
	return stats
}

// readCounters keeps the earlier reading of whatever can no longer be read.
func (d *Device) readCounters() {
	if socket, err := d.socket.Stats(); err == nil {
		d.stats.XDPSent, d.stats.XDPReceived = socket.Sent, socket.Received-d.malformed
		d.stats.SendDropped, d.stats.ReceiveDropped = socket.SendDropped, socket.ReceiveDropped+d.malformed
	}
	if steered, err := d.program.Counters(bpf.UDP(d.info.Addr)); err == nil {
		d.stats.Redirected, d.stats.Missed = steered.Redirected, steered.Missed
	}
}

// Close implements device.Device.
func (d *Device) Close() error {
	if d.routes == nil {
		return nil
	}
	d.readCounters()
	d.spareBytes, d.waiting = nil, nil
	return d.release()
}

// release closes as much as has been opened. The port goes last, so that whoever
// gets it next finds the hook free too.
func (d *Device) release() (err error) {
	if d.socket != nil {
		err = d.closeSocket()
	}
	if d.program != nil {
		err = errors.Join(err, d.program.Close())
	}
	if d.kernel != nil {
		err = errors.Join(err, d.kernel.Close())
	}
	d.routes.Close()
	d.routes = nil
	return err
}
