package msg

import (
	"errors"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/wire"
)

// Down implements channel.Handler.
func (p *Peer) Down(cause error) {
	if !p.writable && p.Router != nil && p.Router.Reroute(cause) {
		return
	}
	p.depart(p.errorf(ErrPeerLost, cause), p.sender.allAcknowledged())
}

// Lose ends the channel to a peer that has not departed, without a goodbye.
func (p *Peer) Lose(cause error) {
	ch := p.channel
	p.Down(cause)
	ch.Close(false)
}

func (p *Peer) onBye(received, reason uint64) {
	err := p.errorf(ErrPeerClosed, errGoodbye)
	switch reason {
	case wire.ReasonEvicted:
		err = p.errorf(ErrPeerClosed, errEvictedUs)
	case wire.ReasonKeyRemoved:
		err = p.errorf(ErrPeerClosed, p.keyRemoved("it has"))
	case wire.ReasonViolation:
		err = p.errorf(ErrPeerLost, errBlamesUs)
	}
	p.channel.Close(false)
	p.depart(err, received == p.sender.delivery.sent)
}

// goodbye ends the channel from our side.
func (p *Peer) goodbye(reason uint64, cause error) {
	if p.gone != nil {
		return
	}
	delivered := p.sender.allAcknowledged()
	if p.writable {
		p.control(wire.RecordBye, p.receiver.received, reason, p.requests.takenHere)
	}
	p.channel.Close(true)
	p.depart(cause, delivered)
}

// depart fails all that needs the peer. Its whole messages stay, to be received.
func (p *Peer) depart(cause error, delivered bool) {
	e := p.engine
	p.gone = cause
	p.channel = nil
	e.peers.live--
	if p.Router != nil {
		p.Router.Forget()
	}
	p.sender.onDeparture(cause, delivered)
	p.receiver.onDeparture(cause)
	e.stalls.onDeparture(p)
	p.failOperations(cause)
	p.services.end(cause)
	e.matcher.discards.Forget(p.number)
	if e.observer != nil {
		e.observer.PeerDeparted(p.number, cause)
	}
	if p.writable {
		e.onEvent(Event{Peer: p.number, Addr: p.addr, Err: cause})
	}
	e.peers.remember(p)
}

func (p *Peer) failOperations(cause error) {
	unsent, delivery, anyFailed := notSent(cause), &p.sender.delivery, false
	for _, ops := range []*list.List[Op]{&p.sender.active, &p.sender.queue, &p.waiting, &p.target.serving} {
		for op := ops.Front(); op != nil; op = ops.Front() {
			err := cause
			switch {
			case op.kind == kindFlush && (!anyFailed || delivery.failure != nil):
				err = delivery.reportAfter(cause)
			case op.confirming() && delivery.failure == nil && errors.Is(cause, ErrPeerClosed):
				err = nil // The peer's goodbye has counted the message.
			case op.unsent():
				err = unsent
			}
			anyFailed = anyFailed || err != nil
			p.engine.matcher.failOrRepost(op, err)
		}
	}
}
