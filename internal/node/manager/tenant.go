package manager

import (
	"crypto/rand"
	"errors"
	"math"
	"net/netip"
	"os"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/proto/wire"
)

// minPeerTimeout is the least time that a tenant gives a trunk or a dial.
const minPeerTimeout = 30 * time.Second

var errTrunkReplaced = errors.New("a new connection has come from its address: it has given up on us")

type key [32]byte

func randomKey() (k key) {
	rand.Read(k[:])
	return k
}

// A tenant is the clients and trunks of one key. No frame crosses from one tenant to another.
type tenant struct {
	manager  *Manager
	key      key
	trusted  bool
	owner    *user  // the first to bring the key; nil for the default tenant
	refusals client // is charged for the refusals that wait for a trunk
	link     *link.Station

	clients  map[uint16]*client
	trunks   *stream.TrunkTable
	managers map[netip.Addr]*hop // for each host, a hop that is known to lead to a manager
	loopback *hop                // between the tenant's own clients, if they cannot share memory
	busy     list.List[hop]      // those with frames in their queue
}

func (m *Manager) addTenant(k key, trusted bool) (t *tenant, err error) {
	info := m.device.Info()
	t = &tenant{manager: m, key: k, trusted: trusted, clients: map[uint16]*client{}, managers: map[netip.Addr]*hop{}}
	t.trunks = stream.NewTrunkTable(t.newHop)
	t.loopback = &hop{tenant: t, addr: info.Addr, open: true}
	t.link, err = link.NewStation(link.Config{
		Key: k, Trusted: trusted, Name: stationName(info.Addr), Random: readRandom,
		MaxPayload: info.MaxPayload, Backlog: info.Backlog, Queues: info.Queues,
		MaxPeers: math.MaxInt, PeerTimeout: minPeerTimeout,
		Taken: m.usesID, Admit: t.admit, Accept: t.trunks.Accept,
	}, m.device)
	if err != nil {
		return nil, err
	}
	t.link.Tick(m.now)
	m.tenants = append(m.tenants, t)
	return t, nil
}

func readRandom(b []byte) { rand.Read(b) }

func stationName(addr netip.AddrPort) string {
	host, _ := os.Hostname() // the address tells stations apart anyway
	return host + " " + addr.String()
}

func (t *tenant) isLocal(addr netip.AddrPort) bool { return addr.Addr() == t.loopback.addr.Addr() }

// refusesTrunk reports whether a trunk to addr would exceed the owner's limit.
func (t *tenant) refusesTrunk(addr netip.AddrPort) bool {
	return t.trunks.Find(addr) == nil && t.owner.trunks >= t.manager.limits.trunks
}

func (t *tenant) admit(a link.Applicant) wire.Refusal {
	switch {
	case !a.Trunk:
		return wire.RefusedManager
	case t.refusesTrunk(a.Addr):
		return wire.RefusedFull
	}
	return 0
}

// newHop ends any older trunk to the same address, since a manager keeps only one.
func (t *tenant) newHop(trunk *stream.Trunk) stream.TrunkHandler {
	if old := t.trunks.Find(trunk.Addr); old != nil {
		old.Fail(errTrunkReplaced)
	}
	t.owner.trunks++
	return &hop{tenant: t, addr: trunk.Addr, trunk: trunk, usedAt: t.manager.now, queue: fairQueue{flows: map[flowKey]*flow{}}}
}

// transmit runs the timers and sends a batch, and reports whether there was any.
func (t *tenant) transmit() bool {
	now := t.manager.now
	t.link.Tick(now)
	for h := t.busy.Front(); h != nil; {
		next := h.busyNode.Next()
		h.transmit()
		h = next
	}
	t.link.Release()
	return t.link.Pending() && t.link.Transmit(now) > 0
}

// updateTimeouts gives the trunks the longest time-outs among the present clients, so that
// no client is cut off by another's. A client with shorter ones notices silence by itself.
func (t *tenant) updateTimeouts() {
	peer := minPeerTimeout
	dial := minPeerTimeout
	for _, c := range t.clients {
		peer = max(peer, c.peerTimeout)
		dial = max(dial, c.dialTimeout)
	}
	t.link.SetTimeouts(peer, dial)
}

// sweep closes idle trunks, and reports whether the tenant has ended.
func (t *tenant) sweep() (ended bool) {
	t.updateTimeouts()
	for trunk := range t.trunks.All() {
		hopOf(trunk).sweep(t.manager.now)
	}
	if t.owner == nil || len(t.clients) > 0 || t.link.Len() > 0 {
		return false
	}
	t.owner.keys--
	t.manager.stats.Link.Add(&t.link.Stats)
	return true
}
