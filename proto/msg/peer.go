package msg

import (
	"math"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/slot"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// A Peer is the other end of one channel, and that channel's channel.Handler. It passes
// each record to the part that it concerns.
type Peer struct {
	Router Router     // nil if the channel is the only way
	Key    wire.KeyID // of its channel, or zero until that is dialed

	engine   *Engine
	number   int
	addr     string
	channel  channel.Channel // nil once it has departed
	gone     error           // why it has
	longGone bool            // it departed before the last rememberedPeers did
	node     list.Node[Peer]

	writable   bool // the channel has opened
	introduced bool // its open record has come
	retired    bool // its retire record has come
	demoted    bool // the end that dialed it has stopped dialing with its key
	maxRecord  int

	sender   sender
	receiver receiver
	target   target
	// waiting holds the operations that name the peer and that a flush does not wait for:
	// receives, probes, claims and pings. The others are in the lists of sender and target.
	waiting  list.List[Op]
	stall    peerStall
	closing  closeWatch
	requests requestCounts
	services peerServices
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
	old = p.channel
	p.channel = ch
	return old
}

// IsOpen reports whether the peer's channel has opened.
func (p *Peer) IsOpen() bool { return p.writable }

// Number returns the peer's number.
func (p *Peer) Number() int { return p.number }

// SetAddr records that the peer has moved to another address.
func (p *Peer) SetAddr(addr string) { p.addr = addr }

// Opened implements channel.Handler.
func (p *Peer) Opened() {
	e := p.engine
	p.writable = true
	p.maxRecord = p.channel.MaxRecord()
	p.sender.early.channel, _ = p.channel.(channel.EarlySender)
	p.control(wire.RecordOpen, uint64(e.limits.Message), uint64(p.receiver.credit.Open()))
	if e.retired {
		p.control(wire.RecordRetire)
	}
	if p.demoted {
		p.control(wire.RecordSupersede)
	}
	e.onEvent(Event{Peer: p.number, Addr: p.addr})
}

// Writable implements channel.Handler.
func (p *Peer) Writable() {
	p.services.takeTurn()
	p.sender.pump()
}

// Waiting implements channel.Handler.
func (p *Peer) Waiting() bool {
	return p.sender.pending()+p.waiting.Len()+p.target.serving.Len() > 0 || p.services.waiting()
}

// Consume implements channel.Handler.
func (p *Peer) Consume(b []byte) int {
	if p.stall.suspect {
		p.engine.stalls.onHeard(p)
	}
	var r wire.Record
	for rest := b; p.gone == nil && len(rest) > 0; {
		size, ok := r.Parse(rest)
		var fault violation
		switch {
		case !ok:
			fault = "a malformed record"
		case size == 0:
			return len(b) - len(rest)
		case r.Kind == wire.RecordShort && p.introduced: // Most records are, so these skip a call.
			fault = p.receiver.onShort(&r)
		default:
			fault = p.handle(&r)
		}
		if fault != "" {
			p.goodbye(wire.ReasonViolation, p.errorf(ErrPeerLost, fault))
		}
		rest = rest[size:]
	}
	return len(b)
}

// handle acts on any record but a short one. One that names an unknown operation is ignored,
// since it may have crossed our cancellation.
func (p *Peer) handle(r *wire.Record) violation {
	if p.introduced == (r.Kind == wire.RecordOpen) {
		return "an open record must come first, and once"
	}
	if p.receiver.unpaidID != 0 {
		return "an unpaid record without its message"
	}
	if p.receiver.early.pending && !r.Kind.Announces() && r.Kind != wire.RecordPut && !r.Kind.MayHaveAttachment() {
		return "an early record without its announcement"
	}
	if service, ok := r.Kind.Service(); ok {
		return p.onServiceRecord(service, r)
	}
	in, out, w := &p.receiver, &p.sender, &r.Words
	switch r.Kind {
	case wire.RecordOpen:
		p.introduced = true
		return out.onOpen(int(min(w[0], math.MaxInt)), w[1])
	case wire.RecordRetire:
		p.onRetire()
	case wire.RecordSupersede:
		p.demoted = true
	case wire.RecordBye:
		p.requests.takenThere = w[2]
		p.requests.final = true
		p.onBye(w[0], w[1])

	case wire.RecordUnpaid:
		return in.onUnpaid(w[0])
	case wire.RecordEager:
		return in.onEager(r)
	case wire.RecordMore:
		return in.onMore(r.Payload)
	case wire.RecordEarly:
		in.early.pending = true
	case wire.RecordAnnounce, wire.RecordOffer:
		return in.onAnnounce(r)
	case wire.RecordPayload:
		return in.onPayload(w[0], r.Payload)
	case wire.RecordPush:
		return in.onPush(w[0], r.Payload)
	case wire.RecordWithdraw:
		in.onWithdraw(w[0], w[1])
	case wire.RecordWant:
		in.credit.OnWant(w[0])
	case wire.RecordLeave:
		in.credit.OnLeave(w[0])
	case wire.RecordReturn:
		if !in.credit.OnReturn(w[0]) {
			return "a return of credit that it does not hold"
		}
	case wire.RecordFlush:
		p.control(wire.RecordFlushed, w[0], p.engine.matcher.progress)

	case wire.RecordGrant:
		return out.onGrant(w[0], w[1], w[2])
	case wire.RecordInvite:
		out.early.invited = true
	case wire.RecordDecline:
		out.onDecline(w[0])
	case wire.RecordDone:
		out.onDone(w[0])
	case wire.RecordAbort:
		out.onAbort(w[0], w[1])
	case wire.RecordCredit:
		return out.onCredit(w[0], w[1], w[2])
	case wire.RecordRecall:
		p.control(wire.RecordReturn, uint64(out.credit.Surrender()))
	case wire.RecordFlushed:
		p.closing.peerProgress = w[1]
		out.onFlushed(w[0])
	case wire.RecordResult:
		return out.onResult(w[0], w[1], r.Payload)

	case wire.RecordPut:
		return p.target.onPut(r)
	case wire.RecordGet:
		return p.target.onGet(r)
	case wire.RecordFetchAdd, wire.RecordSwap:
		p.target.onAtomic(r)
	case wire.RecordAtomic:
		return p.target.onArrayAtomic(r)
	}
	return ""
}

// maxGaps bounds the holes that are tracked in one transfer.
const maxGaps = 1024

// Landing implements channel.Handler.
func (p *Peer) Landing(transfer, offset uint64, size int) ([]byte, channel.Landing) {
	op, announced := p.takerOf(transfer)
	end := offset + uint64(size)
	switch {
	case !announced:
		return nil, channel.Later
	case op == nil || op.stage != landing && op.stage != fetching:
		return nil, channel.Discard
	case end < offset || end > uint64(len(op.buf)) || op.filled.Covers(offset, end):
		return nil, channel.Discard
	case len(op.filled) >= maxGaps && offset > 0 && !op.filled.Overlaps(offset-1, end+1):
		return nil, channel.Later
	case op.kind == kindServePut || op.filled.Overlaps(offset, end):
		return op.buf[offset:end:end], channel.Verified
	}
	return op.buf[offset:end:end], channel.Direct
}

// Landed implements channel.Handler.
func (p *Peer) Landed(transfer, offset uint64, size int) {
	op, _ := p.takerOf(transfer)
	p.stall.payloads++
	if op.kind.isReceive() {
		p.engine.matcher.progress++
	}
	op.filled.Add(offset, offset+uint64(size))
	switch {
	case !op.filled.Covers(0, uint64(len(op.buf))):
	case op.kind == kindPrefetch:
		p.engine.stalls.onPrefetched(op)
	case op.kind == kindBuffer:
		p.receiver.onBuffered(op.message)
	case op.stage == fetching:
		p.sender.onFetched(op)
	default:
		p.receiver.complete(op)
	}
}

// takerOf returns the operation that a transfer goes to, if any. It reports false for
// an early transfer that has overtaken its announcement.
func (p *Peer) takerOf(transfer uint64) (op *Op, announced bool) {
	if !isEarly(transfer) {
		return p.lookUp(transfer), true
	}
	name, announced := p.receiver.early.takerOf(transfer)
	return p.lookUp(uint64(name)), announced
}

// lookUp returns the operation that the peer names, if that concerns this peer.
func (p *Peer) lookUp(name uint64) *Op {
	if op := p.engine.ops.named.Get(slot.ID(name)); op != nil && op.peer == p {
		return op
	}
	return nil
}

func (p *Peer) write(r *wire.Record, when channel.Urgency) {
	p.channel.Commit(r.Put(p.channel.Reserve(r.HeadLen()+len(r.Payload))), when)
}

// control writes a record without payload, to leave at once. It needs neither credit nor room.
func (p *Peer) control(kind wire.RecordKind, words ...uint64) {
	p.controlWhen(channel.Now, kind, words...)
}

func (p *Peer) controlWhen(when channel.Urgency, kind wire.RecordKind, words ...uint64) {
	r := wire.Record{Kind: kind}
	copy(r.Words[:], words)
	p.write(&r, when)
}

// ping has the peer answer with a flushed record, which shows that it lives and how its program gets on.
func (p *Peer) ping() { p.control(wire.RecordFlush, 0) }
