package msg

// Drain starts waiting, for each peer that needs it, until all that was started for the
// peer has arrived. Unlike a flush, it leaves out the messages that arrive only when they
// are received, unless that has begun. So it never waits for the peer's program.
func (e *Engine) Drain() (ops []*Op) {
	e.draining = true
	for p := e.known.Front(); p != nil; p = p.node.Next() {
		if p.gone == nil && (p.unsettled() || p.awaitsConfirmation()) {
			op := e.newOp(kindDrain, nil)
			op.status.Peer = p.number
			ops = append(ops, e.ask(op))
		}
	}
	return ops
}

func (p *Peer) awaitsConfirmation() bool {
	for op := p.passive.Front(); op != nil; op = op.node.Next() {
		if op.confirming() {
			return true
		}
	}
	return false
}

// passUnmatched puts behind a drain what it does not wait for. Its answer has come,
// and so has the grant for each earlier message that a receive had matched.
func (p *Peer) passUnmatched(drain *Op) {
	last := drain
	for op := p.active.Front(); op != drain; {
		next := op.node.Next()
		if op.kind.isFlush() || op.stage == revoked || op.stage == announced && !op.kind.isAccess() {
			op.node.Unlink()
			p.active.InsertAfter(&last.node, &op.node, op)
			last = op
		}
		op = next
	}
}

// releaseDrains has the drains stop waiting for a message whose match has been undone.
func (p *Peer) releaseDrains(message *Op) {
	if !p.engine.draining {
		return
	}
	for op := p.active.Back(); op != message; op = op.node.Prev() {
		if op.kind == kindDrain && op.stage == answered {
			p.passUnmatched(op)
			return
		}
	}
}
