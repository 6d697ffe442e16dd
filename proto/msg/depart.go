package msg

import (
	"errors"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/wire"
)

// rememberedPeers is how many departed peers are kept to say why they left.
const rememberedPeers = 1024

// Down implements channel.Handler.
func (p *Peer) Down(cause error) {
	if !p.writable && p.Router != nil && p.Router.Reroute(cause) {
		return
	}
	p.depart(p.errorf(ErrPeerLost, cause), p.sentUpTo <= p.channel.Confirmed())
}

// Lose ends the channel to a peer that has not departed, without a goodbye.
func (p *Peer) Lose(cause error) {
	ch := p.channel
	p.Down(cause)
	ch.Close(false)
}

func (p *Peer) onBye(taken, reason uint64) {
	err := p.errorf(ErrPeerClosed, errGoodbye)
	switch reason {
	case wire.ReasonEvicted:
		err = p.errorf(ErrPeerClosed, errEvictedUs)
	case wire.ReasonViolation:
		err = p.errorf(ErrPeerLost, errAccused)
	}
	p.channel.Close(false)
	p.depart(err, taken == p.sent)
}

// goodbye ends the channel from our side.
func (p *Peer) goodbye(reason uint64, cause error) {
	if p.gone != nil {
		return
	}
	delivered := p.sentUpTo <= p.channel.Confirmed()
	if p.writable {
		p.control(wire.RecordBye, p.taken, reason)
	}
	p.channel.Close(true)
	p.depart(cause, delivered)
}

// Evict ends the connection to a peer, and drops its messages.
func (e *Engine) Evict(peer int) error {
	p := e.peers[peer]
	switch {
	case e.closed:
		return ErrClosed
	case p == nil && (peer < 0 || peer >= e.nextPeer):
		return e.noSuchPeer(peer)
	case p != nil:
		p.purge(nil)
		p.goodbye(wire.ReasonEvicted, p.errorf(ErrPeerClosed, errEvicted))
	}
	return nil
}

// purge drops the messages that no receive has begun to take, but for those that
// spare, unless it is nil, picks.
func (p *Peer) purge(spare func(*message) bool) {
	for m := p.messages.Front(); m != nil; {
		next := m.Next()
		if m != p.partial && m.Value.state().taker == nil && (spare == nil || !spare(m)) {
			p.discard(m)
		}
		m = next
	}
}

// depart fails all that needs the peer. Its whole messages stay, to be received.
func (p *Peer) depart(cause error, delivered bool) {
	e := p.engine
	p.gone, p.channel, p.directBelow = cause, nil, 0
	if e.stats.Peers--; p.Router != nil {
		p.Router.Forget()
	}
	e.stats.DepartedBytes += p.account.buffered
	if p.messages.Front() != nil {
		e.departedWithMessages++
	}
	if !delivered {
		p.undelivered(cause)
	}
	if m := p.partial; m != nil {
		p.endPartial()
		e.free(m)
	}
	for m := p.messages.Front(); m != nil; {
		next := m.Next()
		if m.Value.announced() && m.Value.state().taker == nil {
			p.breakAnnouncement(m, cause)
		}
		m = next
	}
	p.stall.node.Unlink()
	p.acquit()
	p.failAll(cause)
	e.discards.forget(p.number)
	if errors.Is(cause, ErrPeerLost) && p.isRank() {
		e.breakBand(cause)
	}
	p.announcements = nil
	p.closeAccount()
	if p.writable {
		e.onEvent(Event{Peer: p.number, Addr: p.addr, Err: cause})
	}
	e.remember(p)
}

func (p *Peer) failAll(cause error) {
	unsent, cutShort := notSent(cause), false
	for _, ops := range []*list.List[Op]{&p.active, &p.queue, &p.passive, &p.served} {
		for op := ops.Front(); op != nil; op = ops.Front() {
			err := cause
			switch {
			case op.kind == kindFlush && (!cutShort || p.failure != nil):
				err = p.lastWord()
			case op.confirming() && p.failure == nil && errors.Is(cause, ErrPeerClosed):
				err = nil // its goodbye has counted the message
			case op.unsent():
				err = unsent
			}
			cutShort = cutShort || err != nil
			p.engine.bereave(op, err)
		}
	}
}

func (e *Engine) remember(p *Peer) {
	e.departed.Push(p)
	if e.departed.Len() > rememberedPeers {
		oldest := e.departed.Pop()
		oldest.expired = true
		oldest.forgetIfSpent()
	}
}

// Gone reports whether a number names no live peer.
func (e *Engine) Gone(peer int) bool {
	p := e.peers[peer]
	return p == nil || p.gone != nil
}

// Departed returns the peers at addr that have departed and left messages, oldest first.
func (e *Engine) Departed(addr string) (numbers []int) {
	for p := e.known.Front(); p != nil && e.departed.Len() > 0; p = p.node.Next() {
		if p.gone != nil && p.messages.Front() != nil && p.addr == addr {
			numbers = append(numbers, p.number)
		}
	}
	return numbers
}

// forgetIfSpent drops a peer that left long ago, once its last message is read.
func (p *Peer) forgetIfSpent() {
	if e := p.engine; p.expired && p.messages.Front() == nil {
		if e.unreported == nil {
			e.unreported = p.unreported()
		}
		delete(e.peers, p.number)
		p.node.Unlink()
	}
}
