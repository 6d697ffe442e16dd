package packet

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"net/netip"
)

// sumWords returns the ones' complement sum of b's big-endian 16-bit words, which fits in
// 16 bits. The sum is the same in any word size and byte order (RFC 1071, 2), so it
// takes eight bytes at a time as they lie, in one chain of additions with carry.
func sumWords(b []byte) uint32 {
	le := binary.LittleEndian
	var sum, carry uint64
	for ; len(b) >= 64; b = b[64:] {
		sum, carry = bits.Add64(sum, le.Uint64(b), 0)
		sum, carry = bits.Add64(sum, le.Uint64(b[8:]), carry)
		sum, carry = bits.Add64(sum, le.Uint64(b[16:]), carry)
		sum, carry = bits.Add64(sum, le.Uint64(b[24:]), carry)
		sum, carry = bits.Add64(sum, le.Uint64(b[32:]), carry)
		sum, carry = bits.Add64(sum, le.Uint64(b[40:]), carry)
		sum, carry = bits.Add64(sum, le.Uint64(b[48:]), carry)
		sum, carry = bits.Add64(sum, le.Uint64(b[56:]), carry)
		sum, _ = bits.Add64(sum, 0, carry)
	}
	sum = sum>>32 + sum&0xffffffff // which leaves room for the rest
	for ; len(b) >= 8; b = b[8:] {
		sum += uint64(le.Uint32(b)) + uint64(le.Uint32(b[4:]))
	}
	for i, last := range b {
		sum += uint64(last) << (i & 1 * 8)
	}
	return uint32(bits.ReverseBytes16(fold(uint32(sum>>16 + sum&0xffff))))
}

// sumPseudoHeader sums what a transport's checksum covers of the IP header (RFC 768; RFC 8200, 8.1).
func sumPseudoHeader(src, dst netip.Addr, protocol uint8, size int) uint32 {
	var addrs [32]byte
	return sumWords(appendAddr(appendAddr(addrs[:0], src), dst)) + uint32(protocol) + uint32(size)
}

// udpChecksum completes a sum. Zero would mean that there is no checksum (RFC 768).
func udpChecksum(sum uint32) uint16 { return cmp.Or(^fold(sum), 0xffff) }

// fold adds the carries back in.
func fold(sum uint32) uint16 {
	sum = sum&0xffff + sum>>16
	return uint16(sum + sum>>16)
}
