package link

import (
	"testing"
	"time"
)

func TestASweepOfManyConnectionsIsSpreadOverItsGap(t *testing.T) {
	const conns = 50_000
	w, a, _ := twoNodes(t)
	for i := range conns {
		a.Add(address(i), a.attach)
	}
	w.advance(maxSweepGap)
	start := a.sweeper.clock
	for a.sweeper.clock < start+maxSweepGap {
		w.advance(a.Deadline() - w.now)
		checked := 0
		for _, p := range a.peers {
			if p.sweptAt == a.sweeper.clock {
				checked++
			}
		}
		if checked > sweepSlice {
			t.Fatalf("one Tick checked %d connections", checked)
		}
	}
	for i, p := range a.peers {
		if p.sweptAt <= start {
			t.Fatalf("connection %d was not checked within the gap", i)
		}
	}
}

func TestAnIdlePeerIsPingedBeforeANATForgetsIt(t *testing.T) {
	w, a, b := connected(t, func(c *Config) { c.PeerTimeout = time.Hour })
	w.run(time.Second)
	before := a.Stats.PacketsSent + b.Stats.PacketsSent
	w.run(maxKeepAliveGap)
	if a.Stats.PacketsSent+b.Stats.PacketsSent == before {
		t.Errorf("nothing was sent for %v", maxKeepAliveGap)
	}
}
