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
	gso    bool
	ecn    bool
}

// OpenPath implements device.Sender.
func (d *Device) OpenPath(options device.PathOptions) device.Path {
	if options.ViaKernel {
		return nil
	}
	if p := d.NewPath(options); p != nil {
		return p
	}
	return nil
}

// NewPath is OpenPath for a device that falls back on this one. It accepts ViaKernel.
func (d *Device) NewPath(options device.PathOptions) *Path {
	p := &Path{device: d, to: sockaddrOf(options.To), source: options.Local, gso: options.GSO, ecn: options.ECN}
	if options.SourcePort == 0 {
		return p
	}
	p.from = d.acquirePort(options.SourcePort)
	if p.from == nil {
		return nil
	}
	return p
}

// Reserve implements device.Path.
func (p *Path) Reserve(frames [][]byte, size int) int {
	d := p.device
	room := d.arena[d.used:]
	n := min(len(frames), device.MaxBatch-d.queued)
	for i := range n {
		if len(room) < size {
			return i
		}
		frames[i] = room[:size:size]
		room = room[size:]
	}
	return n
}

// Commit implements device.Path. It also takes frames that lie elsewhere, and copies as
// many of those as Reserve would have lent.
func (p *Path) Commit(frames [][]byte) {
	d := p.device
	for _, frame := range frames {
		if d.queued == device.MaxBatch || len(d.arena)-d.used < len(frame) {
			d.stats.SendDropped++
			continue
		}
		payload := d.arena[d.used:][:len(frame)]
		copy(payload, frame) // this does nothing to a frame that is in place
		d.used += len(frame)
		if p.gso && p.extendBatch(len(frame)) {
			continue
		}
		m := &d.out.messages[d.queued]
		d.out.headers[d.queued].prepare(m, p, payload)
		d.queued++
	}
}

// Suspect does nothing, because the kernel keeps its own neighbours fresh.
func (p *Path) Suspect() {}

// Flush implements device.Device.
func (d *Device) Flush() (again bool) {
	if d.queued == 0 {
		return false
	}
	d.sent = d.transmit(d.out, d.sent, d.queued)
	if d.sent < d.queued {
		return true
	}
	d.sent = 0
	d.queued = 0
	d.used = 0
	return false
}

// SendTo implements device.Sender.
func (d *Device) SendTo(to netip.AddrPort, local netip.Addr, payload []byte) {
	d.sendOne(&Path{device: d, to: sockaddrOf(to), source: local}, payload)
}

func (d *Device) sendOne(path *Path, payload []byte) {
	m := &d.single.messages[0]
	d.single.headers[0].prepare(m, path, payload)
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
	attempts := 0
	for next < end {
		m := &b.messages[next]
		stop := next + 1
		for stop < end && b.messages[stop].from == m.from {
			stop++
		}
		n, errno := send(d.socketOf(m), b.headers[next:stop])
		if errno == unix.EAGAIN {
			break
		}
		for i := range n {
			d.stats.KernelSent += uint64(b.messages[next+i].datagrams)
		}
		next += n
		if next < stop { // a short count hides the error that ended it
			d.icmp.inKernel = true
		}
		attempts++
		switch {
		case n > 0:
		case errno == unix.EIO && m.datagrams > 1:
			d.sendSegments(m)
			next++
		case d.isAtFault(m, errno) || attempts == maxAttempts:
			d.stats.SendDropped += uint64(m.datagrams)
			next++
		default:
			continue // try the same message again
		}
		attempts = 0
	}
	return next
}

// isAtFault reports whether a send failed because of m itself, and not because of an earlier
// datagram's ICMP error. If the cause will last, it queues an error for Receive.
func (d *Device) isAtFault(m *message, errno unix.Errno) bool {
	var why device.ICMPError
	switch {
	case errno == unix.ENOBUFS || d.fd < 0: // a full queue is never reported by ICMP
		return true
	case errno == unix.EPERM: // nor is our own firewall
		why = device.Filtered
	case routable(d.fd, m.source, m.peer):
		return errno == unix.EINVAL // a GSO batch whose datagrams exceed the MTU
	case d.hasLost(cmp.Or(m.source, d.info.Addr.Addr())):
		why = device.NoSource
	default:
		why = device.NoRoute
	}
	d.icmp.add(m.peer, m.buffer, why)
	d.Wake()
	return true
}

// hasLost reports whether an address of ours has been taken off its interface. The kernel
// then finds no route from it, not even to itself.
func (d *Device) hasLost(own netip.Addr) bool {
	return !own.IsUnspecified() && !routable(d.fd, own, sockaddrOf(netip.AddrPortFrom(own, d.info.Addr.Port())))
}
