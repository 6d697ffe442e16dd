package xnic

import (
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/internal/shm"
	"github.com/xnic-net/xnic/internal/spin"
	"github.com/xnic-net/xnic/proto"
)

// pollGap is how long a caller that only sends goes without looking for acknowledgements.
const pollGap = 20 * time.Microsecond

// A driver joins protocol, device and clock, on the goroutines of its callers.
//
// Of the goroutines that wait, at most one spins and at most one sleeps on the
// device; the rest are parked. While any is parked, one spins or sleeps.
type driver struct {
	mu sync.Mutex // guards all below it, the stack and the device
	// The spinner keeps mu from one poll to the next, and lets go while there are contenders.
	contenders atomic.Int32
	// unwatched says that the sleeper has a context, which only the background goroutine can watch.
	unwatched atomic.Bool

	device    device.Device
	hub       *shm.Hub
	stack     *proto.Stack
	addr      netip.AddrPort
	epoch     time.Time
	polledAt  time.Duration
	askedAt   time.Duration // the device, while only shared memory is in use
	unflushed bool          // the device wants another Flush
	failed    bool
	stopped   bool // the device may not be touched

	spinner    *waiter
	sleeper    *waiter
	sleepUntil time.Duration
	parked     list.List[waiter]
	waiters    pool.Pool[waiter]
	lastLeft   sync.Cond // once stopped
	visits     uint64    // counts the times that callers have driven
	glances    int       // since the last step

	dedicated  bool // the background goroutine has a core, and callers never drive
	spin       spin.Policy
	background background
	corking    corking
}

func (d *driver) start(stack *proto.Stack, config *Config) error {
	d.stack, d.addr, d.epoch = stack, stack.Addr(), time.Now()
	d.spin.Limit, d.dedicated, d.lastLeft.L = config.Spin, len(config.EngineCPUs) > 0, &d.mu
	return d.startBackground(config.EngineCPUs)
}

// stop returns when no other goroutine will touch the device again.
func (d *driver) stop() {
	d.stopped = true
	d.kickBackground()
	if d.sleeper != nil {
		d.device.Wake()
	}
	for d.waiters.Out > 0 || d.background.running {
		d.lastLeft.Wait()
	}
}

func (d *driver) now() time.Duration { return time.Since(d.epoch) }

func (d *driver) lock() {
	if !d.mu.TryLock() {
		d.contend()
	}
}

func (d *driver) contend() {
	d.contenders.Add(1)
	d.mu.Lock()
	d.contenders.Add(-1)
}

// unlock first wakes a sleeper whose alarm the caller has made too late.
func (d *driver) unlock() {
	if d.sleeper != nil && d.spinner == nil && d.nextDuty(d.polledAt) < d.sleepUntil {
		d.wakeSleeper()
	}
	d.mu.Unlock()
}

func (d *driver) wakeSleeper() {
	if d.sleepUntil != 0 {
		d.sleepUntil = 0
		d.device.Wake()
	}
}

// retryGap is how soon a device that would not take everything is tried again.
const retryGap = 100 * time.Microsecond

// nextDuty returns when the next step is due, if nothing arrives.
func (d *driver) nextDuty(now time.Duration) time.Duration {
	if d.unflushed || d.stack.Pending() {
		return min(d.stack.Deadline(), now+retryGap)
	}
	return d.stack.Deadline()
}

// step takes in what has arrived and sends what is due, and reports whether there was any.
func (d *driver) step(now time.Duration) (moved bool) {
	d.polledAt, d.glances = now, 0
	moved = d.hub.Poll(now)
	if !d.hub.Hot() || d.stack.Link.Len() > 0 || now-d.askedAt >= strangerGap {
		moved = d.receive(now) || moved
	}
	d.stack.Tick(now)
	return d.transmit(now) || moved
}

// strangerGap is how often the device is asked for packets while every peer is in
// shared memory. A system call takes longer than a message does there.
const strangerGap = 250 * time.Microsecond

func (d *driver) receive(now time.Duration) (moved bool) {
	datagrams := d.device.Receive(now)
	for i := range datagrams {
		d.stack.Receive(now, &datagrams[i])
	}
	if d.askedAt = now; len(datagrams) == 0 {
		return false
	}
	d.askedAt = -strangerGap
	return true
}

func (d *driver) transmit(now time.Duration) (moved bool) {
	if d.stack.Pending() {
		moved = d.stack.Transmit(now)
	} else if !d.unflushed {
		return false
	}
	d.unflushed = d.device.Flush()
	return moved
}

// push sends what the caller has just made ready.
func (d *driver) push() {
	if d.stack.Pending() && !d.stopped {
		d.pushNow()
	}
}

func (d *driver) pushNow() {
	d.stack.Link.Hurry()
	now := d.now()
	d.transmit(now)
	if now-d.polledAt > pollGap && !d.dedicated {
		d.visits++
		d.step(now)
	}
}

// poll is one step, for a caller that does not wait.
func (d *driver) poll() {
	d.visits++
	if d.waited(); d.dedicated {
		d.push()
	} else if !d.stopped {
		d.step(d.now())
		d.checkDevice()
	}
}

func (d *driver) checkDevice() {
	if err := d.device.Err(); err != nil && !d.failed {
		d.failed = true
		d.stack.Messages.Fail(fmt.Errorf("the device of %v has failed: %w", d.addr, err))
	}
}
