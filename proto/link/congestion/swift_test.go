package congestion

import (
	"testing"
	"time"
)

const baseRTT = 100 * time.Microsecond

// fullRound ends a round in which the window was the limit.
func fullRound(s *Swift, rtt time.Duration) {
	s.OnWindowFull()
	s.OnSample(Sample{Now: s.round.start + rtt, SentAt: s.round.start, RTT: rtt})
}

func TestTheWindowFollowsTheDelay(t *testing.T) {
	const backlog = 500
	s := NewSwift(backlog)
	s.OnSample(Sample{Now: baseRTT, RTT: baseRTT})
	if s.Window() != InitialWindow {
		t.Errorf("a window that was not filled has become %d", s.Window())
	}
	for range 20 {
		fullRound(s, baseRTT)
	}
	if s.Window() != backlog {
		t.Errorf("with no queue the window is %d, want the peer's backlog", s.Window())
	}
	fullRound(s, 50*baseRTT)
	if s.Window() != backlog/2 {
		t.Errorf("a long queue has left a window of %d, want half", s.Window())
	}
}

func TestAGSOBatchLostWholeIsOneLoss(t *testing.T) {
	for withFirst, congested := range map[bool]bool{true: false, false: true} {
		s := NewSwift(MaxWindow)
		for range InitialWindow/2 - 2 {
			s.OnLost(BatchRest, withFirst)
		}
		fullRound(s, baseRTT)
		if shrunk := s.Window() < InitialWindow; shrunk != congested {
			t.Errorf("lost with the first packet: %v; the window is %d", withFirst, s.Window())
		}
	}
}

func TestGSOBatchesThatAreOftenLostWholeShrinkTheWindow(t *testing.T) {
	s := NewSwift(MaxWindow)
	for range lossMemory {
		for range 9 {
			s.OnAcked(1, BatchFirst)
			for range MaxBatch {
				s.OnAcked(1, BatchRest)
			}
		}
		s.OnLost(BatchFirst, true)
	}
	fullRound(s, time.Microsecond)
	if s.Window() >= InitialWindow {
		t.Errorf("the window is %d", s.Window())
	}
}

func TestLostGSOBatchesAreForgotten(t *testing.T) {
	s := NewSwift(MaxWindow)
	s.OnLost(BatchFirst, true)
	for range 4 * lossMemory * MaxBatch {
		s.OnAcked(1, NoBatch)
	}
	if s.batchLoss >= noLoss {
		t.Errorf("one lost batch has left a rate of %v", s.batchLoss)
	}
	s.OnLost(BatchFirst, true)
	s.OnGSOSuspended()
	if s.batchLoss != 0 {
		t.Errorf("a suspension has left a rate of %v", s.batchLoss)
	}
}
