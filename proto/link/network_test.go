package link

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/channel"
)

const (
	testPayload = 1472
	testTimeout = 4 * time.Second
)

// A network moves nothing by itself. A test takes the packets that a node sends,
// and hands them on, or not. A packet that it does not hand on is lost.
type network struct {
	t     testing.TB
	now   time.Duration
	nodes []*node
	seed  byte
	loses func(packet) bool // in deliver, if set
}

// A node is a station, and the device under it.
type node struct {
	*Station
	net          *network
	addr         netip.AddrPort
	aliases      []netip.AddrPort // further addresses, which make its device a wildcard
	peers        []*peer
	outbox       []packet
	blocked      bool // the device has no frames
	gso          bool // it offers GSO
	gsoThreshold int
	suspects     int
	commits      int
	flushed      []uint64 // how many packets had gone in GSO batches, at each Flush
}

type option = func(*Config)

func trusted(c *Config) { c.Trusted = true }

func eachProtection(t *testing.T, test func(*testing.T, option)) {
	t.Run("sealed", func(t *testing.T) { test(t, func(*Config) {}) })
	t.Run("trusted", func(t *testing.T) { test(t, trusted) })
}

func address(host int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, 1}), uint16(7400+host))
}

func newNetwork(t testing.TB) *network { return &network{t: t, now: time.Second} }

// start puts a new station at an address, in place of any that was there.
func (w *network) start(addr netip.AddrPort, options ...option) *node {
	w.seed++
	n := &node{net: w, addr: addr}
	random := rand.NewChaCha8([32]byte{w.seed})
	config := Config{
		Key: secret{1}, Name: addr.String(), MaxPayload: testPayload, Backlog: 4096, MaxPeers: 8, PeerTimeout: testTimeout,
		Random: func(b []byte) { _, _ = random.Read(b) }, Accept: n.attach,
	}
	for _, set := range options {
		set(&config)
	}
	var err error
	n.Station, err = NewStation(config, n)
	if err != nil {
		w.t.Fatal(err)
	}
	n.Tick(w.now)
	w.nodes = append(slices.DeleteFunc(w.nodes, func(old *node) bool { return old.addr == addr }), n)
	return n
}

func twoNodes(t testing.TB, options ...option) (w *network, a, b *node) {
	w = newNetwork(t)
	return w, w.start(address(1), options...), w.start(address(2), options...)
}

// connected returns two nodes with a connection that a has made, and nothing owed.
// No time has passed, so neither has measured a round trip.
func connected(t testing.TB, options ...option) (w *network, a, b *node) {
	w, a, b = twoNodes(t, options...)
	a.dial(b.addr)
	w.settle()
	wantConnected(t, a, b)
	return w, a, b
}

// wantConnected checks for one open connection that carries records both ways.
func wantConnected(t testing.TB, a, b *node) {
	t.Helper()
	for _, n := range []*node{a, b} {
		if n.Len() != 1 || n.peer().opened != 1 || n.peer().down != nil {
			t.Fatalf("%v has %d connections; the last opened %d times, and failed with %v", n.addr, n.Len(), n.peer().opened, n.peer().down)
		}
	}
	for _, way := range [][2]*peer{{a.peer(), b.peer()}, {b.peer(), a.peer()}} {
		way[0].write("check")
		a.net.run(2 * ackDelay)
		way[1].wantStream("check")
	}
}

// advance lets time pass and runs each timer when it is due, but transmits nothing.
func (w *network) advance(d time.Duration) { w.pass(d, func() {}) }

// run lets time pass on a network that delivers everything at once.
func (w *network) run(d time.Duration) { w.pass(d, w.settle) }

func (w *network) pass(d time.Duration, step func()) {
	end := w.now + d
	for step(); w.now < end; step() {
		next := end
		for _, n := range w.nodes {
			next = min(next, n.Deadline())
		}
		w.now = max(w.now+1, next)
		for _, n := range w.nodes {
			n.Tick(w.now)
		}
	}
}

// settle delivers packets until nobody has any to send.
func (w *network) settle() {
	for moved := true; moved; {
		moved = false
		for _, n := range w.nodes {
			for _, p := range n.output() {
				moved = true
				w.deliver(p)
			}
		}
	}
}

func (w *network) deliver(p packet) {
	for _, n := range w.nodes {
		if (n.addr == p.to || slices.Contains(n.aliases, p.to)) && (w.loses == nil || !w.loses(p)) {
			n.receive(p)
		}
	}
}

func (n *node) attach(c *Conn) channel.Handler {
	n.peers = append(n.peers, &peer{Conn: c, t: n.net.t, recordLen: 1, buffers: map[uint64]*buffer{}})
	return n.peer()
}

// peer returns the handler of the latest connection.
func (n *node) peer() *peer { return n.peers[len(n.peers)-1] }

func (n *node) dial(addr netip.AddrPort) *peer {
	n.Add(addr, n.attach).Open()
	return n.peer()
}

// receive hands the station some packets as one batch.
func (n *node) receive(packets ...packet) {
	var batch []device.Datagram
	for _, p := range packets {
		d := device.Datagram{Payload: slices.Clone(p.data), Peer: p.from, ECN: p.ecn}
		if len(n.aliases) > 0 {
			d.Local = p.to.Addr()
		}
		batch = append(batch, d)
	}
	n.Receive(n.net.now, batch)
}

// icmpError returns one of the node's own packets to it in an ICMP error.
func (n *node) icmpError(p packet, why device.ICMPError) {
	n.Receive(n.net.now, []device.Datagram{{Payload: slices.Clone(p.data), Peer: p.to, ICMP: why}})
}

// output returns all that the node has to send.
func (n *node) output() []packet {
	for n.listener.hellos.len() > 0 {
		n.Tick(n.net.now)
	}
	for more := true; more; {
		more = n.Transmit(n.net.now) > 0
	}
	packets := n.outbox
	n.outbox = nil
	return packets
}

// sends returns the node's output, which must be packets of just these kinds.
func (n *node) sends(why string, kinds ...string) []packet {
	n.net.t.Helper()
	packets := n.output()
	var got []string
	for _, p := range packets {
		got = append(got, p.kind)
	}
	if !slices.Equal(got, kinds) {
		n.net.t.Fatalf("%s: %v sent %q, want %q", why, n.addr, got, kinds)
	}
	return packets
}

func (n *node) sendsOne(why, kind string) packet {
	n.net.t.Helper()
	return n.sends(why, kind)[0]
}

func (n *node) sendsNothing(why string) {
	n.net.t.Helper()
	n.sends(why)
}

func times(count int, kind string) []string { return slices.Repeat([]string{kind}, count) }
