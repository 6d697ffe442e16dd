package msg

import "github.com/xnic-net/xnic/proto/wire"

// Retire closes every space but ClosingSpace, in both directions, and tells the present and
// later peers. Registered memory is still served.
func (e *Engine) Retire() {
	if e.retired {
		return
	}
	e.retired = true
	for _, p := range e.peers.snapshot() {
		p.sender.closeFastPath()
		p.receiver.purge(func(m *message) bool { return m.Space == ClosingSpace })
		if p.writable && p.gone == nil {
			p.control(wire.RecordRetire)
		}
	}
}

// HasUnwrittenSends reports whether an operation outside ClosingSpace still waits to be written.
func (e *Engine) HasUnwrittenSends() bool {
	for p := range e.peers.all() {
		for op := range p.sender.queue.All() {
			if op.status.Space != ClosingSpace {
				return true
			}
		}
	}
	return false
}

// spaceClosed reports whether the engine sends and receives no more messages in a space.
func (e *Engine) spaceClosed(space uint32) bool {
	return e.closed || e.retired && space != ClosingSpace
}

func (p *Peer) onRetire() {
	e := p.engine
	if p.retired || e.retired {
		return
	}
	p.retired = true
	for op := range p.waiting.All() {
		if op.stage == posted && op.want.Space != ClosingSpace {
			e.ops.finish(op, p.errorf(ErrPeerClosed, errRetired))
		}
	}
	if e.observer != nil {
		e.observer.PeerRetired(p.number)
	}
}
