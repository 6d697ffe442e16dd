package wire

import (
	"math"
	"time"
)

// The first byte of a frame. An ordered packet holds at most one acknowledgement
// for each lane, a feedback frame and a padding frame, in that order, and then at most one frame of another kind.
const (
	framePing      = 0x01
	frameStream    = 0x02
	frameProbe     = 0x03
	frameReport    = 0x04
	frameChallenge = 0x05
	frameResponse  = 0x06
	frameUnhurried = 0x07 // a stream frame whose acknowledgement may wait longer
	framePadding   = 0x08
	frameFeedback  = 0x09
	frameAck       = 0x80 // with the lane in bit 6 and the number of further runs below it
)

// Sizes of frames.
const (
	StreamHeaderLen = 5
	MinPaddingLen   = 3
	MinAckLen       = 8
	ackRunLen       = 4
	// MaxAckRuns bounds the runs of one acknowledgement, the first included.
	MaxAckRuns = 64
	// MaxRun bounds the length of a run, and of the gap before it.
	MaxRun = math.MaxUint16
)

const (
	ackDelayUnit = 4 * time.Microsecond
	// LongAckDelay stands for itself and anything longer.
	LongAckDelay = math.MaxUint8 * ackDelayUnit
)

// An Ack is a view of an acknowledgement frame: runs of received packet numbers,
// from the largest downwards.
type Ack []byte

// AppendAck starts an acknowledgement of the length numbers that end with largest,
// which arrived delay ago.
func AppendAck(b []byte, lane Lane, largest uint32, length uint16, delay time.Duration) Ack {
	b = le.AppendUint32(append(b, frameAck|byte(lane)<<6), largest)
	return le.AppendUint16(append(b, byte(min(delay, LongAckDelay)/ackDelayUnit)), length)
}

// AppendRun adds length received numbers, below gap missing ones.
func (a Ack) AppendRun(gap, length uint16) Ack {
	a[0]++
	return le.AppendUint16(le.AppendUint16(a, gap), length)
}

// Largest returns the low bits of the largest number received.
func (a Ack) Largest() uint32 { return le.Uint32(a[1:]) }

// Delay returns how long the receiver held the largest packet before answering.
func (a Ack) Delay() time.Duration { return time.Duration(a[5]) * ackDelayUnit }

// Runs returns the number of runs.
func (a Ack) Runs() int { return int(a[0]&(MaxAckRuns-1)) + 1 }

// Run returns the length of run i, and the gap above it.
func (a Ack) Run(i int) (gap, length uint64) {
	end := MinAckLen + i*ackRunLen
	if i > 0 {
		gap = uint64(le.Uint16(a[end-4:]))
	}
	return gap, uint64(le.Uint16(a[end-2:]))
}

// AppendPing appends a frame that only asks to be acknowledged.
func AppendPing(b []byte) []byte { return append(b, framePing) }

// AppendPadding appends a frame of size bytes that says nothing. b must have room for it.
func AppendPadding(b []byte, size int) []byte {
	frame := b[len(b):][:size]
	clear(frame)
	frame[0] = framePadding
	le.PutUint16(frame[1:], uint16(size-MinPaddingLen))
	return b[:len(b)+size]
}

// PutStreamHeader starts a frame with the stream's bytes from offset on, which fill
// the rest of the packet.
func PutStreamHeader(b []byte, offset uint32) {
	b[0] = frameStream
	le.PutUint32(b[1:], offset)
}

// MarkUnhurried turns the stream frame at the start of b into one whose acknowledgement may wait longer.
func MarkUnhurried(b []byte) { b[0] = frameUnhurried }

// Frames is the content of an ordered packet.
type Frames struct {
	Acks      [Lanes]Ack // nil where there is none
	Feedback  FeedbackFrame
	Eliciting bool // it holds a ping or stream frame, which must be acknowledged
	Unhurried bool // see MarkUnhurried
	Offset    uint32
	Data      []byte
	Probing   Probing
	Path      PathFrame
}

// Parse reads the opened payload of an ordered packet into a zero Frames.
func (f *Frames) Parse(b []byte) bool {
	for len(b) > 0 && b[0]&frameAck != 0 {
		lane := b[0] >> 6 & 1
		size := MinAckLen + (Ack(b).Runs()-1)*ackRunLen
		if len(b) < size || f.Acks[lane] != nil {
			return false
		}
		f.Acks[lane] = Ack(b[:size])
		b = b[size:]
	}
	if len(b) >= FeedbackLen && b[0] == frameFeedback {
		f.Feedback = b[:FeedbackLen]
		b = b[FeedbackLen:]
	}
	if len(b) >= MinPaddingLen && b[0] == framePadding {
		size := MinPaddingLen + int(le.Uint16(b[1:]))
		if len(b) < size {
			return false
		}
		b = b[size:]
	}
	switch {
	case len(b) == 0:
		return true
	case (b[0] == frameStream || b[0] == frameUnhurried) && len(b) > StreamHeaderLen:
		f.Unhurried = b[0] == frameUnhurried
		f.Offset = le.Uint32(b[1:])
		f.Data = b[StreamHeaderLen:]
	case validProbing(b):
		f.Probing = b
		return true
	case validPathFrame(b):
		f.Path = b
		return true
	case b[0] != framePing: // what follows a ping is padding
		return false
	}
	f.Eliciting = true
	return true
}

// StreamAfter returns the stream data of a payload that continues f, which was parsed from first: it
// has the same acknowledgements and kind of frame, and its data starts at offset. Otherwise it returns nil.
func (f *Frames) StreamAfter(first, payload []byte, offset uint32) []byte {
	start := len(first) - len(f.Data)
	at := start - 4
	if len(payload) <= start || le.Uint32(payload[at:]) != offset || string(payload[:at]) != string(first[:at]) {
		return nil
	}
	return payload[start:]
}
