package link

import (
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/link/congestion"
)

func withECN(packets []packet, ecn device.ECN) []packet {
	packets = slices.Clone(packets)
	for i := range packets {
		packets[i].ecn = ecn
	}
	return packets
}

func TestAMarkIsEchoedAtOnceAndShrinksTheWindowOnce(t *testing.T) {
	eachLane(t, func(l *lossTest) {
		const count = 20
		packets := l.send(count)
		want(l.T, "the codepoint", packets[0].ecn, device.ECT0)
		l.advance(time.Microsecond)
		l.answer(withECN(packets[:count-1], device.CE)...)
		want(l.T, "the window", l.a.peer().window(), count*4/5)
		l.answer(withECN(packets[count-1:], device.CE)...)
		want(l.T, "the window after another mark of that round", l.a.peer().window(), count*4/5)
		want(l.T, "marks at each end", [2]uint64{l.a.Stats.Marked, l.b.Stats.MarksReceived}, [2]uint64{count, count})
		l.finish(0, 0)
	})
}

func TestAMarkWhoseEchoIsLostStillCounts(t *testing.T) {
	_, a, b := connected(t)
	a.peer().write("marked")
	b.receive(withECN(a.output(), device.CE)...)
	b.sendsOne("a mark cannot wait", "ack")
	a.peer().write("plain")
	b.receive(a.output()...)
	b.peer().write("reply")
	a.receive(b.sendsOne("it has a record", "ack+stream"))
	want(t, "marks", a.Stats.Marked, 1)
}

func TestOldFeedbackIsIgnored(t *testing.T) {
	eachLane(t, func(l *lossTest) {
		var acks []packet
		for _, p := range withECN(l.send(2), device.CE) {
			l.b.receive(p)
			acks = append(acks, l.b.output()...)
		}
		l.a.receive(acks[1], acks[0])
		want(l.T, "marks, and suspensions", [2]uint64{l.a.Stats.Marked, l.a.Stats.ECNSuspended}, [2]uint64{2, 0})
	})
}

func TestECNIsSuspendedWhileThePathClearsIt(t *testing.T) {
	for _, arriving := range []device.ECN{device.NotECT, device.ECT1} {
		w, a, b := connected(t)
		a.peer().write("cleared")
		b.receive(withECN(a.output(), arriving)...)
		w.run(2 * ackDelay)
		a.peer().write("plain")
		plain := a.sendsOne("it has a record", "stream")
		want(t, "the codepoint", plain.ecn, device.NotECT)
		b.receive(plain)
		w.run(3 * ecnBackoff.First)
		want(t, "ECN is on again", a.peer().paths.options.ECN, true)
		want(t, "suspensions", a.Stats.ECNSuspended, 1)
	}
}

func TestOutagesDoNotLengthenThePauseOfECN(t *testing.T) {
	const outages = 5
	w, a, _ := connected(t)
	for range outages {
		suspensions := a.Stats.ECNSuspended
		w.loses = func(packet) bool { return a.Stats.ECNSuspended == suspensions }
		a.peer().write("late")
		for a.peer().paths.options.ECN {
			w.run(maxPTO)
		}
		for range 2 * ecnBackoff.First / maxSweepGap {
			a.peer().write("prompt")
			w.run(maxSweepGap)
		}
		want(t, "ECN is on again", a.peer().paths.options.ECN, true)
	}
	want(t, "suspensions", a.Stats.ECNSuspended, outages)
}

func TestADialGetsThroughAPathThatDropsECT(t *testing.T) {
	w, a, b := twoNodes(t)
	w.loses = func(p packet) bool { return p.ecn != device.NotECT }
	a.dial(b.addr).write("first")
	w.run(testTimeout / 2)
	b.peer().wantStream("first")
	want(t, "acknowledged", a.peer().Settled(), true)
}

func TestSendersShareTheReceiversBacklog(t *testing.T) {
	const backlog, senders = 120, 4
	w := newNetwork(t)
	receiver := w.start(address(0), func(c *Config) { c.Backlog = backlog })
	for i := range senders {
		w.start(address(1 + i)).dial(receiver.addr)
		w.settle()
	}
	inFlight := func() (sum int) {
		for _, n := range w.nodes[1:] {
			sum += n.peer().recovery.inFlight()
		}
		return sum
	}
	for _, n := range w.nodes[1:] {
		n.peer().writePackets(40 * congestion.InitialWindow)
	}
	w.run(2 * sharePeriod)
	w.loses = func(p packet) bool { return p.to == receiver.addr } // as if it had stopped reading
	w.run(sharePeriod)
	want(t, "in flight", inFlight(), backlog)
}

func TestAShareLapsesWhileItIsNotUsed(t *testing.T) {
	const backlog = 90
	w := newNetwork(t)
	receiver := w.start(address(0), func(c *Config) { c.Backlog = backlog })
	for i := range 3 {
		w.start(address(1 + i)).dial(receiver.addr)
		w.run(2 * sharePeriod)
	}
	sender := w.nodes[1]
	sender.peer().writePackets(10)
	w.run(sharePeriod)
	want(t, "the window of a lone sender", sender.peer().recovery.peerWindow.packets, backlog)
	w.run(2 * sharePeriod)
	sender.peer().writePackets(backlog)
	want(t, "packets after a pause", len(sender.output()), backlog/3)
}
