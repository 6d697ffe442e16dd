package links_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/internal/quantity"
)

// undisturbed repeats a trial that fails, since a pause of the machine delays the timers
// of a tbf. A wrong equation fails every time.
func undisturbed(t *testing.T, trial func() bool) {
	t.Helper()
	for range 5 {
		if trial() {
			return
		}
	}
	t.Error("the links differ from the prediction in every trial")
}

func ample(c *chain) []quantity.Size {
	return slices.Repeat([]quantity.Size{1 << 20}, len(c.path.Links))
}

func TestTBFBandwidthIsThatOfTheSlowestLink(t *testing.T) {
	for _, text := range []string{"1Mbit 4Mbit 2Mbit", "4Mbit 1Mbit 2Mbit", "4Mbit 2Mbit 1Mbit"} {
		c := newChain(t, path(t, text))
		c.shape(ample(c))
		undisturbed(t, func() bool {
			arrivals := c.carry(make([]time.Duration, 20))
			var gaps []time.Duration
			for i, a := range arrivals[1:] {
				gaps = append(gaps, a.received.Sub(arrivals[i].received))
			}
			slices.Sort(gaps)
			return agrees(t, text, c.path.Bandwidth(), 8*float64(c.path.Packet)/gaps[len(gaps)/2].Seconds())
		})
	}
}

func TestTBFNeedsTheBurstBuffer(t *testing.T) {
	const packets = 60
	c := newChain(t, path(t, "3Mbit 1Mbit"))
	predicted := c.path.BurstBuffers(packets * c.path.Packet)[1]
	dropped := func(buffer quantity.Size) int {
		c.shape([]quantity.Size{1 << 20, buffer}) // The first queue stands for the sender's memory.
		return packets - len(c.carry(make([]time.Duration, packets)))
	}
	undisturbed(t, func() bool {
		// Each packet that half the buffer drops needed room for one more.
		half := quantity.Size(int(predicted/c.path.Packet)/2) * c.path.Packet
		needed := half + quantity.Size(dropped(half))*c.path.Packet
		return agrees(t, "buffer", predicted, float64(needed)) && dropped(predicted+c.path.Packet) == 0
	})
}

// poissonGaps shuffles evenly spaced quantiles, so that even a short run has the right mean.
func poissonGaps(n int, mean quantity.Time) []time.Duration {
	gaps := make([]time.Duration, n)
	for i, k := range rand.New(rand.NewPCG(1, 2)).Perm(n) {
		gaps[i] = time.Duration(-math.Log((float64(k)+0.5)/float64(n)) * float64(mean) * 1e9)
	}
	return gaps
}

func TestTBFLatencyAgainstLoad(t *testing.T) {
	for load, packets := range map[quantity.Rate]int{0.3: 200, 0.65: 450} {
		t.Run(fmt.Sprint("load=", float64(load)), func(t *testing.T) {
			t.Parallel()
			c := newChain(t, path(t, "10Mbit 2Mbit"))
			c.shape(ample(c))
			offered := load * c.path.Bandwidth()
			predicted, err := c.path.Latency(offered)
			check(t, err)
			undisturbed(t, func() bool {
				var waited time.Duration
				for _, a := range c.carry(poissonGaps(packets, c.path.Packet.At(offered))) {
					waited += a.received.Sub(a.sent)
				}
				// A tbf makes packets wait, but takes no time to send them: 1 ms and 5 ms here.
				return agrees(t, "latency", predicted, waited.Seconds()/float64(packets)+0.001+0.005)
			})
		})
	}
}
