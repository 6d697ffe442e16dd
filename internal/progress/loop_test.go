package progress

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/xnic-net/xnic/device"
)

// A fake is a device and a task. The loop's lock guards its fields.
type fake struct {
	device.Device
	wakes     chan struct{}
	err       error
	unflushed bool

	steps    int
	work     []func() // each takes one step
	deadline time.Duration
}

func (f *fake) Err() error              { return f.err }
func (f *fake) Flush() bool             { return f.unflushed }
func (f *fake) Wake()                   { notify(f.wakes) }
func (f *fake) Spin()                   { time.Sleep(time.Microsecond) }
func (f *fake) Deadline() time.Duration { return f.deadline }
func (f *fake) Pending() bool           { return false }

func (f *fake) Sleep(timeout time.Duration) {
	select {
	case <-f.wakes:
	case <-time.After(timeout):
	}
}

func (f *fake) Step(now time.Duration) bool {
	f.steps++
	if now >= f.deadline {
		f.deadline = Never
	}
	if len(f.work) == 0 {
		return false
	}
	f.work[0]()
	f.work = f.work[1:]
	return true
}

// A testLoop runs on synctest's clock, which stands still while a goroutine spins. So unless a
// test says otherwise, waits make one step and do not spin.
type testLoop struct {
	Loop
	*testing.T
	fake *fake
}

func withLoop(t *testing.T, test func(*testLoop)) {
	synctest.Test(t, func(t *testing.T) {
		l := &testLoop{T: t, fake: &fake{wakes: make(chan struct{}, 1), deadline: Never}}
		l.Init(l.fake, Config{Device: l.fake, Hub: &Hub{}, Epoch: time.Now(), Spin: -1})
		defer l.do(func() { l.stopAfter(func() bool { return true }) })
		test(l)
	})
}

// do calls f with the lock held, and then lets every goroutine block.
func (l *testLoop) do(f func()) {
	l.Lock()
	f()
	l.Unlock()
	synctest.Wait()
}

func (l *testLoop) want(what string, holds func() bool) {
	l.Helper()
	synctest.Wait()
	l.Lock()
	defer l.Unlock()
	if !holds() {
		l.Fatalf("at %v it is not so that %s", l.Now(), what)
	}
}

// arrive makes work for the next step, as a packet does.
func (l *testLoop) arrive(work func()) {
	l.do(func() {
		l.fake.work = append(l.fake.work, work)
		l.fake.Wake()
	})
}

func (l *testLoop) startWait(cancel <-chan struct{}, deadline time.Duration) (w *Waiter, ended func() bool) {
	done := make(chan struct{})
	l.do(func() { w = l.NewWaiter(cancel, deadline) })
	go func() {
		l.Lock()
		defer l.Unlock()
		l.wait(w)
		close(done)
	}()
	synctest.Wait()
	return w, func() bool { return closed(done) }
}

func (l *testLoop) runBackground() {
	if err := l.startBackground(nil); err != nil {
		l.Fatal(err)
	}
	synctest.Wait()
}

func TestOneWaiterSleepsAndHandsOverWhenItLeaves(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		first, firstEnded := l.startWait(nil, Never)
		second, secondEnded := l.startWait(nil, Never)
		third, thirdEnded := l.startWait(nil, Never)
		l.want("the first sleeps and two are parked", func() bool { return l.sleeper == first && l.parked.Len() == 2 })

		l.arrive(third.Wake)
		l.want("the sleeper has finished the third's wait", thirdEnded)
		l.arrive(first.Wake)
		l.want("the first has left", firstEnded)
		l.want("the second has taken over", func() bool { return l.sleeper == second })
		l.do(second.Wake)
		l.want("a caller's wake ends a sleep", secondEnded)
	})
}

func TestDeadlinesEndSleepsAndParks(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		_, sleeperEnded := l.startWait(nil, 2*time.Second)
		_, parkedEnded := l.startWait(nil, time.Second)
		time.Sleep(time.Second)
		l.want("only the parked waiter has left", func() bool { return parkedEnded() && !sleeperEnded() })
		time.Sleep(time.Second)
		l.want("the sleeper has left", sleeperEnded)
	})
}

func TestWaiterSpinsForItsLimit(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		const limit = 10 * time.Microsecond // less than yieldAfter
		l.policy.limit = limit
		w, _ := l.startWait(nil, time.Second)
		time.Sleep(limit)
		l.want("it has polled each microsecond, and sleeps", func() bool {
			return l.sleeper == w && l.fake.steps == int(limit/time.Microsecond)+1
		})
		l.do(w.Wake)
	})
}

func TestEarlierWorkShortensASleep(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		w, _ := l.startWait(nil, Never)
		l.do(func() { l.fake.deadline = time.Millisecond })
		l.want("the sleep ends with the new timer", func() bool { return l.sleepUntil == time.Millisecond })
		l.do(func() {
			l.fake.unflushed = true
			l.Flush()
		})
		l.want("a full device is retried soon", func() bool { return l.sleepUntil == RetryDelay })
		l.do(w.Wake)
	})
}

func TestBackgroundPollsOnlyWhileNoCallerDoes(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		backgroundSleeps := func() bool { return l.sleeper != nil && l.sleeper == l.background.waiter }
		l.runBackground()
		l.want("the background goroutine sleeps on the device", backgroundSleeps)

		w, _ := l.startWait(nil, Never)
		l.want("the caller has displaced it", func() bool { return l.sleeper == w && l.background.waiter == nil })
		time.Sleep(2 * idleTicks * tick)
		l.want("it has stopped ticking", func() bool { return l.background.idle })

		l.arrive(w.Wake)
		time.Sleep(2 * tick)
		l.want("it has taken over again", backgroundSleeps)
	})
}

func TestBackgroundWatchesTheContextOfASleeper(t *testing.T) {
	for _, delay := range []time.Duration{0, 2 * idleTicks * tick} {
		withLoop(t, func(l *testLoop) {
			l.runBackground()
			cancel := make(chan struct{})
			_, ended := l.startWait(cancel, Never)
			time.Sleep(delay)
			close(cancel)
			time.Sleep(tick)
			l.want("the wait has ended", ended)
		})
	}
}

func TestDeviceFailureIsReportedOnce(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		reports := 0
		l.fake.err = errors.New("gone")
		l.onDeviceError = func(error) { reports++ }
		l.startWait(nil, 3*maxSleep)
		time.Sleep(3 * maxSleep)
		l.want("there was one report", func() bool { return reports == 1 })
	})
}

func TestServeEndsWithItsContextOrItsDevice(t *testing.T) {
	for _, failure := range []error{nil, errors.New("gone")} {
		withLoop(t, func(l *testLoop) {
			ctx, cancel := context.WithCancel(l.Context())
			defer cancel()
			result := make(chan error, 1)
			go func() { result <- l.Serve(ctx) }()
			served := 0
			for range 3 {
				l.arrive(func() { served++ })
			}
			l.want("it has done the work, and sleeps", func() bool { return served == 3 && l.sleeper != nil })

			if failure == nil {
				cancel()
			} else {
				l.arrive(func() { l.fake.err = failure })
			}
			l.want("Serve has returned", func() bool { return len(result) == 1 })
			if err := <-result; !errors.Is(err, failure) {
				l.Errorf("Serve returned %v; want %v", err, failure)
			}
		})
	}
}
