package link

import (
	"slices"
	"testing"

	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/wire"
)

var pingFrame = []byte{0x01}

// acked returns the numbers that a packet acknowledges on a lane.
func acked(p packet, lane wire.Lane) (set ranges.Set) {
	ack := p.frames.Acks[lane]
	end := wire.Expand(ack.Largest(), firstNumber) + 1
	for i := range ack.Runs() {
		gap, length := ack.Run(i)
		set.Add(end-gap-length, end-gap)
		end -= gap + length
	}
	return set
}

func wantAcked(t *testing.T, ack, p packet, covered bool) {
	t.Helper()
	if set := acked(ack, p.Lane); set.Covers(p.number, p.number+1) != covered {
		t.Fatalf("%v is acknowledged; want %d among them: %v", set, p.number, covered)
	}
}

func TestAnAcknowledgementRidesOnTheReply(t *testing.T) {
	w, a, b := connected(t)
	position := a.peer().write("question")
	b.receive(a.sendsOne("it asks", "stream"))
	w.advance(ackDelay / 2)
	b.sendsNothing("a reply may come")
	b.peer().writePackets(1)
	a.receive(b.sendsOne("even the largest record leaves room", "ack+stream"))
	want(t, "confirmed", a.peer().Confirmed(), position)
	w.advance(2 * ackDelay)
	b.sendsNothing("it owes nothing")
}

func TestAnUnhurriedFrameWaitsLongerForItsAcknowledgement(t *testing.T) {
	w, a, b := connected(t)
	a.Unhurried = true
	a.peer().write("no hurry")
	b.receive(a.sendsOne("it has a record", "stream"))
	w.advance(unhurriedAckDelay - 1)
	b.sendsNothing("its next data may carry the ACK")
	a.sendsNothing("the PTO allows for that")
	w.advance(1)
	a.receive(b.sendsOne("none has come", "ack"))

	a.peer().write("no hurry")
	b.receive(a.sendsOne("it has a record", "stream"))
	a.Unhurried = false
	a.peer().write("hurry")
	b.receive(a.sendsOne("it has another", "stream"))
	w.advance(ackDelay)
	b.sendsOne("an ordinary frame ends the long delay", "ack")
}

func TestSettleDropsTheTimerOfAnAcknowledgementThatRodeOnAReply(t *testing.T) {
	w, a, b := connected(t)
	w.run(maxSweepGap / 2)
	a.peer().write("question")
	b.receive(a.sendsOne("it asks", "stream"))
	b.peer().write("answer")
	b.sendsOne("it answers", "ack+stream")
	want(t, "the deadline before", b.Deadline(), w.now+ackDelay)
	b.Settle(w.now)
	want(t, "the deadline after", b.Deadline(), b.peer().recovery.deadline(wire.Ordered))
}

func TestALoneAcknowledgementIsDelayed(t *testing.T) {
	w, a, b := connected(t)
	a.peer().write("statement")
	sent := a.sendsOne("it has a record", "stream")
	w.advance(minRTTSlack)
	b.receive(sent)
	w.advance(ackDelay - 1)
	b.sendsNothing("a reply may come")
	w.advance(1)
	a.receive(b.sendsOne("none has", "ack"))
	if off := (a.peer().recovery.rtt.latest - minRTTSlack).Abs(); off > wire.LongAckDelay/255 {
		t.Errorf("the round trip is taken to be %v, want %v without the delay", a.peer().recovery.rtt.latest, minRTTSlack)
	}
	w.advance(2 * initialPTO)
	a.sendsNothing("an acknowledgement is not acknowledged")
	b.sendsNothing("nor repeated")
}

func TestAcknowledgementsThatCannotWait(t *testing.T) {
	for lane, kind := range map[wire.Lane]string{wire.Ordered: "ack", wire.Bulk: "bulkack"} {
		_, a, b := connected(t)
		ping := func(now bool) packet { return a.peer().craft(wire.Header{Lane: lane, AckNow: now}, pingFrame) }
		b.receive(ping(true))
		b.sendsOne("it is asked for", kind)

		for range ackEvery - 1 {
			b.receive(ping(false))
		}
		b.sendsNothing("too few have come")
		b.receive(ping(false))
		b.sendsOne("enough have come", kind)

		early, late := ping(false), ping(false)
		b.receive(late)
		ack := b.sendsOne("there is a gap", kind)
		wantAcked(t, ack, late, true)
		wantAcked(t, ack, early, false)
		b.receive(early)
		wantAcked(t, b.sendsOne("the gap is filled", kind), early, true)
	}
}

