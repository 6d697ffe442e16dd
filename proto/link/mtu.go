package link

import (
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// A search starts once the losses of large packets weigh blackHoleLosses, with none acknowledged.
	blackHoleLosses = 10
	lossWeight      = 1
	ptoWeight       = 2
	// It shrinks packets only if the largest probe was lost in minMTURounds.
	minMTURounds = 4
	maxMTURounds = 16
	// A connection that has shrunk its packets tries larger ones after firstRaise, and then by raiseBackoff.
	firstRaise = time.Second
)

var raiseBackoff = backoff.Policy{First: 2 * firstRaise, Max: 10 * time.Minute}

// An mtuSearch finds a link with a smaller MTU than either end has (RFC 8899). It does without
// ICMP, which AF_XDP would not see and firewalls drop. A connection starts with the size that
// its ends have agreed on, so a sound network pays nothing.
type mtuSearch struct {
	agreed     int // the largest datagram that both ends take
	payload    int // the largest datagram to send
	maxSegment int // the most of the stream that fits in it

	losses    int // the weight of those since a packet as large was acknowledged
	smallest  int // the least size among them
	low, high int // during a search, the bounds on the largest size that arrives

	raiseAt  time.Duration
	raiseGap backoff.Delay // zero unless the latest search was for a larger size
}

func newMTUSearch(agreed int) mtuSearch {
	return mtuSearch{agreed: agreed, payload: agreed, maxSegment: MaxRecord(agreed)}
}

// onLost reports whether the losses now suggest a black hole (RFC 8899, section 4.3).
func (m *mtuSearch) onLost(size, weight int) bool {
	if size <= wire.MinPayload || size > m.payload {
		return false
	}
	if m.losses == 0 || size < m.smallest {
		m.smallest = size
	}
	m.losses += weight
	return m.losses >= blackHoleLosses
}

// onAcked reports whether a packet's arrival makes a search for a smaller size needless.
func (m *mtuSearch) onAcked(size int) bool {
	if size < m.smallest {
		return false
	}
	m.losses = 0
	return m.raiseGap == 0
}

func (m *mtuSearch) startShrinking() {
	m.losses = 1 // not zero, so that the arrival of a large packet still ends the search
	m.raiseGap = 0
	m.low = wire.MinPayload
	m.high = m.agreed
}

func (m *mtuSearch) mayRaise(now time.Duration) bool { return m.payload < m.agreed && now >= m.raiseAt }

func (m *mtuSearch) startRaising(now time.Duration) {
	m.raiseAt = now + m.raiseGap.Next(raiseBackoff)
	m.low = m.payload
	m.high = m.agreed
}

// plan spreads the probes between the bounds, largest first. The first two retry sizes above
// the bounds, in case those were lost by chance.
func (m *mtuSearch) plan(s *search) {
	s.routes[0].size = m.agreed
	s.routes[1].size = min(m.high+1, m.agreed)
	steps := s.routes[2:]
	for i := range steps {
		steps[i].size = m.low + (m.high-m.low)*(len(steps)-1-i)/(len(steps)-1)
	}
}

// judge narrows the bounds after a round, and returns the size to use if the search is done.
func (m *mtuSearch) judge(s *search) (payload int, done bool) {
	if s.report.Arrived == 0 {
		return 0, false
	}
	for i, r := range s.routes {
		if s.report.Arrived&(1<<i) != 0 {
			m.low = max(m.low, r.size)
		}
	}
	m.high = m.agreed
	for _, r := range s.routes {
		if r.size > m.low {
			m.high = min(m.high, r.size-1)
		}
	}
	converged := m.low == m.high && s.rounds >= minMTURounds
	return m.low, m.low == m.agreed || converged || s.rounds >= maxMTURounds
}

func (m *mtuSearch) settle(payload int, now time.Duration) {
	if payload < m.payload {
		m.raiseAt = now + firstRaise
	}
	m.losses = 0
	m.payload = payload
	m.maxSegment = MaxRecord(payload)
}
