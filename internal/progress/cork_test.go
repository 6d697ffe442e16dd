package progress

import (
	"testing"
	"time"
)

// A sender drives a cork as a Driver does.
type sender struct {
	cork
	now time.Duration
}

const testPeer = 3

// sendBurst sends to one peer, and returns how many sends it held and whether the last was among them.
func (s *sender) sendBurst(sends int) (held int, last bool) {
	for range sends {
		last = s.inBurst(testPeer) && (s.extendBurst() || s.decideBurst())
		s.onSent(testPeer)
		if last {
			held++
		}
	}
	return held, last
}

func (s *sender) decideBurst() bool {
	s.onCall(s.now)
	return s.holdInBurst(s.now)
}

func (s *sender) gather() bool {
	if s.extendGather() {
		return true
	}
	s.onCall(s.now)
	return s.holdInGather(s.now)
}

// waitAfter reports whether the pause has left a held send behind.
func (s *sender) waitAfter(pause time.Duration) (late bool) {
	s.now += pause
	late = s.onCall(s.now)
	s.onWait()
	s.endBurst()
	return late
}

func TestProgramThatWaitsHasAllButItsFirstSendHeld(t *testing.T) {
	s := &sender{cork: newCork()}
	s.sendBurst(1 + directSends)
	for range 10 {
		s.waitAfter(lateAfter)
		if held, _ := s.sendBurst(50); held != 49 {
			t.Fatalf("%d of 50 were held; want 49", held)
		}
	}
	if s.inBurst(testPeer + 1) {
		t.Error("a first send to another peer continues the burst")
	}
}

func TestProgramThatComputesLeavesNoSendBehind(t *testing.T) {
	s := &sender{cork: newCork()}
	for i := range 200 {
		sends := 1 + i*7%directSends
		if i%10 > 4 {
			sends = minExpected - i%10/3
		}
		if _, last := s.sendBurst(sends); last {
			t.Fatalf("burst %d: the last of %d was held", i, sends)
		}
		s.waitAfter(time.Millisecond)
	}
}

func TestRepeatedBurstIsHeldButForItsEnd(t *testing.T) {
	const sends = 10 * directSends
	s := &sender{cork: newCork()}
	for range 2 {
		s.sendBurst(sends)
		if !s.waitAfter(time.Millisecond) {
			t.Fatal("a held send was left behind, and the cork did not say so")
		}
	}
	for range 10 {
		if held, last := s.sendBurst(sends); held != sends-2 || last {
			t.Fatalf("%d of %d were held, the last: %t; want all but the first and the last", held, sends, last)
		}
		s.waitAfter(time.Millisecond)
	}
}

func TestGatheringEndsInTime(t *testing.T) {
	s := &sender{}
	for s.gather() {
		s.now += time.Microsecond
		if s.now > maxGather+clockStride*time.Microsecond {
			t.Fatalf("sends are still held after %v", s.now)
		}
	}
	if s.now < maxGather {
		t.Errorf("the batch left after %v", s.now)
	}
}

// The program blocks on something else until its send has arrived, so each held send makes a long pause.
func TestGatheringBacksOffWhileItStallsTheProgram(t *testing.T) {
	s := &sender{cork: newCork()}
	const sends = 100 * maxUngathered
	stalls := 0
	for range sends {
		s.now += time.Microsecond
		if s.gather() {
			stalls++
			s.now += absence
			s.endBurst()
		}
	}
	if stalls == 0 || stalls > sends/maxUngathered+10 {
		t.Errorf("%d of %d sends stalled", stalls, sends)
	}
}
