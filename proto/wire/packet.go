// Package wire encodes and decodes what xnic puts in UDP datagrams: packets, the
// frames inside a packet, and the records inside a connection's ordered stream.
// docs/wire.md is the specification. All integers are little-endian.
//
// Parsers accept any input and return views into it. Encoders need a buffer that
// is large enough.
package wire

import "encoding/binary"

// Version is the wire version that a hello names.
const Version = 2

var le = binary.LittleEndian

// A Kind is the low three bits of a datagram's first byte.
type Kind uint8

// The kinds of packet.
const (
	KindInvalid Kind = iota
	KindOrdered
	KindBulk
	KindHello
	KindWelcome
	KindRefusal
	KindReset
	KindReferral
)

// The other bits of the first byte.
const (
	kindMask = 0x07
	// FlagClosing says that the sender has written its last record.
	FlagClosing = 0x08
	// FlagAckNow asks for an acknowledgement without delay.
	FlagAckNow = 0x10
	// FlagViaKernel has the steering program leave the packet to the kernel.
	FlagViaKernel = 0x20
	// FlagRSSMiss says that the receiver's packets miss the queue that the sender reads.
	FlagRSSMiss = 0x40
	// FlagOtherPort says that the packet left from a port on which its sender does not listen.
	FlagOtherPort = 0x80
)

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// KindOf returns the kind of a datagram.
func KindOf(datagram []byte) Kind {
	if len(datagram) == 0 {
		return KindInvalid
	}
	return Kind(datagram[0] & kindMask)
}

// A ConnID names a connection at the station that chose it.
type ConnID uint32

// MaxShardBits is the most bits of an id that a shard may take. They all lie in its first byte.
const MaxShardBits = 8

// A Shard is one of several stations that share a port. Its ids hold its Index in their low
// Bits, so that a packet can be steered to it without a table. The zero Shard takes no bits.
type Shard struct{ Index, Bits uint8 }

// Valid reports whether an id has room for the shard.
func (s Shard) Valid() bool { return s.Bits <= MaxShardBits && s.Index>>s.Bits == 0 }

// InShard returns the id with its low bits replaced by the shard's index.
func (id ConnID) InShard(s Shard) ConnID { return id>>s.Bits<<s.Bits | ConnID(s.Index) }

// Shard returns the shard of an id, where shards take so many bits.
func (id ConnID) Shard(bits uint8) Shard { return Shard{Index: uint8(id & (1<<bits - 1)), Bits: bits} }

// A Lane is a sequence of packet numbers with its own loss detection and keys.
type Lane uint8

// The lanes.
const (
	Ordered Lane = iota
	Bulk
	Lanes = 2
)

// Sizes of the clear headers.
const (
	OrderedHeaderLen = 9
	BulkHeaderLen    = 25
)

// A Header is the clear start of a packet on either lane.
type Header struct {
	Lane      Lane
	AckNow    bool
	Closing   bool
	RSSMiss   bool
	ViaKernel bool
	OtherPort bool
	Conn      ConnID // the receiver's
	Number    uint32 // the low bits of the packet number
	// On the bulk lane, where the payload belongs.
	Transfer, Offset uint64
}

// Len returns the size of the encoded header.
func (h *Header) Len() int { return h.Lane.HeaderLen() }

// HeaderLen returns the size of the lane's headers.
func (l Lane) HeaderLen() int {
	if l == Bulk {
		return BulkHeaderLen
	}
	return OrderedHeaderLen
}

// Put writes the header at the start of b.
func (h *Header) Put(b []byte) { h.PutRun([][]byte{b}, 0) }

// PutRun writes the headers of a run: packets with consecutive numbers, of which h describes the
// first. On the bulk lane, each has the stride bytes that follow those of the last.
func (h *Header) PutRun(packets [][]byte, stride int) {
	first := (byte(KindOrdered) + byte(h.Lane)) | flagIf(h.AckNow, FlagAckNow) | flagIf(h.Closing, FlagClosing) |
		flagIf(h.RSSMiss, FlagRSSMiss) | flagIf(h.ViaKernel, FlagViaKernel) | flagIf(h.OtherPort, FlagOtherPort)
	for i, b := range packets {
		b[0] = first
		le.PutUint32(b[1:], uint32(h.Conn))
		le.PutUint32(b[5:], h.Number+uint32(i))
		if h.Lane == Bulk {
			le.PutUint64(b[9:], h.Transfer)
			le.PutUint64(b[17:], h.Offset+uint64(i*stride))
		}
	}
}

// SetAckNow sets that flag in an encoded header.
func SetAckNow(b []byte) { b[0] |= FlagAckNow }

// HasAckNow reports whether an encoded header has that flag.
func HasAckNow(b []byte) bool { return b[0]&FlagAckNow != 0 }

// Continues reports whether b starts with the header of the ith packet of the run that first begins,
// as PutRun writes it. Only FlagAckNow may differ. first must start with a whole header.
func Continues(first, b []byte, i, stride int) bool {
	bulk := KindOf(first) == KindBulk
	if len(b) < OrderedHeaderLen || bulk && len(b) < BulkHeaderLen {
		return false
	}
	sameFlags := (b[0]^first[0])&^FlagAckNow == 0
	if !sameFlags || le.Uint32(b[1:]) != le.Uint32(first[1:]) || le.Uint32(b[5:]) != le.Uint32(first[5:])+uint32(i) {
		return false
	}
	return !bulk || le.Uint64(b[9:]) == le.Uint64(first[9:]) && le.Uint64(b[17:]) == le.Uint64(first[17:])+uint64(i*stride)
}

// Parse reads the header of an ordered or bulk packet.
func (h *Header) Parse(b []byte) bool {
	switch kind := KindOf(b); {
	case kind == KindOrdered && len(b) >= OrderedHeaderLen:
		*h = Header{Lane: Ordered}
	case kind == KindBulk && len(b) >= BulkHeaderLen:
		*h = Header{Lane: Bulk, Transfer: le.Uint64(b[9:]), Offset: le.Uint64(b[17:])}
	default:
		return false
	}
	h.AckNow = b[0]&FlagAckNow != 0
	h.Closing = b[0]&FlagClosing != 0
	h.RSSMiss = b[0]&FlagRSSMiss != 0
	h.ViaKernel = b[0]&FlagViaKernel != 0
	h.OtherPort = b[0]&FlagOtherPort != 0
	h.Conn = ConnID(le.Uint32(b[1:]))
	h.Number = le.Uint32(b[5:])
	return true
}

// Expand returns the number nearest to near whose low 32 bits are low. Packet
// numbers and stream offsets travel in that form.
func Expand(low uint32, near uint64) uint64 {
	return near + uint64(int32(low-uint32(near)))
}
