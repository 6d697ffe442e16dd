package devicetest

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"

	"github.com/xnic-net/xnic/device"
)

// needTrains checks that a device offers them just if it has a kernel that would copy
// each frame, and reports whether they can reach the other end.
func needTrains(t *testing.T, a, b *end) bool {
	if offered := a.path.Train() != nil; offered != (!a.side.DPDK && !a.side.Portable && !a.Info().ZeroCopy) {
		t.Fatalf("%+v offers trains: %v", a.Info(), offered)
	}
	return a.path.Train() != nil && !b.side.DPDK // a port on veth would get them unsegmented
}

// sendTrain queues payloads of these sizes, and returns them.
func (e *end) sendTrain(t *testing.T, sizes ...int) (payloads [][]byte) {
	for i, size := range sizes {
		payloads = append(payloads, pattern(i, size))
		e.queue(t, e.path.Train(), payloads[i])
	}
	e.flush(t)
	return payloads
}

func testTrains(t *testing.T, a, b *end) {
	if !needTrains(t, a, b) {
		return
	}
	full := largest(a, b)
	for _, sizes := range [][]int{
		{full},
		{full, full, 1},
		{100, 200, 200, 50, 200, 0, 0, 200},
		slices.Repeat([]int{10}, 200), // more datagrams than the kernel segments at once
		slices.Repeat([]int{full}, min(b.Info().Backlog, 70)), // and more bytes
	} {
		sent, received := a.Stats().KernelSent, b.Stats().KernelReceived
		b.expect(t, a, a.sendTrain(t, sizes...)...)
		if n := uint64(len(sizes)); a.Stats().KernelSent-sent != n || b.Stats().KernelReceived-received != n {
			t.Errorf("the kernel did not carry a train of %d: the counters are %+v and %+v", n, a.Stats(), b.Stats())
		}
	}
}

func testTrainsKeepToTheirPaths(t *testing.T, a, b *end) {
	if !needTrains(t, a, b) {
		return
	}
	variant := a.path.Variant(0)
	defer variant.Release()
	elsewhere := a.Path(netip.AddrPortFrom(b.addr.Addr(), 9))
	for _, path := range []device.Path{a.path, a.path, elsewhere, a.path, variant, variant} {
		train := path.Train()
		train.Send(copy(train.Frame(), "same size")) // in lower case, it has the mark of a train
	}
	a.flush(t)
	count, home := 0, 0
	await(t, "five datagrams", func() bool {
		for _, d := range b.receive() {
			if count++; d.Peer == a.addr {
				home++
			}
		}
		return count >= 5
	})
	if count != 5 || home != 3 {
		t.Errorf("%d datagrams came, %d from the device's own port; want 5 and 3", count, home)
	}
}

// testKeepInATrain holds datagrams that may share a buffer, and lets the first go early.
func testKeepInATrain(t *testing.T, a, b *end) {
	if !needTrains(t, a, b) {
		return
	}
	sent := a.sendTrain(t, 500, 500, 500)
	var kept [][]byte
	var holds []device.Hold
	await(t, "the train", func() bool {
		batch := b.receive()
		for i := range batch {
			kept, holds = append(kept, batch[i].Payload), append(holds, b.Keep(&batch[i]))
		}
		return len(kept) >= len(sent)
	})
	if slices.Contains(holds, nil) {
		t.Fatal("Keep refused")
	}
	holds[0].Release()
	for range 40 {
		b.expect(t, a, a.sendTrain(t, 600, 600, 600)...)
	}
	for i := 1; i < len(kept); i++ {
		if !slices.ContainsFunc(sent, func(p []byte) bool { return bytes.Equal(p, kept[i]) }) {
			t.Errorf("datagram %d changed while it was held", i)
		}
		holds[i].Release()
	}
}
