package udpdev

import (
	"cmp"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
)

// maxAttempts bounds the retries of one datagram. Unless it is itself at fault, each
// further failure takes a new ICMP error in the instant between two system calls.
const maxAttempts = 32

// A Path is a device.Path through the kernel.
type Path struct {
	device *Device
	to     sockaddr
	source netip.Addr // not valid if the kernel picks it
	from   *port      // nil for the device's own
}

// Path implements device.Sender.
func (d *Device) Path(to netip.AddrPort) device.Path { return d.PathTo(to) }

// PathTo is Path, with its result's own type.
func (d *Device) PathTo(to netip.AddrPort) *Path { return &Path{device: d, to: sockaddrOf(to)} }

// PathVia implements device.Wildcard.
func (d *Device) PathVia(local netip.Addr, to netip.AddrPort) device.Path {
	return &Path{device: d, to: sockaddrOf(to), source: local}
}

// Frame implements device.Path.
func (p *Path) Frame() []byte {
	d := p.device
	if d.queued == sendBatch || len(d.arena)-d.used < d.info.MaxPayload {
		return nil
	}
	return d.arena[d.used:][:d.info.MaxPayload:d.info.MaxPayload]
}

// Send implements device.Path.
func (p *Path) Send(n int) {
	d := p.device
	m := &d.out.messages[d.queued]
	d.out.headers[d.queued].address(m, p)
	m.datagrams, m.segment = 1, 0
	m.point(d.arena[d.used:][:n])
	d.queued, d.used = d.queued+1, d.used+n
}

// Suspect does nothing, because the kernel keeps its own neighbours fresh.
func (p *Path) Suspect() {}

// Detour implements device.Path.
func (p *Path) Detour() device.Path { return nil }

// Flush implements device.Device.
func (d *Device) Flush() (again bool) {
	if d.queued == 0 {
		return false
	}
	if d.sent = d.transmit(d.out, d.sent, d.queued); d.sent < d.queued {
		return true
	}
	d.sent, d.queued, d.used = 0, 0, 0
	return false
}

// SendTo implements device.Sender.
func (d *Device) SendTo(to netip.AddrPort, payload []byte) { d.SendVia(netip.Addr{}, to, payload) }

// SendVia implements device.Wildcard.
func (d *Device) SendVia(local netip.Addr, to netip.AddrPort, payload []byte) {
	d.sendOne(&Path{to: sockaddrOf(to), source: local}, payload)
}

func (d *Device) sendOne(path *Path, payload []byte) {
	m := &d.single.messages[0]
	d.single.headers[0].address(m, path)
	m.datagrams = 1
	m.point(payload)
	if d.transmit(d.single, 0, 1) == 0 {
		d.stats.SendDropped++
	}
	m.point(nil)
}

// transmit sends or drops the messages from next to end, and returns where it
// stopped, which is before end only if the socket's buffer is full.
//
// An ICMP error about any earlier datagram fails the next send, whoever that is for.
// So a failure proves nothing about the datagram at hand until the route is checked.
func (d *Device) transmit(b batch, next, end int) int {
	for attempts := 0; next < end; {
		fd, stop := d.socketOf(&b.messages[next]), next+1
		for stop < end && b.messages[stop].from == b.messages[next].from {
			stop++
		}
		n, errno := transfer(unix.SYS_SENDMMSG, fd, b.headers[next:stop])
		for i := range n {
			d.stats.KernelSent += uint64(b.messages[next+i].datagrams)
		}
		if next += n; errno == unix.EAGAIN {
			break
		} else if next == stop {
			attempts = 0
			continue
		}
		// A short count hides the error that ended it, so look in either case.
		d.bounces.inKernel = true
		if n > 0 {
			attempts = 0
		} else if errno == unix.EIO && b.messages[next].datagrams > 1 {
			d.uncouple(&b.messages[next])
			next, attempts = next+1, 0
		} else if attempts++; d.hopeless(&b.messages[next], errno) || attempts == maxAttempts {
			d.stats.SendDropped += uint64(b.messages[next].datagrams)
			next, attempts = next+1, 0
		}
	}
	return next
}

// hopeless reports whether m failed on its own account, and bounces it if the cause will last.
func (d *Device) hopeless(m *message, errno unix.Errno) bool {
	var why device.ICMPError
	switch {
	case errno == unix.ENOBUFS || d.fd < 0: // a full queue is never told by ICMP
		return true
	case errno == unix.EPERM: // nor is our own firewall
		why = device.Filtered
	case routable(d.fd, m.source, m.peer):
		return errno == unix.EINVAL // a train whose datagrams exceed the MTU
	case d.hasLost(cmp.Or(m.source, d.info.Addr.Addr())):
		why = device.NoSource
	default:
		why = device.NoRoute
	}
	d.bounces.add(m.peer, m.buffer, why)
	d.Wake()
	return true
}

// hasLost reports whether an address of ours has been taken off its interface. The kernel
// then finds no way from it, not even to itself.
func (d *Device) hasLost(own netip.Addr) bool {
	return !own.IsUnspecified() && !routable(d.fd, own, sockaddrOf(netip.AddrPortFrom(own, d.info.Addr.Port())))
}
