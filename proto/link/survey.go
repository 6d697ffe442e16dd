package link

import (
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// A round ends stragglerDelay and a round trip after its first report, since
	// scouts that came through the kernel are read a little late.
	stragglerDelay = time.Millisecond
	// A survey ends when so many rounds in a row have had no report for a round trip and silentTime.
	silentRounds = 3
	silentTime   = maxProbeGap
)

// A survey finds something out about the path, in rounds. Each round sends scouts
// that carry no data and differ in size, source port or way, and the peer reports which
// came, and how. A connection makes one survey at a time.
type survey struct {
	scouts [wire.Scouts]scout
	unsent int
	report wire.Report // of the present round; Arrived is zero until one comes
	endAt  time.Duration
	silent int

	rounds int
	of     subject
	// The largest packet that the path carries is thought to lie in this range.
	low, high int
	// Of a survey of ways: the scouts that have arrived in some round, and that have not in some.
	arrived, missed uint8
}

// A subject is what a survey looks for.
type subject uint8

const (
	ofPorts subject = iota // a source port that hits the peer's queue
	ofSizes                // the largest packet that arrives
	ofWays                 // whether a detour is needed
)

type scout struct {
	path   device.Path // a variant of the survey's, or nil for the connection's own path
	size   int         // of the datagram, or zero for the least
	direct bool        // it does not take the connection's detour
}

// answered reports whether this round or the last has had a report.
func (v *survey) answered() bool { return v.report.Arrived != 0 || v.rounds > 1 && v.silent == 0 }

func (c *Conn) startSurvey(v survey) {
	c.survey = c.station.surveys.Get()
	*c.survey = v
	c.startRound()
}

func (c *Conn) startRound() {
	v := c.survey
	switch v.of {
	case ofSizes:
		c.planSizes(v)
	case ofWays:
		c.planWays(v)
	case ofPorts:
		if !c.planPorts(v) {
			c.endSurvey()
			return
		}
	}
	c.round++
	v.rounds++
	v.unsent, v.report, v.endAt = wire.Scouts, wire.Report{}, c.station.now+c.rtt.smoothed+silentTime
	c.errand = true
	c.wakeBy(v.endAt)
	c.makeReady()
}

func (c *Conn) endRound() {
	v := c.survey
	if v.silent++; v.report.Arrived != 0 {
		v.silent = 0
	}
	var done bool
	switch v.of {
	case ofSizes:
		done = c.judgeSizes(v)
	case ofWays:
		done = c.judgeWays(v)
	case ofPorts:
		done = c.judgePorts(v)
	}
	if done || v.silent == silentRounds {
		c.endSurvey()
		return
	}
	v.dismiss()
	c.startRound()
}

func (c *Conn) endSurvey() {
	if v := c.survey; v != nil {
		if v.of == ofPorts {
			c.station.searches.end(c.addr.Addr())
		}
		v.dismiss()
		c.survey = nil
		c.station.surveys.Put(v)
	}
}

func (v *survey) dismiss() {
	for i, s := range v.scouts {
		if s.path != nil {
			s.path.Release()
		}
		v.scouts[i] = scout{}
	}
}

// receiveSurvey takes a scout or a report.
func (c *Conn) receiveSurvey(frame wire.Survey) {
	if round, index, ok := frame.Scout(); ok {
		c.receiveScout(round, 1<<index)
		return
	}
	v, report := c.survey, frame.Report()
	if v == nil || report.Round != c.round {
		return
	}
	// Reports are cumulative, but may be reordered.
	report.Arrived, report.Direct = report.Arrived|v.report.Arrived, report.Direct|v.report.Direct
	v.report, v.endAt = report, min(v.endAt, c.station.now+c.rtt.smoothed+stragglerDelay)
	if report.Arrived == 1<<wire.Scouts-1 || v.of == ofSizes && report.Arrived&1 != 0 || v.of == ofPorts && report.Direct != 0 {
		c.endRound()
	} else {
		c.wakeBy(v.endAt)
	}
}

func (c *Conn) receiveScout(round uint16, bit uint8) {
	s, r := c.station, &c.report
	switch age := int16(r.Round - round); {
	case age > 0:
		return
	case age < 0:
		*r = wire.Report{Round: round, Queues: uint16(s.config.Queues)}
	}
	if r.Arrived |= bit; !s.astray {
		r.Direct |= bit
	}
	c.reportDue, c.errand = true, true
	c.makeReady()
}

// runErrands sends the report and the scouts that are due, and reports whether the
// device had frames for them all. They are not acknowledged, and need no window.
func (c *Conn) runErrands() bool {
	if c.reportDue {
		frame := c.path.Frame()
		if frame == nil {
			return false
		}
		c.sendErrand(c.path, frame, c.report.Put(frame[wire.OrderedHeaderLen:]))
		c.reportDue = false
	}
	for v := c.survey; v != nil && v.unsent > 0; v.unsent-- {
		index := wire.Scouts - v.unsent
		if !c.sendScout(v.scouts[index], uint8(index)) {
			return false
		}
	}
	c.errand = false
	return true
}

func (c *Conn) sendScout(s scout, index uint8) bool {
	if s.direct {
		s.path = c.detour.direct
	} else if s.path == nil {
		s.path = c.path
	}
	frame := s.path.Frame()
	if frame == nil {
		return false
	}
	size := max(wire.ScoutLen, s.size-wire.OrderedHeaderLen-c.session.sealer.trailerLen())
	wire.PutScout(frame[wire.OrderedHeaderLen:][:size], c.round, index)
	c.sendErrand(s.path, frame, size)
	c.station.Stats.Scouts++
	return true
}

func (c *Conn) sendErrand(path device.Path, frame []byte, size int) {
	header := wire.Header{Lane: wire.Ordered, OtherPort: path != c.steering.home && path != c.detour.direct}
	path.Send(c.seal(frame, &header, frame[wire.OrderedHeaderLen:][:size]))
	c.track(wire.Ordered, sentPacket{})
}
