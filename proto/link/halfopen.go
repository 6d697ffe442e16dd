package link

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/multimap"
	"github.com/xnic-net/xnic/proto/wire"
)

// maxOffers and offerLife bound what replayed hellos can cost. An offer takes a key exchange,
// so one core needs seconds to make maxOffers: none is evicted while its confirmation is on the way.
const (
	maxOffers = 1 << 15
	offerLife = 4 * time.Second
)

// A greeting is our answer to one hello, kept for when the hello comes again.
type greeting struct {
	echo    wire.Token
	welcome []byte
}

// An offer is a half-open connection: a hello that we have answered. Anyone can replay a
// hello, so an offer touches no connection until a sealed packet confirms it.
type offer struct {
	greeting
	id      wire.ConnID
	from    addrPair
	session *session
	expires time.Duration
	node    list.Node[offer]
}

// offers holds at most one offer for each pair of addresses.
type offers struct {
	byID   map[wire.ConnID]*offer
	byAddr multimap.Map[netip.AddrPort, *offer]
	byAge  *list.List[offer]
}

func newOffers() offers {
	return offers{
		byID:   map[wire.ConnID]*offer{},
		byAddr: multimap.Map[netip.AddrPort, *offer]{},
		byAge:  new(list.List[offer]),
	}
}

// on returns the offer that was made on a path, or nil.
func (t offers) on(path addrPair) *offer {
	return t.byAddr.Find(path.remote, func(o *offer) bool { return o.from == path })
}

func (t offers) add(o *offer) {
	t.remove(t.on(o.from))
	if t.byAge.Len() == maxOffers {
		t.remove(t.byAge.Front())
	}
	t.byID[o.id] = o
	t.byAddr.Add(o.from.remote, o)
	t.byAge.PushBack(&o.node, o)
}

func (t offers) remove(o *offer) {
	if o != nil {
		delete(t.byID, o.id)
		t.byAddr.Remove(o.from.remote, o)
		o.node.Unlink()
	}
}

// removeAll forgets the offers to an address, whichever of ours it dialed.
func (t offers) removeAll(addr netip.AddrPort) {
	for _, o := range t.byAddr[addr] {
		t.remove(o)
	}
}

func (t offers) expire(now time.Duration) {
	for o := t.byAge.Front(); o != nil && o.expires <= now; o = t.byAge.Front() {
		t.remove(o)
	}
}
