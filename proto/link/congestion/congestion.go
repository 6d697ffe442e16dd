// Package congestion decides how much a connection may have in flight, and how fast it may send.
//
// The algorithm is BBR, as draft-ietf-ccwg-bbr-07 specifies it; section numbers in this package refer
// to that draft. The draft has no answer to ECN, nor to more senders than a path has room for
// packets. An AIMD limit covers both, and the lower of the two rules.
package congestion

import (
	"math"
	"time"
)

// These count full packets.
const (
	// InitialWindow lets a message of 64 KiB leave without waiting for an ACK.
	InitialWindow = 64
	// MaxWindow is more than twice what 100 Gbit/s holds in a millisecond, at an MTU of 1,500.
	MaxWindow = 1 << 15
	// MaxBatch is the most packets of 1,500 bytes that one GSO batch holds.
	MaxBatch = 44
	// An ACK waits for a reply to carry it, for at most AckEvery packets or AckDelay.
	AckEvery = 96
)

// AckDelay goes with AckEvery.
const AckDelay = 100 * time.Microsecond

// MaxPacketGap is the longest pause that the AIMD limit puts between two packets. A path that answers
// nothing is probed as often, so one that does answer has no reason to get less.
const MaxPacketGap = 200 * time.Millisecond

// MaxRTTGrowth is how many times the smoothed RTT one sample may count for.
const MaxRTTGrowth = 4

// unbounded stands for the draft's infinity, and leaves room for sums.
const unbounded = math.MaxInt >> 2

// A rate is in bytes a nanosecond.
type rate float64

func rateOf(bytes int, d time.Duration) rate { return rate(bytes) / rate(d) }

// in returns how many bytes pass in a time.
func (r rate) in(d time.Duration) int { return int(min(float64(r)*float64(d), unbounded)) }

// A Controller is told the fate of each packet that counts as in flight. Its sizes are in bytes.
//
// For an ACK frame, its owner calls OnDelivered for the packets that it newly acknowledges, then OnLost
// for those that it shows to be lost, and then OnAck.
type Controller struct {
	window   int // the lower of the two
	quantum  int
	marked   bool // the peer has reported marks, and no ACK frame has followed
	pacer    pacer
	delivery delivery
	losses   lossFilter
	queue    queueDetector
	limit    aimd
	bbr      bbr
}

// Reset forgets what is known of the path. The packets in flight still count. seed staggers the
// probing of connections that share a bottleneck.
func (c *Controller) Reset(packetSize int, seed uint32, now time.Duration) {
	c.pacer = pacer{}
	c.losses = lossFilter{}
	c.queue = queueDetector{}
	c.limit = aimd{}
	c.bbr.init(&c.delivery, packetSize, seed, now)
	c.setControls()
}

// Window returns how much may be in flight.
func (c *Controller) Window() int { return c.window }

// InFlight returns how much is.
func (c *Controller) InFlight() int { return c.delivery.inFlight }

// PacketSize returns the size of a full packet.
func (c *Controller) PacketSize() int { return c.bbr.packetSize }

// PathWindow returns the part of the window that the path's own length calls for.
func (c *Controller) PathWindow() int { return c.bbr.bdpTimes(defaultWindowGain) }

// SendAt returns when pacing lets the next packets leave.
func (c *Controller) SendAt() time.Duration { return c.pacer.next }

// Quantum returns how much may then leave at once.
func (c *Controller) Quantum() int { return c.quantum }

// BytesPerSecond returns the pacing rate.
func (c *Controller) BytesPerSecond() float64 { return float64(c.pacer.rate) * float64(time.Second) }

// Lossy reports whether packets have been lost lately.
func (c *Controller) Lossy() bool { return c.losses.packets > rareLoss }

// Exhausted reports whether every packet has been marked, down to the least rate and for long after.
func (c *Controller) Exhausted() bool { return c.limit.exhausted() }

// OnSent takes packets that leave together, of which the largest has packetSize, and fills in their stamp.
func (c *Controller) OnSent(stamp *Stamp, size, packetSize int, now time.Duration) {
	if c.delivery.inFlight == 0 && c.delivery.appLimited() {
		c.bbr.onRestartFromIdle(now)
		if c.limit.stale(now) {
			c.endLimit()
		}
	}
	c.bbr.packetSize = max(c.bbr.packetSize, packetSize) // The path's MTU may have grown.
	c.delivery.onSent(stamp, size, now)
	c.pacer.onSent(size, c.quantum, now)
}

// OnNothingToSend says that the connection could have sent more than it had.
func (c *Controller) OnNothingToSend() {
	c.delivery.markAppLimited()
	c.pacer.waiting = false
}

// OnWindowFull says that the window has held a packet back.
func (c *Controller) OnWindowFull() {
	if c.window < c.bbr.window {
		c.limit.used = true
	} else {
		c.bbr.round.windowFull = true
	}
}

