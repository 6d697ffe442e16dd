package link

import (
	"bytes"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/wire"
)

// A lossTest is a connection, and the one lane of it that is under test.
type lossTest struct {
	*testing.T
	*network
	a, b      *node
	lane      wire.Lane
	data, ack string // the kinds of its packets
	written   string
}

func eachLane(t *testing.T, test func(*lossTest)) {
	for lane, kinds := range [][2]string{{"stream", "ack"}, {"bulk", "bulkack"}} {
		t.Run(kinds[0], func(t *testing.T) {
			w, a, b := connected(t)
			test(&lossTest{T: t, network: w, a: a, b: b, lane: wire.Lane(lane), data: kinds[0], ack: kinds[1]})
		})
	}
}

func (l *lossTest) send(count int) []packet {
	l.Helper()
	if l.lane == wire.Bulk {
		l.a.peer().transfer(l.b.peer(), 1, count)
	} else {
		l.written = l.a.peer().writePackets(count)
	}
	return l.a.sends("it has data", times(count, l.data)...)
}

// resends checks that the content of lost is sent again, under a new number.
func (l *lossTest) resends(why string, lost packet) packet {
	l.Helper()
	again := l.a.sendsOne(why, l.data)
	if !bytes.Equal(again.payload, lost.payload) || again.number <= lost.number {
		l.Fatalf("%s: packet %d does not repeat the content of %d", why, again.number, lost.number)
	}
	return again
}

func (l *lossTest) answer(packets ...packet) {
	l.Helper()
	l.b.receive(packets...)
	l.a.receive(l.b.sendsOne("it must answer at once", l.ack))
}

// finish checks that everything arrives, and the counts of lost packets and probes.
func (l *lossTest) finish(lost, probes uint64) {
	l.Helper()
	l.run(2 * initialPTO)
	l.b.peer().wantStream(l.written)
	if l.lane == wire.Bulk {
		l.b.peer().wantTransfer(1)
	}
	want(l.T, "in flight", l.a.peer().recovery.inFlight(), 0)
	want(l.T, "lost, and probes", [2]uint64{l.a.Stats.Lost, l.a.Stats.Probes}, [2]uint64{lost, probes})
}

func TestLossByCount(t *testing.T) {
	eachLane(t, func(l *lossTest) {
		packets := l.send(1 + reorderThreshold)
		l.answer(packets[1:reorderThreshold]...)
		l.a.sendsNothing("the first may only be late")
		l.b.receive(packets[reorderThreshold])
		l.a.receive(l.b.peer().craft(wire.Header{}, wire.AppendAck(nil, l.lane, packets[reorderThreshold].Number, reorderThreshold, 0)))
		l.b.receive(l.resends("enough later ones have arrived", packets[0]))
		l.finish(1, 0)
		want(l.T, "resent", l.a.Stats.Resent, 1)
	})
}

// On a long, steady path, the time for a probe comes before that of the loss.
func TestLossByTime(t *testing.T) {
	for _, roundTrip := range []time.Duration{minRTTSlack, 200 * minRTTSlack} {
		t.Run(roundTrip.String(), func(t *testing.T) {
			eachLane(t, func(l *lossTest) {
				c := l.a.peer()
				for range 50 {
					c.recovery.rtt.sample(roundTrip)
				}
				packets := l.send(2)
				l.advance(roundTrip)
				l.answer(packets[1])
				f := &c.recovery.lanes[l.lane]
				want(l.T, "the deadline (at an earlier one, Tick would spin)", f.deadline(&c.recovery.rtt), f.lossAt)
				l.advance(c.recovery.rtt.lossDelay() - roundTrip - 1)
				l.a.sendsNothing("the first may only be late")
				l.advance(1)
				l.b.receive(l.resends("it is too late", packets[0]))
				l.finish(1, 0)
			})
		})
	}
}

func TestSlightReorderingIsNoLoss(t *testing.T) {
	eachLane(t, func(l *lossTest) {
		packets := l.send(2)
		l.answer(packets[1])
		l.advance(minLossDelay - 1)
		l.answer(packets[0])
		l.finish(0, 0)
	})
}

func TestAPTOProbeRepairsALostTail(t *testing.T) {
	eachLane(t, func(l *lossTest) {
		lost := l.send(1)[0]
		l.advance(initialPTO - 1)
		l.a.sendsNothing("the answer is not overdue")
		l.advance(1)
		l.answer(l.resends("it is", lost))
		l.a.sendsNothing("the probe carried the content")
		l.finish(1, 1)
	})
}

func TestAPTOProbeRevealsTheLossOfAWholeWindow(t *testing.T) {
	eachLane(t, func(l *lossTest) {
		packets := l.send(5)
		l.advance(initialPTO)
		l.answer(l.resends("the answer is overdue", packets[0]))
		l.b.receive(l.a.sends("the rest was lost too", times(4, l.data)...)...)
		l.finish(5, 1)
	})
}

func TestALostAcknowledgementDeliversNothingTwice(t *testing.T) {
	eachLane(t, func(l *lossTest) {
		sent := l.send(1)[0]
		l.b.receive(sent)
		l.advance(initialPTO)
		l.b.sendsOne("the delay is over", l.ack)
		l.answer(l.resends("the answer is overdue", sent))
		l.finish(0, 1)
	})
}

func TestProbesBackOffAndDoubtThePath(t *testing.T) {
	eachLane(t, func(l *lossTest) {
		lost := l.send(1)[0]
		for i := range suspectAfter {
			want(l.T, "doubts", l.a.suspects, 0)
			gap := l.a.peer().recovery.lanes[l.lane].deadline(&l.a.peer().recovery.rtt) - l.now
			if longest := min(initialPTO<<i, maxPTO); gap > longest || gap < longest*3/4 {
				l.Fatalf("probe %d comes after %v, want %v or a little less", i, gap, longest)
			}
			l.advance(gap - 1)
			l.a.sendsNothing("the probe is not due")
			l.advance(1)
			lost = l.resends("it is", lost)
		}
		want(l.T, "doubts", l.a.suspects, 1)
		l.answer(lost)
		l.finish(suspectAfter, suspectAfter)
	})
}

func TestTheLanesDoNotCountEachOthersPackets(t *testing.T) {
	w, a, b := connected(t)
	a.peer().transfer(b.peer(), 1, 1)
	slow := a.sendsOne("it has a piece", "bulk")
	a.peer().writePackets(2 * reorderThreshold)
	w.run(2 * ackDelay)
	b.receive(slow)
	w.run(2 * ackDelay)
	b.peer().wantTransfer(1)
	want(t, "resent", a.Stats.Resent, 0)
}
