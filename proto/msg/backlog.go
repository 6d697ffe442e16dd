package msg

// A Backlog is what waits at a sender for one peer: the sends and accesses that have not
// completed, and the copies of completed sends that the peer has had no room for.
type Backlog struct {
	Sends int
	Bytes int
}

func (b *Backlog) add(op *Op) {
	b.Sends++
	b.Bytes += op.status.Len
}

func (b *Backlog) remove(op *Op) {
	b.Sends--
	b.Bytes -= op.status.Len
}

// Backlog returns what waits for a peer. It is zero if the number names none.
func (e *Engine) Backlog(peer int) Backlog {
	if p := e.peers[peer]; p != nil {
		return p.backlog
	}
	return Backlog{}
}

// leaveBacklog takes a send, an access or a copy off the books.
func (e *Engine) leaveBacklog(op *Op) {
	if op.kind == kindHeld {
		e.held--
		op.peer.held--
	} else {
		e.stats.Sends--
	}
	if op.peer != nil {
		op.peer.backlog.remove(op)
	}
}
