package links

import (
	"math"

	"github.com/xnic-net/xnic/internal/tool/model/quantity"
)

// minSurvival is the least share of packets that a link must get through.
const minSurvival = 0.001

// A Recovery is how a link makes up for a spoilt packet.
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
		intact, wasted := l.survival(p.Packet), 1.0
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
		for range segments {
			cut.Links = append(cut.Links, Link{l.Rate, l.Delay / quantity.Time(n), -math.Expm1(math.Log1p(-l.BitErrorRate) / n)})
		}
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