// OnPaced says that pacing has held a packet back.
func (c *Controller) OnPaced() {
	c.pacer.waiting = true
	if c.pacer.rate < c.bbr.pacingRate {
		c.limit.used = true
	} else {
		c.bbr.round.paced = true
	}
}

// Packets are some that were sent together.
type Packets struct {
	Stamp       *Stamp
	SentAt      time.Duration
	Count, Size int
	First       Position
}

// OnDelivered takes packets that have arrived.
func (c *Controller) OnDelivered(p *Packets, now time.Duration) {
	c.delivery.onDelivered(p, now)
	c.losses.onDelivered(p.Count, p.First)
	if c.limit.active() && !c.marked {
		c.limit.onDelivered(float64(p.Size)/float64(c.bbr.packetSize), p.SentAt, c.losses.rate(), now)
	}
}

// OnAbandoned takes packets out of flight whose fate says nothing of congestion.
func (c *Controller) OnAbandoned(size int) { c.delivery.inFlight -= size }

// RTT is what the connection knows of its round trip.
type RTT struct {
	Sample     time.Duration // from the ACK frame at hand, with the peer's delay; zero if it gives none
	Smoothed   time.Duration
	Variation  time.Duration
	Reordering time.Duration // how much later than others some packets arrive
}

// OnAck ends the handling of an ACK frame that has acknowledged something new.
func (c *Controller) OnAck(rtt RTT, now time.Duration) {
	sample := c.delivery.sample(c.bbr.minRTT.value)
	c.bbr.onAck(&sample, rtt, now)
	c.queue.onRTT(rtt, now)
	if c.marked {
		c.marked = false
		c.limit.onMark(c.inPackets(sample.inFlight), c.delivery.newestSentAt, now)
	}
	if c.limit.active() {
		c.limit.onRTT(rtt.Sample, c.bbr.smoothedRTT)
	}
	outgrown := c.limit.active() && c.limit.window(c.bbr.packetSize) > 2*c.bbr.window
	// A busy sender keeps a limit that marks have set, since it may take seconds to grow back to the next mark.
	if outgrown || !c.limit.marked && c.limit.stale(now) {
		c.limit = aimd{}
	}
	c.setControls()
}

// OnLost takes one packet, and whether the earlier packets of the same GSO batch were all lost too.
func (c *Controller) OnLost(p *Packets, withFirst bool, now time.Duration) {
	c.delivery.inFlight -= p.Size
	c.losses.onLost(p.First, withFirst)
	c.bbr.saveForUndo(now)
	// The draft tolerates 2% of loss in a round. That takes a window of hundreds of packets to
	// measure, so here the rate is taken over many rounds, and a queue makes any loss count.
	loss := c.losses.rate()
	if loss <= noiseLoss && !c.queue.certain() {
		return
	}
	c.bbr.onLost(p, now)
	// With a large window, the draft's own answer works.
	used := c.inPackets(p.Stamp.inFlight)
	if c.limit.active() || loss > noiseLoss && used < largeWindow {
		floor := float64(minPipePackets)
		if c.queue.possible() || loss > policedLoss {
			floor = minLossWindow
		}
		c.limit.onLoss(used, floor, p.SentAt, now)
		c.limit.onRTT(0, c.bbr.smoothedRTT)
	}
	c.setControls()
}

// OnLateArrival takes back the loss of some packets, which was declared at lostAt.
func (c *Controller) OnLateArrival(packets int, lostAt time.Duration) {
	c.losses.onLateArrival(packets)
	undone := c.bbr.onLateArrival(packets, lostAt)
	if undone && !c.limit.marked {
		c.limit = aimd{}
	}
	c.setControls()
}

// OnMarked says that the peer has counted more ECN marks. It comes before the ACK frames of the same packet.
func (c *Controller) OnMarked() { c.marked = true }

// OnUnmarked says that the peer has counted more packets that could have been marked, and were not.
func (c *Controller) OnUnmarked() { c.limit.markStreak = 0 }

// OnMarksIgnored says that the path's marks have turned out to mean nothing.
func (c *Controller) OnMarksIgnored() {
	c.marked = false
	c.endLimit()
}

func (c *Controller) endLimit() {
	c.limit = aimd{}
	c.setControls()
}

// OnEpoch says that the peer's clock has started a new epoch, which all its senders learn together.
func (c *Controller) OnEpoch() { c.bbr.minRTT.epochBegan = true }

// OnGSOSuspended says that the recent losses of GSO batches were not due to congestion.
func (c *Controller) OnGSOSuspended() { c.losses.batches = 0 }

func (c *Controller) inPackets(inFlight int) float64 {
	return max(float64(inFlight)/float64(c.bbr.packetSize), 1)
}

func (c *Controller) setControls() {
	b := &c.bbr
	c.window = b.window
	c.pacer.rate = b.pacingRate
	if c.limit.active() {
		c.window = min(c.window, c.limit.window(b.packetSize))
		c.pacer.rate = min(c.pacer.rate, c.limit.rate(b.packetSize))
	}
	c.quantum = max(min(b.quantumAt(c.pacer.rate), c.window*3/4), 1)
}
