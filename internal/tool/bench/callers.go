package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/xnic-net/xnic"
)

const (
	callSize = 64
	// maxCallSize bounds the sizes of a mixed load.
	maxCallSize = 256 << 10
	// requestOffsets is the number of places in the common random bytes at which a request can start.
	requestOffsets = 8 << 10
	// firstCallID keeps the IDs of calls, which are their tags over xnic, clear of the session's tags.
	firstCallID = 1 << 32
	// pacedInterval gives 8,000 calls a second.
	pacedInterval = 125 * time.Microsecond
)

// A CallFunc makes one call, and returns the echo. It may put that in reply, which is as long as the request.
// The ID is unique, and is the caller's index modulo the number of callers. Nobody changes the request, even afterwards.
type CallFunc func(ctx context.Context, id uint64, request, reply []byte) ([]byte, error)

// mixedSize draws the size of a call: 90% are up to about 1 KiB, 9% are 2 to 16 KiB, and 1% are 64 to 256 KiB.
func mixedSize() int {
	between := func(low, high int) int { return low + rand.N(high-low) }
	percentile := rand.N(100)
	switch {
	case percentile == 0:
		return between(64<<10, maxCallSize)
	case percentile < 10:
		return between(2<<10, 16<<10)
	default:
		return between(32, 1032)
	}
}

// largestCall returns the size that no call of the load exceeds.
func (l load) largestCall() int {
	if l.Mixed {
		return maxCallSize
	}
	return callSize
}

// Callers measures an echo service with a goroutine for each caller and for each request, over
// one endpoint and over one multiplexed TLS connection.
func Callers(h *Harness) (fmt.Stringer, error) {
	var trials []trial
	for _, callers := range []int{1, 16, 256} {
		trials = append(trials, callTrial("pinned", fmt.Sprint("callers: ", callers, ", pinned"), load{Callers: callers}))
	}
	for _, callers := range []int{1, 16, 256} {
		t := callTrial("unpinned", fmt.Sprint("callers: ", callers, ", unpinned"), load{Callers: callers})
		t.clientCPUs = h.conditions.CPUs
		t.serverCPUs = h.conditions.CPUs
		trials = append(trials, t)
	}
	t := callTrial("socket", "another socket, at 8,000 calls a second", load{Callers: 1, Interval: pacedInterval, EchoSocket: true})
	t.run = runBesideSocket
	return h.runTrials(append(trials, t))
}

func callTrial(flag, name string, l load) trial {
	return trial{
		flag: flag, name: name,
		xnic:     contender{Workload: "calls", Load: l},
		baseline: contender{Name: TLS, Program: "socket", Workload: "tls calls", Load: l},
	}
}

// timeCalls runs all the callers at once. It counts the calls that end after the warm-up.
func (w *worker) timeCalls(call CallFunc) ([]Quantity, error) {
	requests := make([]byte, requestOffsets+w.Load.largestCall())
	_, _ = rand.NewChaCha8([32]byte{}).Read(requests) // It never fails.
	start := time.Now().Add(w.Duration / 5)
	times := make([][]time.Duration, w.Load.Callers)
	failures := make([]error, w.Load.Callers)
	var callers sync.WaitGroup
	for i := range times {
		callers.Go(func() { times[i], failures[i] = w.keepCalling(call, i, requests, start) })
	}
	callers.Wait()
	elapsed := time.Since(start)
	if err := errors.Join(failures...); err != nil {
		return nil, err
	}
	all := slices.Concat(times...)
	quantities := []Quantity{{"thousand calls/s", float64(len(all)) / elapsed.Seconds() / 1e3}}
	quantities = append(quantities, percentiles("round trip", all)...)
	if len(times) > 1 {
		served := collect(times, func(t []time.Duration) float64 { return float64(len(t)) })
		quantities = append(quantities, Quantity{"most ÷ least served", slices.Max(served) / slices.Min(served)})
	}
	return quantities, nil
}

// keepCalling is one caller. It returns the time of each call that counts, of which there is at least one.
func (w *worker) keepCalling(call CallFunc, index int, requests []byte, start time.Time) (times []time.Duration, err error) {
	reply := make([]byte, w.Load.largestCall())
	end := start.Add(w.Duration)
	due := time.Now()
	for id := uint64(firstCallID*w.Load.Callers + index); ; id += uint64(w.Load.Callers) {
		size := callSize
		if w.Load.Mixed {
			size = mixedSize()
		}
		// Calls that are close in time have different requests, so a reply to the wrong one is noticed.
		request := requests[id%requestOffsets:][:size]
		called := time.Now()
		// A shared parent that can be cancelled would make all callers take its lock.
		ctx, cancel := context.WithTimeout(context.Background(), baseTimeout)
		echo, err := call(ctx, id, request, reply[:size])
		cancel()
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(echo, request) {
			return nil, errCorrupt
		}
		now := time.Now()
		if now.After(start) {
			times = append(times, now.Sub(called))
		}
		if now.After(end) {
			return times, nil
		}
		due = due.Add(w.Load.Interval)
		if due.After(now) {
			// time.Sleep would round the pause up to a millisecond. A signal only makes one call early.
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(due.Sub(now)))), nil)
		}
	}
}

// percentiles sorts times in place.
func percentiles(name string, times []time.Duration) []Quantity {
	slices.Sort(times)
	return []Quantity{
		{name + ", p50, µs", 1e6 * times[len(times)/2].Seconds()},
		{name + ", p99, µs", 1e6 * times[len(times)*99/100].Seconds()},
	}
}

func measureCalls(w *worker) (any, error) {
	t := w.sessions[0]
	return w.timeCalls(func(ctx context.Context, id uint64, request, reply []byte) ([]byte, error) {
		receive := t.endpoint.StartRecv(t.peer, id, reply)
		if err := t.endpoint.Send(ctx, t.peer, id, request); err != nil {
			return nil, err
		}
		_, err := receive.Wait(ctx)
		return reply, err
	})
}

// serveCalls answers each call from a new goroutine, until the command that ends the session.
func serveCalls(w *worker) error {
	if err := w.openEchoSocket(); err != nil {
		return err
	}
	t := w.sessions[0]
	for {
		body := new([callSize]byte)
		status, err := t.endpoint.Recv(w.ctx, xnic.AnyPeer, xnic.AnyTag, body[:])
		if err != nil {
			return err
		}
		if status.Tag == dataTag {
			return put(t, reply{Traffic: t.traffic()})
		}
		// If the reply fails, its caller reports a time-out.
		go func() { _ = t.endpoint.Send(w.ctx, status.Peer, status.Tag, body[:]) }()
	}
}
