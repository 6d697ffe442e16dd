package capture

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"time"
)

// The pcap format, as in pcap-savefile(5), with nanoseconds and packets that start at IP.
const (
	magicNanoseconds = 0xa1b23c4d
	versionMajor     = 2
	versionMinor     = 4
	snapLength       = 1 << 18
	linkTypeRaw      = 101
)

const (
	ip4HeaderLen = 20
	ip6HeaderLen = 40
	udpHeaderLen = 8
	protocolUDP  = 17
	hopLimit     = 64

	flushAt = 256 << 10
)

var le, be = binary.LittleEndian, binary.BigEndian

// A file ends at its first error, which must not stop the traffic.
type file struct {
	out     *os.File
	pending []byte
	err     error
	closed  bool
}

func newFile(out *os.File) *file {
	b := le.AppendUint32(make([]byte, 0, flushAt+snapLength), magicNanoseconds)
	b = le.AppendUint16(le.AppendUint16(b, versionMajor), versionMinor)
	b = le.AppendUint64(b, 0) // two reserved fields
	return &file{out: out, pending: le.AppendUint32(le.AppendUint32(b, snapLength), linkTypeRaw)}
}

// add records a UDP payload, behind headers that it makes up.
func (f *file) add(from, to netip.AddrPort, payload []byte) {
	if f.err != nil {
		return
	}
	source, destination, udpLen := from.Addr().Unmap(), to.Addr().Unmap(), udpHeaderLen+len(payload)
	appendIP, size := appendIP6, ip6HeaderLen+udpLen
	if source.Is4() && destination.Is4() {
		appendIP, size = appendIP4, ip4HeaderLen+udpLen
	}
	now := time.Now()
	b := le.AppendUint32(le.AppendUint32(f.pending, uint32(now.Unix())), uint32(now.Nanosecond()))
	b = le.AppendUint32(le.AppendUint32(b, uint32(size)), uint32(size))
	b, addrsLen := appendIP(b, source, destination, udpLen)
	udp := len(b)
	b = be.AppendUint16(be.AppendUint16(b, from.Port()), to.Port())
	b = append(be.AppendUint16(be.AppendUint16(b, uint16(udpLen)), 0), payload...)
	// Both IP headers end with the addresses, which the checksum covers too.
	be.PutUint16(b[udp+6:], cmp.Or(checksum(b[udp-addrsLen:], protocolUDP+udpLen), 0xffff))
	if f.pending = b; len(b) >= flushAt {
		f.flush()
	}
}

func appendIP4(b []byte, from, to netip.Addr, udpLen int) (_ []byte, addrsLen int) {
	const versionAndLength, dontFragment = 0x45, 0x40
	start, source, destination := len(b), from.As4(), to.As4()
	b = be.AppendUint16(append(b, versionAndLength, 0), uint16(ip4HeaderLen+udpLen))
	b = append(b, 0, 0, dontFragment, 0, hopLimit, protocolUDP, 0, 0)
	b = append(append(b, source[:]...), destination[:]...)
	be.PutUint16(b[start+10:], checksum(b[start:], 0))
	return b, 2 * len(source)
}

func appendIP6(b []byte, from, to netip.Addr, udpLen int) (_ []byte, addrsLen int) {
	const version = 6 << 28
	source, destination := from.As16(), to.As16()
	b = append(be.AppendUint16(be.AppendUint32(b, version), uint16(udpLen)), protocolUDP, hopLimit)
	return append(append(b, source[:]...), destination[:]...), 2 * len(source)
}

// checksum is that of RFC 1071, over b and sum.
func checksum(b []byte, sum int) uint16 {
	for ; len(b) > 1; b = b[2:] {
		sum += int(be.Uint16(b))
	}
	if len(b) == 1 {
		sum += int(b[0]) << 8
	}
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}

func (f *file) flush() {
	if len(f.pending) > 0 {
		_, f.err = f.out.Write(f.pending)
		f.pending = f.pending[:0]
	}
}

func (f *file) close() error {
	if f.closed {
		return nil
	}
	f.flush()
	f.closed = true
	if err := cmp.Or(f.err, f.out.Close()); err != nil {
		return fmt.Errorf("the capture is incomplete: %w", err)
	}
	return nil
}
