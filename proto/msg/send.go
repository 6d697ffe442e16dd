package msg

import "github.com/xnic-net/xnic/proto/wire"

// ShortLimit returns the size of the largest short message on a channel.
func ShortLimit(maxRecord int) int { return maxRecord - wire.ShortOverhead }

// SendNow sends a short message if nothing stands in its way, which takes no Op.
// Otherwise it does nothing, and Send knows what to do.
func (e *Engine) SendNow(to Envelope, data []byte) (sent bool) {
	p := e.peers.find(to.Peer)
	if p == nil || to.Tag == AnyTag || to.Confirm || to.Synchronous {
		return false
	}
	s := &p.sender
	if len(data) >= s.fastBelow || s.queue.Len() > 0 || s.backlog.Sends >= e.limits.Sends {
		return false
	}
	if p.channel.Full() {
		return false
	}
	if !s.credit.Pay(len(data)) {
		return s.sendCopyUnpaid(to, data)
	}
	s.writeShort(&to, data)
	return true
}

// Send starts sending data.
func (e *Engine) Send(to Envelope, data []byte) *Op {
	op := e.ops.startSend(&to, data)
	if !e.SendNow(to, data) {
		return e.launch(op)
	}
	op.stage = done
	op.buf = nil
	return op
}

func (o *operations) startSend(to *Envelope, data []byte) *Op {
	op := o.start(kindSend, data)
	op.confirm = to.Confirm
	op.synchronous = to.Synchronous
	op.more = to.More
	op.status.describe(to.Peer, to.Tag, len(data), to.Space, to.Data)
	return op
}

// launch starts a send or an access, unless op.err or anything else is against it.
func (e *Engine) launch(op *Op) *Op {
	e.stats.Sends++
	if op.err != nil {
		return e.ops.finish(op, notSent(op.err))
	}
	if op.status.Peer == NoPeer && !e.closed {
		return e.ops.finish(op, nil)
	}
	p, err := e.reach(op.status.Peer)
	switch {
	case err != nil:
		return e.ops.finish(op, notSent(err))
	case e.spaceClosed(op.status.Space):
		return e.ops.finish(op, errClosedUnsent)
	case op.status.Tag == AnyTag:
		return e.ops.finish(op, errSendAnyTag)
	case p.sender.backlog.Sends >= e.limits.Sends:
		const remedy = "wait for some first, or evict a peer that has stopped reading"
		return e.ops.finish(op, p.limitError("the number of sends that wait for it", e.limits.Sends, remedy))
	}
	p.sender.backlog.add(op)
	p.sender.submit(op)
	return op
}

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

// Backlog returns what waits for a peer. It is zero if the number names none.
func (e *Engine) Backlog(peer int) Backlog {
	if p := e.peers.byNumber[peer]; p != nil {
		return p.sender.backlog
	}
	return Backlog{}
}

// Queues reports whether anything for a peer waits for credit or for room in its channel.
func (e *Engine) Queues(peer int) bool {
	p := e.peers.byNumber[peer]
	return p != nil && p.sender.queue.Len() > 0
}

// leaveBacklog stops counting a send, an access or a copy.
func (e *Engine) leaveBacklog(op *Op) {
	if op.kind == kindCopy {
		e.copies--
	} else {
		e.stats.Sends--
	}
	if op.peer != nil {
		op.peer.sender.leaveBacklog(op)
	}
}
