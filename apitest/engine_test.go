//go:build linux && !portable

package apitest

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic"
)

// withEngine returns a configuration whose engine has the first CPU that we may use.
func withEngine(t testing.TB) xnic.Config {
	var allowed unix.CPUSet
	check(t, unix.SchedGetaffinity(os.Getpid(), &allowed))
	if allowed.Count() < 2 || runtime.GOMAXPROCS(0) < 2 {
		t.Skip("this test needs two CPUs")
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	return xnic.Config{EngineCPUs: []int{cpu}}
}

// pinnedThreads counts the threads of this process that may run on one CPU only.
func pinnedThreads(t testing.TB) (count int) {
	threads, err := os.ReadDir("/proc/self/task")
	check(t, err)
	for _, thread := range threads {
		var id int
		var cpus unix.CPUSet
		if _, err := fmt.Sscan(thread.Name(), &id); err == nil && unix.SchedGetaffinity(id, &cpus) == nil && cpus.Count() == 1 {
			count++
		}
	}
	return count
}

func enginePair(t *T) (a, b *end) {
	a = open(t, withEngine(t))
	b, a.peer = a.newClient()
	return a, b
}

func TestEngineMovesTransfersWithNoCaller(t *testing.T) {
	eachTransport(t, func(t *T) {
		const size = 16 << 20
		a, b := enginePair(t)
		data := pattern(size)
		echoed := make([]byte, size)
		buf := make([]byte, size)
		send := a.StartSend(a.peer, 1, data)
		recv := a.StartRecv(a.peer, 2, buf)
		check(t, errorOf(b.Recv(b.ctx, b.peer, 1, echoed)))
		check(t, b.Send(b.ctx, b.peer, 2, echoed))
		check(t, xnic.WaitAll(a.ctx, send, recv))
		wantBytes(t, buf, data)
		if pinnedThreads(t) == 0 {
			t.Error("no thread is on the engine's CPU")
		}
	})
}

func TestEngineServesEveryWayOfWaiting(t *testing.T) {
	eachTransport(t, func(t *T) {
		for name, trip := range roundTrips {
			t.Run(name, func(t *T) {
				a, b := enginePair(t)
				wantNoAllocationWithEcho(t, a, b, 8, trip)
			})
		}
		t.Run("at once", func(t *T) {
			a, b := enginePair(t)
			echoConcurrently(t, a, b)
			wantError(t, errorOf(a.Recv(after(t, shortWait), a.peer, 1, nil)), context.DeadlineExceeded)
			wantError(t, errorOf(a.StartRecv(a.peer, 1, nil).WaitUntil(time.Now().Add(shortWait))), context.DeadlineExceeded)
		})
	})
}

func TestIdleEngineSleeps(t *testing.T) {
	eachTransport(t, func(t *T) {
		const span = time.Second
		cpuTime := func() time.Duration {
			var usage unix.Rusage
			check(t, unix.Getrusage(unix.RUSAGE_SELF, &usage))
			return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		}
		a, b := enginePair(t)
		transfer(a, b, large)
		blocked := inBackground(func() error { return errorOf(a.Recv(a.ctx, a.peer, 1, nil)) })
		eventually(t, "the process uses under 5% of a core", func() bool {
			before := cpuTime()
			time.Sleep(span)
			return cpuTime()-before < span/20
		})
		b.send(1, "")
		check(t, blocked())
	})
}

func TestCloseEndsTheEngine(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := enginePair(t)
		blocked := untilAsleep(t, func() error { return errorOf(a.Recv(a.ctx, a.peer, 1, nil)) })
		a.send(1, "last words")
		check(t, a.Close())
		wantError(t, blocked(), xnic.ErrClosed)
		b.expect(1, "last words")
		eventually(t, "no thread is pinned", func() bool { return pinnedThreads(t) == 0 })
	})
}

func TestContextEndsAWaitBehindAnEngineThatAlwaysSpins(t *testing.T) {
	outsideTable(t, "nothing is sent", func(t *T) {
		config := withEngine(t)
		config.Spin = time.Hour
		e := open(t, config)
		wantError(t, errorOf(e.Recv(after(t, shortWait), xnic.AnyPeer, 1, nil)), context.DeadlineExceeded)
	})
}

func TestBadEngineCPUs(t *testing.T) {
	good := withEngine(t).EngineCPUs[0]
	refuse := func(cpus []int, phrase string) {
		err := openError(xnic.Config{Addr: "127.0.0.1:0", Key: testKey, EngineCPUs: cpus})
		wantError(t, err, xnic.ErrInvalid)
		wantMention(t, err, "EngineCPUs", phrase)
	}
	refuse([]int{-1}, "-1")
	refuse([]int{1 << 20}, "1048576")
	refuse([]int{1023}, "1023")
	refuse([]int{good, 1023}, "1023")
	eventually(t, "no thread is pinned", func() bool { return pinnedThreads(t) == 0 })
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	refuse([]int{good}, "GOMAXPROCS")
}

func TestPollersCannotStarveTheEngine(t *testing.T) {
	eachTransport(t, func(t *T) {
		a, b := enginePair(t)
		var stop atomic.Bool
		var pollers sync.WaitGroup
		defer pollers.Wait()
		defer stop.Store(true)
		for range 8 {
			pollers.Go(func() {
				for !stop.Load() {
					a.Poll(nil)
				}
			})
		}
		for range 50 {
			check(t, b.Flush(b.ctx, b.peer)) // only a's engine can answer
		}
	})
}

func TestEveryRankLearnsThatOneHasNoEngine(t *testing.T) {
	outsideTable(t, "no rank joins", func(t *T) {
		_, errs := newLauncher(t, 2).join(func(rank int) xnic.Config { return []xnic.Config{{}, {EngineCPUs: []int{1000}}}[rank] })
		wantMention(t, errs[0], "rank 1 cannot join", "EngineCPUs")
		wantMention(t, errs[1], "EngineCPUs")
	})
}
