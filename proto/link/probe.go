package link

import (
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// A round ends lateProbeDelay and an RTT after its first report, since the peer reads
	// probes that came through its kernel a little late.
	lateProbeDelay = time.Millisecond
	// A search ends when so many rounds in a row have had no report within an RTT and maxPTO.
	silentRounds = 3
	// After rssMissRun packets in a row have missed our queue, we tell the peer. A peer that
	// sends only a message or two is not worth a search.
	rssMissRun = 4
)

// A searchKind is the question that a search asks.
type searchKind uint8

const (
	searchPort   searchKind = iota // which source port hits the peer's queue
	searchMTU                      // which is the largest datagram that arrives
	searchDirect                   // whether the kernel fallback is still needed
)

// A route is how one path probe differs from the connection's other packets.
type route struct {
	path       device.Path // from sourcePort, or nil; the search must release it
	sourcePort int
	size       int  // of the datagram, or zero for the least
	direct     bool // it avoids the kernel fallback
}

// A search finds out which routes deliver. In each round it sends a path probe, which carries
// no data, on each of several routes, and the peer reports which of them arrived.
type search struct {
	kind   searchKind
	routes [wire.RoundProbes]route
	sent   int         // probes of this round
	report wire.Report // on this round; Arrived is zero until one comes
	endAt  time.Duration
	rounds int
	silent int // rounds in a row without a report
}

// answered reports whether this round or the last has had a report.
func (s *search) answered() bool { return s.report.Arrived != 0 || s.rounds > 1 && s.silent == 0 }

// decided reports whether further reports on this round could change nothing.
func (s *search) decided() bool {
	largestArrived := s.kind == searchMTU && s.report.Arrived&1 != 0
	portFound := s.kind == searchPort && s.report.Direct != 0
	return largestArrived || portFound || s.report.Arrived == 1<<wire.RoundProbes-1
}

func (s *search) releaseRoutes() {
	for _, r := range s.routes {
		if r.path != nil {
			r.path.Release()
		}
	}
	clear(s.routes[:])
}

func (m *pathManager) startSearch(kind searchKind, now time.Duration) {
	m.search = &search{kind: kind}
	m.startRound(now)
}

func (m *pathManager) startRound(now time.Duration) {
	s := m.search
	switch s.kind {
	case searchMTU:
		m.mtu.plan(s)
	case searchDirect:
		m.fallback.plan(s, m.mtu.payload)
	case searchPort:
		opened := m.planPorts(s)
		if !opened {
			m.endSearch()
			return
		}
	}
	m.round++
	s.rounds++
	s.sent = 0
	s.report = wire.Report{}
	s.endAt = now + m.rtt.smoothed + maxPTO
	m.owner.wakeBy(s.endAt)
	m.owner.makeReady()
}

func (m *pathManager) endRound(now time.Duration) {
	s := m.search
	s.silent++
	if s.report.Arrived != 0 {
		s.silent = 0
	}
	var done bool
	switch s.kind {
	case searchMTU:
		done = m.judgeMTU(s, now)
	case searchDirect:
		done = m.judgeDirect(s)
	case searchPort:
		done = m.judgePorts(s, now)
	}
	if done || s.silent == silentRounds {
		m.endSearch()
		return
	}
	s.releaseRoutes()
	m.startRound(now)
}

func (m *pathManager) endSearch() {
	if m.searching(searchPort) {
		m.env.hosts.end(m.options.To.Addr())
		m.search.releaseRoutes()
	}
	m.search = nil
}

func (m *pathManager) onTimeout(now time.Duration) {
	if m.search != nil && now >= m.search.endAt {
		m.endRound(now)
	}
	if m.search != nil {
		m.owner.wakeBy(m.search.endAt)
	}
}

// onFrame takes one of the peer's path probes, or its report on ours.
func (m *pathManager) onFrame(frame wire.Probing, rssMiss bool, now time.Duration) {
	if round, index, ok := frame.Probe(); ok {
		m.reporter.onProbe(round, index, rssMiss, m.env.queues)
		m.owner.makeReady()
		return
	}
	s := m.search
	report := frame.Report()
	if s == nil || report.Round != m.round {
		return
	}
	// Reports are cumulative, but may be reordered.
	report.Arrived |= s.report.Arrived
	report.Direct |= s.report.Direct
	s.report = report
	s.endAt = min(s.endAt, now+m.rtt.smoothed+lateProbeDelay)
	if s.decided() {
		m.endRound(now)
	} else {
		m.owner.wakeBy(s.endAt)
	}
}

// hasFrame reports whether a report or a path probe is waiting to be sent.
func (m *pathManager) hasFrame() bool {
	return m.reporter.due || m.search != nil && m.search.sent < wire.RoundProbes
}

// appendFrame appends the report or path probe that is next, and returns its route.
func (m *pathManager) appendFrame(b []byte) ([]byte, route) {
	r := route{path: m.current, sourcePort: m.options.SourcePort}
	if m.reporter.due {
		return m.reporter.report.Append(b), r
	}
	planned := m.search.routes[m.search.sent]
	if planned.direct {
		r = route{path: m.direct}
	} else if planned.path != nil {
		r = planned
	}
	r.size = planned.size
	return wire.AppendProbe(b, m.round, uint8(m.search.sent)), r
}

// onFrameSent notes that the frame from appendFrame has been sent.
func (m *pathManager) onFrameSent() {
	if m.reporter.due {
		m.reporter.onSent()
		return
	}
	m.search.sent++
	m.env.stats.Scouts++
}

// A probeReporter tells the peer how its packets and path probes arrive.
type probeReporter struct {
	report    wire.Report // on the peer's latest round
	due       bool
	rssMisses uint8 // of the peer's ordered packets in a row, up to rssMissRun
}

func (r *probeReporter) onPacket(rssMiss bool) {
	if rssMiss {
		r.rssMisses = min(r.rssMisses+1, rssMissRun)
	} else {
		r.rssMisses = 0
	}
}

func (r *probeReporter) missesQueue() bool { return r.rssMisses == rssMissRun }

func (r *probeReporter) onProbe(round uint16, index uint8, rssMiss bool, queues int) {
	switch age := int16(r.report.Round - round); {
	case age > 0:
		return
	case age < 0:
		r.report = wire.Report{Round: round, Queues: uint16(queues)}
	}
	r.report.Arrived |= 1 << index
	if !rssMiss {
		r.report.Direct |= 1 << index
	}
	r.due = true
}

func (r *probeReporter) onSent() { r.due = false }
