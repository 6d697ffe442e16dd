package link

import (
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/link/congestion"
	"github.com/xnic-net/xnic/proto/wire"
)

func inBatch(p packet) bool { return p.ViaKernel }

// withGSO runs a test on each lane of a connection whose sender is offered GSO.
func withGSO(t *testing.T, test func(*lossTest)) {
	eachLane(t, func(l *lossTest) {
		l.a.gso = true
		test(l)
	})
}

// sendLong sends a message of so many full packets, and returns what the window lets go.
func (l *lossTest) sendLong(count int) []packet {
	if l.lane == wire.Bulk {
		l.a.peer().transfer(l.b.peer(), 1, count)
	} else {
		l.written += l.a.peer().writePackets(count)
	}
	return l.a.output()
}

// deliverLong has a long message arrive, and reports whether a batch was tried for it.
func (l *lossTest) deliverLong() bool {
	l.Helper()
	before := l.a.Stats.InTrains
	l.written = ""
	for _, p := range l.sendLong(8) {
		l.deliver(p)
	}
	l.run(2 * initialPTO)
	l.b.peer().wantStream(l.written)
	if l.lane == wire.Bulk {
		l.b.peer().wantTransfer(1)
	}
	return l.a.Stats.InTrains > before
}

func TestALoneRunKeepsToTheDevicesThreshold(t *testing.T) {
	const threshold = 2*minGSOBatch + 1
	withGSO(t, func(l *lossTest) {
		l.a.gsoThreshold = threshold
		lone := l.sendLong(threshold - 1)
		want(l.T, "of a lone run, in batches", l.a.Stats.InTrains, 0)
		behind := l.sendLong(minGSOBatch + 1)
		want(l.T, "of a run behind it, in batches", l.a.Stats.InTrains, minGSOBatch+1)
		l.b.receive(append(lone, behind...)...)
		l.finish(0, 0)
	})
}

func TestOnlyLongMessagesUseGSO(t *testing.T) {
	for _, count := range []int{minGSOBatch - 1, minGSOBatch + 1, congestion.InitialWindow} {
		withGSO(t, func(l *lossTest) {
			packets := l.sendLong(count)
			batched := uint64(0)
			if count > minGSOBatch {
				batched = uint64(count)
			}
			want(l.T, "packets", len(packets), count)
			for _, p := range packets {
				want(l.T, "in a batch", p.ViaKernel, batched > 0)
				want(l.T, "the size", len(p.data), len(packets[0].data))
			}
			l.b.receive(packets...)
			l.finish(0, 0)
			want(l.T, "counted at each end", [2]uint64{l.a.Stats.InTrains, l.b.Stats.FromTrains}, [2]uint64{batched, batched})
		})
	}
}

func TestALoneLongMessageLeavesInTwoParts(t *testing.T) {
	_, a, _ := connected(t)
	a.gso = true
	for _, flushes := range [][]uint64{{0, splitRun*5/8 + 1}, {splitRun}} { // the second is not alone
		a.flushed = nil
		a.peer().writePackets(splitRun)
		a.output()
		if !slices.Equal(a.flushed, flushes) {
			t.Errorf("batches start at %v, want %v", a.flushed, flushes)
		}
	}
}

// One that is asked for leaves before the message is handed over, and delays the reply.
func TestAMessageThatFitsTheWindowAsksForNoAcknowledgement(t *testing.T) {
	for count, asks := range map[int]bool{congestion.InitialWindow - 1: false, congestion.InitialWindow + 1: true} {
		_, a, _ := connected(t)
		a.gso = true
		a.peer().writePackets(count)
		want(t, "ack now at half the window", a.output()[congestion.InitialWindow/2-1].AckNow, asks)
	}
}

func TestManyShortRecordsGoSingly(t *testing.T) {
	_, a, _ := connected(t)
	a.gso = true
	for range 100 {
		a.peer().write(string(pattern(100)))
	}
	if packets := a.output(); len(packets) <= minGSOBatch || slices.ContainsFunc(packets, inBatch) {
		t.Errorf("of %d packets, %d went in batches", len(packets), a.Stats.InTrains)
	}
}

func TestLargeShortRecordsFillAGSOBatch(t *testing.T) {
	_, a, b := connected(t)
	a.gso = true
	written := ""
	for i := range 10 {
		record := string(pattern(800 + 37*i))
		a.peer().write(record)
		written += record
	}
	packets := a.sends("records span packets", times(len(written)/a.peer().MaxRecord()+1, "stream")...)
	want(t, "in batches", a.Stats.InTrains, uint64(len(packets)))
	b.receive(packets...)
	b.peer().wantStream(written)
}

func TestAnAcknowledgementKeepsAGSOBatchEven(t *testing.T) {
	_, a, b := connected(t)
	a.gso = true
	b.peer().write("question")
	a.receive(b.sendsOne("it has data", "stream"))
	a.peer().writePackets(4)
	packets := a.sends("each packet has an acknowledgement", times(4, "ack+stream")...)
	for _, p := range packets {
		want(t, "the size", len(p.data), len(packets[0].data))
	}
}

