package packet

import (
	"net/netip"
)

// A MAC is an Ethernet address.
type MAC = [6]byte

// An IP is a view of a packet with no options or extensions, which is no fragment.
type IP struct {
	From     MAC
	Src, Dst netip.Addr
	Protocol uint8
	HopLimit uint8
	Class    TrafficClass
	// Whole runs from the IP header to the end of Payload.
	Whole, Payload []byte
}

// Parse reads an untagged frame, which may end in padding.
func (p *IP) Parse(frame []byte) bool {
	if len(frame) < atIP {
		return false
	}
	p.From = MAC(frame[6:])
	etherType := be.Uint16(frame[atEtherType:])
	if !p.parse(frame[atIP:], false) {
		return false
	}
	if p.Src.Is6() {
		return etherType == etherIPv6
	}
	return etherType == etherIPv4 && sumWords(p.Whole[:ipv4Len]) == 0xffff
}

// parse reads a packet or, if quoted, as much as there is of one.
func (p *IP) parse(b []byte, quoted bool) bool {
	var start, end int
	switch {
	case len(b) >= ipv4Len && b[0] == ipv4NoOptions && be.Uint16(b[atIPv4Fragment:])&fragmentBits == 0:
		p.Src = netip.AddrFrom4([4]byte(b[atIPv4Src:]))
		p.Dst = netip.AddrFrom4([4]byte(b[atIPv4Src+4:]))
		p.HopLimit = b[atIPv4Protocol-1]
		p.Protocol = b[atIPv4Protocol]
		p.Class = TrafficClass(b[atIPv4Class])
		start = ipv4Len
		end = int(be.Uint16(b[atIPv4Len:]))
	case len(b) >= ipv6Len && b[0]&0xf0 == ipv6Version:
		p.Src = netip.AddrFrom16([16]byte(b[atIPv6Src:]))
		p.Dst = netip.AddrFrom16([16]byte(b[atIPv6Src+16:]))
		p.Protocol = b[atIPv6Next]
		p.HopLimit = b[atIPv6Next+1]
		p.Class = ipv6Class(b)
		start = ipv6Len
		end = ipv6Len + int(be.Uint16(b[atIPv6Len:]))
	default:
		return false
	}
	if quoted {
		end = min(end, len(b))
	}
	if end < start || end > len(b) || p.Src.Is4In6() {
		return false
	}
	p.Whole = b[:end]
	p.Payload = b[start:end:end]
	return true
}

// UDP returns the ports and payload of a datagram. Its checksum is not checked, as in Parse.
func (p *IP) UDP() (from, to uint16, payload []byte, ok bool) {
	b := p.Payload
	if p.Protocol != protocolUDP || len(b) < udpLen || int(be.Uint16(b[atUDPLen:])) != len(b) {
		return 0, 0, nil, false
	}
	return be.Uint16(b), be.Uint16(b[2:]), b[udpLen:], true
}

// A Host is one end of a frame.
type Host struct {
	MAC  MAC
	Addr netip.Addr
}

func appendEthernet(b []byte, from, to MAC, etherType uint16) []byte {
	return be.AppendUint16(append(append(b, to[:]...), from[:]...), etherType)
}

func appendAddr(b []byte, addr netip.Addr) []byte {
	whole := addr.As16()
	return append(b, whole[16-addr.BitLen()/8:]...)
}

// appendIP starts a frame with size bytes of IP payload.
func appendIP(b []byte, from, to Host, protocol, hopLimit uint8, size int) []byte {
	b = appendEthernet(b, from.MAC, to.MAC, etherTypeOf(from.Addr))
	return appendIPHeader(b, from.Addr, to.Addr, 0, protocol, hopLimit, size)
}

func etherTypeOf(addr netip.Addr) uint16 {
	if addr.Is6() {
		return etherIPv6
	}
	return etherIPv4
}

func appendIPHeader(b []byte, from, to netip.Addr, class TrafficClass, protocol, hopLimit uint8, size int) []byte {
	if from.Is6() {
		b = append(b, ipv6Version|byte(class>>4), byte(class<<4), 0, 0)
		b = append(be.AppendUint16(b, uint16(size)), protocol, hopLimit)
		return appendAddr(appendAddr(b, from), to)
	}
	b = append(b, ipv4NoOptions, byte(class))
	b = append(be.AppendUint16(b, uint16(ipv4Len+size)), 0, 0, dontFragment>>8, 0, hopLimit, protocol, 0, 0)
	b = appendAddr(appendAddr(b, from), to)
	header := b[len(b)-ipv4Len:]
	be.PutUint16(header[atIPv4Checksum:], ^uint16(sumWords(header)))
	return b
}
