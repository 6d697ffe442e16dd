package msg

import (
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/match"
	"github.com/xnic-net/xnic/proto/wire"
)

// A Peer is the other end of one channel, and that channel's channel.Handler.
type Peer struct {
	Router Router // nil if the channel is the only way

	engine  *Engine
	number  int
	addr    string
	channel channel.Channel // nil once it has departed
	gone    error           // why it has
	expired bool            // it departed before the last rememberedPeers did
	node    list.Node[Peer]

	writable    bool // the channel has opened
	introduced  bool // its open record has come
	retired     bool // its retire record has come
	maxRecord   int
	maxMessage  int
	directBelow int // the sizes that SendNow may send: none, unless all is well

	// Every pending operation that names the peer is in one of these.
	queue   list.List[Op] // waiting, in order, for the channel or for credit
	active  list.List[Op] // waiting, in order, for the peer's answer
	passive list.List[Op] // receives, and all else that a flush does not wait for
	served  list.List[Op] // our side of its accesses
	// Those of active and served that have a payload record to write.
	granted, unpaid list.List[Op]

	backlog  Backlog
	held     int // the copies in the backlog
	accesses int // those of active that are

	// Short and eager messages, by which both sides tell whether all have arrived.
	sent, taken uint64
	sentUpTo    channel.Position
	failure     error // of a completed send
	reported    bool  // a flush has returned failure
	closing     closeWatch

	messages          match.Queue[content, Peer]
	announcements     map[uint64]*message // by the sender's name for them
	mostAnnouncements int                 // that it has held
	unpaidID          uint64              // the name of the short record that comes next, if that is unpaid
	partial           *message            // an eager message that is still arriving
	partialWriter     payloadWriter
	early             earlyLanding // of partial
	stall             stallWatch

	wallet    wallet
	account   account
	envelopes envelopeReserve
}

// A Router chooses the channel to a peer.
type Router interface {
	// Reroute is told why a channel failed to open, and reports whether it has called Rebind.
	Reroute(cause error) bool
	// Forget says that the peer has departed.
	Forget()
}

// Rebind gives a peer that is not open another channel, and returns the last.
func (p *Peer) Rebind(ch channel.Channel) (old channel.Channel) {
	old, p.channel = p.channel, ch
	return old
}

// IsOpen reports whether the peer's channel has opened.
func (p *Peer) IsOpen() bool { return p.writable }

// AddPeer gives the far end of a channel a new number.
func (e *Engine) AddPeer(ch channel.Channel, addr string) *Peer {
	p := &Peer{engine: e, number: e.nextPeer, addr: addr, channel: ch}
	p.messages.Peer = p.number
	p.messages.Owner = p
	e.nextPeer++
	e.peers[p.number] = p
	e.known.PushBack(&p.node, p)
	e.stats.Peers++
	return p
}

// Number returns the peer's number.
func (p *Peer) Number() int { return p.number }

// SetAddr records that the peer has moved to another address.
func (p *Peer) SetAddr(addr string) { p.addr = addr }

// Addr returns the address of a peer, or "" if the number names none.
func (e *Engine) Addr(peer int) string {
	if p := e.peers[peer]; p != nil {
		return p.addr
	}
	return ""
}

// reach returns a live peer, and starts connecting to it if need be.
func (e *Engine) reach(number int) (*Peer, error) {
	p := e.peers[number]
	switch {
	case e.closed:
		return nil, ErrClosed
	case p == nil:
		return nil, e.noSuchPeer(number)
	case p.gone != nil:
		return nil, p.gone
	case e.failure != nil:
		return nil, e.failure
	case !p.writable:
		p.channel.Open()
	}
	return p, nil
}

// Opened implements channel.Handler.
func (p *Peer) Opened() {
	p.writable, p.maxRecord = true, p.channel.MaxRecord()
	p.control(wire.RecordOpen, uint64(p.engine.limits.Message), uint64(p.openAccount()))
	if p.engine.retired {
		p.control(wire.RecordRetire)
	}
	p.engine.onEvent(Event{Peer: p.number, Addr: p.addr})
}

// Writable implements channel.Handler.
func (p *Peer) Writable() { p.pump() }

