package portdev

import (
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/device/packet"
)

const (
	// Strangers can make the device resolve any address, so all of this is bounded.
	maxNeighbours  = 1 << 16
	maxResolving   = 4096
	maxPending     = 4096 // frames in all
	maxPendingEach = 16   // frames for one neighbour

	// maxSolicitations take 2.5 s in all.
	maxSolicitations = 8
	// reachableTime is how long SendTo relies on an answer without asking again.
	reachableTime = time.Second
)

var solicitBackoff = backoff.Policy{First: 10 * time.Millisecond, Max: 2 * time.Second}

// A neighbourTable maps the link's IP addresses to Ethernet's, by ARP (RFC 826) or
// neighbour discovery (RFC 4861).
type neighbourTable struct {
	nic       *nic
	known     map[netip.Addr]*neighbour
	resolving list.List[neighbour]
	pending   int // frames, of all neighbours
}

type neighbour struct {
	addr     netip.Addr
	mac      packet.MAC
	resolved bool
	heardAt  time.Duration
	version  int // changes with mac, and when the table forgets it

	node          list.Node[neighbour] // in resolving
	solicitations int
	solicitAt     time.Duration
	pending       []pendingFrame
}

// A pendingFrame waits for its destination's Ethernet address.
type pendingFrame struct {
	frame     []byte
	headerLen int
	to        netip.AddrPort
}

// get returns the entry for an address, which may be a new one.
func (t *neighbourTable) get(addr netip.Addr) *neighbour {
	if n := t.known[addr]; n != nil {
		return n
	}
	for _, other := range t.known { // evict any: one that is in use is resolved again
		if len(t.known) < maxNeighbours {
			break
		}
		t.nic.stats.SendDropped += uint64(len(other.pending))
		t.forget(other)
	}
	n := &neighbour{addr: addr}
	t.known[addr] = n
	return n
}

// enqueue copies a frame for a neighbour that is not resolved.
func (t *neighbourTable) enqueue(n *neighbour, p pendingFrame, now time.Duration) {
	p.frame = slices.Clone(p.frame) // before a solicitation takes its place
	t.resolve(n, now)
	if !n.node.Linked() || len(n.pending) == maxPendingEach || t.pending == maxPending {
		t.nic.stats.SendDropped++
		return
	}
	n.pending = append(n.pending, p)
	t.pending++
}

// resolve starts asking for a neighbour. An address that it has serves meanwhile.
func (t *neighbourTable) resolve(n *neighbour, now time.Duration) {
	if !n.node.Linked() && t.resolving.Len() < maxResolving {
		n.solicitations = 0
		t.resolving.PushBack(&n.node, n)
		t.solicit(n, now)
	}
}

func (t *neighbourTable) solicit(n *neighbour, now time.Duration) {
	n.solicitAt = now + solicitBackoff.After(n.solicitations)
	n.solicitations++
	t.nic.sendNow(packet.AppendSolicitation(t.nic.scratch[:0], t.nic.self, n.addr))
}

// retry repeats the solicitations that are due, and returns the frames that have waited in vain.
func (t *neighbourTable) retry(now time.Duration) (unreachable []pendingFrame) {
	for n := t.resolving.Front(); n != nil; {
		next := n.node.Next()
		switch {
		case now < n.solicitAt:
		case n.solicitations < maxSolicitations:
			t.solicit(n, now)
		default:
			unreachable = append(unreachable, n.pending...)
			t.forget(n)
		}
		n = next
	}
	return unreachable
}

func (t *neighbourTable) forget(n *neighbour) {
	t.endResolution(n)
	delete(t.known, n.addr)
}

// endResolution also has the neighbour's paths look it up again.
func (t *neighbourTable) endResolution(n *neighbour) {
	n.node.Unlink()
	t.pending -= len(n.pending)
	n.pending = nil
	n.version++
}

// receive answers a solicitation for our address. As RFC 826 has it, the table learns the
// sender's address only if it has an entry for it already, or if the sender asks for us.
func (t *neighbourTable) receive(m packet.NeighbourMessage, now time.Duration) {
	self, from := t.nic.self, m.Sender.Addr
	if m.Sender.MAC == self.MAC || from.Is4() != self.Addr.Is4() {
		return
	}
	forUs := m.Wanted == self.Addr
	if forUs && from != self.Addr {
		t.nic.sendNow(packet.AppendAdvertisement(t.nic.scratch[:0], self, m.Sender))
	}
	if !forUs && t.known[from] == nil || from.IsUnspecified() {
		return
	}
	n := t.get(from)
	n.mac = m.Sender.MAC
	n.resolved = true
	n.heardAt = now
	for _, p := range n.pending {
		copy(p.frame, n.mac[:])
		if t.nic.sendNow(p.frame) {
			t.nic.stats.DPDKSent++
		} else {
			t.nic.stats.SendDropped++
		}
	}
	t.endResolution(n)
}
