package apitest

import (
	"cmp"
	"net"
	"net/netip"
	"sync"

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

// needRelay skips a test on the transports that a relay cannot intercept.
func needRelay(t *T) {
	t.Helper()
	t.skipUnless("it drops or alters datagrams in a relay, which works only between plain UDP sockets", udp, portable)
}

func newRelay(t *T, a, b *end) *relay {
	needRelay(t)
	r := &relay{socket: listenUDP(t), toB: passAll, toA: passAll}
	check(t, r.socket.SetReadBuffer(4<<20))
	// The ends close while the relay still works, or each would wait for the other until PeerTimeout.
	t.Cleanup(func() {
		r.restore()
		a.Close()
		b.Close()
	})
	go r.run(netip.MustParseAddrPort(a.Addr()), netip.MustParseAddrPort(b.Addr()))
	return r
}

// relayedPair is pairWith through a relay.
func relayedPair(t *T, config xnic.Config) (a, b *end, r *relay) {
	t.Helper()
	needRelay(t)
	a, b = open(t, config), open(t, config)
	r = newRelay(t, a, b)
	a.peer, b.peer = a.connect(r.addr()), b.connect(r.addr())
	return a, b, r
}

func (r *relay) addr() string { return r.socket.LocalAddr().String() }

// set replaces the filters. The old ones do not run after it has returned.
func (r *relay) set(toB, toA filter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.toB = toB
	r.toA = toA
}

func (r *relay) cut()     { r.set(dropAll, dropAll) }
func (r *relay) restore() { r.set(passAll, passAll) }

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

// listenUDP returns a socket that the test's first endpoint can reach, and that answers nothing.
func listenUDP(t *T) *net.UDPConn {
	t.Helper()
	return udpSocket(t, func(own *net.UDPAddr) (*net.UDPConn, error) { return net.ListenUDP("udp4", own) })
}

const needsICMP = "it needs ICMP errors, which package net does not report"

// closedPort returns an address whose host answers datagrams with an ICMP error. A socket that
// is connected to another keeps the port from being given to anyone else.
func closedPort(t *T) string {
	t.Helper()
	other := listenUDP(t).LocalAddr().(*net.UDPAddr)
	socket := udpSocket(t, func(own *net.UDPAddr) (*net.UDPConn, error) { return net.DialUDP("udp4", own, other) })
	return socket.LocalAddr().String()
}

// udpSocket opens a socket on the host of the next endpoint, for as long as the test lasts.
func udpSocket(t *T, open func(own *net.UDPAddr) (*net.UDPConn, error)) (socket *net.UDPConn) {
	t.Helper()
	s := t.nextSite()
	own := net.UDPAddrFromAddrPort(netip.AddrPortFrom(cmp.Or(s.ip, loopback), 0))
	check(t, s.host.Do(func() (err error) {
		socket, err = open(own)
		return err
	}))
	t.Cleanup(func() { socket.Close() })
	return socket
}
