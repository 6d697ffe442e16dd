package apitest

import (
	"bytes"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/proto/wire"
)

// dropped returns how many datagrams the endpoint, or its host, has thrown away.
func (e *end) dropped() uint64 {
	s := e.Stats()
	return s.Link.Malformed + s.Link.Unknown + s.Link.Forged + s.Link.Repeated + s.Link.Refused + s.Device.ReceiveDropped
}

func flipped(datagram []byte, at int, bits byte) []byte {
	datagram = slices.Clone(datagram)
	datagram[at] ^= bits
	return datagram
}

// Each damage makes a bad datagram of a good one, and names the counter that it moves.
var damages = map[string]struct {
	apply   func(good []byte) []byte
	counter func(xnic.Stats) uint64
}{
	"junk":              {func(good []byte) []byte { return bytes.Repeat([]byte{0xff}, len(good)) }, malformed},
	"cut in the header": {func(good []byte) []byte { return good[:wire.OrderedHeaderLen-1] }, malformed},
	"cut at the end":    {func(good []byte) []byte { return good[:len(good)-1] }, forged},
	"changed payload":   {func(good []byte) []byte { return flipped(good, len(good)*2/3, 1) }, forged},
	"changed flag":      {func(good []byte) []byte { return flipped(good, 0, wire.FlagAckNow) }, forged},
	"later number":      {func(good []byte) []byte { return flipped(good, 7, 1) }, forged},
	"another connection": {func(good []byte) []byte { return flipped(good, 1, 1) }, func(s xnic.Stats) uint64 {
		return s.Link.Unknown
	}},
	"replay": {slices.Clone[[]byte], func(s xnic.Stats) uint64 { return s.Link.Repeated }},
}

func malformed(s xnic.Stats) uint64 { return s.Link.Malformed }
func forged(s xnic.Stats) uint64    { return s.Link.Forged }

// The bad copy comes both before the good one, whose place it must not take, and
// after it, when it must not spoil what has been received.
func TestBadDatagramsAreCountedAndDropped(t *testing.T) {
	eachTransport(t, func(t *T) {
		needRelay(t)
		for _, protection := range []xnic.Protection{xnic.Sealed, xnic.Trusted} {
			for name, damage := range damages {
				t.Run(string(protection)+"/"+name, func(t *T) {
					t.Parallel()
					a, b, network := relayedPair(t, xnic.Config{Protection: protection})
					var injected uint64
					network.set(func(good []byte, pass func([]byte)) {
						pass(damage.apply(good))
						pass(good)
						pass(damage.apply(good))
						injected += 2
					}, passAll)
					for _, size := range a.classSizes() {
						transfer(a, b, size)
					}
					network.restore()
					eventually(t, "every bad datagram is counted", func() bool { return b.dropped() >= injected })
					if stats := b.Stats(); damage.counter(stats) < injected/4 {
						t.Errorf("%d bad datagrams were counted as %+v", injected, stats.Link)
					}
					b.wantNothingHeld()
				})
			}
		}
	})
}

// record has a connect to b and send it text, and returns all that it put on the network.
func record(t *T, config xnic.Config, text string) (a, b *end, network *relay, datagrams [][]byte) {
	needRelay(t)
	a, b = open(t, config), open(t, config)
	network = newRelay(t, a, b)
	network.set(func(datagram []byte, pass func([]byte)) {
		datagrams = append(datagrams, slices.Clone(datagram))
		pass(datagram)
	}, passAll)
	a.peer, b.peer = a.connect(network.addr()), b.connect(network.addr())
	a.send(1, text)
	b.expect(1, text)
	network.restore()
	return a, b, network, datagrams
}

func TestOnlyTrustedTrafficCanBeRead(t *testing.T) {
	eachTransport(t, func(t *T) {
		const secret = "the content of a message"
		for protection, want := range map[xnic.Protection]bool{xnic.Sealed: false, xnic.Trusted: true} {
			_, _, _, datagrams := record(t, xnic.Config{Protection: protection}, secret)
			traffic := slices.Concat(datagrams...)
			wantEqual(t, "readable when "+string(protection), bytes.Contains(traffic, []byte(secret)), want)
			wantEqual(t, "the key being readable", bytes.Contains(traffic, testKey), false)
		}
	})
}

// inject sends datagrams to e, and waits until it has dealt with them.
func inject(from *net.UDPConn, e *end, datagrams [][]byte) {
	seen := func() uint64 { s := e.Stats().Device; return s.KernelReceived + s.ReceiveDropped }
	want := seen() + uint64(len(datagrams))
	for _, datagram := range datagrams {
		check(e.t, errorOf(from.WriteToUDPAddrPort(datagram, netip.MustParseAddrPort(e.Addr()))))
	}
	eventually(e.t, "the datagrams have arrived", func() bool { return seen() >= want })
}

func TestReplayedSessionMakesAndReplacesNoPeer(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b, network, session := record(t, xnic.Config{}, "once")
		check(t, a.Evict(a.peer))
		b.fails(b.StartRecv(b.peer, 1, nil), xnic.ErrPeerClosed)
		a.peer, b.peer = a.connect(network.addr()), b.connect(network.addr())

		before := b.dropped()
		inject(network.socket, b, session)
		inject(listenUDP(t), b, session)
		transfer(a, b, 8)
		wantEqual(t, "the count of peers", b.Stats().Messages.Peers, 1)
		b.wantNothingHeld()
		if b.dropped() == before {
			t.Error("the replay was not counted")
		}
	})
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestUnknownSendersCostNoLastingMemory(t *testing.T) {
	eachTransport(t, func(t *T) {
		const senders, each = 500, 40
		allowance := 128 << 10
		if t.on(portable) { // the device keeps a buffer for each datagram of the longest burst
			allowance += (each + 1) * (10 << 10)
		}
		a, b, _, session := record(t, xnic.Config{}, "")
		random := rand.NewChaCha8([32]byte{})
		heap := liveHeap()
		dropped := b.dropped()
		for range senders {
			datagrams := [][]byte{session[0]} // a true hello, which must be answered
			for i := range each {
				junk := make([]byte, 1+random.Uint64()%200)
				_, _ = random.Read(junk) // it never fails
				junk[0] = byte(i % 8)    // every kind of packet
				datagrams = append(datagrams, junk)
			}
			sender, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
			check(t, err)
			inject(sender, b, datagrams)
			sender.Close()
		}
		eventually(t, "all junk is counted", func() bool { return b.dropped()-dropped >= senders*each })
		wantEqual(t, "the count of peers", b.Stats().Messages.Peers, 1)
		transfer(a, b, 8)
		eventually(t, "the memory is given back", func() bool {
			time.Sleep(shortWait) // each look costs a collection
			return liveHeap()-heap <= allowance
		})
	})
}
