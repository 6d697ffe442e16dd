//go:build linux || darwin || freebsd

package netdev

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
)

// setsClass says that this system lets a program set the traffic class.
const setsClass = true

// setClass sets the traffic class of what a socket sends. A socket on [::] takes the options
// of both families on Linux, and otherwise a socket refuses the one that it does not need.
func setClass(fd uintptr, class packet.TrafficClass) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_TOS, int(class))
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_TCLASS, int(class))
}

// reportClass has the system tell each datagram's traffic class. It ignores errors as setClass does.
func reportClass(fd uintptr) {
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_RECVTOS, 1)
	_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_RECVTCLASS, 1)
}

// parseECN finds the codepoint in a datagram's control messages.
func parseECN(control []byte) device.ECN {
	messages, _ := unix.ParseSocketControlMessage(control) // malformed ones tell nothing
	for _, m := range messages {
		level, kind := m.Header.Level, m.Header.Type
		isTOS := kind == unix.IP_TOS || kind == unix.IP_RECVTOS // as Linux and BSD call it
		switch {
		case level == unix.IPPROTO_IP && isTOS && len(m.Data) >= 1:
			return packet.TrafficClass(m.Data[0]).ECN()
		case level == unix.IPPROTO_IPV6 && kind == unix.IPV6_TCLASS && len(m.Data) >= 4:
			return packet.TrafficClass(binary.NativeEndian.Uint32(m.Data)).ECN()
		}
	}
	return device.NotECT
}
