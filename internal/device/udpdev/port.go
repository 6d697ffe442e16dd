package udpdev

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
)

// maxPorts bounds the further source ports of a device, each of which is a descriptor.
// Peers share them, so that is enough for cards with some dozens of queues.
const maxPorts = 512

// A port is a further socket, which only sends. It keeps other programs off a source
// port for as long as paths use that.
type port struct {
	fd     int // -1 once closed
	number uint16
	paths  int
}

// Variant implements device.Path.
func (p *Path) Variant(n int) device.Path {
	if v := p.FromPort(n); v != nil {
		return v
	}
	return nil
}

// FromPort is Variant, with its result's own type.
func (p *Path) FromPort(n int) *Path {
	d := p.device
	if n >= len(d.ports) {
		if n = len(d.ports); n == maxPorts || !d.openPort() {
			return nil
		}
	}
	d.ports[n].paths++
	return &Path{device: d, to: p.to, source: p.source, from: d.ports[n]}
}

// Port returns the source port.
func (p *Path) Port() uint16 {
	if p.from != nil {
		return p.from.number
	}
	return p.device.info.Addr.Port()
}

// Release implements device.Path.
func (p *Path) Release() {
	d, from := p.device, p.from
	if p.from = nil; from == nil {
		return
	}
	d.collectBounces(from)
	if from.paths--; from.paths == 0 {
		d.Flush() // what the socket will not take now leaves from the device's own port
		from.close()
		d.ports = slices.DeleteFunc(d.ports, func(other *port) bool { return other == from })
	}
}

// openPort reports false if the host has no descriptor or port to spare, which only costs speed.
func (d *Device) openPort() bool {
	if d.fd < 0 {
		return false
	}
	err := d.net.Do(func() error {
		fd, addr, err := openBound(netip.AddrPortFrom(d.info.Addr.Addr(), 0), false)
		if err == nil {
			d.ports = append(d.ports, &port{fd: fd, number: addr.Port()})
		}
		return err
	})
	return err == nil
}

func (p *port) close() {
	if p.fd >= 0 {
		unix.Close(p.fd)
		p.fd = -1
	}
}

// socketOf returns the descriptor through which a message is to leave.
func (d *Device) socketOf(m *message) int {
	if m.from != nil && m.from.fd >= 0 {
		return m.from.fd
	}
	return d.fd
}
