package netdev

import (
	"net"
	"syscall"

	"github.com/xnic-net/xnic/internal/device/packet"
)

// A marker keeps a socket's traffic class at that of the datagram at hand. The class seldom
// changes, and systems agree on the socket option more than on the control message.
type marker struct {
	socket syscall.RawConn
	class  packet.TrafficClass
	apply  func(fd uintptr) // made once, so that a change does not allocate
}

// newMarker also has the socket report the class of what it receives.
func newMarker(conn *net.UDPConn) *marker {
	m := new(marker)
	m.socket, _ = conn.SyscallConn() // it fails only for a nil connection
	m.apply = func(fd uintptr) { setClass(fd, m.class) }
	_ = m.socket.Control(reportClass) // it fails only for a closed one
	return m
}

// use ignores the error of a closed socket, which the write then meets too.
func (m *marker) use(class packet.TrafficClass) {
	if class != m.class {
		m.class = class
		_ = m.socket.Control(m.apply)
	}
}
