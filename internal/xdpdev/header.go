package xdpdev

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic/device"
)

// Where the fields lie in an Ethernet frame that holds UDP in IPv4 with no options.
const (
	atDstMAC     = 0
	atSrcMAC     = 6
	atEtherType  = 12
	atIP         = 14
	atIPLen      = atIP + 2
	atFragment   = atIP + 6
	atTTL        = atIP + 8
	atProtocol   = atIP + 9
	atIPChecksum = atIP + 10
	atSrcIP      = atIP + 12
	atDstIP      = atIP + 16
	atUDP        = atIP + 20
	atSrcPort    = atUDP
	atDstPort    = atUDP + 2
	atUDPLen     = atUDP + 4
	headerLen    = atUDP + 8
)

const (
	ipv4NoOptions = 0x45
	dontFragment  = 0x4000
	fragmentBits  = 0x3fff // more fragments, and the offset
	timeToLive    = 64
)

var be = binary.BigEndian

// A header is what all datagrams on a path start with. The UDP checksum is zero,
// which means none, since the protocol checks every packet itself. The IP id is
// zero too, as it may be where nothing is fragmented (RFC 6864).
type header struct {
	bytes [headerLen]byte
	sum   uint32 // of the IP header's words, but for length and checksum
}

func newHeader(srcMAC, dstMAC [6]byte, src, dst netip.AddrPort) (h header) {
	b := h.bytes[:]
	copy(b[atDstMAC:], dstMAC[:])
	copy(b[atSrcMAC:], srcMAC[:])
	be.PutUint16(b[atEtherType:], unix.ETH_P_IP)
	b[atIP], b[atTTL], b[atProtocol] = ipv4NoOptions, timeToLive, unix.IPPROTO_UDP
	be.PutUint16(b[atFragment:], dontFragment)
	*(*[4]byte)(b[atSrcIP:]), *(*[4]byte)(b[atDstIP:]) = src.Addr().As4(), dst.Addr().As4()
	be.PutUint16(b[atSrcPort:], src.Port())
	be.PutUint16(b[atDstPort:], dst.Port())
	for at := atIP; at < atUDP; at += 2 {
		h.sum += uint32(be.Uint16(b[at:]))
	}
	return h
}

// write puts the header in front of a payload of n bytes.
func (h *header) write(frame []byte, n int) {
	b := (*[headerLen]byte)(frame)
	*b = h.bytes
	ipLen := uint16(headerLen - atIP + n)
	sum := h.sum + uint32(ipLen)
	sum = sum&0xffff + sum>>16
	be.PutUint16(b[atIPLen:], ipLen)
	be.PutUint16(b[atIPChecksum:], ^uint16(sum+sum>>16))
	be.PutUint16(b[atUDPLen:], uint16(headerLen-atUDP+n))
}

// parse finds the datagram in a frame, which may end in padding. The steering
// program has checked the destination and the IP checksum.
func parse(frame []byte, out *device.Datagram) bool {
	if len(frame) < headerLen {
		return false
	}
	b := (*[headerLen]byte)(frame)
	if be.Uint16(b[atEtherType:]) != unix.ETH_P_IP || b[atIP] != ipv4NoOptions ||
		b[atProtocol] != unix.IPPROTO_UDP || be.Uint16(b[atFragment:])&fragmentBits != 0 {
		return false
	}
	end := atIP + int(be.Uint16(b[atIPLen:]))
	if end < headerLen || end > len(frame) || end != atUDP+int(be.Uint16(b[atUDPLen:])) {
		return false
	}
	out.Payload = frame[headerLen:end:end]
	out.Peer = netip.AddrPortFrom(netip.AddrFrom4([4]byte(b[atSrcIP:])), be.Uint16(b[atSrcPort:]))
	return true
}