func TestASenderThatWouldStallAsksForAcknowledgement(t *testing.T) {
	_, a, _ := connected(t)
	window := a.peer().window()
	a.peer().writePackets(window + 1)
	packets := a.sends("the window is full", times(window, "stream")...)
	want(t, "the first asks", packets[0].AckNow, false)
	want(t, "the last asks", packets[window-1].AckNow, true)
}

func TestTheLargestAcknowledgementsFitTheSmallestPacket(t *testing.T) {
	_, a, b := connected(t, func(c *Config) { c.MaxPayload = wire.MinPayload })
	b.receive(a.peer().craft(wire.Header{AckNow: true}, pingFrame))
	b.sendsOne("it is asked for", "ack")
	var sent [wire.Lanes]ranges.Set
	for lane := range wire.Lane(wire.Lanes) {
		for range wire.MaxAckRuns {
			a.peer().craft(wire.Header{Lane: lane}, nil) // lost
			p := a.peer().craft(wire.Header{Lane: lane}, pingFrame)
			sent[lane].Add(p.number, p.number+1)
			b.receive(p)
		}
	}
	record := b.peer().writePackets(1)
	packets := b.sends("the record does not fit beside them", "ack+bulkack", "stream")
	for lane := range wire.Lane(wire.Lanes) {
		if got := acked(packets[0], lane); !slices.Equal(got, sent[lane]) {
			t.Errorf("lane %d: acknowledged %v, want %v", lane, got, sent[lane])
		}
	}
	a.receive(packets...)
	a.peer().wantStream(record)
}

func TestARunIsMentionedAFewTimes(t *testing.T) {
	_, a, b := connected(t)
	old := a.peer().craft(wire.Header{}, pingFrame)
	b.receive(old)
	a.peer().craft(wire.Header{}, nil) // lost
	for i := range ackRepeats + 1 {
		b.receive(a.peer().craft(wire.Header{AckNow: true}, pingFrame))
		wantAcked(t, b.sendsOne("it is asked for", "ack"), old, i < ackRepeats)
	}
}

func TestRunsAndGapsTooLongToEncodeAreLeftOut(t *testing.T) {
	const long = wire.MaxRun + 10
	for _, last := range []ranges.Range{{Start: 2, End: 2 + long}, {Start: long, End: long + 1}} {
		h := ackRanges{floor: firstNumber}
		h.add(firstNumber, 1, 0)
		h.received.Add(firstNumber+last.Start, firstNumber+last.End)
		ack := h.appendAck(make([]byte, 0, 64), wire.Ordered, 0)
		got := acked(packet{frames: wire.Frames{Acks: [wire.Lanes]wire.Ack{ack}}}, wire.Ordered)
		end := firstNumber + last.End
		if !slices.Equal(got, ranges.Set{{Start: end - min(last.End-last.Start, wire.MaxRun), End: end}}) {
			t.Errorf("of %v, %v is acknowledged", h.received, got)
		}
	}
}

func TestAnAcknowledgementOfWhatWasNeverSentIsIgnored(t *testing.T) {
	_, a, b := connected(t)
	before := a.peer().Confirmed()
	a.peer().write("lost")
	lost := a.sendsOne("it has a record", "stream")
	a.receive(b.peer().craft(wire.Header{}, wire.AppendAck(nil, wire.Ordered, lost.Number+1, 2, 0)))
	want(t, "confirmed", a.peer().Confirmed(), before)
}

func TestAReplyConfirmsAQuestionThatWasRepeated(t *testing.T) {
	w, a, b := connected(t)
	position := a.peer().write("question")
	b.receive(a.sendsOne("it asks", "stream"))
	b.peer().write("answer")
	answer := b.sendsOne("it answers", "ack+stream")
	w.advance(a.peer().recovery.rtt.pto(0))
	a.sendsOne("the answer is overdue", "stream")
	a.receive(answer)
	want(t, "confirmed", a.peer().Confirmed(), position)
}

func TestStationIsBlockedUntilAnAcknowledgementOpensTheWindow(t *testing.T) {
	w, a, _ := connected(t)
	want(t, "blocked at first", a.Blocked(), false)
	a.peer().writePackets(a.peer().window() + 2)
	a.output()
	want(t, "blocked with a full window", a.Blocked(), true)
	w.run(2 * initialPTO)
	want(t, "blocked in the end", a.Blocked(), false)
}
