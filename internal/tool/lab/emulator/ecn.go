package emulator

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

const (
	ethernetHeader = 14
	etherTypeAt    = 12
	ipv4Header     = 20 // the shorter of the two families'

	// The ECN field of RFC 3168 is in the second byte of both families' headers.
	ecnAt      = ethernetHeader + 1
	ecnMask4   = 0x03
	ecnMask6   = 0x30
	checksumAt = ethernetHeader + 10
)

// ecnMask returns the bits of the ECN field, or zero if the frame holds no IP packet.
func ecnMask(frame []byte) byte {
	if len(frame) < ethernetHeader+ipv4Header {
		return 0
	}
	switch binary.BigEndian.Uint16(frame[etherTypeAt:]) {
	case unix.ETH_P_IP:
		return ecnMask4
	case unix.ETH_P_IPV6:
		return ecnMask6
	}
	return 0
}

func ecnCapable(frame []byte) bool {
	mask := ecnMask(frame)
	return mask != 0 && frame[ecnAt]&mask != 0
}

// markCE sets Congestion Experienced in an ECN-capable frame.
func markCE(frame []byte) {
	mask := ecnMask(frame)
	added := mask &^ frame[ecnAt]
	frame[ecnAt] |= mask
	if mask == ecnMask4 {
		// The checksum is updated as in RFC 1624, equation 3.
		sum := uint32(^binary.BigEndian.Uint16(frame[checksumAt:])) + uint32(added)
		binary.BigEndian.PutUint16(frame[checksumAt:], ^uint16(sum+sum>>16))
	}
}
