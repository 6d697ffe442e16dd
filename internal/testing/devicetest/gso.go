package devicetest

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"

	"github.com/xnic-net/xnic/device"
)

// canTestGSO checks that a device offers GSO just if it has a kernel that would copy
// each frame, and reports whether the batches can reach the other end.
func canTestGSO(t *testing.T, a, b *end) bool {
	if want := !a.side.DPDK && !a.side.Portable && !a.Info().ZeroCopy; (a.GSOThreshold() > 0) != want {
		t.Fatalf("%+v offers GSO: %v", a.Info(), !want)
	}
	return a.GSOThreshold() > 0 && !b.side.DPDK // a port on veth would get them unsegmented
}

// sendGSO queues payloads of these sizes, and returns them.
func (e *end) sendGSO(t *testing.T, to *end, sizes ...int) (payloads [][]byte) {
	path := e.OpenPath(device.PathOptions{To: to.addr, GSO: true})
	for i, size := range sizes {
		payloads = append(payloads, pattern(i, size))
		e.queue(t, path, payloads[i])
	}
	e.flush(t)
	return payloads
}

func testGSO(t *testing.T, a, b *end) {
	if !canTestGSO(t, a, b) {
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
		b.expect(t, a, a.sendGSO(t, b, sizes...)...)
		if n := uint64(len(sizes)); a.Stats().KernelSent-sent != n || b.Stats().KernelReceived-received != n {
			t.Errorf("the kernel did not carry a batch of %d: the counters are %+v and %+v", n, a.Stats(), b.Stats())
		}
	}
}

func testGSOBatchesKeepToTheirPaths(t *testing.T, a, b *end) {
	if !canTestGSO(t, a, b) {
		return
	}
	own := a.OpenPath(device.PathOptions{To: b.addr, GSO: true})
	elsewhere := a.OpenPath(device.PathOptions{To: netip.AddrPortFrom(b.addr.Addr(), 9), GSO: true})
	extra := a.OpenPath(device.PathOptions{To: b.addr, GSO: true, SourcePort: 1})
	defer extra.Release()
	for _, path := range []device.Path{own, own, elsewhere, own, extra, extra} {
		a.queue(t, path, []byte("same size"))
	}
	a.flush(t)
	count, fromOwn := 0, 0
	await(t, "five datagrams", func() bool {
		for _, d := range b.receive() {
			count++
			if d.Peer == a.addr {
				fromOwn++
			}
		}
		return count >= 5
	})
	if count != 5 || fromOwn != 3 {
		t.Errorf("%d datagrams came, %d from the device's own port; want 5 and 3", count, fromOwn)
	}
}

// testKeepInAGSOBatch holds datagrams that may share a buffer, and lets the first go early.
func testKeepInAGSOBatch(t *testing.T, a, b *end) {
	if !canTestGSO(t, a, b) {
		return
	}
	sent := a.sendGSO(t, b, 500, 500, 500)
	var kept [][]byte
	var holds []device.Hold
	await(t, "the batch", func() bool {
		batch := b.receive()
		for i := range batch {
			kept = append(kept, batch[i].Payload)
			holds = append(holds, b.Keep(&batch[i]))
		}
		return len(kept) >= len(sent)
	})
	if slices.Contains(holds, nil) {
		t.Fatal("Keep refused")
	}
	holds[0].Release()
	for range 40 {
		b.expect(t, a, a.sendGSO(t, b, 600, 600, 600)...)
	}
	for i := 1; i < len(kept); i++ {
		if !slices.ContainsFunc(sent, func(p []byte) bool { return bytes.Equal(p, kept[i]) }) {
			t.Errorf("datagram %d changed while it was held", i)
		}
		holds[i].Release()
	}
}
