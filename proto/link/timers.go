package link

import (
	"container/heap"
	"time"
)

// A timerHeap orders connections by wakeAt, which may be earlier than they need:
// most deadlines only ever move later, and that way moving them costs nothing.
type timerHeap []*Conn

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].wakeAt < h[j].wakeAt }
func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].heapIndex, h[j].heapIndex = i, j
}

func (h *timerHeap) Push(c any) { *h = append(*h, c.(*Conn)) }

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	(*h)[last].wakeAt = Never
	(*h)[last], *h = nil, (*h)[:last]
	return nil
}

func (h *timerHeap) cancel(c *Conn) {
	if c.wakeAt != Never {
		heap.Remove(h, c.heapIndex)
	}
}

// wakeBy sees to it that the connection's timeout runs no later than at.
func (c *Conn) wakeBy(at time.Duration) {
	if at < c.wakeAt {
		c.advanceTimer(at)
	}
}

func (c *Conn) advanceTimer(at time.Duration) {
	s, queued := c.station, c.wakeAt != Never
	c.wakeAt, s.deadline = at, min(s.deadline, at)
	if queued {
		heap.Fix(&s.timers, c.heapIndex)
		return
	}
	c.heapIndex = len(s.timers)
	heap.Push(&s.timers, c)
}

// Deadline returns when Tick must next be called.
func (s *Station) Deadline() time.Duration { return s.deadline }

// Tick runs the timers that are due.
func (s *Station) Tick(now time.Duration) {
	if s.now = now; now > s.late.at {
		s.catchUp()
	}
	if now >= s.deadline {
		s.runTimers()
	}
}

func (s *Station) runTimers() {
	s.catchUp()
	if s.now >= s.releaseAt {
		s.release()
	}
	if s.now >= s.sweeper.nextAt {
		s.sweep()
	}
	for len(s.timers) > 0 && s.timers[0].wakeAt <= s.now {
		c := s.timers[0]
		heap.Pop(&s.timers)
		c.timeout()
	}
	s.serveHellos()
	s.deadline = min(s.releaseAt, s.sweeper.nextAt)
	if s.hellos.len() > 0 {
		s.deadline = s.now
	}
	if len(s.timers) > 0 {
		s.deadline = min(s.deadline, s.timers[0].wakeAt)
	}
}

// timeout acts on the deadlines that have passed, and sets the timer for the others.
func (c *Conn) timeout() {
	now := c.station.now
	if now >= c.ackAt {
		c.ackDue, c.ackAt = true, Never
		c.makeReady()
	}
	c.wakeBy(c.ackAt)
	for lane := range c.flights {
		f := &c.flights[lane]
		if now >= f.deadline(&c.rtt) {
			c.flightTimeout(f)
		}
		c.wakeBy(f.deadline(&c.rtt))
	}
	if c.survey != nil && now >= c.survey.endAt {
		c.endRound()
	}
	if c.survey != nil {
		c.wakeBy(c.survey.endAt)
	}
	if c.dial != nil {
		if now >= c.dial.retryAt {
			c.sendHello()
		}
		c.wakeBy(c.dial.retryAt)
	}
	if c.giveUpAt != 0 {
		c.wakeBy(c.giveUpAt)
		c.finishClosing()
	}
	if c.state == gone || !c.icmp.running() {
		return
	}
	if now >= c.icmp.nextAt {
		c.continueICMPCheck()
	} else {
		c.wakeBy(c.icmp.nextAt)
	}
}
