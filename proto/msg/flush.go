package msg

import (
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/proto/wire"
)

// Flush starts waiting until all that was started for a peer has reached its
// message layer. It fails if a send that had completed may not have.
func (e *Engine) Flush(peer int) *Op {
	op := e.newOp(kindFlush, nil)
	op.status.Peer = peer
	switch p := e.peers[peer]; {
	case e.closed:
	case peer == NoPeer:
		return e.finish(op, nil)
	case p != nil && p.gone != nil:
		return e.finish(op, p.lastWord())
	case p != nil && p.reported && p.active.Len()+p.queue.Len() == 0:
		p.failure = nil // every flush that it concerned has returned it, and the connection carries on
	}
	return e.ask(op)
}

// Ping starts waiting for an answer from a peer, after connecting if need be.
func (e *Engine) Ping(peer int) *Op {
	op := e.newOp(kindPing, nil)
	op.status.Peer = peer
	return e.ask(op)
}

func (e *Engine) ask(op *Op) *Op {
	p, err := e.reach(op.status.Peer)
	if err != nil {
		return e.finish(op, err)
	}
	p.submit(op)
	return op
}

func (p *Peer) askFlush(op *Op) {
	p.activate(op)
	if op.kind == kindPing {
		p.passive.PushBack(&op.node, op)
	}
	p.control(wire.RecordFlush, uint64(op.name))
}

// askConfirmation turns a send that has been written whole into a ping, whose answer
// shows that the peer has the message.
func (p *Peer) askConfirmation(op *Op) {
	p.engine.leaveBacklog(op)
	op.kind, op.stage, op.name = kindPing, announced, p.engine.named.Add(op)
	p.passive.PushBack(&op.node, op)
	r := wire.Record{Kind: wire.RecordFlush}
	r.Words[0] = uint64(op.name)
	p.write(&r, urgency(op.more))
}

func (op *Op) confirming() bool { return op.confirm && op.kind == kindPing }

func (p *Peer) onFlushed(name uint64) {
	switch op := p.lookUp(name); {
	case op == nil:
	case op.kind == kindPing:
		p.engine.finish(op, nil)
	case op.kind.isFlush():
		op.stage = answered
		if op.kind == kindFarewell {
			p.sentUpTo = 0 // the peer has everything, whatever the channel has heard so far
		}
		if op.kind == kindDrain {
			p.passUnmatched(op)
		}
		p.finishFlushes()
	}
}

// finishFlushes finishes the answered flushes that have nothing left before them.
func (p *Peer) finishFlushes() {
	for op := p.active.Front(); op != nil && op.stage == answered; op = p.active.Front() {
		var err error
		if op.kind == kindFlush {
			err, p.reported = p.failure, true
		}
		p.engine.finish(op, err)
	}
}

// undelivered keeps, for a flush, the first failure of a send that had completed.
func (p *Peer) undelivered(cause error) {
	if p.failure == nil || p.reported {
		p.reported = false
		p.failure = fmt.Errorf("%w; %w", cause, errUndelivered)
	}
}

// lastWord returns the result of flushing a peer that has gone. One that said
// goodbye after it had received everything has nothing to be flushed.
func (p *Peer) lastWord() error {
	if p.reported = true; p.failure == nil && !errors.Is(p.gone, ErrPeerClosed) {
		return p.gone
	}
	return p.failure
}

// unreported returns the failure that no flush has returned, if there is one.
func (p *Peer) unreported() error {
	if p.reported {
		return nil
	}
	return p.failure
}

// unsettled reports whether a flush would have anything to wait for, or to report.
func (p *Peer) unsettled() bool {
	return p.unreported() != nil ||
		p.gone == nil && (p.queue.Len()+p.active.Len() > 0 || p.sentUpTo > p.channel.Confirmed())
}

// FlushAll starts a flush for each peer that needs one.
func (e *Engine) FlushAll() (ops []*Op) {
	if e.closed {
		return []*Op{e.finish(e.newOp(kindFlush, nil), ErrClosed)}
	}
	if e.unreported != nil {
		ops = append(ops, e.finish(e.newOp(kindFlush, nil), e.unreported))
		e.unreported = nil
	}
	for p := e.known.Front(); p != nil; p = p.node.Next() {
		if p.unsettled() {
			ops = append(ops, e.Flush(p.number))
		}
	}
	return ops
}
