package devicetest

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// testSleepLasts allows early returns, as the contract does, but not all the time.
func testSleepLasts(t *testing.T, a, _ *end) {
	timeout := 5 * time.Millisecond
	if a.side.DPDK {
		timeout = 200 * time.Microsecond
	}
	for range 100 {
		a.receive()
		start := time.Now()
		a.Sleep(timeout)
		if time.Since(start) >= timeout {
			return
		}
	}
	t.Error("Sleep keeps returning early with nothing to receive")
}

// interrupt checks that a long sleep ends when cause is called before or during it.
// With one processor, cause can run only if the sleeper has given that up.
func interrupt(t *testing.T, e *end, before bool, cause func()) {
	t.Helper()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	if before {
		cause()
	}
	start := time.Now()
	var sleeper sync.WaitGroup
	sleeper.Go(func() { e.Sleep(timeLimit) })
	if !before {
		time.Sleep(2 * time.Millisecond)
		cause()
	}
	sleeper.Wait()
	if time.Since(start) >= timeLimit {
		t.Fatalf("Sleep ran to its time-out (cause came before it: %v)", before)
	}
}

func testArrivalEndsSleep(t *testing.T, a, b *end) {
	for i := range 10 {
		interrupt(t, b, i%2 == 0, func() {
			a.queue(t, a.path, pattern(i, 50))
			a.flush(t)
		})
		b.expect(t, a, pattern(i, 50))
	}
}

func testWake(t *testing.T, a, b *end) {
	for i := range 10 {
		interrupt(t, a, i%2 == 0, a.Wake)
	}
	testSleepLasts(t, a, b)
}

// testSleepBesideTraffic is at its best under the race detector.
func testSleepBesideTraffic(t *testing.T, a, b *end) {
	var stop atomic.Bool
	var sleeper sync.WaitGroup
	sleeper.Go(func() {
		for !stop.Load() {
			a.Sleep(time.Hour)
			runtime.Gosched()
		}
	})
	defer func() {
		stop.Store(true)
		a.Wake()
		sleeper.Wait()
	}()
	for i := range 200 {
		deliver(t, a, b, pattern(i, 64))
		deliver(t, b, a, pattern(i, 64))
		a.path.Suspect()
		a.Stats()
	}
}