// Waiting implements channel.Handler.
func (p *Peer) Waiting() bool { return p.queue.Len()+p.active.Len()+p.passive.Len()+p.served.Len() > 0 }

// Consume implements channel.Handler.
func (p *Peer) Consume(b []byte) int {
	if p.stall.suspect {
		p.acquit()
	}
	var r wire.Record
	for rest := b; p.gone == nil && len(rest) > 0; {
		size, ok := r.Parse(rest)
		if ok && size == 0 {
			return len(b) - len(rest)
		}
		fault := violation("a malformed record")
		if ok && r.Kind == wire.RecordShort && p.introduced { // what handle would do, a call sooner
			fault = p.onShort(&r)
		} else if ok {
			fault = p.handle(&r)
		}
		if fault != "" {
			p.goodbye(wire.ReasonViolation, p.errorf(ErrPeerLost, fault))
		}
		rest = rest[size:]
	}
	return len(b)
}

// handle acts on a record. One that names an unknown operation is ignored, since it
// may have crossed with our cancellation.
func (p *Peer) handle(r *wire.Record) violation {
	if p.introduced == (r.Kind == wire.RecordOpen) {
		return "an open record must come first, and once"
	}
	if p.unpaidID != 0 && r.Kind != wire.RecordShort {
		return "an unpaid record without its message"
	}
	switch r.Kind {
	case wire.RecordShort:
		return p.onShort(r)
	case wire.RecordUnpaid:
		return p.onUnpaid(r.Words[0])
	case wire.RecordEager:
		return p.onEager(r)
	case wire.RecordMore:
		return p.onMore(r.Payload)
	case wire.RecordAnnounce:
		return p.onAnnounce(r)
	case wire.RecordGrant:
		return p.onGrant(r.Words[0], r.Words[1], r.Words[2])
	case wire.RecordPayload:
		return p.onPayload(r.Words[0], r.Payload)
	case wire.RecordPush:
		return p.onPush(r.Words[0], r.Payload)
	case wire.RecordDone:
		p.onDone(r.Words[0])
	case wire.RecordAbort:
		p.onAbort(r.Words[0], r.Words[1])
	case wire.RecordWithdraw:
		p.onWithdraw(r.Words[0], r.Words[1])
	case wire.RecordOpen:
		return p.onOpen(r.Words[0], r.Words[1])
	case wire.RecordCredit:
		p.envelopes.got = int(min(r.Words[2], reservedEnvelopes))
		return p.onCredit(r.Words[0], r.Words[1])
	case wire.RecordWant:
		p.onWant(r.Words[0])
	case wire.RecordRecall:
		p.onRecall()
	case wire.RecordReturn:
		return p.onReturn(r.Words[0])
	case wire.RecordFlush:
		p.control(wire.RecordFlushed, r.Words[0], p.engine.progress)
	case wire.RecordFlushed:
		p.closing.peerProgress = r.Words[1]
		p.onFlushed(r.Words[0])
	case wire.RecordBye:
		p.onBye(r.Words[0], r.Words[1])
	case wire.RecordRetire:
		p.onRetire()
	case wire.RecordPut:
		return p.onPut(r)
	case wire.RecordGet:
		return p.onGet(r)
	case wire.RecordFetchAdd, wire.RecordSwap:
		p.onAtomic(r)
	case wire.RecordResult:
		return p.onResult(r.Words[0], r.Words[1], r.Payload)
	}
	return ""
}

func (p *Peer) onOpen(maxMessage, credit uint64) violation {
	p.introduced, p.maxMessage = true, int(min(maxMessage, maxInt))
	if !p.engine.retired {
		p.directBelow = min(p.maxMessage, ShortLimit(p.maxRecord)) + 1
	}
	return p.onCredit(credit, wire.CreditUnasked)
}

const maxInt = uint64(^uint(0) >> 1)

func (p *Peer) write(r *wire.Record, when channel.Urgency) {
	p.channel.Commit(r.Put(p.channel.Reserve(r.HeadLen()+len(r.Payload))), when)
}

// control writes a record without payload. It needs neither credit nor room.
func (p *Peer) control(kind wire.RecordKind, words ...uint64) {
	r := wire.Record{Kind: kind}
	copy(r.Words[:], words)
	p.write(&r, channel.Now)
}
