package capture

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"time"

	"github.com/xnic-net/xnic/internal/device/packet"
)

// The pcap format, as in pcap-savefile(5), with nanoseconds and packets that start at IP.
// Package pcapgo could write it, but would link all of gopacket's layers into every program.
const (
	magicNanoseconds = 0xa1b23c4d
	versionMajor     = 2
	versionMinor     = 4
	snapLength       = 1 << 18
	linkTypeRaw      = 101
)

// A file ends at its first error, which must not stop the traffic. The writer keeps that error.
type file struct {
	out    *os.File
	writer *bufio.Writer
	packet []byte // the one being recorded
	closed bool
}

func newFile(out *os.File) *file {
	f := &file{out: out, writer: bufio.NewWriterSize(out, 256<<10)}
	f.writeWords(magicNanoseconds, versionMinor<<16|versionMajor, 0, 0, snapLength, linkTypeRaw)
	return f
}

func (f *file) writeWords(words ...uint32) {
	b := f.writer.AvailableBuffer()
	for _, word := range words {
		b = binary.LittleEndian.AppendUint32(b, word)
	}
	_, _ = f.writer.Write(b)
}

// add records a UDP payload, behind headers that it makes up.
func (f *file) add(from, to netip.AddrPort, class packet.TrafficClass, payload []byte) {
	f.packet = packet.AppendUDP(f.packet[:0], from, to, class, payload)
	now := time.Now()
	size := uint32(len(f.packet))
	f.writeWords(uint32(now.Unix()), uint32(now.Nanosecond()), size, size)
	_, _ = f.writer.Write(f.packet)
}

func (f *file) flush() { _ = f.writer.Flush() }

func (f *file) close() error {
	if f.closed {
		return nil
	}
	f.closed = true
	if err := cmp.Or(f.writer.Flush(), f.out.Close()); err != nil {
		return fmt.Errorf("the capture is incomplete: %w", err)
	}
	return nil
}
