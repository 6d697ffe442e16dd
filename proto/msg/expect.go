package msg

import (
	"github.com/xnic-net/xnic/internal/linecopy"
	"github.com/xnic-net/xnic/proto/wire"
)

// An expectation is the newest receive, for as long as its caller does nothing but poll.
// It takes no Op, and only a whole message that fits its buffer.
type expectation struct {
	open, met bool
	peer      int
	tag       uint64
	buf       []byte
	size      int
	data      uint64
}

// Expect opens an expectation, in space zero, unless Recv would do more than wait. The caller
// may then only deliver records, until Expected.
func (e *Engine) Expect(peer int, tag uint64, buf []byte) bool {
	if e.spaceClosed(0) || !e.stalls.idle() || peer == NoPeer {
		return false
	}
	if e.store.AnyWaiting() {
		pattern := Match{Peer: peer, Tag: tag}.pattern()
		if e.matcher.find(&pattern) != nil {
			return false
		}
	}
	x := &e.matcher.expectation
	x.open = true
	x.met = false
	x.peer = peer
	x.tag = tag
	x.buf = buf
	return true
}

// Expected ends the expectation. If it has taken a message, that is described in status.
func (e *Engine) Expected(status *Status) (met bool) {
	x := &e.matcher.expectation
	x.open = false
	x.buf = nil
	if x.met {
		status.describe(x.peer, x.tag, x.size, 0, x.data)
	}
	return x.met
}

// take is offered a whole message that no posted receive fits.
func (x *expectation) take(peer int, r *wire.Record) (taken bool) {
	tag := r.Words[0]
	fits := (x.peer == peer || x.peer == AnyPeer) && (x.tag == tag || x.tag == AnyTag) && r.Space == 0
	if !x.open || !fits || len(r.Payload) > len(x.buf) {
		return false
	}
	x.open = false
	x.met = true
	x.peer = peer
	x.tag = tag
	x.data = r.Data
	x.size = linecopy.Copy(x.buf, r.Payload)
	return true
}
