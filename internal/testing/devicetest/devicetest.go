// Package devicetest checks that an implementation keeps the contract of package device.
package devicetest

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/device/packet"
)

// timeLimit is how long a test waits for what should take microseconds.
const timeLimit = 20 * time.Second

// DSCP is a value for Side.DSCP that has bits in both bytes of an IPv6 header's traffic class.
const DSCP packet.DSCP = 0b101101

// A Side is a place where devices can be opened.
type Side struct {
	// Open opens a device on a port, or on any if that is 0.
	Open func(port uint16) (device.Device, error)
	// DSCP is the one that Open gives its devices.
	DSCP packet.DSCP
	// Addr is where devices are reached, if Open gives them a wildcard address.
	Addr netip.Addr
	// Inside calls a function in the side's network namespace, if it has one of its own.
	Inside func(func() error) error
	// XDP says that AF_XDP must carry the data once the next hop is known,
	// and not the kernel's socket.
	XDP bool
	// DPDK says that a port does, which Sleep can only poll.
	DPDK bool
	// Portable says that the device has only what package net gives: no GSO, no extra
	// source ports and no ICMP errors.
	Portable bool
}

// Run runs the suite between two sides that reach each other without loss.
// Each test opens one device on each side, and closes it.
func Run(t *testing.T, a, b Side) {
	for _, test := range []struct {
		name string
		run  func(t *testing.T, a, b *end)
	}{
		{"Sizes", testSizes},
		{"Batches", testBatches},
		{"Reservations", testReservations},
		{"SendTo", testSendTo},
		{"SourcePorts", testSourcePorts},
		{"ViaKernel", testViaKernel},
		{"GSO", testGSO},
		{"GSOBatchesKeepToTheirPaths", testGSOBatchesKeepToTheirPaths},
		{"KeepInAGSOBatch", testKeepInAGSOBatch},
		{"ClassSent", testClassSent},
		{"ECNReceived", testECNReceived},
		{"LoanOutlastsSends", testLoanOutlastsSends},
		{"Backlog", testBacklog},
		{"PortClosed", testPortClosed},
		{"ICMPErrorSparesOtherPeers", testICMPErrorSparesOtherPeers},
		{"Reopen", testReopen},
		{"NoAllocation", testNoAllocation},
		{"SleepLasts", testSleepLasts},
		{"ArrivalEndsSleep", testArrivalEndsSleep},
		{"Wake", testWake},
		{"SleepBesideTraffic", testSleepBesideTraffic},
	} {
		t.Run(test.name, func(t *testing.T) {
			x, y := open(t, a, 0), open(t, b, 0)
			connect(t, x, y)
			test.run(t, x, y)
		})
	}
}

// An end is an open device and its path to the other one.
type end struct {
	device.Device
	side   Side
	addr   netip.AddrPort
	path   device.Path
	frames [1][]byte
	closed bool
}

func open(t *testing.T, side Side, port uint16) *end {
	t.Helper()
	d, err := side.Open(port)
	if err != nil {
		t.Fatal(err)
	}
	e := &end{Device: d, side: side, addr: d.Info().Addr}
	if side.Addr.IsValid() {
		e.addr = netip.AddrPortFrom(side.Addr, e.addr.Port())
	}
	t.Cleanup(func() { e.close(t) })
	if info := d.Info(); info.Addr.Port() == 0 || info.MaxPayload <= 0 || info.Backlog <= 0 {
		t.Fatalf("Info is %+v", info)
	}
	return e
}

func (e *end) close(t *testing.T) {
	if e.closed {
		return
	}
	e.closed = true
	if err := e.Err(); err != nil {
		t.Errorf("the device failed: %v", err)
	}
	if err := e.Close(); err != nil {
		t.Errorf("Close: %v", err)
	}
}

// connect exchanges datagrams until both ends use the way that they should.
func connect(t *testing.T, a, b *end) {
	t.Helper()
	a.path = a.OpenPath(device.PathOptions{To: b.addr})
	b.path = b.OpenPath(device.PathOptions{To: a.addr})
	if a.side.DPDK || b.side.DPDK {
		resolve(t, a, b)
		resolve(t, b, a)
	}
	await(t, "the expected way to carry the data", func() bool {
		sentA, receivedA := a.carried()
		sentB, receivedB := b.carried()
		deliver(t, a, b, []byte("hello"))
		deliver(t, b, a, []byte("hello"))
		return a.carriedSince(sentA, receivedA, 1, 1) && b.carriedSince(sentB, receivedB, 1, 1)
	})
}

// resolve gets one datagram across while both ends are polled, which a device with no
// kernel needs to hear and answer ARP.
func resolve(t *testing.T, from, to *end) {
	from.queue(t, from.path, []byte("hello"))
	from.flush(t)
	await(t, "the first datagram", func() bool { return len(from.receive()) == 0 && len(to.receive()) > 0 })
}

// carried returns the counters of the way that should carry the data.
func (e *end) carried() (sent, received uint64) {
	s := e.Stats()
	if e.side.DPDK {
		return s.DPDKSent, s.DPDKReceived
	}
	if e.side.XDP {
		return s.XDPSent, s.XDPReceived
	}
	return s.KernelSent, s.KernelReceived
}

func (e *end) carriedSince(sent, received, moreSent, moreReceived uint64) bool {
	s, r := e.carried()
	return s-sent == moreSent && r-received == moreReceived
}

var epoch = time.Now()

func (e *end) receive() []device.Datagram { return e.Receive(time.Since(epoch)) }

func (e *end) queue(t *testing.T, path device.Path, payload []byte) {
	await(t, "a free frame", func() bool {
		if path.Reserve(e.frames[:], len(payload)) == 0 {
			e.Flush()
			return false
		}
		copy(e.frames[0], payload)
		path.Commit(e.frames[:])
		return true
	})
}

func (e *end) flush(t *testing.T) {
	await(t, "Flush to finish", func() bool { return !e.Flush() })
}

// expect receives exactly these payloads from a peer, in any order.
func (e *end) expect(t *testing.T, from *end, payloads ...[]byte) {
	t.Helper()
	missing := make(map[string]int)
	for _, p := range payloads {
		missing[string(p)]++
	}
	left := len(payloads)
	await(t, "the datagrams to arrive", func() bool {
		for _, d := range e.receive() {
			if d.ICMP != device.NoICMP || d.Peer != from.addr || missing[string(d.Payload)] == 0 {
				t.Fatalf("unexpected datagram of %d bytes from %v, ICMP error %d", len(d.Payload), d.Peer, d.ICMP)
			}
			missing[string(d.Payload)]--
			left--
			clear(d.Payload) // The contract allows it.
		}
		return left == 0
	})
}

func deliver(t *testing.T, from, to *end, payloads ...[]byte) {
	t.Helper()
	for _, p := range payloads {
		from.queue(t, from.path, p)
	}
	from.flush(t)
	to.expect(t, from, payloads...)
}

func await(t *testing.T, what string, done func() bool) {
	for deadline := time.Now().Add(timeLimit); !done(); time.Sleep(20 * time.Microsecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for " + what)
		}
	}
}

// pattern returns bytes that depend on the seed.
func pattern(seed, size int) []byte {
	p := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(p)
	return p
}

// isQuote reports whether an ICMP error holds enough of a datagram to tell which it was.
func isQuote(quote, sent []byte) bool {
	return len(quote) >= min(len(sent), 64) && bytes.HasPrefix(sent, quote)
}
