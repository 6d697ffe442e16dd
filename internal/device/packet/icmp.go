package packet

import (
	"net/netip"

	"github.com/xnic-net/xnic/device"
)

// An ICMP message starts with its type, code, checksum and four bytes that depend on the type.
const icmpLen = 8

// maxQuote keeps an error within the smallest packet that any IPv4 host must take.
const maxQuote = 576 - ipv4Len - icmpLen

// An icmpVersion is what differs between ICMP (RFC 792) and ICMPv6 (RFC 4443).
type icmpVersion struct {
	protocol, echo, echoReply, unreachable, portClosed uint8
	noRoute, noHost                                    uint8
}

var (
	icmp4 = icmpVersion{protocol: protocolICMP, echo: 8, echoReply: 0, unreachable: 3, portClosed: 3, noRoute: 0, noHost: 1}
	icmp6 = icmpVersion{protocol: protocolICMPv6, echo: 128, echoReply: 129, unreachable: 1, portClosed: 4, noRoute: 0, noHost: 3}
)

func icmpVersionOf(addr netip.Addr) *icmpVersion {
	if addr.Is4() {
		return &icmp4
	}
	return &icmp6
}

func sumICMP(src, dst netip.Addr, message []byte) uint16 {
	sum := sumWords(message)
	if src.Is6() {
		sum += sumPseudoHeader(src, dst, protocolICMPv6, len(message))
	}
	return fold(sum)
}

// isICMP reports whether the packet is an intact ICMP message of a type.
func (p *IP) isICMP(kind uint8) bool {
	return p.Protocol == icmpVersionOf(p.Src).protocol && len(p.Payload) >= icmpLen && p.Payload[0] == kind &&
		sumICMP(p.Src, p.Dst, p.Payload) == 0xffff
}

// appendICMP appends a frame, with the message that starts with head and goes on with body.
func appendICMP(b []byte, from, to Host, hopLimit uint8, head [icmpLen]byte, body []byte) []byte {
	b = appendIP(b, from, to, icmpVersionOf(from.Addr).protocol, hopLimit, icmpLen+len(body))
	return appendMessage(b, from.Addr, to.Addr, head, body)
}

func appendMessage(b []byte, src, dst netip.Addr, head [icmpLen]byte, body []byte) []byte {
	start := len(b)
	b = append(append(b, head[:]...), body...)
	be.PutUint16(b[start+2:], ^sumICMP(src, dst, b[start:]))
	return b
}

// IsEchoRequest reports whether the packet is an echo request.
func (p *IP) IsEchoRequest() bool { return p.isICMP(icmpVersionOf(p.Src).echo) }

// AppendEchoReply appends the answer to a ping, which is as long.
func (p *IP) AppendEchoReply(b []byte, self Host) []byte {
	head := [icmpLen]byte(p.Payload)
	head[0] = icmpVersionOf(p.Src).echoReply
	clear(head[2:4]) // the checksum
	return appendICMP(b, self, Host{MAC: p.From, Addr: p.Src}, timeToLive, head, p.Payload[icmpLen:])
}

// AppendPortClosed appends the answer to a datagram that nobody listens for.
func (p *IP) AppendPortClosed(b []byte, self Host) []byte {
	d := icmpVersionOf(p.Src)
	quote := p.Whole[:min(len(p.Whole), maxQuote)]
	return appendICMP(b, self, Host{MAC: p.From, Addr: p.Src}, timeToLive, [icmpLen]byte{d.unreachable, d.portClosed}, quote)
}

// ParseICMPError reports whether the packet says that a datagram from any port of ours has not arrived.
func (p *IP) ParseICMPError(self netip.Addr, out *device.Datagram) bool {
	var quote IP
	d := icmpVersionOf(p.Src)
	if !p.isICMP(d.unreachable) || !quote.parse(p.Payload[icmpLen:], true) || quote.Protocol != protocolUDP ||
		len(quote.Payload) < udpLen || quote.Src != self {
		return false
	}
	*out = device.Datagram{Payload: quote.Payload[udpLen:], Peer: netip.AddrPortFrom(quote.Dst, be.Uint16(quote.Payload[2:]))}
	switch p.Payload[1] {
	case d.portClosed:
		out.ICMP = device.PortClosed
	case d.noRoute, d.noHost:
		out.ICMP = device.Unreachable
	}
	return out.ICMP != device.NoICMP
}
