package msg

import "github.com/xnic-net/xnic/proto/wire"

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
	if e.closed || e.retired || !e.stalls.idle() || peer == NoPeer {
		return false
	}
	if e.unexpected.AnyWaiting() {
		pattern := Match{Peer: peer, Tag: tag}.pattern()
		if e.find(&pattern) != nil {
			return false
		}
	}
	x := &e.expectation
	x.open, x.met, x.peer, x.tag, x.buf = true, false, peer, tag, buf
	return true
}

// Expected ends the expectation. If it has taken a message, that is described in status,
// which must be zero.
func (e *Engine) Expected(status *Status) (met bool) {
	x := &e.expectation
	if x.open, x.buf = false, nil; x.met {
		status.Peer, status.Tag, status.Len, status.Data = x.peer, x.tag, x.size, x.data
	}
	return x.met
}

// take is offered a whole message that no posted receive fits.
func (x *expectation) take(peer int, r *wire.Record) (taken bool) {
	if !x.open || x.peer != peer && x.peer != AnyPeer || x.tag != r.Words[0] && x.tag != AnyTag ||
		r.Space != 0 || len(r.Payload) > len(x.buf) {
		return false
	}
	x.open, x.met, x.peer, x.tag, x.data = false, true, peer, r.Words[0], r.Data
	x.size = copy(x.buf, r.Payload)
	return true
}
