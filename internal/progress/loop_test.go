package progress

import (
	"context"
	"errors"
	"sync/atomic"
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

	stayedAwake int
	upkeep      int // steps that have only the protocol's own traffic
	steps       int
	work        []func() // each takes one step
	deadline    time.Duration
}

func (f *fake) Err() error              { return f.err }
func (f *fake) Flush() bool             { return f.unflushed }
func (f *fake) Wake()                   { notify(f.wakes) }
func (f *fake) StayAwake()              { f.stayedAwake++ }
func (f *fake) Settle(time.Duration)    {}
func (f *fake) Spin()                   { time.Sleep(time.Microsecond) }
func (f *fake) Deadline() time.Duration { return f.deadline }
func (f *fake) Pending() bool           { return false }

func (f *fake) WakeAfter(delay time.Duration) { time.AfterFunc(delay, f.Wake) }

func (f *fake) Sleep(timeout time.Duration) {
	select {
	case <-f.wakes:
	case <-time.After(timeout):
	}
}

func (f *fake) Step(now time.Duration) Outcome {
	f.steps++
	if now >= f.deadline {
		f.deadline = Never
	}
	if f.upkeep > 0 {
		f.upkeep--
		return Upkeep
	}
	if len(f.work) == 0 {
		return Idle
	}
	f.work[0]()
	f.work = f.work[1:]
	return Moved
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
		l.policy.cpuSpare = func() bool { return true }
		l.sharing.sparePs = 1
		l.sharing.checkpointAt = Never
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

func (l *testLoop) startWait(ctx context.Context, deadline time.Duration) (w *Waiter, ended func() bool) {
	done := make(chan struct{})
	l.do(func() { w = l.NewWaiter(ctx, deadline) })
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
	if err := l.startBackground(newTimerAlarm(), nil); err != nil {
		l.Fatal(err)
	}
	synctest.Wait()
}

func TestOneWaiterSleepsAndHandsOverWhenItLeaves(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		first, firstEnded := l.startWait(context.Background(), Never)
		second, secondEnded := l.startWait(context.Background(), Never)
		third, thirdEnded := l.startWait(context.Background(), Never)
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
		_, sleeperEnded := l.startWait(context.Background(), 2*time.Second)
		_, parkedEnded := l.startWait(context.Background(), time.Second)
		time.Sleep(time.Second)
		l.want("only the parked waiter has left", func() bool { return parkedEnded() && !sleeperEnded() })
		time.Sleep(time.Second)
		l.want("the sleeper has left", sleeperEnded)
	})
}

func TestWaiterSpinsForItsLimit(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		const limit = 10 * time.Microsecond // less than idleYield
		l.policy.fixed = limit
		w, _ := l.startWait(context.Background(), time.Second)
		time.Sleep(limit)
		l.want("it has polled each microsecond, and sleeps", func() bool {
			return l.sleeper == w && l.fake.steps == int(limit/time.Microsecond)+1
		})
		l.do(w.Wake)
	})
}

func TestEarlierWorkShortensASleep(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		w, _ := l.startWait(context.Background(), Never)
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

func (l *testLoop) backgroundSleeps() bool {
	return l.sleeper != nil && l.sleeper == l.background.waiter
}

func TestBackgroundPollsOnlyWhileNoCallerDoes(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		l.runBackground()
		l.want("the background goroutine sleeps on the device", l.backgroundSleeps)

		w, _ := l.startWait(l.Context(), Never)
		l.want("the caller has parked behind it", func() bool { return l.backgroundSleeps() && l.parked.Front() == w })
		l.arrive(func() {})
		l.want("the caller has displaced it", func() bool { return l.sleeper == w && l.background.waiter == nil })

		l.arrive(w.Wake)
		time.Sleep(absence - 1)
		l.want("nobody polls", func() bool { return l.waiters.Out == 0 })
		time.Sleep(time.Nanosecond)
		l.want("it has taken over again", l.backgroundSleeps)
	})
}

func TestBackgroundStaysOnThroughALoneCall(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		l.runBackground()
		w, ended := l.startWait(l.Context(), Never)
		l.arrive(w.Wake)
		l.want("it has served the caller, and sleeps again", func() bool { return ended() && l.backgroundSleeps() })

		w, ended = l.startWait(l.Context(), Never)
		l.arrive(w.Wake)
		l.want("it leaves a second call in a row to the caller", func() bool { return ended() && l.background.waiter == nil })
	})
}

// poll is what a caller does that does not wait.
func (l *testLoop) poll() {
	l.do(func() {
		l.calls++
		l.poller.onStep(l.Now())
	})
}

func TestCallersPutOffTheAlarm(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		l.runBackground()
		for range toleratedCalls + 1 {
			l.poll()
		}
		l.arrive(func() {})
		steps := l.fake.steps
		for range 8 * steadyAlarms {
			time.Sleep(absence / 8)
			l.poll()
		}
		l.want("the goroutine has not run", func() bool { return l.fake.steps == steps && l.background.waiter == nil })
		time.Sleep(absence)
		l.want("a steady caller has earned the long alarm", func() bool { return l.background.waiter == nil })

		l.do(l.background.onHold)
		time.Sleep(absence)
		l.want("a held send has brought back the usual one", l.backgroundSleeps)
	})
}

