package udpdev

import (
	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
)

const (
	maxLocalErrors = 16
	quoteBytes     = 520 // as much of a UDP payload as Linux quotes in ICMP

	icmpUnreachable  = 3
	icmp6Unreachable = 1
)

// An icmpQueue holds the ICMP errors that Receive has not yet returned.
type icmpQueue struct {
	// inKernel says that the socket's error queue may have entries. Every call that
	// might have consumed their notice sets it: left unread, they would end each Sleep.
	inKernel bool

	// local[:waiting] are not in that queue: the kernel refused to send the datagram, or
	// the error came to an extra port.
	local   [maxLocalErrors]localError
	waiting int
	scratch batch // receives an extra port's error
}

type localError struct {
	peer   sockaddr
	quote  [quoteBytes]byte
	length int
	why    device.ICMPError
}

// add queues an error about a datagram if there is room. Like the network, it may lose one.
func (q *icmpQueue) add(peer sockaddr, datagram []byte, why device.ICMPError) {
	if q.waiting < len(q.local) {
		e := &q.local[q.waiting]
		e.peer = peer
		e.length = copy(e.quote[:], datagram)
		e.why = why
		q.waiting++
	}
}

// collect takes the errors of an extra port's socket, and reports whether any are queued.
// Nothing watches such a socket, so they stay there until a path is released, as one is whose
// peer has fallen silent. By then the peer's host may be rate-limiting further errors.
func (q *icmpQueue) collect(fd int) bool {
	h, m := &q.scratch.headers[0], &q.scratch.messages[0]
	for q.waiting < len(q.local) {
		n, errno := readError(fd, h)
		if errno != 0 {
			break
		}
		if why := h.takeControl(m).icmp.classify(); why != device.NoICMP {
			q.add(m.peer, m.buffer[:n], why)
		}
	}
	return q.waiting > 0
}

// appendTo appends errors to received, with their quotes in the buffers of in from slot onwards.
func (q *icmpQueue) appendTo(received []device.Datagram, fd int, in batch, slot int) []device.Datagram {
	for ; slot < receiveBatch && q.waiting > 0; slot++ {
		q.waiting--
		e, buffer := &q.local[q.waiting], in.messages[slot].buffer
		n := copy(buffer, e.quote[:e.length])
		received = append(received, device.Datagram{Payload: buffer[:n], Peer: e.peer.addrPort(), ICMP: e.why})
	}
	for ; slot < receiveBatch && q.inKernel; slot++ {
		h, m := &in.headers[slot], &in.messages[slot]
		n, errno := readError(fd, h)
		if errno != 0 {
			q.inKernel = false
		} else if why := h.takeControl(m).icmp.classify(); why != device.NoICMP {
			received = append(received, device.Datagram{Payload: m.buffer[:n], Peer: m.peer.addrPort(), ICMP: why})
		}
	}
	return received
}

// classify gives NoICMP for one that is not passed on.
func (e icmpError) classify() device.ICMPError {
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
