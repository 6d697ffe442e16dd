package sim

import (
	"math"
	"time"
)

// crossPayload makes the frames of cross traffic as long as xnic's.
const crossPayload = 1472

// Flood sends through a bottleneck at a fixed rate, whatever becomes of the packets.
func (n *Network) Flood(b *Bottleneck, bytesPerSecond float64) {
	gap := (crossPayload + frameOverhead) / bytesPerSecond * float64(time.Second)
	var send func()
	send = func() {
		b.admit(n.Now, crossPayload)
		n.At(n.Now+time.Duration(gap*2*n.random.Float64()), send)
	}
	send()
}

// The constants of RFC 9438, for windows in packets and times in seconds.
const (
	cubicC    = 0.4
	cubicBeta = 0.7
)

// A Cubic is a model of a TCP flow that always has data, with the window of RFC 9438 and no ECN.
// It learns of each loss a round trip later, and never needs a time-out.
type Cubic struct {
	// Delivered counts its payload.
	Delivered int

	network    *Network
	bottleneck *Bottleneck
	inFlight   int
	window     float64
	peak, reno float64 // the window before the last loss, or zero; and the one that Reno would have
	reducedAt  time.Duration
}

// StartCubic starts a flow through a bottleneck.
func (n *Network) StartCubic(b *Bottleneck) *Cubic {
	c := &Cubic{network: n, bottleneck: b, window: 10}
	c.send()
	return c
}

func (c *Cubic) send() {
	n := c.network
	for ; c.inFlight < int(c.window); c.inFlight++ {
		sentAt := n.Now
		_, _, admitted := c.bottleneck.admit(sentAt, crossPayload)
		// Without jitter, its packets would always take the place that has just come free in a full queue.
		jitter := time.Duration(n.random.Float64() * (crossPayload + frameOverhead) / c.bottleneck.BytesPerSecond * float64(time.Second))
		n.At(sentAt+c.bottleneck.Delay(sentAt)+2*n.Faults.Delay+jitter, func() { c.onFate(admitted, sentAt) })
	}
}

func (c *Cubic) onFate(arrived bool, sentAt time.Duration) {
	c.inFlight--
	if arrived {
		c.Delivered += crossPayload
	}
	switch {
	case sentAt < c.reducedAt:
	case !arrived:
		c.peak = c.window
		c.window = max(c.window*cubicBeta, 2)
		c.reno = c.window
		c.reducedAt = c.network.Now
	case c.peak == 0:
		c.window++
	default:
		t := (c.network.Now - c.reducedAt).Seconds() - math.Cbrt(c.peak*(1-cubicBeta)/cubicC)
		target := min(max(cubicC*t*t*t+c.peak, c.window), 1.5*c.window)
		c.reno += 3 * (1 - cubicBeta) / (1 + cubicBeta) / c.window
		c.window = max(c.window+(target-c.window)/c.window, c.reno)
	}
	c.send()
}
