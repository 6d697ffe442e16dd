package manager

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"math"
	"net/netip"
	"os"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/stream"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// minPeerTimeout is the least time that a tenant gives a connection or a dial.
	minPeerTimeout = 30 * time.Second
	// idleTime is how long a trunk with no channels is kept for the next.
	idleTime = 10 * time.Second
	// An empty share keeps its memory for idleTidies calls of sweep.
	idleTidies = 10
)

type key [32]byte

func randomKey() (k key) {
	rand.Read(k[:])
	return k
}

func (k *key) is(other []byte) bool { return subtle.ConstantTimeCompare(k[:], other) == 1 }

// A tenant is the clients and connections of one key. Nothing crosses from one to another.
type tenant struct {
	manager *Manager
	key     key
	trusted bool
	founder *user  // nil for the default tenant
	refuser client // is charged for the refusals that wait
	link    *link.Station

	clients  map[uint16]*client
	trunks   map[netip.AddrPort]*trunk
	managers map[netip.Addr]*trunk // those of the trunks that are known to lead to one
	local    *trunk                // between our own clients, if they cannot share memory
	busy     list.List[trunk]      // those with frames that wait
}

func (m *Manager) addTenant(k key, trusted bool) (s *tenant, err error) {
	info := m.device.Info()
	s = &tenant{
		manager: m, key: k, trusted: trusted,
		clients: map[uint16]*client{}, trunks: map[netip.AddrPort]*trunk{}, managers: map[netip.Addr]*trunk{},
	}
	s.local = &trunk{tenant: s, addr: info.Addr, open: true}
	host, _ := os.Hostname() // the address tells tenants apart anyway
	s.link, err = link.NewStation(link.Config{
		Key: k, Trusted: trusted, Name: host + " " + info.Addr.String(),
		MaxPayload: info.MaxPayload, Backlog: info.Backlog, Queues: info.Queues, MaxPeers: math.MaxInt,
		PeerTimeout: minPeerTimeout,
		Random:      func(b []byte) { rand.Read(b) }, Taken: m.usesID, Admit: s.admit, Accept: s.addTrunk,
	}, m.device)
	if err != nil {
		return nil, err
	}
	s.link.Tick(m.now)
	m.tenants = append(m.tenants, s)
	return s, nil
}

func (s *tenant) admit(a link.Applicant) wire.Refusal {
	switch {
	case !a.Trunk:
		return wire.RefusedManager
	case s.trunks[a.Addr] == nil && s.full():
		return wire.RefusedFull
	}
	return 0
}

func (s *tenant) full() bool { return s.founder.trunks >= s.manager.limits.trunks }

var errTrunkReplaced = errors.New("a new connection has come from its address: it has given up on us")

// addTrunk files a trunk under the address that it has now. That stays its name, and the name
// of its channels, if the connection later follows the peer elsewhere.
func (s *tenant) addTrunk(conn *link.Conn) channel.Handler {
	if old := s.trunks[conn.Addr()]; old != nil {
		old.line.Fail(errTrunkReplaced)
	}
	t := &trunk{tenant: s, addr: conn.Addr(), shares: map[shareKey]*share{}, usedAt: s.manager.now}
	t.line, s.trunks[t.addr] = stream.NewTrunk(conn, t), t
	s.founder.trunks++
	return t.line
}

func (s *tenant) trunkTo(addr netip.AddrPort) *trunk {
	if addr == s.local.addr {
		return s.local
	}
	if s.trunks[addr] == nil {
		conn := s.link.Add(addr, s.addTrunk)
		conn.Trunk = true
		conn.Open()
	}
	return s.trunks[addr]
}

// transmit runs the timers and sends a batch, and reports whether there was any.
func (s *tenant) transmit() bool {
	now := s.manager.now
	s.link.Tick(now)
	for t := s.busy.Front(); t != nil; {
		next := t.busyNode.Next()
		t.feed()
		t = next
	}
	s.link.Release()
	return s.link.Pending() && s.link.Transmit(now) > 0
}

// adoptTimeouts gives the connections the longest time-outs among the present clients, so
// that none is cut off by another's. A client with shorter ones notices silence by itself.
func (s *tenant) adoptTimeouts() {
	peer := minPeerTimeout
	dial := minPeerTimeout
	for _, c := range s.clients {
		peer = max(peer, c.peerTimeout)
		dial = max(dial, c.dialTimeout)
	}
	s.link.SetTimeouts(peer, dial)
}

// sweep closes idle trunks, and reports whether the tenant has nothing left to do.
func (s *tenant) sweep() (spent bool) {
	s.adoptTimeouts()
	now := s.manager.now
	for _, t := range s.trunks {
		for key, q := range t.shares {
			q.frames.Trim()
			if q.idle++; q.node.Linked() {
				q.idle = 0
			} else if q.idle > idleTidies {
				delete(t.shares, key)
			}
		}
		if t.relays.Len() > 0 || t.open && (t.turns.Len() > 0 || !t.line.Conn.Settled()) {
			t.usedAt = now
		} else if !t.open || len(s.clients) == 0 || now-t.usedAt > idleTime {
			t.line.Close()
			t.forget()
		}
	}
	if spent = s.founder != nil && len(s.clients)+s.link.Len() == 0; spent {
		s.founder.keys--
		s.manager.stats.Link.Add(&s.link.Stats)
	}
	return spent
}
