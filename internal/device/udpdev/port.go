package udpdev

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// maxPorts bounds the extra source ports of a device, each of which is a descriptor.
// Peers share them, so that is enough for cards with some dozens of queues.
const maxPorts = 512

// A port is an extra socket, which only sends. It keeps other programs off a source
// port for as long as paths use that.
type port struct {
	fd     int // -1 once closed
	key    int // in Device.ports
	number uint16
	paths  int
}

// acquirePort returns nil if the host has no descriptor or port to spare, which only costs speed.
func (d *Device) acquirePort(key int) *port {
	if p := d.ports[key]; p != nil {
		p.paths++
		return p
	}
	if d.fd < 0 || len(d.ports) == maxPorts {
		return nil
	}
	_ = d.net.Do(func() error { // a failure leaves no entry
		fd, addr, err := openBound(netip.AddrPortFrom(d.info.Addr.Addr(), 0), d.dscp, false)
		if err == nil {
			d.ports[key] = &port{fd: fd, key: key, number: addr.Port(), paths: 1}
		}
		return err
	})
	return d.ports[key]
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
	if from == nil {
		return
	}
	p.from = nil
	if d.icmp.collect(from.fd) {
		d.Wake()
	}
	from.paths--
	if from.paths == 0 {
		d.Flush() // what the socket will not take now leaves from the device's own port
		from.close()
		delete(d.ports, from.key)
	}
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
