package msg

// An eager message is matched only once it is whole. But if a receive that names its peer
// is posted, nothing else can take either of them meanwhile. So the parts go straight to
// that buffer, and are moved to cells only if the receive ends first.
type earlyLanding struct {
	op   *Op
	size int
}

// landEarly finds such a receive, if there is one, for the partial message.
func (p *Peer) landEarly() {
	e, key := p.engine, p.partial.Key()
	if !p.goesToOldestReceive(key) {
		return
	}
	if op := e.posted.Find(key); op != nil && op.kind == kindRecv && op.peer == p && len(op.buf) >= p.partial.Value.size {
		p.early.op = op
	}
}

func (op *Op) landsEarly() bool { return op.peer != nil && op.peer.early.op == op }

// vacate gives a posted receive its buffer back.
func (op *Op) vacate() {
	if p := op.peer; op.landsEarly() {
		p.partialWriter.write(&p.engine.cells, op.buf[:p.early.size])
		p.early = earlyLanding{}
	}
}
