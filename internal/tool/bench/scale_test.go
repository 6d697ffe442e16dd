package bench

import (
	"testing"
	"time"

	"github.com/xnic-net/xnic"
)

// Each peer has carried short and long messages in both directions before it falls idle.
func TestIdlePeerCostsLittleHeap(t *testing.T) {
	const endpoints, peers = 12, 12 * 11
	key := xnic.NewKey()
	out := make([]byte, 1<<20)
	in := make([]byte, 1<<20)
	open := func() *xnic.Endpoint {
		e, err := xnic.Open(xnic.Config{Addr: "127.0.0.1:0", Key: key, Device: xnic.DeviceUDP, Spin: -1})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = e.Close() })
		return e
	}
	talk := func(a, b *xnic.Endpoint) {
		for _, size := range []int{8, a.Info().EagerLimit, len(out)} {
			deliver(t, a, b, out[:size], in)
			deliver(t, b, a, out[:size], in)
		}
	}
	// A temporary peer fills the pools that each endpoint has for all its peers.
	temporary := open()
	all := make([]*xnic.Endpoint, endpoints)
	for i := range all {
		all[i] = open()
		talk(temporary, all[i])
		sendAtOnce(t, all[i], temporary, out[:all[i].Info().EagerLimit], in)
	}
	if err := temporary.Close(); err != nil {
		t.Fatal(err)
	}
	before := memoryInUse().HeapAlloc
	for i, e := range all {
		for _, other := range all[:i] {
			talk(e, other)
		}
	}
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		each := (int(memoryInUse().HeapAlloc) - int(before)) / peers
		if each > 0 && each <= maxBytesPerPeer {
			t.Logf("an idle peer takes at most %d bytes", each)
			break
		} else if time.Now().After(deadline) {
			t.Fatalf("an idle peer takes %d bytes, want at most %d", each, maxBytesPerPeer)
		}
	}
	for _, e := range all {
		if n := e.Stats().Messages.Peers; n != endpoints-1 {
			t.Errorf("an endpoint has %d peers", n)
		}
	}
	talk(all[0], all[1]) // Idle peers allocate again what they released.
}

func deliver(t *testing.T, from, to *xnic.Endpoint, message, buffer []byte) {
	t.Helper()
	peer, err := from.AddPeer(t.Context(), to.Addr())
	if err != nil {
		t.Fatal(err)
	}
	receive := to.StartRecv(xnic.AnyPeer, dataTag, buffer)
	received := make(chan error)
	go func() { received <- xnic.WaitAll(t.Context(), receive) }()
	if err := from.Send(t.Context(), peer, dataTag, message); err != nil {
		t.Fatal(err)
	}
	if err := <-received; err != nil {
		t.Fatal(err)
	}
}

// sendAtOnce has dozens of packets wait for their ACKs together, as a few for each of many peers do
// at an endpoint that sleeps between messages.
func sendAtOnce(t *testing.T, from, to *xnic.Endpoint, message, buffer []byte) {
	t.Helper()
	peer, err := from.AddPeer(t.Context(), to.Addr())
	if err != nil {
		t.Fatal(err)
	}
	var requests []xnic.Request
	for range 4 {
		requests = append(requests, from.StartSend(peer, dataTag, message))
	}
	for range 4 {
		requests = append(requests, to.StartRecv(xnic.AnyPeer, dataTag, buffer))
	}
	if err := xnic.WaitAll(t.Context(), requests...); err != nil {
		t.Fatal(err)
	}
}
