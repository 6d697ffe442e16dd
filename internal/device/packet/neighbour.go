package packet

import (
	"net/netip"
)

// ARP for IPv4 on Ethernet (RFC 826).
const (
	arpLen      = 28
	arpEthernet = 1
	arpRequest  = 1
	arpReply    = 2
)

var (
	arpStart  = [6]byte{0, arpEthernet, etherIPv4 >> 8, 0, 6, 4}
	broadcast = MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
)

// Neighbour discovery (RFC 4861), and the report that joins its group (RFC 2710).
const (
	solicitation   = 135
	advertisement  = 136
	listenerReport = 131
	sourceOption   = 1
	targetOption   = 2
	solicitedFlag  = 0x40
	overrideFlag   = 0x20
	onLinkHopLimit = 255
)

// A NeighbourMessage is what a message of ARP or neighbour discovery says.
type NeighbourMessage struct {
	// Sender is the host that it makes known. Its IP address is unspecified in a probe for a free one.
	Sender Host
	// Wanted is the address that it asks for, and is not valid in an answer.
	Wanted netip.Addr
}

// ParseARP reads a frame of that protocol.
func ParseARP(frame []byte) (m NeighbourMessage, ok bool) {
	if len(frame) < atIP+arpLen || be.Uint16(frame[atEtherType:]) != etherARP || [6]byte(frame[atIP:]) != arpStart {
		return m, false
	}
	arp := frame[atIP:]
	m.Sender = Host{MAC: MAC(arp[8:]), Addr: netip.AddrFrom4([4]byte(arp[14:]))}
	if be.Uint16(arp[6:]) == arpRequest {
		m.Wanted = netip.AddrFrom4([4]byte(arp[24:]))
	}
	return m, isUnicast(m.Sender.MAC)
}

func isUnicast(mac MAC) bool { return mac[0]&1 == 0 }

// Discovery reads a neighbour solicitation or advertisement.
func (p *IP) Discovery() (m NeighbourMessage, ok bool) {
	asks := p.isICMP(solicitation)
	if p.Src.Is4() || !asks && !p.isICMP(advertisement) || p.HopLimit != onLinkHopLimit || len(p.Payload) < icmpLen+16 {
		return m, false
	}
	target := netip.AddrFrom16([16]byte(p.Payload[icmpLen:]))
	m.Sender = Host{MAC: p.From, Addr: target}
	if asks {
		m.Sender.Addr = p.Src
		m.Wanted = target
	}
	for options := p.Payload[icmpLen+16:]; len(options) > 0; options = options[8*int(options[1]):] {
		if len(options) < 8 || options[1] == 0 || len(options) < 8*int(options[1]) {
			return m, false
		}
		if options[0] == sourceOption || options[0] == targetOption {
			m.Sender.MAC = MAC(options[2:])
		}
	}
	return m, isUnicast(m.Sender.MAC)
}

func appendARP(b []byte, operation uint16, from, to Host, receiver MAC) []byte {
	b = be.AppendUint16(append(appendEthernet(b, from.MAC, receiver, etherARP), arpStart[:]...), operation)
	b = appendAddr(append(b, from.MAC[:]...), from.Addr)
	return appendAddr(append(b, to.MAC[:]...), to.Addr)
}

func appendDiscovery(b []byte, from, to Host, head [icmpLen]byte, target netip.Addr, option uint8) []byte {
	var body [16 + 8]byte
	_ = append(append(appendAddr(body[:0], target), option, 1), from.MAC[:]...)
	return appendICMP(b, from, to, onLinkHopLimit, head, body[:])
}

func group(addr [16]byte) Host {
	return Host{MAC: MAC{0x33, 0x33, addr[12], addr[13], addr[14], addr[15]}, Addr: netip.AddrFrom16(addr)}
}

// solicitedGroup returns the multicast group in which an IPv6 address is asked for.
func solicitedGroup(addr netip.Addr) Host {
	a := addr.As16()
	return group([16]byte{0xff, 0x02, 11: 1, 0xff, a[13], a[14], a[15]})
}

// AppendSolicitation appends a frame that asks who has an address.
func AppendSolicitation(b []byte, self Host, wanted netip.Addr) []byte {
	if self.Addr.Is4() {
		return appendARP(b, arpRequest, self, Host{Addr: wanted}, broadcast)
	}
	return appendDiscovery(b, self, solicitedGroup(wanted), [icmpLen]byte{solicitation}, wanted, sourceOption)
}

// AppendAdvertisement appends a frame that tells the requester where we are.
func AppendAdvertisement(b []byte, self, requester Host) []byte {
	switch {
	case self.Addr.Is4():
		return appendARP(b, arpReply, self, requester, requester.MAC)
	case requester.Addr.IsUnspecified():
		return AppendAnnouncement(b, self)
	}
	return appendDiscovery(b, self, requester, [icmpLen]byte{advertisement, 4: solicitedFlag | overrideFlag}, self.Addr, targetOption)
}

// AppendAnnouncement appends a frame that tells everybody, in case the address has moved.
func AppendAnnouncement(b []byte, self Host) []byte {
	if self.Addr.Is4() {
		return AppendSolicitation(b, self, self.Addr)
	}
	allNodes := group(netip.IPv6LinkLocalAllNodes().As16())
	return appendDiscovery(b, self, allNodes, [icmpLen]byte{advertisement, 4: overrideFlag}, self.Addr, targetOption)
}

// AppendMembership appends a frame that has snooping switches pass us the solicitations for
// our IPv6 address.
func AppendMembership(b []byte, self Host) []byte {
	m, to := self.MAC, solicitedGroup(self.Addr)
	self.Addr = netip.AddrFrom16([16]byte{0xfe, 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]})
	routerAlert := [8]byte{protocolICMPv6, 0, 5, 2, 0, 0, 1, 0} // RFC 2711
	body := to.Addr.As16()
	b = append(appendIP(b, self, to, protocolHopByHop, 1, len(routerAlert)+icmpLen+len(body)), routerAlert[:]...)
	return appendMessage(b, self.Addr, to.Addr, [icmpLen]byte{listenerReport}, body[:])
}
