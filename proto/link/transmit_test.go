package link

import (
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/link/congestion"
	"github.com/xnic-net/xnic/proto/wire"
)

// withRoundTrip returns a connection whose sender has measured a round trip.
func withRoundTrip(t *testing.T, roundTrip time.Duration) (w *network, a, b *node) {
	w, a, b = connected(t)
	a.gso = true
	a.peer().ping()
	ping := a.output()
	w.advance(roundTrip)
	b.receive(ping...)
	a.receive(b.output()...)
	return w, a, b
}

func TestAShortPathIsNotPaced(t *testing.T) {
	_, a, b := withRoundTrip(t, 10*time.Microsecond)
	a.peer().transfer(b.peer(), 1, congestion.InitialWindow)
	want(t, "packets at once", len(a.output()), congestion.InitialWindow)
	want(t, "waits", a.Stats.Paced, 0)
}

func TestALongPathGetsSpacedBatches(t *testing.T) {
	const roundTrip = 5 * time.Millisecond
	w, a, b := withRoundTrip(t, roundTrip)
	a.peer().transfer(b.peer(), 1, congestion.InitialWindow)
	start := w.now
	sent := len(a.output())
	a.peer().write("short")
	a.sendsOne("a short message is not paced", "stream")
	for sent < congestion.InitialWindow {
		w.advance(a.Deadline() - w.now)
		packets := a.output()
		if len(packets) > congestion.InitialWindow/4 {
			t.Fatalf("%d packets left at once", len(packets))
		}
		sent += len(packets)
	}
	if took := w.now - start; took < roundTrip/5 || took > roundTrip/2 {
		t.Errorf("a window took %v", took)
	}
	if a.Stats.Paced == 0 || a.Stats.InTrains < congestion.InitialWindow-minGSOBatch {
		t.Errorf("%d waits, and %d packets in batches", a.Stats.Paced, a.Stats.InTrains)
	}
	want(t, "in flight", a.peer().recovery.lanes[wire.Bulk].inFlight, congestion.InitialWindow)
}