func TestEveryHeldSendEndsTheLongAlarm(t *testing.T) {
	for name, hold := range map[string]func(*Driver) bool{"burst": (*Driver).holdInBurst, "gather": (*Driver).gather} {
		d := &Driver{}
		d.Init(d, Config{Epoch: time.Now()})
		d.background.steady = steadyAlarms + 1
		d.background.long = true
		d.background.patience.until = Never
		d.background.renewAt = longAbsence
		if !hold(d) || d.background.renewAt != 0 || d.background.steady != 0 || d.background.patience.holds(0) {
			t.Errorf("%s: a held send is left to the long alarm", name)
		}
	}
}

func TestContextsEndSleepsAndParks(t *testing.T) {
	for _, delay := range []time.Duration{0, unwatchedWait / 2, 3 * unwatchedWait, 2 * maxChecks * unwatchedWait, time.Minute} {
		for _, cancelSleeper := range []bool{false, true} {
			withLoop(t, func(l *testLoop) {
				sleeperCtx, cancelFirst := context.WithCancel(l.Context())
				parkedCtx, cancelSecond := context.WithCancel(l.Context())
				_, sleeperEnded := l.startWait(sleeperCtx, Never)
				_, parkedEnded := l.startWait(parkedCtx, Never)
				time.Sleep(delay)
				if cancelSleeper {
					cancelFirst()
				} else {
					cancelSecond()
				}
				time.Sleep(unwatchedWait)
				l.want("only the one wait has ended", func() bool { return sleeperEnded() == cancelSleeper && parkedEnded() != cancelSleeper })
				cancelFirst()
				cancelSecond()
				time.Sleep(unwatchedWait)
				l.want("both have", func() bool { return sleeperEnded() && parkedEnded() })
			})
		}
	}
}

// A doneCounter counts the calls of Done, which allocates.
type doneCounter struct {
	context.Context
	calls atomic.Int32
}

func (c *doneCounter) Done() <-chan struct{} {
	c.calls.Add(1)
	return c.Context.Done()
}

func TestShortWaitsDoNotWatchTheirContexts(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		ctx := &doneCounter{Context: l.Context()}
		sleeper, _ := l.startWait(ctx, Never)
		parked, _ := l.startWait(ctx, Never)
		time.Sleep(unwatchedWait - 1)
		l.want("neither has asked for the channel", func() bool { return ctx.calls.Load() == 0 })
		time.Sleep((maxChecks + 1) * unwatchedWait)
		l.want("both have, and nothing is left to check", func() bool { return ctx.calls.Load() == 2 && l.unwatched.Len() == 0 })
		l.do(parked.Wake)
		l.do(sleeper.Wake)
	})
}

func TestNewWaiterDoesNotGoAheadOfReadyOnes(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		sleeper, _ := l.startWait(l.Context(), Never)
		parked, parkedEnded := l.startWait(l.Context(), Never)

		l.Lock()
		steps := l.fake.steps
		parked.Wake()
		if l.ready != 1 || !l.othersWillPoll() {
			t.Fatalf("%d waiters are ready; want 1", l.ready)
		}
		late := l.NewWaiter(context.Background(), l.Now()+time.Microsecond)
		l.wait(late)
		if l.ready != 0 {
			t.Error("the new waiter came back before the ready one had run")
		}
		if made := l.fake.steps - steps; made > 1 {
			t.Errorf("it made %d steps; want only the one at its deadline", made)
		}
		l.Unlock()

		l.want("the ready one has left", parkedEnded)
		l.do(sleeper.Wake)
	})
}

func TestLastOfTheReadyHandsThePollingOn(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		var waiters [8]*Waiter
		var ended [8]func() bool
		for i := range waiters {
			waiters[i], ended[i] = l.startWait(l.Context(), Never)
		}
		l.arrive(func() {
			for _, w := range waiters[:7] {
				w.Wake()
			}
		})
		for _, hasEnded := range ended[:7] {
			l.want("a woken waiter has left", hasEnded)
		}
		l.want("the one that is left sleeps", func() bool { return l.sleeper == waiters[7] && l.ready == 0 && l.successor == nil })
		l.do(waiters[7].Wake)
	})
}

func TestUpkeepStartsNoSpin(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		const limit = 10 * time.Microsecond
		l.policy.fixed = limit
		w, _ := l.startWait(l.Context(), Never)
		time.Sleep(limit)
		steps := 0
		l.do(func() {
			steps = l.fake.steps
			l.fake.upkeep = 3
			l.fake.Wake()
		})
		l.want("it has handled the pings, and sleeps at once", func() bool { return l.sleeper == w && l.fake.steps == steps+4 })

		l.Lock()
		l.fake.work = append(l.fake.work, func() {})
		l.Unlock()
		l.fake.Wake()
		time.Sleep(limit)
		l.want("data has started a spin", func() bool { return l.sleeper == w && l.fake.steps > steps+4+int(limit/time.Microsecond) })
		l.do(w.Wake)
	})
}

func TestDeviceStaysArmedOnlyForANearSleep(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		w, _ := l.startWait(l.Context(), Never)
		l.arrive(w.Wake)
		for range maxPollsArmed - 2 { // The step after the sleep was the first.
			l.poll()
		}
		l.want("the device is armed", func() bool { return l.fake.stayedAwake == 0 })
		l.poll()
		l.poll()
		l.want("it has been disarmed once", func() bool { return l.fake.stayedAwake == 1 })
	})
}

func TestDeviceFailureIsReportedOnce(t *testing.T) {
	withLoop(t, func(l *testLoop) {
		reports := 0
		l.fake.err = errors.New("gone")
		l.onDeviceError = func(error) { reports++ }
		l.startWait(context.Background(), 3*maxSleep)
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
