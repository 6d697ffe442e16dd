package msg

import (
	"iter"
	"slices"

	"github.com/xnic-net/xnic/internal/container/fifo"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/wire"
)

// rememberedPeers is how many departed peers are kept to say why they left.
const rememberedPeers = 1024

// A peerTable numbers the peers. It keeps a departed one for as long as its messages wait,
// and the most recent ones in any case.
type peerTable struct {
	byNumber map[int]*Peer
	inOrder  list.List[Peer]
	recent   *Peer // the last that find returned
	next     int   // the number of the next peer
	live     int
	departed fifo.Queue[*Peer]
	// unreported is the first undelivered message of a peer that has been forgotten.
	unreported error
}

func (t *peerTable) add(p *Peer) {
	p.number = t.next
	t.next++
	t.live++
	t.byNumber[p.number] = p
	t.inOrder.PushBack(&p.node, p)
}

// find is a look-up for the data path, which mostly names the same peer again. It may
// return a departed peer that byNumber no longer has.
func (t *peerTable) find(number int) *Peer {
	if t.recent == nil || t.recent.number != number {
		t.recent = t.byNumber[number]
	}
	return t.recent
}

// all yields the peers in order. No peer may depart during the loop.
func (t *peerTable) all() iter.Seq[*Peer] { return t.inOrder.All() }

// snapshot returns the peers, for a loop that may make some depart.
func (t *peerTable) snapshot() []*Peer { return slices.Collect(t.all()) }

func (t *peerTable) wasGiven(number int) bool { return 0 <= number && number < t.next }

func (t *peerTable) remember(p *Peer) {
	t.departed.Push(p)
	if t.departed.Len() > rememberedPeers {
		oldest := t.departed.Pop()
		oldest.longGone = true
		t.forgetIfSpent(oldest)
	}
}

// forgetIfSpent drops a peer that left long ago, once its last message is read.
func (t *peerTable) forgetIfSpent(p *Peer) {
	if !p.longGone || p.receiver.messages.Front() != nil {
		return
	}
	if t.unreported == nil {
		t.unreported = p.sender.delivery.unreported()
	}
	delete(t.byNumber, p.number)
	t.recent = nil
	p.node.Unlink()
}

// AddPeer gives the far end of a channel a new number.
func (e *Engine) AddPeer(ch channel.Channel, addr string) *Peer {
	p := &Peer{engine: e, addr: addr, channel: ch}
	e.peers.add(p)
	p.sender.peer = p
	p.target.peer = p
	p.receiver.init(p)
	return p
}

// Peers returns the number of peers that have not departed.
func (e *Engine) Peers() int { return e.peers.live }

// Addr returns the address of a peer, or "" if the number names none.
func (e *Engine) Addr(peer int) string {
	if p := e.peers.byNumber[peer]; p != nil {
		return p.addr
	}
	return ""
}

// RouterOf returns the Router of a live peer, or nil.
func (e *Engine) RouterOf(peer int) Router {
	if e.Gone(peer) {
		return nil
	}
	return e.peers.byNumber[peer].Router
}

// Gone reports whether a number names no live peer.
func (e *Engine) Gone(peer int) bool {
	p := e.peers.byNumber[peer]
	return p == nil || p.gone != nil
}

// Departed returns the peers at addr that have departed and left messages, oldest first.
func (e *Engine) Departed(addr string) (numbers []int) {
	if e.peers.departed.Len() == 0 {
		return nil
	}
	for p := range e.peers.all() {
		if p.gone != nil && p.receiver.messages.Front() != nil && p.addr == addr {
			numbers = append(numbers, p.number)
		}
	}
	return numbers
}

// Dial starts connecting to a peer, unless that has begun or cannot be.
func (e *Engine) Dial(peer int) {
	_, _ = e.reach(peer) // The first operation that names the peer reports any error.
}

// reach returns a live peer, and starts connecting to it if need be.
func (e *Engine) reach(number int) (*Peer, error) {
	p := e.peers.find(number)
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

// Evict ends the connection to a peer, and drops its messages. A Shutdown then stops waiting for it.
func (e *Engine) Evict(peer int) error {
	switch p := e.peers.byNumber[peer]; {
	case e.closed && e.Gone(peer):
		return ErrClosed
	case !e.peers.wasGiven(peer):
		return e.noSuchPeer(peer)
	case p != nil:
		p.receiver.purge(nil)
		p.goodbye(wire.ReasonEvicted, p.errorf(ErrPeerClosed, errEvicted))
	}
	return nil
}
