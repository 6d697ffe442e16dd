package stream

import (
	"cmp"
	"fmt"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/proto/channel"
	"github.com/xnic-net/xnic/proto/link"
)

const (
	maxSweepInterval = 200 * time.Millisecond
	// lingerTimeout is how long a closing channel waits for room for its last records.
	lingerTimeout = 250 * time.Millisecond
)

// A Set holds the channels of an endpoint. Its owner calls Tick by Deadline, and Transmit
// while anything is Pending.
type Set struct {
	// PeerTimeout is how long a peer may leave frames unread. Set it before any call.
	PeerTimeout time.Duration
	// DialTimeout is how long a channel may take to open. Zero stands for PeerTimeout.
	DialTimeout time.Duration

	all, ready list.List[Channel]
	transfers  channel.TransferPool
	sweptAt    time.Duration
}

// New returns a channel that is not yet open. If the peer has dialed, handler is nil and Channel.Accept follows.
func (s *Set) New(transport Transport, handler channel.Handler) *Channel {
	c := &Channel{set: s, transport: transport, handler: handler}
	s.all.PushBack(&c.node, c)
	return c
}

// Len returns the number of channels, including those that linger.
func (s *Set) Len() int { return s.all.Len() }

// Pending reports whether Transmit has something to do.
func (s *Set) Pending() bool { return s.ready.Len() > 0 }

// Transmit gives a turn to each channel that has frames waiting and may have room for them.
func (s *Set) Transmit() {
	for turns := s.ready.Len(); turns > 0 && s.ready.Len() > 0; turns-- {
		c := s.ready.Front()
		c.readyNode.Unlink()
		if c.transmit() {
			c.Resume()
		}
	}
}

func (s *Set) sweepInterval() time.Duration { return min(maxSweepInterval, s.PeerTimeout/8) }

// Deadline returns when Tick must next be called.
func (s *Set) Deadline() time.Duration {
	if s.all.Len() == 0 {
		return link.Never
	}
	return s.sweptAt + s.sweepInterval()
}

// Tick checks each channel's liveness, if that is due. A late call counts as one interval,
// so that time for which this process was stopped does not count against a peer.
func (s *Set) Tick(now time.Duration) {
	if now < s.Deadline() {
		return
	}
	elapsed := min(now-s.sweptAt, s.sweepInterval())
	s.sweptAt = now
	for turns := s.all.Len(); turns > 0 && s.all.Len() > 0; turns-- {
		c := s.all.Front()
		s.all.PushBack(&c.node, c)
		c.sweep(elapsed)
	}
}

func (c *Channel) sweep(elapsed time.Duration) {
	c.overflow.Trim()
	timeout := c.set.PeerTimeout
	if !c.open {
		timeout = cmp.Or(c.set.DialTimeout, timeout)
	}
	confirmed := c.Confirmed()
	c.liveness.update(elapsed, confirmed, !c.open || confirmed < c.written)
	switch {
	case c.Closing() && c.liveness.stalled >= lingerTimeout:
		c.remove()
	case c.liveness.stalled >= timeout && !c.open:
		c.Fail(fmt.Errorf("no answer for %v: check the address, that its process is not stopped, and that no firewall drops UDP", timeout))
	case c.liveness.stalled >= timeout:
		c.Fail(fmt.Errorf("silent for %v: its process is stopped or hung; if it was only paused, raise PeerTimeout", timeout))
	case !c.liveness.waiting && c.liveness.idle >= timeout/4:
		// The transport reports a peer that has died. The ping finds one that is stopped.
		c.liveness.pingSent()
		c.Reserve(0)
		c.commit(KindPing, 0, channel.Now)
	}
}

// A liveness measures a peer's silence from one sweep to the next, so that the data path reads no clock.
type liveness struct {
	received  bool             // a frame has arrived since the last sweep
	waiting   bool             // at the last sweep, the peer had yet to answer the dial or to read a frame
	confirmed channel.Position // at the last sweep
	stalled   time.Duration    // how long the channel has waited without progress
	idle      time.Duration    // how long ago a frame arrived or a ping was sent
}

func (l *liveness) update(elapsed time.Duration, confirmed channel.Position, waiting bool) {
	next := liveness{waiting: waiting, confirmed: confirmed}
	if !l.received {
		next.idle = l.idle + elapsed
	}
	if l.waiting && confirmed == l.confirmed {
		next.stalled = l.stalled + elapsed
	}
	*l = next
}

func (l *liveness) pingSent() {
	l.idle = 0
	l.waiting = true
}
