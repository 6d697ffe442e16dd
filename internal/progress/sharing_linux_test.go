//go:build linux && !portable

package progress

import (
	"os"
	"runtime"
	"sync/atomic"
	"testing"
)

func TestPollerYieldsOnlyIfNoPIsSpare(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	var first, second, third sharing
	now := checkpointInterval
	round := func(loops ...*sharing) (last yieldTo) {
		for range 3 {
			now += checkpointInterval
			for _, s := range loops {
				last = s.checkpoint(now)
			}
		}
		return last
	}
	if next := round(&first); next != stay || first.othersWait() {
		t.Errorf("one loop on two Ps yields to %d", next)
	}
	if next := round(&first, &second); next != toNetpoller || second.othersWait() {
		t.Errorf("one of two loops on two Ps yields to %d; want the netpoller, and only at checkpoints", next)
	}
	round(&first, &second, &third)
	if next := third.afterWork(now, false); next != toGoroutines {
		t.Errorf("one of three loops on two Ps yields to %d between checkpoints", next)
	}
}

func TestPollerKeepsItsPForAsLongAsAComputationHadIt(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var s sharing
	s.checkpoint(0)
	if s.onYielded(0, computeYield) || s.checkpoint(computeYield) != toNetpoller {
		t.Fatal("a short yield has put off the next")
	}
	if !s.onYielded(timeSlice, 2*timeSlice) || s.checkpoint(3*timeSlice-checkpointInterval) != stay {
		t.Fatal("a long yield has not put off the next")
	}
	if s.checkpoint(3*timeSlice) != toNetpoller {
		t.Fatal("it has put it off for too long")
	}
}

func TestGateLetsOtherSocketsBeServed(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	var reads atomic.Int32
	go func() {
		defer reader.Close()
		for buf := make([]byte, 1); ; reads.Add(1) {
			if _, err := reader.Read(buf); err != nil {
				return
			}
		}
	}()
	var gate netpollGate
	defer gate.close()
	for want := int32(1); want <= 100; want++ {
		if _, err := writer.Write([]byte{0}); err != nil {
			t.Fatal(err)
		}
		// The first pass makes the reader ready, and the second lets it run.
		for range 2 {
			if !gate.pass() {
				t.Fatal("the gate did not park")
			}
		}
		if got := reads.Load(); got != want {
			t.Fatalf("%d of %d bytes were read", got, want)
		}
	}
}
