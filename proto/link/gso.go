package link

import (
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/backoff"
	"github.com/xnic-net/xnic/internal/container/ranges"
	"github.com/xnic-net/xnic/proto/wire"
)

const (
	// gsoLossLimit batches lost in a row suspend GSO.
	gsoLossLimit = 3
	// gsoTrust is how long the arrival of a batch shows that no firewall rejects the next.
	gsoTrust = time.Second
)

var gsoBackoff = backoff.Policy{First: time.Second, Max: 10 * time.Minute}

// A gsoDetector notices a black hole for GSO batches. Unlike other packets they meet both hosts'
// firewalls, and need the kernel's segmentation to work. What they lose is resent without GSO.
type gsoDetector struct {
	// witness, unless zero, is a packet of the batch that was last counted as lost. It may yet arrive.
	witness     packetNumber
	witnessLane wire.Lane

	losses       int           // batches in a row
	countFrom    time.Duration // a batch counts only if it left after the last loss was noticed
	resumeAt     time.Duration
	suspension   backoff.Delay
	trustedUntil time.Duration
}

// onDelivered takes the acknowledgement of a packet that the kernel had to segment.
func (g *gsoDetector) onDelivered(sentAt time.Duration) {
	*g = gsoDetector{countFrom: g.countFrom, trustedUntil: sentAt + gsoTrust}
}

// onAckFrame looks for the witness, which loss recovery may have forgotten. A peer that is short
// of cores often reads a PTO probe before the batch that it repeats.
func (g *gsoDetector) onAckFrame(lane wire.Lane, numbers []ranges.Range) {
	if g.witness == 0 || lane != g.witnessLane {
		return
	}
	if slices.ContainsFunc(numbers, func(r ranges.Range) bool { return r.Start <= g.witness && g.witness < r.End }) {
		*g = gsoDetector{countFrom: g.countFrom, trustedUntil: g.trustedUntil}
	}
}

// onLost takes the loss of a packet of a batch, and reports whether that suspends GSO.
func (g *gsoDetector) onLost(lane wire.Lane, witness packetNumber, sentAt, now time.Duration) bool {
	if sentAt < g.countFrom {
		return false
	}
	g.witness = witness
	g.witnessLane = lane
	g.countFrom = now
	g.losses++
	if g.losses < gsoLossLimit {
		return false
	}
	g.resumeAt = now + g.suspension.Next(gsoBackoff)
	return true
}
