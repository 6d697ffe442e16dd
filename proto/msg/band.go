package msg

import (
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/proto/wire"
)

// Matching spaces. Those above MaxSpace carry a job's own messages.
const (
	MaxSpace        = CollectiveSpace - 1
	CollectiveSpace = wire.ClosingSpace - 1
	ClosingSpace    = wire.ClosingSpace
)

// NoticeBit marks a tag of CollectiveSpace as that of a message for Engine.OnNotice.
const NoticeBit = 1 << 63

var (
	errRetired    = errors.New("it waits in Close, and will send and receive no more; after an error, a rank should call Abort instead")
	errAllRetired = fmt.Errorf("%w: every other rank waits in Close; after an error, a rank should call Abort instead", ErrPeerClosed)
)

// A band is a fixed set of peers that depend on each other: the ranks of a job.
type band struct {
	others  int   // zero for an engine whose peers come and go
	retired int   // how many of those have said that they have
	broken  error // why no receive from AnyPeer can count on its message

	canvassed bool
}

// Band says that the peers added so far, one of which is the engine itself, are the ranks
// of a job. From then on the loss of one fails the receives from AnyPeer.
func (e *Engine) Band() { e.band.others = e.nextPeer - 1 }

// isRank reports whether the peer is one of the band. A rank may connect to other endpoints too.
func (p *Peer) isRank() bool { return p.engine.band.others > 0 && p.number <= p.engine.band.others }

// breakBand fails the receives from AnyPeer, and later ones that find no message.
func (e *Engine) breakBand(cause error) {
	if e.band.broken != nil {
		return
	}
	e.band.broken = cause
	for op := e.anyReceives.Front(); op != nil; op = e.anyReceives.Front() {
		e.finish(op, cause)
	}
}

// Retire tells the peers, and those that connect later, that no more messages will
// be sent or received outside ClosingSpace, so that none waits for one. Registered
// memory is still served. It does nothing while a send has yet to be written.
func (e *Engine) Retire() {
	peers := e.allPeers()
	for _, p := range peers {
		for op := p.queue.Front(); op != nil; op = op.node.Next() {
			if op.status.Space != ClosingSpace {
				return
			}
		}
	}
	if e.retired {
		return
	}
	e.retired = true
	for _, p := range peers {
		p.directBelow = 0
		p.purge(func(m *message) bool { return m.Space == ClosingSpace })
		if p.writable && p.gone == nil {
			p.control(wire.RecordRetire)
		}
	}
}

// shuns reports whether the engine has retired from a space.
func (e *Engine) shuns(space uint32) bool { return e.retired && space != ClosingSpace }

func (p *Peer) onRetire() {
	e := p.engine
	if p.retired || e.retired {
		return
	}
	p.retired = true
	for op := p.passive.Front(); op != nil; {
		next := op.node.Next()
		if op.stage == posted && op.want.Space != ClosingSpace {
			e.finish(op, p.errorf(ErrPeerClosed, errRetired))
		}
		op = next
	}
	if !p.isRank() {
		return
	}
	e.band.retired++
	if e.anyReceives.Len() > 0 {
		e.canvass()
	}
}

// Deserted reports whether there are receives from AnyPeer for which only the engine itself can send.
func (e *Engine) Deserted() bool {
	return e.band.retired > 0 && e.band.retired == e.band.others && e.anyReceives.Len() > 0
}

// FailDeserted fails those of them whose result the program seeks. For the others it may
// still be computing what it will send to itself.
func (e *Engine) FailDeserted(sought func(*Op) bool) {
	for op := e.anyReceives.Front(); op != nil; {
		next := op.node.Next()
		if sought(op) {
			e.finish(op, errAllRetired)
		}
		op = next
	}
}

// Awaited reports whether a caller waits for op, or for the next of the completions that it is to be among.
func (e *Engine) Awaited(op *Op) bool { return op.Waiter != nil || op.notify && e.listeners.Len() > 0 }

// canvass connects to every peer, since only over a connection do we learn that it has retired.
func (e *Engine) canvass() {
	if e.band.canvassed || e.band.others == 0 {
		return
	}
	e.band.canvassed = true
	for p := e.known.Front(); p != nil; p = p.node.Next() {
		if p.isRank() && p.gone == nil && !p.writable {
			p.channel.Open()
		}
	}
}
