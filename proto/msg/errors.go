package msg

import (
	"context"
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/proto/channel"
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
	case e.band.others > 0 && (number < 0 || number >= e.nextPeer):
		return fmt.Errorf("%w %d: the ranks of this job are 0 to %d", ErrUnknownPeer, number, e.band.others)
	case number >= 0 && number < e.nextPeer:
		return fmt.Errorf("peer %d left long ago; connect again (%w, or %w)", number, ErrPeerClosed, ErrPeerLost)
	}
	return fmt.Errorf("%w %d: use a number from Connect or Status.Peer", ErrUnknownPeer, number)
}

// errorf returns an error of the given kind that names the peer.
func (p *Peer) errorf(kind, cause error) error {
	if !p.writable && kind == ErrPeerLost { //nolint:errorlint // kind is a sentinel itself
		if p.isRank() && errors.Is(cause, channel.ErrNobody) {
			return fmt.Errorf("%w: rank %d (%s) has ended without waiting for the others in Close%.0w", kind, p.number, p.addr, cause)
		}
		return fmt.Errorf("xnic: cannot connect to %s: %w%.0w", p.addr, cause, kind)
	}
	return fmt.Errorf("%w: peer %d (%s): %w", kind, p.number, p.addr, cause)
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
	errEvictedUs   = errors.New("it has evicted us")
	errEvicted     = errors.New("we have evicted it")
	errAccused     = errors.New("it says that we broke the protocol")
	errNoProgress  = errors.New("it has no room for our last messages, and has stopped receiving; Flush before Close waits for longer")
	errUndelivered = errors.New("a message whose send had completed may not have been delivered")
)
