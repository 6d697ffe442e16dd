// Package packet builds and reads Ethernet frames, for the devices that bypass the kernel.
package packet

import (
	"encoding/binary"
	"net/netip"

	"github.com/xnic-net/xnic/device"
)

// The parts of a frame: Ethernet, maybe a VLAN tag, IP with no options or extensions, and UDP.
const (
	atEtherType  = 12
	atIP         = 14 // if there is no tag
	tagLen       = 4
	ipv4Len      = 20
	ipv6Len      = 40
	udpLen       = 8
	maxHeaderLen = atIP + tagLen + ipv6Len + udpLen
)

// Where the fields lie in their own headers.
const (
	atIPv4Class    = 1
	atIPv4Len      = 2
	atIPv4Fragment = 6
	atIPv4Protocol = 9
	atIPv4Checksum = 10
	atIPv4Src      = 12

	atIPv6Len  = 4
	atIPv6Next = 6
	atIPv6Src  = 8

	atUDPLen      = 4
	atUDPChecksum = 6
)

const (
	ipv4NoOptions = 0x45
	ipv6Version   = 0x60
	dontFragment  = 0x4000
	fragmentBits  = 0x3fff // more fragments, and the offset
	timeToLive    = 64
)

// EtherTypes and IP protocol numbers.
const (
	etherIPv4 = 0x0800
	etherARP  = 0x0806
	etherVLAN = 0x8100
	etherIPv6 = 0x86dd

	protocolHopByHop = 0
	protocolICMP     = 1
	protocolUDP      = 17
	protocolICMPv6   = 58
)

var be = binary.BigEndian

// ipLenOf returns the length of the IP header of an address's family.
func ipLenOf(addr netip.Addr) int {
	if addr.Is4() {
		return ipv4Len
	}
	return ipv6Len
}

// Overhead returns how much of the MTU the IP and UDP headers from an address take.
func Overhead(addr netip.Addr) int { return ipLenOf(addr) + udpLen }

// HeaderLen returns the length of the headers from an address, on a VLAN unless that is 0.
func HeaderLen(addr netip.Addr, vlan uint16) int {
	if vlan != 0 {
		return atIP + tagLen + ipLenOf(addr) + udpLen
	}
	return atIP + ipLenOf(addr) + udpLen
}

// A Header is what all datagrams on a path start with.
//
// In IPv4 the UDP checksum is zero, which means none, since the protocol checks every
// packet itself. The IP id is zero too, as it may be where nothing is fragmented
// (RFC 6864). In IPv6 a kernel drops a datagram without a checksum (RFC 8200, 8.1).
type Header struct {
	bytes     [maxHeaderLen]byte
	Len       int
	ipv6      bool
	sum       uint32 // of the words under the checksum that are the same in every datagram
	pseudoSum uint32 // of the addresses and the protocol
}

// NewHeader returns the header from one address to another, on a VLAN unless that is 0.
func NewHeader(srcMAC, dstMAC [6]byte, vlan uint16, src, dst netip.AddrPort, class TrafficClass) (h Header) {
	b := h.bytes[:0]
	if vlan != 0 {
		b = appendEthernet(b, srcMAC, dstMAC, etherVLAN)
		b = be.AppendUint16(be.AppendUint16(b, vlan), etherTypeOf(src.Addr()))
	} else {
		b = appendEthernet(b, srcMAC, dstMAC, etherTypeOf(src.Addr()))
	}
	b = appendIPHeader(b, src.Addr(), dst.Addr(), class, protocolUDP, timeToLive, 0)
	atUDP := len(b)
	b = be.AppendUint16(be.AppendUint16(b, src.Port()), dst.Port())
	h.Len = atUDP + udpLen
	h.ipv6 = src.Addr().Is6()
	h.pseudoSum = sumPseudoHeader(src.Addr(), dst.Addr(), protocolUDP, 0)
	if h.ipv6 {
		h.sum = h.pseudoSum + sumWords(b[atUDP:])
		return h
	}
	ip := b[atUDP-ipv4Len : atUDP]
	be.PutUint16(ip[atIPv4Len:], 0) // Write fills in both
	be.PutUint16(ip[atIPv4Checksum:], 0)
	h.sum = sumWords(ip)
	return h
}

// AppendUDP appends an IP packet with no Ethernet header, and with a UDP checksum in either
// family. If only one of the addresses is IPv4, it is mapped to IPv6.
func AppendUDP(b []byte, from, to netip.AddrPort, class TrafficClass, payload []byte) []byte {
	src, dst := from.Addr().Unmap(), to.Addr().Unmap()
	if !src.Is4() || !dst.Is4() {
		src = netip.AddrFrom16(src.As16())
		dst = netip.AddrFrom16(dst.As16())
	}
	size := udpLen + len(payload)
	b = appendIPHeader(b, src, dst, class, protocolUDP, timeToLive, size)
	atUDP := len(b)
	for _, field := range [...]uint16{from.Port(), to.Port(), uint16(size), 0} {
		b = be.AppendUint16(b, field)
	}
	b = append(b, payload...)
	be.PutUint16(b[atUDP+atUDPChecksum:], udpChecksum(sumPseudoHeader(src, dst, protocolUDP, size)+sumWords(b[atUDP:])))
	return b
}

