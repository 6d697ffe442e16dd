package xnic

import (
	"errors"

	"github.com/xnic-net/xnic/internal/host"
	"github.com/xnic-net/xnic/proto/coll"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// The errors of this package, for [errors.Is]. The text of the error that is
// returned names the peer, the cause and the remedy.
var (
	// ErrClosed means that the endpoint was closed before or during the operation.
	ErrClosed = msg.ErrClosed
	// ErrPeerLost means that the peer died, fell silent or could not be reached.
	ErrPeerLost = msg.ErrPeerLost
	// ErrManagerLost means that the endpoint's node manager has ended, so that it must
	// be opened again. It comes with ErrPeerLost from operations that name a peer.
	ErrManagerLost = host.ErrManagerLost
	// ErrPeerClosed means that the peer said goodbye, or that one side evicted the other.
	ErrPeerClosed = msg.ErrPeerClosed
	// ErrUnknownPeer means that the endpoint never gave out that peer number.
	ErrUnknownPeer = msg.ErrUnknownPeer
	// ErrRefused comes with ErrPeerLost when nobody listens, or the listener says no.
	ErrRefused = link.ErrRefused
	// ErrWrongKey comes with ErrPeerLost when the peer holds another key.
	ErrWrongKey = link.ErrWrongKey
	// ErrKeyRemoved comes with ErrPeerClosed when SetKeys, on either side, has removed the connection's key.
	ErrKeyRemoved = msg.ErrKeyRemoved
	// ErrNotSent comes with another error when the message is sure not to arrive.
	ErrNotSent = msg.ErrNotSent
	// ErrTruncated means that the buffer holds only the first bytes of the message.
	// Status.Len is its full length.
	ErrTruncated = msg.ErrTruncated
	// ErrCanceled is the result of a request canceled before it was matched. It
	// matches context.Canceled too.
	ErrCanceled = msg.ErrCanceled
	// ErrAborted means that one side canceled a message after the match.
	ErrAborted = msg.ErrAborted
	// ErrLimit means that a send would pass a limit, which the error names.
	ErrLimit = msg.ErrLimit
	// ErrAccess means that a peer refused an access to its memory.
	ErrAccess = msg.ErrAccess
	// ErrInvalid means that an argument or a setting makes no sense.
	ErrInvalid = msg.ErrInvalid
	// ErrMismatch means that the ranks of a group did not make the same collective call.
	ErrMismatch = coll.ErrMismatch
	// ErrStale means that a Request was used after its result had been collected.
	ErrStale = errors.New("xnic: stale request: its result has been collected, or handed to Poll or another waiter")
	// ErrNoKey means that Open found no key.
	ErrNoKey = errors.New(`xnic: no key: set Config.Key, or make a file with "xnic keygen -o FILE" and name it in ` + keyFileVariable)
)
