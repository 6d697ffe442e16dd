package msg

import "github.com/xnic-net/xnic/proto/match"

// Recv starts receiving the oldest message that fits m into buf.
func (e *Engine) Recv(m Match, buf []byte) *Op { return e.matcher.post(e.ops.start(kindRecv, buf), m) }

// BlockingRecv is Recv for a caller that waits for the result before it does anything else.
func (e *Engine) BlockingRecv(m Match, buf []byte) *Op {
	op := e.ops.start(kindRecv, buf)
	op.blocking = true
	e.matcher.lastBlocking = m
	return e.matcher.post(op, m)
}

// MoreToReceive reports whether the last BlockingRecv, if it were repeated, would find a message waiting.
func (e *Engine) MoreToReceive() bool { return e.store.AnyWaiting() && e.matcher.repeatFinds() }

// AnyWaiting reports whether any message waits for a receive.
func (e *Engine) AnyWaiting() bool { return e.store.AnyWaiting() }

func (x *matcher) repeatFinds() bool {
	pattern := x.lastBlocking.pattern()
	return x.find(&pattern) != nil
}

// RecvLoan starts receiving the oldest message that fits m as Status.Loan.
func (e *Engine) RecvLoan(m Match) *Op { return e.matcher.post(e.ops.start(kindRecvLoan, nil), m) }

// Probe starts waiting for a message that fits m, and leaves it where it is.
func (e *Engine) Probe(m Match) *Op { return e.matcher.post(e.ops.start(kindProbe, nil), m) }

// Claim starts waiting for a message that fits m, and sets it aside for RecvClaimed.
func (e *Engine) Claim(m Match) *Op { return e.matcher.post(e.ops.start(kindClaim, nil), m) }

// RecvClaimed starts receiving a claimed message into buf.
func (e *Engine) RecvClaimed(claim Claim, buf []byte) *Op {
	op := e.ops.start(kindRecv, buf)
	op.want.Peer = NoPeer
	op.sequence = 0 // Its claim has done the matching.
	if e.closed {
		return e.ops.finish(op, ErrClosed)
	}
	m := e.store.redeem(claim)
	if m == nil {
		return e.ops.finish(op, errStaleClaim)
	}
	m.Sender().receiver.read(op, m)
	return op
}

// Posted returns how many receives, probes and claims wait for a message.
func (e *Engine) Posted() int { return e.matcher.posted.Len() }

// WantsFrames reports whether a receive waits that could be lent a frame.
func (e *Engine) WantsFrames() bool { return e.matcher.borrowers > 0 }

// WaitsForAnyPeer reports whether a receive, probe or claim from AnyPeer is posted.
func (e *Engine) WaitsForAnyPeer() bool { return e.matcher.fromAnyPeer.Len() > 0 }

// FailAnyPeer fails those of them that pick chooses.
func (e *Engine) FailAnyPeer(cause error, pick func(*Op) bool) {
	for op := range e.matcher.fromAnyPeer.All() {
		if pick(op) {
			e.ops.finish(op, cause)
		}
	}
}

func (m Match) pattern() match.Pattern { return match.Pattern{Key: m.key(), Shape: m.shape()} }

func (m Match) key() match.Key { return match.Key{Peer: m.Peer, Tag: m.Tag, Space: m.Space} }

func (m Match) shape() match.Shape {
	if m.Tag == AnyTag {
		m.Ignore = AnyTag
	}
	return match.Shape{Ignore: m.Ignore, AnyPeer: m.Peer == AnyPeer}
}

// overlaps reports whether some tag fits both, in the same space.
func (m *Match) overlaps(other *Match) bool {
	anyTag := m.Tag == AnyTag || other.Tag == AnyTag
	return m.Space == other.Space && (anyTag || (m.Tag^other.Tag)&^(m.Ignore|other.Ignore) == 0)
}
