package stream

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/proto/channel"
)

const (
	never       = time.Duration(math.MaxInt64)
	maxSweepGap = 200 * time.Millisecond
	// linger is how long a closing duct waits for room for its last records.
	linger = 250 * time.Millisecond
)

// A Set holds the ducts of an endpoint. Its owner calls Tick by Deadline, and Transmit
// while anything is Pending.
type Set struct {
	// PeerTimeout is how long a peer may leave frames unread. Set it before any call.
	PeerTimeout time.Duration
	// DialTimeout is how long a duct may take to open. Zero stands for PeerTimeout.
	DialTimeout time.Duration

	all, ready list.List[Channel]
	transfers  pool.Pool[transfer]
	sweptAt    time.Duration
}

// New returns a duct that is not yet open, and has no handler.
func (s *Set) New(carrier Transport) *Channel {
	d := &Channel{set: s, carrier: carrier}
	s.all.PushBack(&d.node, d)
	return d
}

// Len returns the number of ducts, those that linger included.
func (s *Set) Len() int { return s.all.Len() }

// Pending reports whether Transmit has something to do.
func (s *Set) Pending() bool { return s.ready.Len() > 0 }

// Transmit gives a turn to each duct that has frames waiting, and may have room.
func (s *Set) Transmit() {
	for turns := s.ready.Len(); turns > 0 && s.ready.Len() > 0; turns-- {
		d := s.ready.Front()
		if d.readyNode.Unlink(); d.pump() {
			d.Resume()
		}
	}
}

func (s *Set) sweepGap() time.Duration { return min(maxSweepGap, s.PeerTimeout/8) }

// Deadline returns when Tick must next be called.
func (s *Set) Deadline() time.Duration {
	if s.all.Len() == 0 {
		return never
	}
	return s.sweptAt + s.sweepGap()
}

// Tick checks the ducts for signs of life, if that is due. Time for which we ourselves
// were frozen does not count against a peer.
func (s *Set) Tick(now time.Duration) {
	if now < s.Deadline() {
		return
	}
	elapsed := min(now-s.sweptAt, s.sweepGap())
	s.sweptAt = now
	for turns := s.all.Len(); turns > 0 && s.all.Len() > 0; turns-- {
		d := s.all.Front()
		s.all.PushBack(&d.node, d)
		d.spill.Trim()
		d.checkLiveness(elapsed)
	}
}

type liveness struct {
	heard      bool // since the last sweep
	mark       channel.Position
	awaiting   bool // the last sweep found frames unread
	unanswered time.Duration
	quiet      time.Duration
}

func (d *Channel) checkLiveness(elapsed time.Duration) {
	l, timeout := &d.liveness, d.set.PeerTimeout
	if !d.open {
		timeout = cmp.Or(d.set.DialTimeout, timeout)
	}
	if l.quiet += elapsed; l.heard {
		l.quiet = 0
	}
	if l.unanswered += elapsed; !l.awaiting || d.Confirmed() != l.mark {
		l.unanswered = 0
	}
	l.heard, l.mark = false, d.Confirmed()
	switch l.awaiting = !d.open || l.mark < d.end; {
	case d.handler == nil && l.unanswered >= linger:
		d.remove()
	case l.unanswered >= timeout:
		d.Fail(fmt.Errorf("silent for %v: its process is stopped or hung; if it was only paused, raise PeerTimeout", timeout))
	case !l.awaiting && l.quiet >= timeout/4:
		// A carrier reports a death by itself, so this is only for a peer that is frozen.
		l.quiet, l.awaiting = 0, true
		d.Reserve(0)
		d.commit(KindPing, 0, channel.Now)
	}
}
