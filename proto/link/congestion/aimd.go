package congestion

import (
	"cmp"
	"math"
	"time"
)

const (
	// These are the shares that a signal takes from the window, as RFC 8511 and RFC 9438 have them.
	markDecrease = 0.2
	lossDecrease = 1 - beta
	// Below one packet, a mark takes fineDecrease for each mark in a row. Many senders then keep nearly
	// steady rates, whose packets seldom meet in the queue.
	fineDecrease = 0.02

	// The increases are in packets a round. After calmRounds with no decrease, the first two have doubled,
	// and they go on with the square of the number of rounds.
	calmIncrease      = 1.0 / 32
	fineIncrease      = 1.0 / 256 // goes with fineDecrease
	someLossIncrease  = 1.0 / 8
	heavyLossIncrease = 1.0 / 64
	smallWindow       = 16 // Above it, calmIncrease also grows with the root of the window.
	calmRounds        = 8
	someLoss          = lossThreshold / 16

	// Loss starts no limit on a window of largeWindow packets or more.
	largeWindow = 1024

	// The least windows, in packets, that marks and losses lead to.
	minMarkWindow = 1.0 / 64
	minLossWindow = 1.0 / 8
	// futileDecreases in a row take any window to the least, and keep it there.
	futileDecreases = 80

	// A limit is stale after staleTime with no signal, if that is also the time of staleRounds.
	staleTime   = time.Second
	staleRounds = 16
)

// An aimd is a window with additive increase and multiplicative decrease (RFC 9002, section 7.3). It starts with
// an ECN mark or with heavy loss, and ends when it has outgrown BBR's or is stale. Pacing enforces it as well, so it
// may be a fraction of a packet. Hundreds of senders can then share a queue that holds dozens of packets.
type aimd struct {
	packets            float64 // zero while there is no limit
	meanRTT, latestRTT time.Duration
	decreasedAt        time.Duration
	roundStart         time.Duration
	rounds             float64 // since the last decrease
	// markStreak counts the decreases for marks since the peer last counted a packet without one. An ACK
	// with no news of marks does not end it: under loss and reordering, the news comes with another ACK.
	markStreak int
	used       bool // it has held a packet back in this round
	wasUsed    bool // or in the last
	marked     bool // a mark has decreased it
}

func (a *aimd) active() bool { return a.packets > 0 }

// stale reports whether the congestion that set the limit has long been over. Below one packet, a round takes several round trips.
func (a *aimd) stale(now time.Duration) bool {
	quiet := now - a.decreasedAt
	return a.active() && quiet > staleTime && float64(quiet)*min(a.packets, 1) > staleRounds*float64(a.meanRTT)
}

// exhausted reports whether every packet has been marked for so long that a lower rate would not help.
func (a *aimd) exhausted() bool { return a.markStreak >= futileDecreases }

func (a *aimd) window(packetSize int) int { return int(math.Ceil(a.packets)) * packetSize }

// rate follows the latest round trip a little, which damps the queue's swings. If it followed it
// closely, a sender that had found the queue empty would come back first, and keep the others out.
func (a *aimd) rate(packetSize int) rate {
	byWindow := rate(a.packets) * rateOf(packetSize, a.meanRTT+(a.latestRTT-a.meanRTT)/8)
	return max(byWindow, rateOf(packetSize, MaxPacketGap))
}

// onRTT averages over many more samples while each stands for several round trips. A process that was
// stopped gives a sample of seconds, which would put the next packet off for minutes.
func (a *aimd) onRTT(sample, smoothed time.Duration) {
	a.latestRTT = min(cmp.Or(sample, a.latestRTT, smoothed), MaxRTTGrowth*smoothed)
	if a.packets < 1 && a.meanRTT > 0 {
		a.meanRTT += (a.latestRTT - a.meanRTT) / 64
	} else {
		a.meanRTT = smoothed
	}
}

// onMark and onLoss take a signal about a packet that left at sentAt, with used packets in flight.
func (a *aimd) onMark(used float64, sentAt, now time.Duration) {
	share := markDecrease
	if a.active() && a.packets < 1 {
		share = min(share, fineDecrease*float64(a.markStreak+1))
	}
	decreased := a.decrease(used, share, minMarkWindow, sentAt, now)
	if decreased {
		a.markStreak++
	}
	a.marked = true
}

func (a *aimd) onLoss(used, floor float64, sentAt, now time.Duration) {
	a.decrease(used, lossDecrease, floor, sentAt, now)
}

// decrease counts the signals of one round trip once, and reports whether this one was the first.
func (a *aimd) decrease(used, share, floor float64, sentAt, now time.Duration) bool {
	if !a.active() {
		a.packets = max(used, floor)
	} else if sentAt < a.decreasedAt {
		return false
	}
	a.packets = max(min(a.packets, 2*used)*(1-share), min(a.packets, floor))
	a.decreasedAt = now
	a.roundStart = now
	a.rounds = 0
	return true
}

// onDelivered grows a window that is in use (RFC 9002, section 7.8).
func (a *aimd) onDelivered(packets float64, sentAt time.Duration, loss lossRate, now time.Duration) {
	if sentAt < a.decreasedAt {
		return
	}
	if sentAt >= a.roundStart {
		a.roundStart = now
		a.rounds++
		a.wasUsed = a.used
		a.used = false
	}
	if a.wasUsed || a.used {
		a.packets += min(a.increase(loss)/max(a.packets, 1), 0.25) * packets
	}
}

// increase is the same for every sender while losses go on, since only then do their shares converge.
func (a *aimd) increase(loss lossRate) float64 {
	calm := a.rounds / calmRounds
	switch {
	case a.marked && a.packets < 1:
		return fineIncrease * (1 + calm*calm)
	case a.marked || loss <= someLoss:
		return calmIncrease * (1 + calm*calm) * math.Sqrt(max(a.packets/smallWindow, 1))
	case loss <= lossThreshold:
		return someLossIncrease
	}
	return heavyLossIncrease
}
