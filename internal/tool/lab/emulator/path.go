// Package emulator is an Ethernet switch whose ports delay, queue, mark, reorder and drop frames.
// It stands in for the netem and red qdiscs, which many kernels lack.
package emulator

import (
	"errors"
	"math/rand/v2"
	"slices"
	"time"
)

// A Path describes the way to one host. A frame meets its parts in the order of the fields.
// The zero value passes every frame at once. Sizes and rates include the Ethernet header.
type Path struct {
	// Loss is the fraction of frames that are dropped at random.
	Loss float64
	// Policer is a token bucket with no queue: it drops the frames that exceed it.
	Policer Flow

	// Rate is that of the bottleneck, in bits a second. At zero there is none.
	Rate uint64
	// Queue is the longest that a frame may wait for the bottleneck. One that would wait longer is dropped.
	Queue time.Duration
	// MarkAbove, unless zero, is the wait beyond which an ECN-capable frame is marked CE.
	MarkAbove time.Duration
	// Cross is traffic that shares the queue and never slows down. It arrives a burst at a time,
	// and exists only as the time that it takes at the bottleneck.
	Cross Flow

	// Delay is the time from the bottleneck to the host.
	Delay time.Duration
	// Jitter is the limit of a further delay, which is drawn anew at intervals of that
	// length. Neither it nor a change of Delay reorders frames.
	Jitter time.Duration
	// Routes are parallel. Each frame takes one at random, and so may pass earlier frames.
	Routes []Route
}

// A Flow is an average rate in bits a second, and the bytes that may come at once. The zero value is none.
type Flow struct {
	Rate  uint64
	Burst int
}

// A Route adds a delay to a fraction of the frames. Those that take no route get none.
type Route struct {
	Share float64
	Delay time.Duration
}

// Check reports what makes a path impossible.
func (p Path) Check() error {
	var routed float64
	for _, route := range p.Routes {
		routed += route.Share
	}
	negative := func(r Route) bool { return r.Share < 0 || r.Delay < 0 }
	switch {
	case !(p.Loss >= 0 && p.Loss <= 1 && routed <= 1):
		return errors.New("the loss, and the sum of the routes' shares, must be from 0 to 1")
	case min(p.Queue, p.MarkAbove, p.Delay, p.Jitter) < 0 || slices.ContainsFunc(p.Routes, negative):
		return errors.New("no time or share may be negative")
	case p.Rate == 0 && (p.Queue > 0 || p.MarkAbove > 0 || p.Cross.Rate > 0):
		return errors.New("a queue, marking and cross traffic need a bottleneck: set Rate")
	case !p.Policer.valid() || !p.Cross.valid():
		return errors.New("a policer or cross traffic needs a Burst that lasts a microsecond or more at its Rate")
	}
	return nil
}

func (f Flow) valid() bool { return f.Rate == 0 || f.period() >= time.Microsecond }

// period is the time in which the rate amounts to one burst.
func (f Flow) period() time.Duration { return timeFor(f.Burst, f.Rate) }

func timeFor(bytes int, bitsPerSecond uint64) time.Duration {
	return time.Duration(8e9 * float64(bytes) / float64(bitsPerSecond))
}

// Counters say what a path has done. They leave out its cross traffic.
type Counters struct {
	Arrived    uint64 // frames, which are then lost, policed, overflowed or passed
	Lost       uint64
	Policed    uint64
	Overflowed uint64
	Passed     uint64

	// These are of the frames that passed.
	Marked    uint64
	Reordered uint64        // due before a frame that arrived earlier
	Queued    time.Duration // the sum of their waits for the bottleneck
	Delayed   time.Duration // the sum of their times from arrival until they were due

	// These measure the switch itself.
	Delivered uint64
	Lateness  time.Duration // the sum of the times from when a frame was due until it was sent
	Missed    uint64        // frames to any host that it had no room for, or could not send
}

// Dropped counts the frames that the path has dropped on purpose.
func (c Counters) Dropped() uint64 { return c.Lost + c.Policed + c.Overflowed }

// A verdict is what becomes of a frame.
type verdict struct {
	drop bool
	mark bool
	due  time.Duration
}

// A port applies a path to frames. It has no clock and holds no frames: its queue is the
// time at which the bottleneck will be idle.
type port struct {
	path     Path
	random   *rand.Rand
	counters Counters

	bucketFull time.Duration // when the policer will have all its tokens again
	idle       time.Duration // when the bottleneck will have sent all that is queued
	nextCross  time.Duration // when the next burst of cross traffic arrives

	jitter     time.Duration
	nextJitter time.Duration // when the jitter is drawn again
	lastFork   time.Duration // when the last frame reaches the start of the routes
	latestDue  time.Duration
}

func newPort(seed uint64) *port { return &port{random: rand.New(rand.NewPCG(seed, 0))} }

// setPath applies to the frames that arrive from now on. The queue keeps what it holds.
func (p *port) setPath(now time.Duration, path Path) {
	p.admitCross(now)
	p.path = path
	p.nextCross = now
	p.nextJitter = now
}

// admit decides the fate of a frame that arrives now.
func (p *port) admit(now time.Duration, size int, ecnCapable bool) verdict {
	c := &p.counters
	c.Arrived++
	if p.random.Float64() < p.path.Loss {
		c.Lost++
		return verdict{drop: true}
	}
	if !p.police(now, size) {
		c.Policed++
		return verdict{drop: true}
	}
	p.admitCross(now)
	wait := max(p.idle-now, 0)
	sent := now + wait
	if p.path.Rate > 0 {
		if wait > p.path.Queue {
			c.Overflowed++
			return verdict{drop: true}
		}
		sent += timeFor(size, p.path.Rate)
		p.idle = sent
	}
	v := verdict{due: p.propagate(sent), mark: ecnCapable && p.path.MarkAbove > 0 && wait > p.path.MarkAbove}
	c.Passed++
	c.Queued += wait
	c.Delayed += v.due - now
	if v.mark {
		c.Marked++
	}
	if v.due < p.latestDue {
		c.Reordered++
	}
	p.latestDue = max(p.latestDue, v.due)
	return v
}

// police takes the frame's tokens from the bucket, and reports whether it had enough.
func (p *port) police(now time.Duration, size int) bool {
	policer := p.path.Policer
	if policer.Rate == 0 {
		return true
	}
	full := max(p.bucketFull, now) + timeFor(size, policer.Rate)
	if full-now > policer.period() {
		return false
	}
	p.bucketFull = full
	return true
}

// admitCross queues the bursts that have arrived by now, each as far as it fits.
func (p *port) admitCross(now time.Duration) {
	cross := p.path.Cross
	for cross.Rate > 0 && p.nextCross <= now {
		end := max(p.idle, p.nextCross) + timeFor(cross.Burst, p.path.Rate)
		p.idle = max(p.idle, min(end, p.nextCross+p.path.Queue))
		p.nextCross += cross.period()
	}
}

// propagate returns when a frame that leaves the bottleneck at sent reaches the host.
func (p *port) propagate(sent time.Duration) time.Duration {
	if sent >= p.nextJitter {
		p.jitter = time.Duration(p.random.Float64() * float64(p.path.Jitter))
		p.nextJitter = sent + p.path.Jitter
	}
	p.lastFork = max(p.lastFork, sent+p.path.Delay+p.jitter)
	draw := p.random.Float64()
	for _, route := range p.path.Routes {
		if draw < route.Share {
			return p.lastFork + route.Delay
		}
		draw -= route.Share
	}
	return p.lastFork
}
