package stream

import (
	"encoding/binary"
)

// The kinds of frame that a channel adds to those of a duct.
const (
	// KindAck only carries the Ack field.
	KindAck = FirstFree + iota
	// KindOpen holds the sender's nonce, and the receiver's or zero.
	KindOpen
	// KindClose holds the sender's nonce or zero, the receiver's or zero, and a Reason.
	KindClose
	kinds
)

const (
	// Window is the cost of the frames that may be unacknowledged on a channel.
	Window = 256 << 10
	// FrameCost is what a frame of a duct's costs beside its bytes.
	FrameCost = 64
	// MaxPayload is the size of the largest frame's payload.
	MaxPayload = PieceHeaderLen + maxPiece

	maxPiece = 16 << 10
	openLen  = 16
	closeLen = 17
)

// A Reason says why a channel has ended.
type Reason uint8

// The reasons.
const (
	ReasonClosed   Reason = iota + 1 // by its endpoint
	ReasonNobody                     // no endpoint has that port
	ReasonRefused                    // it is closing, or has as many peers as it allows
	ReasonWrongKey                   // its key differs
	ReasonDied                       // its process has ended
	ReasonLost                       // its station cannot be reached
	ReasonAbuse                      // a manager has cut off one end for breaking the rules
	ReasonBroken                     // a manager's connection, which had been open, has ended
)

var le = binary.LittleEndian

// A Frame is the unit of a channel.
type Frame struct {
	Kind Kind
	// Ack is the low bits of the cost of all that the sender has consumed.
	Ack     uint32
	Payload []byte
}

// Valid reports whether the payload has a size that the kind allows.
func (f *Frame) Valid() bool {
	switch size := len(f.Payload); f.Kind {
	case KindOpen:
		return size == openLen
	case KindClose:
		return size >= closeLen && size <= closeLen+maxCause
	case KindAck, KindPing:
		return size == 0
	default:
		return f.Kind != 0 && f.Kind < kinds && size <= MaxPayload
	}
}

// Cost returns what the frame takes of its channel's window.
func (f *Frame) Cost() int {
	if f.Kind >= FirstFree {
		return 0
	}
	return FrameCost + len(f.Payload)
}

// Nonces returns those of a valid open or close frame. An end picks a new one for each
// channel, which keeps apart the frames of successive channels between two addresses.
func (f *Frame) Nonces() (sender, receiver uint64) {
	return le.Uint64(f.Payload), le.Uint64(f.Payload[8:])
}

// Reason returns that of a valid close frame.
func (f *Frame) Reason() Reason { return Reason(f.Payload[openLen]) }

// Open returns an open frame.
func OpenFrame(sender, receiver uint64) Frame {
	return Frame{Kind: KindOpen, Payload: le.AppendUint64(le.AppendUint64(nil, sender), receiver)}
}

// maxCause bounds the text of a close frame.
const maxCause = 400

// Close returns a close frame. It applies to a channel that either nonce fits. cause,
// which may be empty, is a manager's account of what went wrong.
func CloseFrame(sender, receiver uint64, why Reason, cause string) Frame {
	payload := append(le.AppendUint64(le.AppendUint64(nil, sender), receiver), byte(why))
	return Frame{Kind: KindClose, Payload: append(payload, cause[:min(len(cause), maxCause)]...)}
}