// Write puts the header in front of a payload of n bytes.
func (h *Header) Write(frame []byte, n int) {
	copy(frame, h.bytes[:h.Len])
	atUDP, size := h.Len-udpLen, uint16(udpLen+n)
	udp := (*[udpLen]byte)(frame[atUDP:])
	be.PutUint16(udp[atUDPLen:], size)
	if !h.ipv6 {
		ip := (*[ipv4Len]byte)(frame[atUDP-ipv4Len:])
		be.PutUint16(ip[atIPv4Len:], ipv4Len+size)
		be.PutUint16(ip[atIPv4Checksum:], ^fold(h.sum+uint32(ipv4Len+size)))
		return
	}
	be.PutUint16(frame[atUDP-ipv6Len+atIPv6Len:], size)
	// The length counts twice, since the pseudo-header repeats it.
	be.PutUint16(udp[atUDPChecksum:], udpChecksum(h.sum+2*uint32(size)+sumWords(frame[h.Len:h.Len+n])))
}

// WriteForOffload is Write for a NIC that completes the UDP checksum, from the sum of the
// pseudo-header.
func (h *Header) WriteForOffload(frame []byte, n int) {
	atUDP, size := h.Len-udpLen, uint16(udpLen+n)
	if h.ipv6 {
		copy(frame, h.bytes[:h.Len])
		be.PutUint16(frame[atUDP-ipv6Len+atIPv6Len:], size)
		be.PutUint16(frame[atUDP+atUDPLen:], size)
	} else {
		h.Write(frame, n)
	}
	be.PutUint16(frame[atUDP+atUDPChecksum:], fold(h.pseudoSum+uint32(size)))
}

// Parse finds the datagram in a frame, which may end in padding. The caller
// has checked the destination and the IPv4 checksum. The UDP checksum is not checked:
// a virtual NIC hands it over unfinished, and the protocol has a stronger one.
func Parse(frame []byte, out *device.Datagram) bool {
	if len(frame) < atIP+ipv4Len+udpLen {
		return false
	}
	if be.Uint16(frame[atEtherType:]) == etherVLAN { // unless the NIC has taken it off
		frame = frame[tagLen:]
	}
	switch be.Uint16(frame[atEtherType:]) {
	case etherIPv4:
		ip := (*[ipv4Len]byte)(frame[atIP:])
		if ip[0] != ipv4NoOptions || ip[atIPv4Protocol] != protocolUDP || be.Uint16(ip[atIPv4Fragment:])&fragmentBits != 0 {
			return false
		}
		src := netip.AddrFrom4([4]byte(ip[atIPv4Src:]))
		out.ECN = TrafficClass(ip[atIPv4Class]).ECN()
		return parseUDP(frame[atIP+ipv4Len:], int(be.Uint16(ip[atIPv4Len:]))-ipv4Len, src, out)
	case etherIPv6:
		if len(frame) < atIP+ipv6Len {
			return false
		}
		ip := (*[ipv6Len]byte)(frame[atIP:])
		src := netip.AddrFrom16([16]byte(ip[atIPv6Src:]))
		out.ECN = ipv6Class(ip[:]).ECN()
		return ip[0]&0xf0 == ipv6Version && ip[atIPv6Next] == protocolUDP && !src.Is4In6() &&
			parseUDP(frame[atIP+ipv6Len:], int(be.Uint16(ip[atIPv6Len:])), src, out)
	}
	return false
}

// Destination returns the IP address that a frame is for. Parse must have accepted the frame.
func Destination(frame []byte) netip.Addr {
	if be.Uint16(frame[atEtherType:]) == etherVLAN {
		frame = frame[tagLen:]
	}
	if be.Uint16(frame[atEtherType:]) == etherIPv4 {
		return netip.AddrFrom4([4]byte(frame[atIP+atIPv4Src+4:]))
	}
	return netip.AddrFrom16([16]byte(frame[atIP+atIPv6Src+16:]))
}

// parseUDP reads a datagram to which its IP header gives size bytes.
func parseUDP(udp []byte, size int, src netip.Addr, out *device.Datagram) bool {
	if size < udpLen || size > len(udp) || size != int(be.Uint16(udp[atUDPLen:])) {
		return false
	}
	out.Payload = udp[udpLen:size:size]
	out.Peer = netip.AddrPortFrom(src, be.Uint16(udp))
	return true
}
