package devicetest

import (
	"bytes"
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/device"
)

func largest(a, b *end) int { return min(a.Info().MaxPayload, b.Info().MaxPayload) }

func testSizes(t *testing.T, a, b *end) {
	// Ethernet pads a payload of under 18 bytes.
	for _, size := range []int{0, 1, 2, 3, 17, 18, 19, 255, 256, 1001, largest(a, b) - 1, largest(a, b)} {
		deliver(t, a, b, pattern(size, size))
		deliver(t, b, a, pattern(size+1, size))
	}
}

// testBatches sends enough to take every ring round more than once.
func testBatches(t *testing.T, a, b *end) {
	sentA, receivedA := a.carried()
	sentB, receivedB := b.carried()
	total := 0
	for round := 0; total < 10_000; round++ {
		payloads := make([][]byte, 1+round*7%min(b.Info().Backlog, 200))
		for i := range payloads {
			total++
			payloads[i] = pattern(total, total*31%largest(a, b))
		}
		deliver(t, a, b, payloads...)
	}
	if !a.carriedSince(sentA, receivedA, uint64(total), 0) || !b.carriedSince(sentB, receivedB, 0, uint64(total)) {
		t.Errorf("%d datagrams went, but the sender counts %+v and the receiver %+v", total, a.Stats(), b.Stats())
	}
}

// testReservations fills whole reservations, cuts some frames short, and commits only a part.
func testReservations(t *testing.T, a, b *end) {
	paths := []device.Path{a.path}
	if canTestGSO(t, a, b) {
		paths = append(paths, a.OpenPath(device.PathOptions{To: b.addr, GSO: true}))
	}
	size := largest(a, b)
	for _, path := range paths {
		for _, lengths := range [][]int{{size, size, size}, {size, 10, size, 0, 5}, {100, 100, 100}, {}} {
			frames := make([][]byte, 8)
			if n := path.Reserve(frames, size); n != len(frames) || len(frames[n-1]) != size {
				t.Fatalf("an idle device lent %d frames of %d", n, len(frames))
			}
			var payloads [][]byte
			for i, length := range lengths {
				payloads = append(payloads, pattern(i, length))
				frames[i] = frames[i][:length]
				copy(frames[i], payloads[i])
			}
			path.Commit(frames[:len(lengths)])
			a.flush(t)
			b.expect(t, a, payloads...)
		}
	}
}

func testSendTo(t *testing.T, a, b *end) {
	payload := pattern(1, 300)
	a.SendTo(b.addr, netip.Addr{}, payload)
	clear(payload)
	b.expect(t, a, pattern(1, 300))
}

func testLoanOutlastsSends(t *testing.T, a, b *end) {
	a.SendTo(b.addr, netip.Addr{}, pattern(1, 500))
	var lent []device.Datagram
	await(t, "a datagram", func() bool { lent = b.receive(); return len(lent) > 0 })
	for i := range 300 {
		a.SendTo(b.addr, netip.Addr{}, pattern(2, 500))
		deliver(t, b, a, pattern(3+i, 500))
	}
	if !bytes.Equal(lent[0].Payload, pattern(1, 500)) {
		t.Error("a payload changed before the next Receive")
	}
}

func testBacklog(t *testing.T, a, b *end) {
	payloads := make([][]byte, b.Info().Backlog)
	for i := range payloads {
		payloads[i] = pattern(i, largest(a, b))
		a.queue(t, a.path, payloads[i])
		a.flush(t) // One at a time, so that no queue on the way overflows.
	}
	b.expect(t, a, payloads...)
	if s := b.Stats(); s.ReceiveDropped != 0 {
		t.Errorf("the receiver counts %+v", s)
	}
}

func testPortClosed(t *testing.T, a, b *end) {
	if a.side.Portable {
		return // it reports no ICMP errors
	}
	b.close(t)
	host := func() {}
	if b.side.DPDK { // only a device on another port can answer for its address
		other := open(t, b.side, b.addr.Port()^1)
		host = func() { other.receive() }
	}
	sent := pattern(1, 1000)
	var got []device.Datagram
	await(t, "an ICMP error", func() bool {
		a.queue(t, a.path, sent)
		a.flush(t)
		// ICMP is rate-limited, and a port's Sleep returns early.
		for next := time.Now().Add(100 * time.Millisecond); len(got) == 0 && time.Now().Before(next); got = a.receive() {
			host()
			a.Sleep(time.Until(next))
		}
		return len(got) > 0
	})
	if d := got[0]; d.ICMP != device.PortClosed || d.Peer != b.addr || !isQuote(d.Payload, sent) {
		t.Errorf("got ICMP error %d from %v, quoting %x", d.ICMP, d.Peer, d.Payload)
	}
}

func testICMPErrorSparesOtherPeers(t *testing.T, a, b *end) {
	if a.side.Portable {
		return // it reports no ICMP errors
	}
	b.close(t)
	dead, deadAddr := a.path, b.addr
	for b.addr == deadAddr {
		b.close(t)
		b = open(t, b.side, 0)
	}
	connect(t, a, b)
	var payloads [][]byte
	for i := range 20 {
		payloads = append(payloads, pattern(i, 100))
		a.queue(t, dead, payloads[i])
		if i < 10 {
			a.queue(t, a.path, payloads[i])
			continue
		}
		a.flush(t)
		a.SendTo(b.addr, netip.Addr{}, payloads[i])
	}
	b.expect(t, a, payloads...)

	// The sends have consumed the socket's notices, but the errors must still come out.
	await(t, "an ICMP error", func() bool { return len(a.receive()) > 0 })
	testSleepLasts(t, a, b)
}

func testReopen(t *testing.T, a, b *end) {
	for range 3 {
		b.close(t)
		b = open(t, b.side, b.addr.Port())
		connect(t, a, b)
	}
}

func testNoAllocation(t *testing.T, a, b *end) {
	payload := pattern(1, 200)
	hop := func(from, to *end) {
		from.queue(t, from.path, payload)
		from.flush(t)
		await(t, "a datagram", func() bool { to.Sleep(time.Millisecond); return len(to.receive()) > 0 })
	}
	allocations := testing.AllocsPerRun(200, func() {
		hop(a, b)
		hop(b, a)
		a.Wake()
		a.Sleep(timeLimit)
		a.Sleep(10 * time.Microsecond)
	})
	if allocations != 0 {
		t.Errorf("a round trip allocates %v times", allocations)
	}
}
