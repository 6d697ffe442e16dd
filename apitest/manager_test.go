//go:build linux && !portable

package apitest

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/device/udpdev"
	"github.com/xnic-net/xnic/internal/node/manager"
	"github.com/xnic-net/xnic/internal/shm"
)

const aboutManagers = "it starts its own managers"

// A testManager is a node manager on loopback, in the test's own process.
type testManager struct {
	socket string
	stats  atomic.Pointer[manager.Stats]
	asked  atomic.Bool // for stats, which allocates
	stop   func()
}

func startManager(t testing.TB) *testManager {
	t.Helper()
	tm := &testManager{socket: "@xnic/test/" + rand.Text()}
	listener, err := shm.Listen(tm.socket)
	check(t, err)
	m, err := manager.New(manager.Config{
		Listener: listener, Addr: netip.MustParseAddr("127.0.0.1"), Logger: slog.New(slog.DiscardHandler),
		Open: func(addr netip.Addr) (manager.Device, error) {
			dev, err := udpdev.Open(netip.AddrPortFrom(addr, 0), 0)
			return manager.Device{Device: dev, Description: "udp"}, err
		},
		Report: func(m *manager.Manager) {
			if tm.asked.Load() {
				tm.stats.Store(new(m.Stats()))
			}
		},
	})
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	result := inBackground(func() error { return m.Run(ctx) })
	tm.stop = sync.OnceFunc(func() { cancel(); check(t, result()) })
	t.Cleanup(tm.stop)
	return tm
}

// client returns the configuration of a client that reaches every peer through the manager.
func (m *testManager) client(config xnic.Config) xnic.Config {
	config.Device = xnic.DeviceNode
	config.NodeSocket = m.socket
	return withoutSharedMemory(config)
}

func (m *testManager) await(t *T, what string, holds func(*manager.Stats) bool) {
	t.Helper()
	m.asked.Store(true)
	eventually(t, what, func() bool { s := m.stats.Load(); return s != nil && holds(s) })
}

func TestOneConnectionCarriesEveryPairOfTwoHosts(t *testing.T) {
	outsideTable(t, aboutManagers, func(t *T) {
		const each = 5
		hosts := []*testManager{startManager(t), startManager(t)}
		var ends [2][]*end
		for h, m := range hosts {
			for range each {
				ends[h] = append(ends[h], open(t, m.client(xnic.Config{})))
			}
		}
		direct := open(t, overUDP)
		for _, a := range append(ends[0], direct) {
			for _, b := range ends[1] {
				a.peer, b.peer = a.connect(b.Addr()), b.connect(a.Addr())
				for _, size := range a.classSizes() {
					transfer(a, b, size)
					transfer(b, a, size)
				}
				if s := b.Stats(); s.Node.Sent == 0 || s.Link.PacketsSent > 0 {
					t.Fatalf("the manager did not carry it: %+v", s)
				}
			}
		}
		hosts[0].await(t, "one connection has them all", func(s *manager.Stats) bool {
			return s.Connections == 1 && s.Channels == each*each
		})
		hosts[1].await(t, "the direct endpoint has one", func(s *manager.Stats) bool {
			return s.Connections == 2 && s.Channels == each*each+each
		})
		for _, e := range append(ends[0], ends[1]...) {
			check(t, e.Close())
		}
		for _, m := range hosts {
			m.await(t, "nothing is left", func(s *manager.Stats) bool {
				return s.Clients+s.Keys+s.Connections+s.Channels+s.QueuedBytes == 0
			})
		}
	})
}

func TestAManagerJoinsClientsThatCannotShareMemory(t *testing.T) {
	outsideTable(t, aboutManagers, func(t *T) {
		a, b := pairWith(t, startManager(t).client(xnic.Config{}))
		for _, size := range a.classSizes() {
			transfer(a, b, size)
		}
		check(t, a.Close())
		b.fails(b.StartRecv(b.peer, 1, nil), xnic.ErrPeerClosed)
		if s := b.Stats(); s.Node.Received == 0 || s.Shared.Received > 0 {
			t.Errorf("the manager did not carry it: %+v", s)
		}
	})
}

func TestAManagersGuessOfTheRouteCanBeWrong(t *testing.T) {
	outsideTable(t, aboutManagers, func(t *T) {
		near, far := startManager(t), startManager(t)
		a := open(t, near.client(xnic.Config{}))
		managed := open(t, far.client(xnic.Config{}))
		direct := open(t, overUDP)
		for _, b := range []*end{managed, direct} {
			a.peer, b.peer = a.connect(b.Addr()), b.connect(a.Addr())
			transfer(a, b, large)
		}
		gone := open(t, far.client(xnic.Config{}))
		check(t, gone.Close())
		wantError(t, errorOf(a.Connect(a.ctx, gone.Addr())), xnic.ErrPeerLost, xnic.ErrRefused)
	})
}

func TestAManagerKeepsKeysApart(t *testing.T) {
	outsideTable(t, aboutManagers, func(t *T) {
		near, far := startManager(t), startManager(t)
		other := xnic.Config{Key: xnic.NewKey()}
		outsider, itsPeer := open(t, near.client(other)), open(t, far.client(other))
		outsider.connect(itsPeer.Addr())
		for _, m := range []*testManager{near, far} {
			wantError(t, errorOf(outsider.Connect(outsider.ctx, open(t, m.client(xnic.Config{})).Addr())), xnic.ErrWrongKey)
		}
	})
}

func TestClientsFailWhenTheirManagerEnds(t *testing.T) {
	outsideTable(t, aboutManagers, func(t *T) {
		m := startManager(t)
		a, b := open(t, m.client(xnic.Config{})), open(t, overUDP)
		a.peer, b.peer = a.connect(b.Addr()), b.connect(a.Addr())
		named := a.StartRecv(a.peer, 1, nil)
		anyone := a.StartRecv(xnic.AnyPeer, 2, nil)
		far := b.StartRecv(b.peer, 1, nil)
		m.stop()
		wantError(t, errorOf(named.Wait(a.ctx)), xnic.ErrPeerLost, xnic.ErrManagerLost)
		wantError(t, a.Send(a.ctx, a.peer, 1, nil), xnic.ErrPeerLost, xnic.ErrManagerLost)
		for _, err := range []error{
			errorOf(anyone.Wait(a.ctx)), errorOf(a.Recv(a.ctx, xnic.AnyPeer, 2, nil)),
			errorOf(a.Connect(a.ctx, b.Addr())),
		} {
			wantError(t, err, xnic.ErrManagerLost)
			wantMention(t, err, m.socket)
		}
		b.fails(far, xnic.ErrPeerLost)
	})
}

func TestAskingForAManagerThatCannotServeSaysWhy(t *testing.T) {
	outsideTable(t, aboutManagers, func(t *T) {
		m := startManager(t)
		wantMention(t, openError(xnic.Config{Key: testKey, Device: xnic.DeviceNode, NodeSocket: "/no/such"}), "xnic node", "/no/such")
		wantMention(t, openError(m.client(xnic.Config{Key: testKey, Addr: "127.0.0.2:0"})), "serves 127.0.0.1")
		open(t, m.client(xnic.Config{Addr: ":0"}))
		wantMention(t, openError(m.client(xnic.Config{Key: testKey, Protection: xnic.Trusted})), "Protection")
	})
}
