package udpdev

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
)

// The sizes of the control messages that this package uses, without their headers.
const (
	segmentLen  = 2
	mergedLen   = 4
	classLen    = 4 // but IPv4 reports a single byte
	pktinfo4Len = unix.SizeofInet4Pktinfo
	pktinfo6Len = unix.SizeofInet6Pktinfo
)

// A control is room for the control messages of one datagram (cmsg(3)). The most that the
// kernel gives is an error with a local address and a traffic class. A header's length is a
// native word, which is little-endian and 8 bytes on every platform that xnic runs on.
type control [3*unix.SizeofCmsghdr + 48 + 24 + 8]byte

// A controlInfo is what the kernel has said of a datagram, or of an entry of the error queue.
type controlInfo struct {
	segment int        // the size of the datagrams that it has merged, or zero
	local   netip.Addr // where it was sent to, on a wildcard socket
	ecn     device.ECN // of all that it has merged, since GRO keeps traffic classes apart
	icmp    icmpError
}

// An icmpError is the start of a sock_extended_err.
type icmpError struct {
	errno        unix.Errno
	origin, kind uint8
}

// parseControl reads control messages, and skips those that it does not know.
func parseControl(b []byte) (info controlInfo) {
	for len(b) >= unix.SizeofCmsghdr {
		header, data, rest, err := unix.ParseOneSocketControlMessage(b)
		if err != nil {
			break
		}
		info.take(header.Level, header.Type, data)
		b = rest
	}
	return info
}

func (info *controlInfo) take(level, kind int32, data []byte) {
	isError := level == unix.SOL_IP && kind == unix.IP_RECVERR || level == unix.SOL_IPV6 && kind == unix.IPV6_RECVERR
	switch {
	case level == unix.SOL_IP && kind == unix.IP_TOS && len(data) >= 1:
		info.ecn = packet.TrafficClass(data[0]).ECN()
	case level == unix.SOL_IPV6 && kind == unix.IPV6_TCLASS && len(data) >= classLen:
		info.ecn = packet.TrafficClass(binary.NativeEndian.Uint32(data)).ECN()
	case level == unix.SOL_UDP && kind == unix.UDP_GRO && len(data) >= mergedLen:
		info.segment = max(int(binary.NativeEndian.Uint32(data)), 1)
	case level == unix.SOL_IP && kind == unix.IP_PKTINFO && len(data) >= pktinfo4Len:
		info.local = netip.AddrFrom4([4]byte(data[4:])) // ipi_spec_dst, which is never a broadcast address
	case level == unix.SOL_IPV6 && kind == unix.IPV6_PKTINFO && len(data) >= pktinfo6Len:
		info.local = netip.AddrFrom16([16]byte(data)).Unmap()
	case isError && len(data) >= 6:
		info.icmp = icmpError{errno: unix.Errno(binary.NativeEndian.Uint32(data)), origin: data[4], kind: data[5]}
	}
}

// put starts a control message at an offset, and returns its zeroed data and where it ends.
func (c *control) put(at int, level, kind uint32, size int) (data []byte, end int) {
	end = at + unix.CmsgSpace(size)
	b := c[at:end]
	clear(b)
	binary.NativeEndian.PutUint64(b, uint64(unix.CmsgLen(size)))
	binary.NativeEndian.PutUint32(b[8:], level)
	binary.NativeEndian.PutUint32(b[12:], kind)
	return b[unix.SizeofCmsghdr:], end
}

// putSource makes the first message one that picks the source address, and returns where it
// ends. It writes nothing if source is not valid.
func (c *control) putSource(source netip.Addr) int {
	switch {
	case source.Is4():
		data, end := c.put(0, unix.SOL_IP, unix.IP_PKTINFO, pktinfo4Len)
		*(*[4]byte)(data[4:]) = source.As4()
		return end
	case source.Is6():
		data, end := c.put(0, unix.SOL_IPV6, unix.IPV6_PKTINFO, pktinfo6Len)
		*(*[16]byte)(data) = source.As16()
		return end
	}
	return 0
}

// putClass adds a message that overrides the socket's traffic class, and returns where it ends.
// The family is that of the destination, which on [::] need not be the socket's.
func (c *control) putClass(at int, family uint16, class packet.TrafficClass) int {
	var level, kind uint32 = unix.SOL_IP, unix.IP_TOS
	if family == unix.AF_INET6 {
		level = unix.SOL_IPV6
		kind = unix.IPV6_TCLASS
	}
	data, end := c.put(at, level, kind, classLen)
	binary.NativeEndian.PutUint32(data, uint32(class))
	return end
}

// putSegment adds a message that has the kernel cut a GSO batch into datagrams of a size,
// and returns where it ends.
func (c *control) putSegment(at, size int) int {
	data, end := c.put(at, unix.SOL_UDP, unix.UDP_SEGMENT, segmentLen)
	binary.NativeEndian.PutUint16(data, uint16(size))
	return end
}