func TestBatchesAndOtherPacketsMayPassEachOther(t *testing.T) {
	for _, batchFirst := range []bool{true, false} {
		withGSO(t, func(l *lossTest) {
			l.a.gso = batchFirst
			slow := l.sendLong(8)
			l.a.gso = !batchFirst
			var fast []packet
			if l.lane == wire.Bulk {
				l.a.peer().transfer(l.b.peer(), 2, 8)
				fast = l.a.output()
			} else {
				fast = l.sendLong(8)
			}
			l.advance(10 * time.Microsecond)
			l.answer(fast...)
			l.advance(gsoReorderDelay / 2)
			l.a.sendsNothing("the other queue may just be slower")
			l.b.receive(slow...)
			l.finish(0, 0)
		})
	}
}

func TestLostGSOBatchesAreSuspendedForEverLonger(t *testing.T) {
	withGSO(t, func(l *lossTest) {
		l.loses = inBatch
		for range gsoLossLimit {
			want(l.T, "a batch is tried", l.deliverLong(), true)
		}
		want(l.T, "a batch is tried after the last loss", l.deliverLong(), false)
		l.run(gsoBackoff.First)
		want(l.T, "a batch is tried after the suspension", l.deliverLong(), true)
		l.run(gsoBackoff.First)
		want(l.T, "a batch is tried halfway through the second", l.deliverLong(), false)
		l.loses = nil
		l.run(gsoBackoff.First)
		for range 2 {
			want(l.T, "batches go on once they arrive", l.deliverLong(), true)
		}
		want(l.T, "suspensions, and shrinkings", [2]uint64{l.a.Stats.TrainsSuspended, l.a.Stats.Shrunk}, [2]uint64{2, 0})
	})
}

func TestALateGSOBatchEndsASuspension(t *testing.T) {
	withGSO(t, func(l *lossTest) {
		batch := l.sendLong(8)
		l.a.peer().paths.gso.resumeAt = l.now + gsoBackoff.First
		l.b.receive(batch...)
		l.finish(0, 0)
		want(l.T, "a batch is tried", l.deliverLong(), true)
	})
}

func TestAGSOBatchThatWasOvertakenAndGivenUpIsNotCounted(t *testing.T) {
	withGSO(t, func(l *lossTest) {
		c := l.a.peer()
		c.paths.gso.losses = gsoLossLimit - 1
		late := l.sendLong(8)
		l.advance(2 * initialPTO)
		l.answer(l.a.output()...) // a probe
		for l.a.Stats.Lost < 8 {
			l.advance(gsoReorderDelay)
		}
		want(l.T, "suspended", c.paths.gso.resumeAt > l.now, true)
		l.answer(late...)
		want(l.T, "suspended once it has arrived", c.paths.gso.resumeAt > l.now, false)
		want(l.T, "batches lost in a row", c.paths.gso.losses, 0)
	})
}

func TestALateFirstPacketProvesNothingOfGSO(t *testing.T) {
	withGSO(t, func(l *lossTest) {
		l.loses = inBatch
		for range gsoLossLimit {
			l.a.peer().restartCongestion(testPayload) // or the losses would leave no room for a batch
			arriving := l.sendLong(8)[:1:1]
			for probes := l.a.Stats.Probes; l.a.Stats.Probes == probes; {
				l.advance(gsoReorderDelay / 4)
				arriving = append(arriving, l.a.output()...)
			}
			l.answer(arriving...)
			l.run(2 * initialPTO)
		}
		want(l.T, "a batch is tried", l.a.peer().paths.gso.resumeAt <= l.now, false)
	})
}

// Where segmentation is broken, a batch of one packet still arrives.
func TestALonePacketProvesNothingOfGSO(t *testing.T) {
	withGSO(t, func(l *lossTest) {
		c := l.a.peer()
		c.paths.gso.losses = 1
		batch := l.sendLong(minGSOBatch)
		want(l.T, "in batches", l.a.Stats.InTrains, minGSOBatch)
		l.b.receive(batch[0])
		l.advance(ackDelay)
		l.a.receive(l.b.output()...)
		want(l.T, "in flight", c.recovery.inFlight(), minGSOBatch-1)
		want(l.T, "batches lost in a row", c.paths.gso.losses, 1)
	})
}

// Each probe repeats one packet of the batch, so waiting for probes to fail would take seconds.
func TestALostGSOBatchCastsDoubtOnItsSize(t *testing.T) {
	withGSO(t, func(l *lossTest) {
		l.sendLong(congestion.InitialWindow)
		for l.a.Stats.Probes <= blackHoleLosses/2 {
			l.advance(time.Millisecond)
			l.a.output()
		}
		want(l.T, "path probes have left", l.a.Stats.Scouts > 0, true)
	})
}

func TestAnAnnouncementSharesTheBatchOfAnIdleBulkLane(t *testing.T) {
	_, a, b := connected(t)
	a.gso = true
	for id, shares := range []bool{true, false} {
		a.peer().write("announce")
		size := (minGSOBatch + 1) * a.peer().pieceLen()
		b.peer().buffers[uint64(id)] = &buffer{data: make([]byte, size)}
		a.peer().StartEarlyTransfer(uint64(id), pattern(size))
		a.flushed = nil
		packets := a.sends("the record goes first", append([]string{"stream"}, times(minGSOBatch+1, "bulk")...)...)
		want(t, "in the batch", packets[0].ViaKernel && len(packets[0].data) == len(packets[1].data), shares)
		want(t, "flushes", len(a.flushed), 1)
		b.receive(packets...)
		b.peer().wantStream("announce")
		b.peer().wantTransfer(uint64(id))
	}
}
