package link

import (
	"net/netip"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/multimap"
	"github.com/xnic-net/xnic/proto/wire"
)

// maxHalfOpen and halfOpenLife bound what replayed hellos can cost. Each entry takes a key exchange,
// so one core needs seconds to fill the table: none is evicted while its confirmation is on the way.
const (
	maxHalfOpen  = 1 << 15
	halfOpenLife = 4 * time.Second
)

// An answer is our welcome for one hello, kept for when the hello comes again.
type answer struct {
	echo    wire.Token
	welcome []byte
}

// A halfOpen is a hello that we have answered. Anyone can replay a hello, so it touches
// no connection until a sealed packet confirms it.
type halfOpen struct {
	answer
	id      wire.ConnID
	from    addrPair
	key     *stationKey
	session *session
	expires time.Duration
	node    list.Node[halfOpen]
}

// A halfOpenTable holds at most one entry for each pair of addresses.
type halfOpenTable struct {
	byID   map[wire.ConnID]*halfOpen
	byAddr multimap.Map[netip.AddrPort, *halfOpen]
	byAge  list.List[halfOpen]
}

func newHalfOpenTable() halfOpenTable {
	return halfOpenTable{byID: map[wire.ConnID]*halfOpen{}, byAddr: multimap.Map[netip.AddrPort, *halfOpen]{}}
}

// on returns the entry for a path, or nil.
func (t *halfOpenTable) on(path addrPair) *halfOpen {
	return t.byAddr.Find(path.remote, func(h *halfOpen) bool { return h.from == path })
}

func (t *halfOpenTable) add(h *halfOpen) {
	t.remove(t.on(h.from))
	if t.byAge.Len() == maxHalfOpen {
		t.remove(t.byAge.Front())
	}
	t.byID[h.id] = h
	t.byAddr.Add(h.from.remote, h)
	t.byAge.PushBack(&h.node, h)
}

func (t *halfOpenTable) remove(h *halfOpen) {
	if h != nil {
		delete(t.byID, h.id)
		t.byAddr.Remove(h.from.remote, h)
		h.node.Unlink()
	}
}

// removeAll forgets the entries for an address, whichever of ours it dialed.
func (t *halfOpenTable) removeAll(addr netip.AddrPort) {
	for _, h := range t.byAddr[addr] {
		t.remove(h)
	}
}

func (t *halfOpenTable) expire(now time.Duration) {
	for h := t.byAge.Front(); h != nil && h.expires <= now; h = t.byAge.Front() {
		t.remove(h)
	}
}
