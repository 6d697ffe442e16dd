package link

import "time"

const (
	// maxSweepGap is how often each connection is checked for signs of life. A peer that an
	// operation waits on is pinged within two sweeps of falling silent.
	maxSweepGap = 200 * time.Millisecond
	// sweepSlice is the most connections that one Tick checks. A station with more spreads them
	// over the gap, so that neither the walk nor a burst of pings holds up its traffic.
	sweepSlice = 512
)

// A sweeper paces the periodic check of a station's connections.
type sweeper struct {
	nextAt time.Duration // Never while there is nothing to check
	lastAt time.Duration
	// clock is the time between slices, summed with each gap capped. Time for which we
	// ourselves were frozen thus does not count against a peer.
	clock  time.Duration
	tidyAt time.Duration // by clock, when the table of port searches is next walked
}

func (s *Station) sweepGap() time.Duration { return min(maxSweepGap, s.config.PeerTimeout/8) }

func (s *Station) startSweeping() {
	w := &s.sweeper
	if w.nextAt == Never {
		w.lastAt = s.now
		w.nextAt = s.now + s.sweepGap()
		s.deadline = min(s.deadline, w.nextAt)
	}
}

// sweep checks the next slice of the connections, and moves them to the back of the list.
func (s *Station) sweep() {
	w := &s.sweeper
	w.clock += min(s.now-w.lastAt, 2*s.sweepGap())
	w.lastAt = s.now
	s.offers.expire(s.now)
	if w.clock >= w.tidyAt {
		w.tidyAt = w.clock + s.sweepGap()
		s.searches.expire(s.now)
	}
	slices := max(1, (s.conns.Len()+sweepSlice-1)/sweepSlice)
	for count := (s.conns.Len() + slices - 1) / slices; count > 0 && s.conns.Len() > 0; count-- {
		c := s.conns.Front()
		s.conns.PushBack(&c.node, c)
		c.check(w.clock)
	}
	w.nextAt = Never
	if s.conns.Len() > 0 || s.offers.byAge.Len() > 0 {
		w.nextAt = s.now + s.sweepGap()/time.Duration(slices)
	}
}

// check is a connection's part in a sweep.
func (c *Conn) check(clock time.Duration) {
	elapsed := clock - c.liveness.checkedAt
	c.liveness.checkedAt = clock
	if c.state == dialing || c.state == open {
		c.checkRest(elapsed)
		c.checkLiveness(elapsed)
	}
}
