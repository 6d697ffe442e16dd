package msg

import "time"

// A slow sender must not hold a receive from AnyPeer while other peers' messages wait for
// it. Undoing the match would start the transfer again, for ever. So the transfer goes on
// into the sender's share of the pool instead, and the receive is posted afresh. Receives
// from AnyPeer pass the message over until it is all there. It stays an announcement
// meanwhile, so its send still completes only when it has been received.

const (
	// slowChecks is how many calls of CheckStalls a transfer may hold a receive that others need.
	slowChecks = 2
	// A peer stops counting as slow when a prefetch has taken less than fastPrefetch.
	fastPrefetch = 50 * time.Millisecond
	// minPrefetch is more than any payload record holds, so the bytes come on the bulk lane.
	minPrefetch = 16 << 10
)

func (t *stallTracker) moveAsideIfSlow(op *Op) (moved bool) {
	slow := op.watch.checks >= slowChecks && op.watch.stalledChecks == 0
	return slow && t.neededByOthers(op) && t.moveAside(op)
}

// moveAside frees a receive from the message of a slow peer, if the pool can take that now or soon.
func (t *stallTracker) moveAside(op *Op) (moved bool) {
	p, size := op.peer, len(op.buf)
	switch {
	case size < minPrefetch:
		return false
	case size <= p.receiver.credit.Share():
		t.prefetch(op)
	case t.fetching > 0 && size <= t.engine.limits.Unexpected/2:
		// Other prefetches hold the room, and will give it up. The transfer starts again then.
		p.stall.room = size
		t.deferred.PushBack(&p.stall.node, p)
		t.engine.stats.Revoked++
		t.putBack(t.unmatch(op))
	default:
		return false
	}
	p.stall.slow = true
	t.engine.matcher.repost(op)
	return true
}

// resumeDeferred offers the messages again that have room now, or can expect none.
func (t *stallTracker) resumeDeferred() {
	for range t.deferred.Len() {
		p := t.deferred.Front()
		if p == nil {
			return
		}
		if p.stall.room > max(0, p.receiver.credit.Share()) && t.fetching > 0 {
			t.deferred.PushBack(&p.stall.node, p)
			continue
		}
		p.stall.node.Unlink()
		p.stall.room = 0
		t.offerSkipped(p)
	}
}

// prefetch moves the transfer of a receive into the pool.
func (t *stallTracker) prefetch(op *Op) {
	e, p := t.engine, op.peer
	fetch := e.ops.start(kindPrefetch, make([]byte, len(op.buf)))
	fetch.peer = p
	fetch.stage = landing
	fetch.filled = append(fetch.filled, op.filled...)
	for _, r := range op.filled {
		copy(fetch.buf[r.Start:r.End], op.buf[r.Start:r.End])
	}
	// The sender knows the transfer by the receive's name.
	fetch.name = op.name
	e.ops.named.Replace(op.name, fetch)
	op.name = 0
	op.filled = op.filled[:0]
	p.receiver.credit.Store(len(fetch.buf))

	m := t.unmatch(op)
	e.store.detail(m).prefetch = fetch
	e.store.Wait(m)
	e.stats.Prefetched++
	t.prefetches++
	t.fetching++
	p.stall.skip()
}

// onPrefetched makes a message available whose payload is all in the pool.
func (t *stallTracker) onPrefetched(fetch *Op) {
	p := fetch.peer
	fetch.stage = prefetched
	t.fetching--
	p.stall.slow = p.stall.slow && t.engine.clock-fetch.began >= fastPrefetch
	t.offerSkipped(p)
}

// readPrefetched fills a receive from the pool, or else ends any prefetch of its message.
func (t *stallTracker) readPrefetched(op *Op) (filled bool) {
	fetch := op.message.Value.state().prefetch
	if fetch == nil || fetch.stage != prefetched || len(fetch.buf) < len(op.buf) {
		t.dropPrefetch(op.message)
		return false
	}
	copy(op.buf, fetch.buf)
	return true
}

func (t *stallTracker) dropPrefetch(m *message) {
	p, fetch := m.Sender(), m.Value.state().prefetch
	if fetch == nil {
		return
	}
	m.Value.detail.prefetch = nil
	t.prefetches--
	if fetch.stage == landing {
		t.fetching--
	}
	if fetch.stage == landing && p.gone == nil {
		// The caller may be in the middle of matching, so the messages behind this one wait for a check.
		t.deferred.PushBack(&p.stall.node, p)
	}
	size := len(fetch.buf)
	fetch.orphan = true
	t.engine.ops.finish(fetch, nil)
	p.receiver.credit.Release(size)
}
