package stream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
)

// A Kind says what a frame holds.
type Kind uint8

// The kinds of frame. The first three are a Channel's, and the others control streams and blocks.
const (
	KindRecords  Kind = iota + 1 // whole records
	KindPiece                    // a transfer's id, an offset, and the bytes from there on
	KindPing                     // nothing; a peer that consumes it is alive
	KindAck                      // nothing but the Ack field
	KindOpen                     // the sender's nonce, and the receiver's or zero
	KindClose                    // the sender's nonce or zero, the receiver's or zero, a Reason and a text
	KindBlock                    // a Block: its name, its transfer's id, its offset and its size
	KindRelease                  // the name of a block whose memory is free again; it belongs to no stream
	KindBlockAck                 // nothing; the sender has consumed one more block
)

const (
	// Window is the cost of the frames that may be unacknowledged on a stream.
	Window = 256 << 10
	// FrameCost is what a Channel's frame costs besides its payload.
	FrameCost = 64
	// PieceHeaderLen is what a frame adds to a piece of a transfer.
	PieceHeaderLen = 16
	// MaxPayload is the size of the largest payload on a stream.
	MaxPayload = PieceHeaderLen + maxPiece

	maxPiece     = 16 << 10
	openLen      = 16
	closeLen     = 17
	maxCloseText = 400
)

// A Reason says why a stream has ended.
type Reason uint8

// The reasons.
const (
	ReasonClosed   Reason = iota + 1 // its endpoint has closed it
	ReasonNobody                     // no endpoint has that port
	ReasonRefused                    // the endpoint is closing, or has as many peers as it allows
	ReasonWrongKey                   // the endpoint's key differs
	ReasonDied                       // the endpoint's process has ended
	ReasonLost                       // the endpoint's station cannot be reached
	ReasonAbuse                      // a manager has cut off one end for breaking the rules
	ReasonBroken                     // a manager's trunk, which had been open, has ended
	ReasonShared                     // the address is shared, and the text is the port of one of its endpoints
)

var le = binary.LittleEndian

// A Frame is the unit of a stream.
type Frame struct {
	Kind    Kind
	Ack     uint32 // the low bits of the cost of all that the sender has consumed
	Payload []byte
}

// OpenFrame returns an open frame. Each end picks a new nonce for each stream, which keeps
// apart the frames of successive streams that have the same ID.
func OpenFrame(sender, receiver uint64) *Frame {
	return &Frame{Kind: KindOpen, Payload: le.AppendUint64(le.AppendUint64(nil, sender), receiver)}
}

// CloseFrame returns a close frame. The text, which may be empty, is a manager's account of what went wrong.
func CloseFrame(sender, receiver uint64, why Reason, text string) *Frame {
	f := OpenFrame(sender, receiver)
	f.Kind = KindClose
	f.Payload = append(append(f.Payload, byte(why)), text[:min(len(text), maxCloseText)]...)
	return f
}

// Valid reports whether the kind is known, and allows the payload's size.
func (f *Frame) Valid() bool {
	switch size := len(f.Payload); f.Kind {
	case KindRecords, KindPiece:
		return size <= MaxPayload
	case KindPing, KindAck, KindBlockAck:
		return size == 0
	case KindBlock:
		return size == BlockLen
	case KindRelease:
		return size == releaseLen
	case KindOpen:
		return size == openLen
	case KindClose:
		return size >= closeLen && size <= closeLen+maxCloseText
	}
	return false
}

// Nonces returns those of a valid open or close frame.
func (f *Frame) Nonces() (sender, receiver uint64) {
	return le.Uint64(f.Payload), le.Uint64(f.Payload[8:])
}

// Closes reports whether a valid close frame applies to the stream with these nonces: either has to fit.
func (f *Frame) Closes(nonce, peerNonce uint64) bool {
	sender, receiver := f.Nonces()
	return receiver == nonce || sender == peerNonce && sender != 0
}

// Reason returns that of a valid close frame.
func (f *Frame) Reason() Reason { return Reason(f.Payload[openLen]) }

// ReasonFor returns what a manager tells the streams of a trunk that has failed.
func ReasonFor(cause error, wasOpen bool) (why Reason, text string) {
	member, referred := errors.AsType[link.Member](cause)
	switch {
	case referred:
		return ReasonShared, strconv.Itoa(int(member.Port))
	case errors.Is(cause, channel.ErrNobody):
		return ReasonNobody, ""
	case errors.Is(cause, link.ErrWrongKey):
		return ReasonWrongKey, ""
	case errors.Is(cause, link.ErrRefused):
		return ReasonRefused, cause.Error()
	case wasOpen:
		return ReasonBroken, cause.Error()
	}
	return ReasonLost, cause.Error()
}

// ErrGivenUp is the cause with which a channel ends whose peer has closed it without a goodbye, as one does that closes in mid-handshake.
var ErrGivenUp = errors.New("it has given up on us; connect again")

var reasonErrors = map[Reason]error{
	ReasonNobody:   fmt.Errorf("%w: %w", link.ErrRefused, channel.ErrNobody),
	ReasonRefused:  link.ErrRefused,
	ReasonWrongKey: fmt.Errorf("%w: the peer holds another; give both ends the same key", link.ErrWrongKey),
	ReasonDied:     errors.New("its process has ended without closing its endpoint"),
	ReasonLost:     errors.New("the node manager cannot reach it"),
	ReasonAbuse:    errors.New("a node manager has cut the channel"),
	ReasonBroken:   errBroken,
}

// err returns the cause with which a valid close frame ends a channel.
func (f *Frame) err() error {
	if port, err := strconv.ParseUint(string(f.Payload[closeLen:]), 10, 16); err == nil && f.Reason() == ReasonShared {
		return link.Member{Port: uint16(port)}
	}
	err := reasonErrors[f.Reason()]
	if err == nil {
		err = ErrGivenUp
	}
	switch text := string(f.Payload[closeLen:]); {
	case text != "": // it comes from a peer, and may end up on a terminal
		return fmt.Errorf("%w: %s", err, strings.Trim(strconv.Quote(text), `"`))
	case f.Reason() == ReasonRefused:
		return fmt.Errorf("%w: the peer is closing, has given up on us, or has reached its MaxPeers", err)
	}
	return err
}
