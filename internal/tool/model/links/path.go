// Package links predicts a path of buffered links, each of which stores a whole packet
// before it forwards it. docs/model-networks.md gives the equations and their range.
package links

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic/internal/quantity"
)

// A Link has a buffer, from which it sends at its rate.
type Link struct {
	Rate         quantity.Rate `json:"bits_per_second"`
	Delay        quantity.Time `json:"delay_seconds"` // one way
	BitErrorRate float64       `json:"bit_error_rate"`
}

// ParseLink reads RATE[,DELAY[,BIT-ERROR-RATE]], such as 10Gbit,5us,1e-9.
func ParseLink(text string) (l Link, err error) {
	setters := []func(string) error{l.Rate.Set, l.Delay.Set, l.setBitErrorRate}
	fields := strings.Split(text, ",")
	if len(fields) > len(setters) {
		return Link{}, fmt.Errorf("link %q is not RATE[,DELAY[,BIT-ERROR-RATE]]", text)
	}
	for i, field := range fields {
		if err := setters[i](strings.TrimSpace(field)); err != nil {
			return Link{}, fmt.Errorf("link %q is not RATE[,DELAY[,BIT-ERROR-RATE]]: %w", text, err)
		}
	}
	return l, nil
}

func (l *Link) setBitErrorRate(text string) (err error) {
	l.BitErrorRate, err = strconv.ParseFloat(text, 64)
	if err != nil || !(l.BitErrorRate >= 0 && l.BitErrorRate < 1) {
		return fmt.Errorf("%q is not a bit error rate from 0 to below 1, such as 1e-9", text)
	}
	return nil
}

// A Path is links in a row, from the sender's on. It carries packets of one size.
type Path struct {
	Links  []Link        `json:"links"`
	Packet quantity.Size `json:"packet_bytes"` // on the wire
}

func (p Path) validate() error {
	if len(p.Links) == 0 || p.Packet < 1 {
		return errors.New("a path needs a link and a packet size")
	}
	for i, l := range p.Links {
		if l.survival(p.Packet) < minSurvival {
			return fmt.Errorf("link %d corrupts more than %s of packets of %v: use smaller packets", i+1,
				quantity.Percent(1-minSurvival), p.Packet)
		}
	}
	return nil
}

// Bandwidth is the rate of the slowest link, and the load at which the path saturates.
func (p Path) Bandwidth() quantity.Rate {
	slowest := p.Links[0].Rate
	for _, l := range p.Links {
		slowest = min(slowest, l.Rate)
	}
	return slowest
}

// IdleLatency is how long a packet takes that meets no other, and no error.
func (p Path) IdleLatency() (total quantity.Time) {
	for _, l := range p.Links {
		total += p.Packet.At(l.Rate) + l.Delay
	}
	return total
}

// Latency is the mean time that packets take if they are offered at random instants.
//
// Packets of one size wait as long in all as they would at the slowest link alone,
// wherever that is. So the wait is that of one M/D/1 queue.
func (p Path) Latency(offered quantity.Rate) (quantity.Time, error) {
	load := quantity.Time(offered / p.Bandwidth())
	if load >= 1 {
		return 0, fmt.Errorf("a load of %s saturates the path, so that latency has no bound: offer less than %v",
			quantity.Percent(float64(load)), p.Bandwidth())
	}
	return p.IdleLatency() + p.Packet.At(p.Bandwidth())*load/(2*(1-load)), nil
}

// BurstBuffers gives the buffer that each link needs so as to lose nothing of a burst
// that enters the idle path at the first link's rate. It counts the packet being sent.
func (p Path) BurstBuffers(burst quantity.Size) []quantity.Size {
	followers := roundUp(float64(burst/p.Packet)) - 1
	buffers := make([]quantity.Size, len(p.Links))
	arriving := p.Links[0].Rate
	for i, l := range p.Links {
		leaving := min(arriving, l.Rate)
		buffers[i] = p.Packet * quantity.Size(1+roundUp(followers*float64(1-leaving/arriving)))
		arriving = leaving
	}
	return buffers
}

// StallBuffer is what every link needs so that the sender can keep to the path's
// bandwidth and lose nothing, whichever link stalls.
func (p Path) StallBuffer(stall quantity.Time) quantity.Size {
	return p.Packet * quantity.Size(1+roundUp(float64(stall/p.Packet.At(p.Bandwidth()))))
}

func (p Path) noisy() bool {
	return slices.ContainsFunc(p.Links, func(l Link) bool { return l.BitErrorRate > 0 })
}

// roundUp is math.Ceil, except that it ignores a rounding error just above a whole number.
func roundUp(packets float64) float64 { return math.Ceil(packets * (1 - 1e-12)) }

// minSurvival is the least share of packets that a link must get through.
const minSurvival = 0.001

// A Recovery is how a link recovers a corrupted packet.
type Recovery int

const (
	// Selective resends that packet alone.
	Selective Recovery = iota
	// GoBackN resends it and all that were sent after it.
	GoBackN
)

// Goodput is the rate of intact packets when each link recovers its own errors.
func (p Path) Goodput(r Recovery) quantity.Rate {
	least := p.Bandwidth()
	for _, l := range p.Links {
		intact := l.survival(p.Packet)
		wasted := 1.0
		if r == GoBackN {
			wasted = l.inFlight(p.Packet)
		}
		least = min(least, l.Rate*quantity.Rate(intact/(intact+wasted*(1-intact))))
	}
	return least
}

// Cut replaces each noisy link by that many buffered segments, which share its delay
// and its noise equally.
func (p Path) Cut(segments int) Path {
	cut := Path{Packet: p.Packet}
	for _, l := range p.Links {
		if l.BitErrorRate == 0 {
			cut.Links = append(cut.Links, l)
			continue
		}
		n := float64(segments)
		segment := Link{Rate: l.Rate, Delay: l.Delay / quantity.Time(n), BitErrorRate: -math.Expm1(math.Log1p(-l.BitErrorRate) / n)}
		cut.Links = append(cut.Links, slices.Repeat([]Link{segment}, segments)...)
	}
	return cut
}

// InFlight is the most that a noisy link sends before it learns the fate of a packet.
// It must keep at least that much for resending.
func (p Path) InFlight() (most quantity.Size) {
	for _, l := range p.Links {
		if l.BitErrorRate > 0 {
			most = max(most, p.Packet*quantity.Size(l.inFlight(p.Packet)))
		}
	}
	return most
}

func (l Link) inFlight(packet quantity.Size) float64 {
	return 1 + roundUp(float64(2*l.Delay/packet.At(l.Rate)))
}

// survival is the chance that a packet crosses the link intact.
func (l Link) survival(packet quantity.Size) float64 {
	return math.Exp(8 * float64(packet) * math.Log1p(-l.BitErrorRate))
}
