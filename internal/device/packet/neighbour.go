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

// News is what an ARP or neighbour discovery message says.
type News struct {
	// Of is whose address it gives. That is unspecified in a probe for a free address.
	Of Station
	// Wanted is the address that it asks for, and is not valid in an answer.
	Wanted netip.Addr
}

// ParseARP reads a frame of that protocol.
func ParseARP(frame []byte) (news News, ok bool) {
	if len(frame) < atIP+arpLen || be.Uint16(frame[atEtherType:]) != etherARP || [6]byte(frame[atIP:]) != arpStart {
		return news, false
	}
	arp := frame[atIP:]
	news.Of = Station{MAC(arp[8:]), netip.AddrFrom4([4]byte(arp[14:]))}
	if be.Uint16(arp[6:]) == arpRequest {
		news.Wanted = netip.AddrFrom4([4]byte(arp[24:]))
	}
	return news, isUnicast(news.Of.MAC)
}

func isUnicast(mac MAC) bool { return mac[0]&1 == 0 }

// Discovery reads a neighbour solicitation or advertisement.
func (p *IP) Discovery() (news News, ok bool) {
	asks := p.isICMP(solicitation)
	if p.Src.Is4() || !asks && !p.isICMP(advertisement) || p.HopLimit != onLinkHopLimit || len(p.Payload) < icmpLen+16 {
		return news, false
	}
	target := netip.AddrFrom16([16]byte(p.Payload[icmpLen:]))
	if news.Of = (Station{p.From, target}); asks {
		news.Of.Addr, news.Wanted = p.Src, target
	}
	for options := p.Payload[icmpLen+16:]; len(options) > 0; options = options[8*int(options[1]):] {
		if len(options) < 8 || options[1] == 0 || len(options) < 8*int(options[1]) {
			return news, false
		}
		if options[0] == sourceOption || options[0] == targetOption {
			news.Of.MAC = MAC(options[2:])
		}
	}
	return news, isUnicast(news.Of.MAC)
}

func appendARP(b []byte, operation uint16, from, to Station, receiver MAC) []byte {
	b = be.AppendUint16(append(appendEthernet(b, from.MAC, receiver, etherARP), arpStart[:]...), operation)
	b = appendAddr(append(b, from.MAC[:]...), from.Addr)
	return appendAddr(append(b, to.MAC[:]...), to.Addr)
}

func appendDiscovery(b []byte, from, to Station, head [icmpLen]byte, target netip.Addr, option uint8) []byte {
	var body [16 + 8]byte
	_ = append(append(appendAddr(body[:0], target), option, 1), from.MAC[:]...)
	return appendICMP(b, from, to, onLinkHopLimit, head, body[:])
}

func group(addr [16]byte) Station {
	return Station{MAC{0x33, 0x33, addr[12], addr[13], addr[14], addr[15]}, netip.AddrFrom16(addr)}
}

// solicitedGroup returns the multicast group in which an IPv6 address is asked for.
func solicitedGroup(addr netip.Addr) Station {
	a := addr.As16()
	return group([16]byte{0xff, 0x02, 11: 1, 0xff, a[13], a[14], a[15]})
}

// AppendQuestion appends a frame that asks who has an address.
func AppendQuestion(b []byte, us Station, wanted netip.Addr) []byte {
	if us.Addr.Is4() {
		return appendARP(b, arpRequest, us, Station{Addr: wanted}, broadcast)
	}
	return appendDiscovery(b, us, solicitedGroup(wanted), [icmpLen]byte{solicitation}, wanted, sourceOption)
}

// AppendAnswer appends a frame that tells the asker where we are.
func AppendAnswer(b []byte, us, asker Station) []byte {
	switch {
	case us.Addr.Is4():
		return appendARP(b, arpReply, us, asker, asker.MAC)
	case asker.Addr.IsUnspecified():
		return AppendAnnouncement(b, us)
	}
	return appendDiscovery(b, us, asker, [icmpLen]byte{advertisement, 4: solicitedFlag | overrideFlag}, us.Addr, targetOption)
}

// AppendAnnouncement appends a frame that tells everybody, in case the address has moved.
func AppendAnnouncement(b []byte, us Station) []byte {
	if us.Addr.Is4() {
		return AppendQuestion(b, us, us.Addr)
	}
	return appendDiscovery(b, us, group(netip.IPv6LinkLocalAllNodes().As16()), [icmpLen]byte{advertisement, 4: overrideFlag}, us.Addr, targetOption)
}

// AppendMembership appends a frame that has snooping switches pass us the questions for
// our IPv6 address.
func AppendMembership(b []byte, us Station) []byte {
	m, to := us.MAC, solicitedGroup(us.Addr)
	us.Addr = netip.AddrFrom16([16]byte{0xfe, 0x80, 8: m[0] ^ 2, m[1], m[2], 0xff, 0xfe, m[3], m[4], m[5]})
	routerAlert, body := [8]byte{protocolICMPv6, 0, 5, 2, 0, 0, 1, 0}, to.Addr.As16()
	b = append(appendIP(b, us, to, protocolHopByHop, 1, len(routerAlert)+icmpLen+len(body)), routerAlert[:]...)
	return appendMessage(b, us.Addr, to.Addr, [icmpLen]byte{listenerReport}, body[:])
}
