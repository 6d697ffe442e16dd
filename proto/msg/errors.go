package msg

import (
	"context"
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/proto/wire"
)

// The errors of operations. Package xnic documents them.
var (
	ErrClosed      = errors.New("xnic: endpoint is closed")
	ErrPeerLost    = errors.New("xnic: peer lost")
	ErrPeerClosed  = errors.New("xnic: peer closed")
	ErrUnknownPeer = errors.New("xnic: unknown peer")
	ErrNotSent     = errors.New("the message was not sent")
	ErrTruncated   = errors.New("xnic: message truncated: it is longer than the buffer; Status.Len has its size")
	ErrAborted     = errors.New("xnic: transfer aborted: one side canceled it after the match")
	ErrLimit       = errors.New("xnic: limit reached")
	ErrAccess      = errors.New("xnic: remote access refused")
	ErrInvalid     = errors.New("xnic: invalid argument")
	ErrKeyRemoved  = errors.New("key removed")
	ErrCanceled    = fmt.Errorf("xnic: request canceled: %w", context.Canceled)
)

var (
	errCanceledUnsent = notSent(ErrCanceled)
	errClosedUnsent   = notSent(ErrClosed)
	errSendAnyTag     = notSent(fmt.Errorf("%w: AnyTag is for receives only", ErrInvalid))
	errNoMemory       = fmt.Errorf("%w: NoPeer has no memory", ErrInvalid)
	errStaleClaim     = fmt.Errorf("%w: the claim has been read or dropped, or its peer evicted", ErrInvalid)
)

func notSent(cause error) error { return fmt.Errorf("%w; %w", cause, ErrNotSent) }

// noSuchPeer explains a number that names no Peer.
func (e *Engine) noSuchPeer(number int) error {
	switch {
	case number == AnyPeer:
		return fmt.Errorf("%w: AnyPeer is for receives only; name one peer, such as a Status.Peer", ErrUnknownPeer)
	case e.peers.wasGiven(number):
		return fmt.Errorf("peer %d left long ago; connect again (%w, or %w)", number, ErrPeerClosed, ErrPeerLost)
	case e.observer != nil:
		return e.observer.ExplainUnknown(number)
	}
	return fmt.Errorf("%w %d: use a number from Connect or Status.Peer", ErrUnknownPeer, number)
}

// errorf returns an error of the given kind that names the peer.
func (p *Peer) errorf(kind, cause error) error {
	if p.writable || kind != ErrPeerLost { //nolint:errorlint // kind is a sentinel itself
		return fmt.Errorf("%w: peer %d (%s): %w", kind, p.number, p.addr, cause)
	}
	if o := p.engine.observer; o != nil {
		if err := o.ExplainDial(p.number, p.addr, cause); err != nil {
			return err
		}
	}
	return fmt.Errorf("xnic: cannot connect to %s: %w%.0w", p.addr, cause, kind)
}

func (p *Peer) limitError(what string, limit int, remedy string) error {
	return notSent(p.errorf(ErrLimit, fmt.Errorf("%s is limited to %d; %s", what, limit, remedy)))
}

// A violation is a record that a correct peer would not send.
type violation string

func (v violation) Error() string { return "it broke the protocol: " + string(v) }

// Causes of a departure.
var (
	errGoodbye     = errors.New("it has closed its endpoint")
	errRetired     = errors.New("it waits in Close, and will send and receive no more; after an error, a rank should call Abort instead")
	errEvictedUs   = errors.New("it has evicted us")
	errEvicted     = errors.New("we have evicted it")
	errBlamesUs    = errors.New("it says that we broke the protocol")
	errNoProgress  = errors.New("it has no room for our last messages, and has stopped receiving; Flush before Close waits for longer")
	errUndelivered = errors.New("a message whose send had completed may not have been delivered")
)

// accessRefusals are the causes of ErrAccess, by the reason that the target gives.
var accessRefusals = map[uint64]error{
	wire.ReasonNoRegion:   errors.New("it has no region with that handle; ask it for a current one"),
	wire.ReasonNoRight:    errors.New("the region was not registered with the right to do that; atomics need both rights"),
	wire.ReasonBounds:     errors.New("the access lies outside the region; check its offset and length"),
	wire.ReasonMisaligned: errors.New("the word is not aligned to 8 bytes in its memory; register a []uint64, and use a multiple of 8"),
	wire.ReasonRevoked:    errors.New("the region was deregistered in mid-transfer, so only some bytes have moved"),
}
