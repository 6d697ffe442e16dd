package link

import (
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/wire"
)

// storm returns a station with an open connection from a, and hellos from so many other addresses waiting.
func storm(t *testing.T, hellos int) (w *network, a, b *node) {
	w, a, b = connected(t)
	other := w.start(address(3))
	other.dial(b.addr)
	hello := other.sendsOne("dialing", "hello")
	for i := range hellos {
		b.receive(hello.comingFrom(address(10 + i)))
	}
	return w, a, b
}

func TestHellosYieldToOpenConnectionsButAreNotStarved(t *testing.T) {
	const hellos, gaps = 100, 10
	w, a, b := storm(t, hellos)
	want(t, "key exchanges made while receiving", len(b.outbox), 0)
	for end := w.now + gaps*handshakeGap; w.now < end; w.now += time.Microsecond {
		b.receive(a.peer().craft(wire.Header{}, nil))
		b.Tick(w.now)
	}
	want(t, "key exchanges while packets keep coming", b.listener.halfOpen.byAge.Len(), gaps)
	for range hellos - gaps {
		b.Tick(w.now)
	}
	want(t, "key exchanges once nothing else arrives", b.listener.halfOpen.byAge.Len(), hellos)
	for i, welcome := range b.outbox {
		want(t, "the order of the welcomes", welcome.to, address(10+i))
	}
}

func TestWaitingHellosAreBounded(t *testing.T) {
	_, _, b := storm(t, maxQueuedHellos+10)
	want(t, "hellos that wait", len(b.listener.hellos.hellos), maxQueuedHellos)
	want(t, "hellos that were dropped", b.Stats.Deferred, 10)
}

// BenchmarkKeyExchange measures what a hello costs its responder. The simulator charges that.
func BenchmarkKeyExchange(b *testing.B) {
	_, client, server := twoNodes(b)
	client.dial(server.addr)
	hello := client.sendsOne("dialing", "hello")
	for b.Loop() {
		server.receive(hello)
		server.output()
		server.listener.halfOpen.removeAll(client.addr)
	}
}
