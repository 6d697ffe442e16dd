// Package xdpdev is the device on AF_XDP sockets.
//
// It also holds a kernel UDP socket on its port. That reserves the port, hears of
// bounces, catches what the steering program passes, and sends what cannot be put
// straight on the wire. So steering affects speed, never delivery.
package xdpdev

import (
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/xnic-net/xnic/bpf"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/xdp"
)

// A Device is a device.Device on some queues of an interface.
type Device struct {
	config Config
	kernel *udpdev.Device
	info   device.Info
	closed bool
	network

	program *bpf.Program     // nil, like socket, while the kernel carries everything
	socket  *xdp.Socket      // the one that transmits
	queues  []*queue         // those that Receive reads, retired ones included
	slots   []slot           // one for each queue that the device may take
	station net.HardwareAddr // the stationMAC that the program was given
	homeAt  time.Duration    // when to try again for a program and a queue
	homeGap time.Duration    // since the attempt before

	now time.Duration // as of the latest Receive

	// spare is the frame that Path.Frame lends, kept until some path sends it.
	spare      xdp.Frame
	spareBytes []byte // nil if there is none

	inbox
	holds
	strays
	slept     atomic.Bool // set by Sleep, cleared by Receive
	unsettled atomic.Bool // a retired queue, which no Sleep watches, is still open

	counters
}

var _ device.Device = (*Device)(nil)

// SendTo implements device.Sender. The kernel finds the next hop.
func (d *Device) SendTo(to netip.AddrPort, payload []byte) { d.kernel.SendTo(to, payload) }

// Flush implements device.Device. While the link is down, what was queued waits.
func (d *Device) Flush() (again bool) {
	for _, q := range d.queues {
		again = q.socket.Flush() || again
	}
	return d.kernel.Flush() || again
}

// Sleep implements device.Device.
func (d *Device) Sleep(timeout time.Duration) {
	if d.unsettled.Load() {
		timeout = min(timeout, time.Millisecond)
	}
	d.kernel.Sleep(timeout)
	d.slept.Store(true)
}

// Watch implements device.Device.
func (d *Device) Watch(fd int) error { return d.kernel.Watch(fd) }

// Wake implements device.Device.
func (d *Device) Wake() { d.kernel.Wake() }

// Info implements device.Device.
func (d *Device) Info() device.Info {
	info := d.info
	if d.config.BusyPoll && d.socket != nil {
		_, info.WhyNoBusyPoll = d.socket.BusyPoll()
	}
	return info
}

// Err implements device.Device. Once the interface is removed, it matches xdp.ErrRemoved.
func (d *Device) Err() error {
	if err := d.kernel.Err(); err != nil || d.socket == nil {
		return err
	}
	if err := d.socket.Err(); err != nil && !d.lostMember() {
		return err
	}
	return nil
}

// lostMember reports whether what was removed is only a port of the bond or the
// bridge that has our address, which may well have another.
func (d *Device) lostMember() bool {
	return d.socket != nil && errors.Is(d.socket.Err(), xdp.ErrRemoved) && d.port.Index != d.port.Owner.Index
}

// Close implements device.Device. The port goes last, so that whoever gets it next
// finds the queue free too.
func (d *Device) Close() (err error) {
	if d.closed {
		return nil
	}
	d.closed, d.waiting = true, nil
	d.takeBack()
	err = d.leave()
	for len(d.queues) > 0 {
		err = errors.Join(err, d.closeQueue(d.queues[0]))
	}
	for _, s := range d.slots {
		err = errors.Join(err, s.close())
	}
	if d.kernel != nil {
		err = errors.Join(err, d.kernel.Close())
	}
	d.closeNetwork()
	return err
}
