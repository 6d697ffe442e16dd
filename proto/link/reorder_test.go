package link

import (
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/wire"
)

func TestAFalseLossWidensTheReorderingWindow(t *testing.T) {
	const late = 200 * time.Microsecond
	eachLane(t, func(l *lossTest) {
		for round := range 2 {
			packets := l.send(1 + 2*reorderThreshold)
			l.advance(time.Microsecond)
			l.answer(packets[1:]...)
			l.advance(late)
			var again []packet
			if round == 0 {
				again = append(again, l.resends("enough later ones have arrived", packets[0]))
			}
			l.a.sendsNothing("packets have been this late before")
			l.answer(packets[0])
			want(l.T, "lost, and late", [2]uint64{l.a.Stats.Lost, l.a.Stats.Late}, [2]uint64{1, 1})
			l.b.receive(again...)
			l.run(2 * initialPTO)
		}
	})
}

func TestTheReorderingWindowFades(t *testing.T) {
	rtt := rttEstimator{latest: time.Millisecond, smoothed: time.Millisecond}
	var w reorderWindow
	w.onLate(0, &rtt, time.Minute)
	want(t, "after a very late packet", w.delay, maxLateness)
	w.onTime(time.Minute + reorderLife)
	want(t, "a while later", w.delay, maxLateness/2)
	w.onTime(time.Hour)
	want(t, "in the end", w.delay, 0)
}

func TestMoreGapsThanAFrameHoldsAreAllReported(t *testing.T) {
	_, a, b := connected(t)
	var sent []packet
	for range 3 * wire.MaxAckRuns {
		a.peer().craft(wire.Header{}, nil) // late
		sent = append(sent, a.peer().craft(wire.Header{}, pingFrame))
	}
	b.receive(sent...)
	acks := b.sends("one frame cannot hold them", times(4, "ack")...)
	for _, p := range sent {
		reported := false
		for _, ack := range acks {
			numbers := acked(ack, wire.Ordered)
			reported = reported || numbers.Overlaps(p.number, p.number+1)
		}
		want(t, "reported", reported, true)
	}
}
