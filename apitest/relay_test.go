package apitest

import (
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/proto/wire"
)

// A filter passes on what it likes in place of a datagram.
type filter func(datagram []byte, pass func([]byte))

func passAll(datagram []byte, pass func([]byte)) { pass(datagram) }
func dropAll([]byte, func([]byte))               {}

func dropBulk(datagram []byte, pass func([]byte)) {
	if wire.KindOf(datagram) != wire.KindBulk {
		pass(datagram)
	}
}

// A relay is the network between two endpoints, each of which takes it for the other.
type relay struct {
	socket *net.UDPConn

	mu       sync.Mutex
	toB, toA filter
}

func newRelay(t *testing.T, a, b *end) *relay {
	r := &relay{socket: listenUDP(t), toB: passAll, toA: passAll}
	check(t, r.socket.SetReadBuffer(4<<20))
	go r.run(netip.MustParseAddrPort(a.Addr()), netip.MustParseAddrPort(b.Addr()))
	return r
}

// relayedPair is pairWith through a relay.
func relayedPair(t *testing.T, config xnic.Config) (a, b *end, r *relay) {
	t.Helper()
	a, b = open(t, config), open(t, config)
	r = newRelay(t, a, b)
	a.peer, b.peer = a.connect(r.addr()), b.connect(r.addr())
	return a, b, r
}

func listenUDP(t *testing.T) *net.UDPConn {
	t.Helper()
	socket, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	t.Cleanup(func() { socket.Close() })
	return socket
}

func (r *relay) addr() string { return r.socket.LocalAddr().String() }

// set replaces the filters. The old ones do not run after it has returned.
func (r *relay) set(toB, toA filter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.toB, r.toA = toB, toA
}

func (r *relay) cut()  { r.set(dropAll, dropAll) }
func (r *relay) mend() { r.set(passAll, passAll) }

func (r *relay) run(a, b netip.AddrPort) {
	passTo := func(to netip.AddrPort) func([]byte) {
		return func(datagram []byte) { _, _ = r.socket.WriteToUDPAddrPort(datagram, to) } // a network may lose it
	}
	for buf := make([]byte, 1<<16); ; {
		n, from, err := r.socket.ReadFromUDPAddrPort(buf)
		if err != nil {
			return
		}
		r.mu.Lock()
		switch from {
		case a:
			r.toB(buf[:n], passTo(b))
		case b:
			r.toA(buf[:n], passTo(a))
		}
		r.mu.Unlock()
	}
}

// closedPort returns an address that bounces datagrams. A socket that listens only
// to another keeps the port from being given to anyone else.
func closedPort(t *testing.T) string {
	t.Helper()
	socket, err := net.Dial("udp4", listenUDP(t).LocalAddr().String())
	check(t, err)
	t.Cleanup(func() { socket.Close() })
	return socket.LocalAddr().String()
}
