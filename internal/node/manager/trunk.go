package manager

import (
	"errors"
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/stream"
)

const (
	// A connection is given no more than feedBytes that it has not sent, about one batch.
	// The rest waits where clients can take turns, of turnBytes each.
	feedBytes = 48 << 10
	turnBytes = 8 << 10
)

// A trunk is a tenant's one connection to another, or with no line its way to itself.
type trunk struct {
	tenant *tenant
	addr   netip.AddrPort
	line   *stream.Trunk
	open   bool
	relays list.List[relay]
	usedAt time.Duration

	shares   map[shareKey]*share
	turns    list.List[share] // those that are not empty
	busyNode list.Node[trunk]
}

// A shareKey is a client's port, so that its frames follow its predecessor's, or else
// the far port to which refusals are owed.
type shareKey struct {
	port     uint16
	refusals bool
}

// A run is successive frames from one client.
type run struct {
	owner  *client
	frames int
}

// A share holds the frames from one port that wait for a trunk.
type share struct {
	frames stream.OverflowQueue
	owners fifo.Queue[run]
	credit int // left of its turn; a long frame leaves a debt
	idle   int
	node   list.Node[share]
}

func (t *trunk) hasRoom() bool { return t.line.Conn.Unsent() < feedBytes && !t.line.Full() }

func (t *trunk) send(from *client, ports stream.Ports, f *stream.Frame) {
	t.tenant.manager.stats.Relayed++
	t.pass(from, shareKey{port: ports.Source}, ports, f)
}

// refuse answers an open frame. Refusals take turns like all else, and a port that
// provokes more than can be sent gets no more.
func (t *trunk) refuse(ports stream.Ports, nonce uint64, why stream.Reason) {
	s, key := t.tenant, shareKey{ports.Source, true}
	if q := t.shares[key]; q == nil || q.frames.Len() < fairBytes {
		if t.turns.Len() == 0 || s.founder.bytes <= s.manager.limits.bytes {
			refusal := stream.CloseFrame(0, nonce, why, "")
			t.pass(&s.refuser, key, stream.Ports{Source: ports.Destination, Destination: ports.Source}, &refusal)
		}
	}
}

func (t *trunk) pass(from *client, key shareKey, ports stream.Ports, f *stream.Frame) {
	switch {
	case t.line == nil:
		t.Receive(nil, ports, f)
	case t.turns.Len() == 0 && t.hasRoom():
		t.line.Send(ports, f, channel.Soon)
	default:
		t.queue(from, key, ports, f)
	}
}

func (t *trunk) queue(from *client, key shareKey, ports stream.Ports, f *stream.Frame) {
	q := t.shares[key]
	if q == nil {
		q = new(share)
		t.shares[key] = q
	}
	size := stream.PutFrame(q.frames.Reserve(stream.HeaderLen+len(f.Payload)), ports, f)
	q.frames.Commit(0, size)
	if n := q.owners.Len(); n == 0 || q.owners.At(n-1).owner != from {
		q.owners.Push(run{owner: from})
	}
	q.owners.At(q.owners.Len()-1).frames++
	q.idle = 0
	if from.account(stream.FrameCost + size); !q.node.Linked() {
		t.turns.PushBack(&q.node, q)
	}
	if !t.busyNode.Linked() {
		t.tenant.busy.PushBack(&t.busyNode, t)
	}
}

// feed is a deficit round robin (Shreedhar and Varghese, 1995).
func (t *trunk) feed() {
	for q := t.turns.Front(); q != nil && t.hasRoom(); q = t.turns.Front() {
		if q.credit <= 0 {
			q.credit += turnBytes
			t.turns.PushBack(&q.node, q)
			continue
		}
		_, frame := q.frames.Front()
		t.line.SendEncoded(frame, channel.Soon)
		q.credit -= len(frame)
		q.pop()
	}
	if t.turns.Len() == 0 {
		t.busyNode.Unlink()
	}
}

func (q *share) pop() {
	_, frame := q.frames.Front()
	oldest := q.owners.At(0)
	oldest.owner.account(-stream.FrameCost - len(frame))
	if oldest.frames--; oldest.frames == 0 {
		q.owners.Pop()
	}
	if q.frames.Pop(); q.frames.Len() == 0 {
		q.node.Unlink()
	}
}

// Receive implements stream.TrunkHandler.
func (t *trunk) Receive(_ *stream.Trunk, ports stream.Ports, f *stream.Frame) {
	s, from := t.tenant, netip.AddrPortFrom(t.addr.Addr(), ports.Source)
	c := s.clients[ports.Destination]
	var r *relay
	if c != nil {
		r = c.relayTo(from)
	}
	if f.Kind == stream.KindOpen {
		r = t.receiveOpen(c, r, ports, f)
	}
	if r != nil && r.trunk == t {
		r.receive(f)
	}
}

// receiveOpen returns the relay for a channel, or refuses it.
func (t *trunk) receiveOpen(c *client, r *relay, ports stream.Ports, f *stream.Frame) *relay {
	sender, receiver := f.Nonces()
	if t.line != nil && ports.Source != t.addr.Port() {
		t.tenant.managers[t.addr.Addr()] = t
	}
	why := stream.ReasonNobody
	if c != nil && r == nil {
		why = stream.ReasonRefused
		if r, _ = c.addRelay(netip.AddrPortFrom(t.addr.Addr(), ports.Source)); r != nil { // our limits are not the peer's business
			r.nonce = receiver
		}
	}
	if r == nil {
		t.refuse(ports, sender, why)
		return nil
	}
	if r.peerNonce = sender; r.trunk != t {
		r.attach(t)
	}
	return r
}

// Writable implements stream.TrunkHandler.
func (t *trunk) Writable(*stream.Trunk) {
	if t.open {
		return
	}
	t.open = true
	for r := t.relays.Front(); r != nil; r = r.node.Next() {
		r.setDialing(false)
		r.sendOpen()
	}
}

// Down implements stream.TrunkHandler.
func (t *trunk) Down(_ *stream.Trunk, cause error) {
	why, text := reasonFor(cause, t.open)
	referral, referred := errors.AsType[link.Referral](cause)
	t.forget()
	for r := t.relays.Front(); r != nil; r = t.relays.Front() {
		// Only an endpoint's own address refers, so that no two can refer to each other for ever.
		if !referred || r.addr != t.addr || referral.Port == t.addr.Port() {
			r.fail(why, text)
		} else {
			r.dial(netip.AddrPortFrom(t.addr.Addr(), referral.Port))
		}
	}
}

func (t *trunk) forget() {
	s := t.tenant
	t.open = false
	s.founder.trunks--
	if delete(s.trunks, t.addr); s.managers[t.addr.Addr()] == t {
		delete(s.managers, t.addr.Addr())
	}
	for q := t.turns.Front(); q != nil; q = t.turns.Front() {
		q.pop()
	}
	t.busyNode.Unlink()
}
