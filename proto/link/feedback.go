package link

import (
	"math"
	"time"

	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/link/congestion"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// A peer is an active sender if activeBytes have come from it in this sharePeriod or in the last.
	sharePeriod = 2 * time.Millisecond
	activeBytes = 4 << 10
	// However many peers there are, an idle one may start with 1/maxIdleShares of the backlog, or with
	// an initial window if that is less. Few of them will start at the same moment.
	maxIdleShares = 32
	// epochShift makes an epoch 134 ms long.
	epochShift = 27
)

// backlogShares divides the device's backlog among the peers that are sending, so that it does not overflow
// when the owner pauses. The connections of a station share one.
type backlogShares struct {
	backlog      int
	period       uint32 // counts those in which anything has arrived
	endsAt       time.Duration
	active, last int // the active senders of this period, and of the last
	window, idle uint16
}

// onArrival starts a period if one is due.
func (b *backlogShares) onArrival(now time.Duration, conns int) {
	if now < b.endsAt {
		return
	}
	b.period++
	b.endsAt = now + sharePeriod
	b.last = b.active
	b.active = 0
	b.idle = asWindow(max(b.backlog/max(conns, 1), min(congestion.InitialWindow, b.backlog/maxIdleShares)))
	b.divide()
}

func (b *backlogShares) onActive() {
	b.active++
	b.divide()
}

func (b *backlogShares) divide() { b.window = asWindow(b.backlog / max(b.active, b.last, 1)) }

func asWindow(packets int) uint16 { return uint16(min(max(packets, 1), math.MaxUint16)) }

// A feedbackSender keeps what a connection's feedback frames say, and decides which ACKs they go with.
type feedbackSender struct {
	report   wire.Feedback
	repeats  int  // how many more ACKs are to carry it, even beside data
	bleached bool // the last packets came without ECT

	period   uint32
	bytes    int    // that have come in it
	activeTo uint32 // the first period in which the peer no longer counts as active
}

func newFeedbackSender(shares *backlogShares, now time.Duration) feedbackSender {
	window := asWindow(shares.backlog)
	report := wire.Feedback{Window: window, IdleWindow: window, Epoch: epochAt(now)}
	return feedbackSender{report: report, period: shares.period, activeTo: shares.period}
}

// onArrival takes some packets that need acknowledging.
func (f *feedbackSender) onArrival(shares *backlogShares, packets, bytes int, ecn device.ECN, now time.Duration) {
	if f.period != shares.period {
		f.period = shares.period
		f.bytes = 0
	}
	if f.bytes < activeBytes && f.bytes+bytes >= activeBytes {
		f.activeTo = f.period + 2
		shares.onActive()
	}
	f.bytes += bytes
	window := shares.idle
	if f.activeTo-f.period-1 < 2 {
		window = shares.window
	}
	r := &f.report
	if ecn == device.ECT0 || ecn == device.CE {
		r.ECT += uint32(packets)
	}
	if ecn == device.CE {
		r.CE += uint32(packets)
	}
	bleached := ecn != device.CE && ecn != device.ECT0
	if ecn == device.CE || bleached && !f.bleached || window != r.Window || shares.idle != r.IdleWindow {
		r.Window = window
		r.IdleWindow = shares.idle
		f.repeats = ackRepeats
	}
	f.bleached = bleached
	if epoch := epochAt(now); epoch != r.Epoch {
		r.Epoch = epoch
		f.repeats = max(f.repeats, 1)
	}
}

func epochAt(now time.Duration) uint8 { return uint8(now >> epochShift) }

// appendTo adds the frame to some ACK frames, if the result fits in room bytes.
func (f *feedbackSender) appendTo(acks []byte, room int) []byte {
	if len(acks) == 0 || len(acks)+wire.FeedbackLen > room {
		return acks
	}
	return f.report.Append(acks)
}

func (f *feedbackSender) onSent() { f.repeats = max(f.repeats-1, 0) }

// A peerWindow is our share of the peer's backlog, in packets.
type peerWindow struct {
	packets       int // the one that holds now
	granted, idle int
	lapsesAt      time.Duration
}

func newPeerWindow(backlog uint32) peerWindow {
	packets := int(min(backlog, congestion.MaxWindow))
	return peerWindow{packets: packets, granted: packets, idle: packets}
}

func (w *peerWindow) onFeedback(f *wire.Feedback) {
	w.granted = max(int(f.Window), 1)
	w.idle = max(int(f.IdleWindow), 1)
	w.packets = w.granted
}

func (w *peerWindow) onAck(now time.Duration) {
	w.packets = w.granted
	w.lapsesAt = now + sharePeriod
}

// onIdle gives up a share that the peer may have given to others by now.
func (w *peerWindow) onIdle(now time.Duration) {
	if now > w.lapsesAt {
		w.packets = min(w.packets, w.idle)
	}
}

// noteArrival counts some packets that need acknowledging.
func (c *Conn) noteArrival(run []cipherJob) {
	s := c.station
	ecn := s.arrival.ecn
	s.shares.onArrival(s.now, s.Len())
	c.feedback.onArrival(&s.shares, len(run), plainLen(run), ecn, s.now)
	if ecn == device.CE {
		s.Stats.MarksReceived += uint64(len(run))
	}
}

// receiveFeedback comes before the ACK frames of the same packet, which is the peer's newest.
func (c *Conn) receiveFeedback(frame wire.FeedbackFrame) {
	r := &c.recovery
	f := frame.Feedback()
	r.peerWindow.onFeedback(&f)
	if f.Epoch != r.peerEpoch {
		r.peerEpoch = f.Epoch
		r.controller.OnEpoch()
	}
	marks, unmarked := c.paths.ecn.takeCounts(&f)
	if unmarked > 0 {
		r.controller.OnUnmarked()
	}
	if marks > 0 && c.paths.options.ECN {
		c.station.Stats.Marked += uint64(marks)
		r.controller.OnMarked()
	}
}

// validateECN follows those ACK frames. If marks go on at the least rate, then we are not their
// cause, and the path may mark everything.
func (c *Conn) validateECN(frame wire.FeedbackFrame) {
	controller := &c.recovery.controller
	carried := c.paths.ecn.validate(frame.Feedback().ECT)
	if c.paths.options.ECN && (!carried || controller.Exhausted()) {
		c.paths.suspendECN(c.station.now)
		controller.OnMarksIgnored()
	}
}
