package udpdev

import (
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
)

const (
	localBounces = 16
	quoteBytes   = 520 // as much of a UDP payload as Linux quotes in ICMP

	icmpUnreachable  = 3
	icmp6Unreachable = 1
)

// bounces holds what has come back and Receive has not yet returned.
type bounces struct {
	// inKernel says that the socket's error queue may have entries. Every call that
	// might have consumed their notice sets it: left unread, they would end each Sleep.
	inKernel bool

	// local[:waiting] are not in that queue: the kernel refused to send them, or they came
	// back to another port.
	local    [localBounces]localBounce
	waiting  int
	fromPort batch // receives one of the latter
}

type localBounce struct {
	peer   sockaddr
	quote  [quoteBytes]byte
	length int
	why    device.ICMPError
}

// add bounces a datagram if there is room. Like the network, it may lose a bounce.
func (b *bounces) add(peer sockaddr, datagram []byte, why device.ICMPError) {
	if b.waiting < len(b.local) {
		l := &b.local[b.waiting]
		l.peer, l.length = peer, copy(l.quote[:], datagram)
		l.why = why
		b.waiting++
	}
}

// collectBounces takes what has come back to a further port. Nothing watches such a socket,
// so this waits until a path leaves it, as one does whose peer has fallen silent. By then the
// peer's host may have used up its allowance of ICMP errors on that port.
func (d *Device) collectBounces(p *port) {
	b := &d.bounces
	h, m := &b.fromPort.headers[0], &b.fromPort.messages[0]
	for p.fd >= 0 && b.waiting < len(b.local) {
		n, errno := readError(p.fd, h)
		if errno != 0 {
			return
		}
		if why := h.takeControl(m).icmp.bounce(); why != device.NoICMP {
			b.add(m.peer, m.buffer[:n], why)
			d.Wake()
		}
	}
}

// receiveBounces fills the receive buffers from slot onwards with bounces.
func (d *Device) receiveBounces(slot int) {
	b := &d.bounces
	for ; slot < receiveBatch && b.waiting > 0; slot++ {
		b.waiting--
		l, buffer := &b.local[b.waiting], d.in.messages[slot].buffer
		n := copy(buffer, l.quote[:l.length])
		d.received = append(d.received, device.Datagram{Payload: buffer[:n], Peer: l.peer.addrPort(), ICMP: l.why})
	}
	if b.waiting > 0 {
		d.Wake()
	}
	for ; slot < receiveBatch && b.inKernel; slot++ {
		h, m := &d.in.headers[slot], &d.in.messages[slot]
		n, errno := readError(d.fd, h)
		if errno != 0 {
			b.inKernel = false
		} else if why := h.takeControl(m).icmp.bounce(); why != device.NoICMP {
			d.received = append(d.received, device.Datagram{Payload: m.buffer[:n], Peer: m.peer.addrPort(), ICMP: why})
		}
	}
}

// bounce classifies an error, and gives NoICMP for one that is not passed on.
func (e icmpError) bounce() device.ICMPError {
	if e.origin == unix.SO_EE_ORIGIN_ICMP && e.kind == icmpUnreachable ||
		e.origin == unix.SO_EE_ORIGIN_ICMP6 && e.kind == icmp6Unreachable {
		switch e.errno {
		case unix.ECONNREFUSED:
			return device.PortClosed
		case unix.EHOSTUNREACH, unix.ENETUNREACH:
			return device.Unreachable
		}
	}
	return device.NoICMP
}
