package devicetest

import (
	"net/netip"
	"testing"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

// withWitness checks each device against a witness on the other side, if that has a kernel.
func withWitness(t *testing.T, a, b *end, check func(*testing.T, *end, *witness)) {
	if !b.side.DPDK {
		check(t, a, newWitness(t, b))
	}
	if !a.side.DPDK {
		check(t, b, newWitness(t, a))
	}
}

func testClassSent(t *testing.T, a, b *end) { withWitness(t, a, b, checkClassSent) }

// checkClassSent sends by every way that the device has. Each datagram holds the ECN codepoint
// that it should arrive with.
func checkClassSent(t *testing.T, e *end, w *witness) {
	expect := func(way any, count int) {
		t.Helper()
		for range count {
			ecn, class := w.receive(t)
			if want := byte(e.side.DSCP)<<2 | ecn; class != want {
				t.Errorf("by %+v, a datagram has the traffic class %#x, want %#x", way, class, want)
			}
		}
	}
	ways := []device.PathOptions{{}}
	if !e.side.Portable {
		ways = append(ways, device.PathOptions{SourcePort: 1})
	}
	if e.side.Addr.IsValid() {
		ways = append(ways, device.PathOptions{Local: e.side.Addr, GSO: e.GSOThreshold() > 0})
	}
	if e.side.XDP {
		ways = append(ways, device.PathOptions{ViaKernel: true})
	}
	if e.GSOThreshold() > 0 {
		ways = append(ways, device.PathOptions{GSO: true}, device.PathOptions{GSO: true, SourcePort: 1})
	}
	// Runs of one size would share a GSO batch, if the device overlooked their codepoints.
	sequence := []device.ECN{device.ECT0, device.ECT0, device.NotECT, device.NotECT, device.ECT0}
	for _, way := range ways {
		way.To = w.addr
		paths := map[device.ECN]device.Path{device.NotECT: e.OpenPath(way)}
		way.ECN = true
		paths[device.ECT0] = e.OpenPath(way)
		sent, received := e.carried()
		for _, ecn := range sequence {
			e.queue(t, paths[ecn], []byte{byte(ecn)})
		}
		e.flush(t)
		expect(way, len(sequence))
		if !way.ViaKernel && !way.GSO && !e.carriedSince(sent, received, uint64(len(sequence)), 0) {
			t.Errorf("%+v took another way: %+v", way, e.Stats())
		}
		e.SendTo(w.addr, netip.Addr{}, []byte{byte(device.NotECT)})
		expect("SendTo", 1)
		for _, path := range paths {
			path.Release()
		}
	}
}

func testECNReceived(t *testing.T, a, b *end) { withWitness(t, a, b, checkECNReceived) }

// checkECNReceived has every codepoint arrive, under a DSCP that must not disturb it: first in
// single datagrams, and then in GSO batches, which the device may get as one buffer each.
func checkECNReceived(t *testing.T, e *end, w *witness) {
	const dscp = 0x3f << 2
	sequence := []device.ECN{device.ECT0, device.CE, device.NotECT, device.CE, device.ECT1, device.ECT0}
	exchange := func(first byte, copies int) {
		t.Helper()
		for _, ecn := range sequence {
			w.send(t, e.addr, dscp|byte(ecn), []byte{first, byte(ecn)}, copies)
		}
		left := copies * len(sequence)
		await(t, "the marked datagrams", func() bool {
			for _, d := range e.receive() {
				if want := device.ECN(d.Payload[len(d.Payload)-1]); d.ECN != want {
					t.Errorf("in a batch of %d, the codepoint %d arrived as %d", copies, want, d.ECN)
				}
				left--
			}
			return left == 0
		})
	}
	sent, received := e.carried()
	exchange(0, 1)
	if !e.carriedSince(sent, received, 0, uint64(len(sequence))) {
		t.Errorf("the marked datagrams came another way: %+v", e.Stats())
	}
	if !e.side.DPDK { // a port on veth would get them unsegmented
		exchange(wire.FlagViaKernel, 3)
	}
}
