package link

import (
	"strings"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/wire"
)

// wantFailure lets time pass, and checks that the node's connection fails for the
// given reason, no sooner than after and within a few sweeps of it.
func wantFailure(t *testing.T, n *node, after time.Duration, reason string, step func()) {
	t.Helper()
	n.net.pass(after-1, step)
	n.peer().wantDown(nil)
	n.net.pass(3*maxSweepGap, step)
	if down := n.peer().down; down == nil || !strings.Contains(down.Error(), reason) {
		t.Fatalf("the connection's failure is %v, want one with %q", down, reason)
	}
	want(t, "connections and buffers", n.Len()+n.Buffers(), 0)
}

func TestASilentPeerIsLost(t *testing.T) {
	for name, c := range map[string]struct {
		start func(*peer)
		after time.Duration
	}{
		"with data in flight":   {func(p *peer) { p.write("anyone there?") }, testTimeout},
		"with a waiting caller": {func(p *peer) { p.waiting = true }, testTimeout},
		"when idle":             {func(*peer) {}, testTimeout + testTimeout/4},
		"behind a blocked device": {func(p *peer) {
			p.station.network.(*node).blocked = true
			p.waiting = true
		}, testTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			_, a, _ := connected(t)
			c.start(a.peer())
			wantFailure(t, a, c.after, "silent", func() { a.output() })
		})
	}
}

func TestOnlyAPeerThatKeepsTalkingIsPingedInReturn(t *testing.T) {
	for gap, pinged := range map[time.Duration]bool{maxPTO: true, 2 * maxSweepGap: false, testTimeout / 5: false} {
		w, a, b := connected(t)
		w.run(2 * maxSweepGap)
		before := b.Stats.PacketsSent - b.Stats.AcksSent
		for range 10 {
			a.peer().write("news")
			w.run(gap)
		}
		if pings := b.Stats.PacketsSent - b.Stats.AcksSent - before; pings > 0 != pinged || pings > 5 {
			t.Errorf("a peer that is heard every %v got %d pings", gap, pings)
		}
	}
}

func TestALongWaitPingsLessOften(t *testing.T) {
	var l liveness
	l.onSweep(maxSweepGap, false)
	want(t, "a ping in a long wait", l.startPing(time.Minute, longWait, &peer{waiting: true}), false)
	l.onSweep(longWaitGap-maxSweepGap, false)
	want(t, "a ping after its gap", l.startPing(time.Minute, longWait, &peer{waiting: true}), true)
}

func TestAnUnansweredDialTimesOut(t *testing.T) {
	_, a, _ := twoNodes(t)
	a.dial(address(3))
	wantFailure(t, a, testTimeout, "no answer", func() { a.output() })
}

func TestAPeerThatCannotHearUsIsLost(t *testing.T) {
	_, a, b := connected(t)
	a.peer().write("too large for the path")
	wantFailure(t, a, testTimeout, "acknowledged nothing", func() {
		a.receive(b.peer().craft(wire.Header{}, nil))
		a.output()
	})
}

func TestAnIdleConnectionLivesOnFewPackets(t *testing.T) {
	const timeouts = 10
	w, a, b := connected(t)
	before := a.Stats.PacketsSent
	w.run(timeouts * testTimeout)
	if sent := a.Stats.PacketsSent - before; sent < timeouts || sent > 2*4*timeouts {
		t.Errorf("%d packets in %d timeouts, want a ping and an answer in each quarter at most", sent, timeouts)
	}
	wantConnected(t, a, b)
}

func TestADormantConnectionNeverTimesOut(t *testing.T) {
	w, a, b := twoNodes(t)
	a.Add(b.addr, a.attach)
	w.advance(3 * testTimeout)
	a.sendsNothing("nobody has needed it")
	a.peer().wantDown(nil)
}

func TestOurOwnFreezeIsNotHeldAgainstThePeer(t *testing.T) {
	w, a, b := connected(t)
	a.peer().write("before the freeze")
	w.pass(2*maxSweepGap, func() { a.output() })
	w.now += 100 * testTimeout
	a.Tick(w.now)
	a.peer().wantDown(nil)
	w.run(maxPTO)
	b.peer().wantStream("before the freeze")
	wantConnected(t, a, b)
}

func TestLivenessCountsFromTheFirstUnansweredPing(t *testing.T) {
	var l liveness
	l.onSweep(time.Second, false)
	want(t, "a ping before the keep-alive", l.startPing(2*time.Second, 0, &peer{}), false)
	want(t, "a ping for a waiting operation", l.startPing(2*time.Second, 0, &peer{waiting: true}), true)
	l.onSweep(time.Second, true)
	want(t, "expired early", l.expired(2*time.Second), false)
	l.onSweep(time.Second, true)
	want(t, "expired", l.expired(2*time.Second), true)
	l.onAcked()
	l.onSweep(time.Second, true)
	want(t, "expired after an ACK", l.expired(2*time.Second), false)
}
