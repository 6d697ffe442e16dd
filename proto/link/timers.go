package link

import (
	"container/heap"
	"time"
)

const (
	// maxSweepGap is how often each connection is checked for signs of life. A peer that an
	// operation waits on is pinged within two sweeps of falling silent.
	maxSweepGap = 200 * time.Millisecond
	// sweepSlice is the most connections that one Tick checks. A station with more spreads them
	// over the gap, so that neither the walk nor a burst of pings holds up its traffic.
	sweepSlice = 512
)

// A timerQueue is a heap of connections by wakeAt, which may be earlier than they need:
// most deadlines only ever move later, and that way moving them costs nothing.
type timerQueue struct {
	conns    []*Conn
	deadline time.Duration // no later than any connection's timer, or any of the station's own
}

func (q *timerQueue) Len() int           { return len(q.conns) }
func (q *timerQueue) Less(i, j int) bool { return q.conns[i].links.wakeAt < q.conns[j].links.wakeAt }
func (q *timerQueue) Push(c any)         { q.conns = append(q.conns, c.(*Conn)) }

func (q *timerQueue) Swap(i, j int) {
	q.conns[i], q.conns[j] = q.conns[j], q.conns[i]
	q.conns[i].links.heapIndex = i
	q.conns[j].links.heapIndex = j
}

func (q *timerQueue) Pop() any {
	last := len(q.conns) - 1
	c := q.conns[last]
	c.links.wakeAt = Never
	q.conns[last] = nil
	q.conns = q.conns[:last]
	return c
}

func (q *timerQueue) wakeStationBy(at time.Duration) { q.deadline = min(q.deadline, at) }

// advance moves a connection's timer to an earlier time.
func (q *timerQueue) advance(c *Conn, at time.Duration) {
	if c.links.wakeAt == Never {
		c.links.heapIndex = q.Len()
		q.Push(c)
	}
	c.links.wakeAt = at
	heap.Fix(q, c.links.heapIndex)
	q.wakeStationBy(at)
}

func (q *timerQueue) cancel(c *Conn) {
	if c.links.wakeAt != Never {
		heap.Remove(q, c.links.heapIndex)
	}
}

// earliest returns the time of the first connection's timer.
func (q *timerQueue) earliest() time.Duration {
	if len(q.conns) == 0 {
		return Never
	}
	return q.conns[0].links.wakeAt
}

// Deadline returns when Tick must next be called.
func (s *Station) Deadline() time.Duration { return s.timers.deadline }

// Tick runs the timers that are due.
func (s *Station) Tick(now time.Duration) {
	s.now = now
	if now > s.deferred.at {
		s.deferred.finish()
	}
	if now >= s.timers.deadline {
		s.runTimers(now)
	}
}

// Settle is a Tick after which Deadline is not early. It costs more, and suits an owner that is about to sleep.
func (s *Station) Settle(now time.Duration) {
	s.now = now
	s.deferred.finish()
	for earliest := time.Duration(-1); earliest < s.timers.earliest() && s.timers.earliest() < s.sweeper.nextAt; {
		earliest = s.timers.earliest()
		heap.Pop(&s.timers).(*Conn).onTimeout(now)
	}
	s.runTimers(now)
}

func (s *Station) runTimers(now time.Duration) {
	s.deferred.finish()
	if now >= s.queue.releaseAt {
		s.queue.release()
	}
	if now >= s.sweeper.nextAt {
		s.sweep(now)
	}
	for s.timers.earliest() <= now {
		heap.Pop(&s.timers).(*Conn).onTimeout(now)
	}
	s.listener.serve()
	s.timers.deadline = min(s.queue.releaseAt, s.sweeper.nextAt, s.timers.earliest())
	if s.listener.hellos.len() > 0 {
		s.timers.wakeStationBy(now)
	}
}

// A sweeper paces the periodic check of a station's connections.
type sweeper struct {
	nextAt time.Duration // Never while there is nothing to check
	lastAt time.Duration
	// clock is the time between slices, summed with each gap capped. Time for which we
	// ourselves were frozen thus does not count against a peer.
	clock  time.Duration
	tidyAt time.Duration // by clock, when the table of port searches is next walked
}

func (c *Config) sweepGap() time.Duration { return min(maxSweepGap, c.PeerTimeout/8) }

func (s *Station) startSweeping() {
	if w := &s.sweeper; w.nextAt == Never {
		w.lastAt = s.now
		w.nextAt = s.now + s.config.sweepGap()
		s.timers.wakeStationBy(w.nextAt)
	}
}

// sweep checks the next slice of the connections.
func (s *Station) sweep(now time.Duration) {
	w := &s.sweeper
	w.clock += min(now-w.lastAt, 2*s.config.sweepGap())
	w.lastAt = now
	s.listener.halfOpen.expire(now)
	if w.clock >= w.tidyAt {
		w.tidyAt = w.clock + s.config.sweepGap()
		s.paths.hosts.expire(now)
	}
	slices := max(1, (s.Len()+sweepSlice-1)/sweepSlice)
	for count := (s.Len() + slices - 1) / slices; count > 0 && s.Len() > 0; count-- {
		s.conns.rotate().onSweep(w.clock)
	}
	w.nextAt = Never
	if s.Len() > 0 || s.listener.halfOpen.byAge.Len() > 0 {
		w.nextAt = now + s.config.sweepGap()/time.Duration(slices)
	}
}
