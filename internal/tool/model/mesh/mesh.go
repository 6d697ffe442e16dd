// Package mesh predicts a two-dimensional wormhole mesh with dimension-order routing,
// under uniform traffic. docs/model-networks.md gives the equations and their range.
package mesh

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic/internal/quantity"
)

// The range in which the equations agree with simulation.
const (
	minSide, maxSide = 2, 32
	maxAspect        = 4
	maxLoad          = 0.7 // of saturation
)

const roundingError = 1e-9

// A Mesh has a node and a router at each point of a grid.
type Mesh struct {
	Width  int           `json:"width"`
	Height int           `json:"height"`
	Rate   quantity.Rate `json:"link_bits_per_second"`
	Hop    quantity.Time `json:"hop_seconds"` // through a router and the link after it
	Flit   quantity.Size `json:"flit_bytes"`
	Packet quantity.Size `json:"packet_bytes"`
}

// ParseShape reads a width and a height, such as 8x8.
func ParseShape(text string) (width, height int, err error) {
	w, h, _ := strings.Cut(strings.NewReplacer("×", "x", "X", "x").Replace(text), "x")
	width, errWidth := strconv.Atoi(w)
	height, errHeight := strconv.Atoi(h)
	if errWidth != nil || errHeight != nil {
		return 0, 0, fmt.Errorf("%q is not a width and a height, such as 8x8", text)
	}
	return width, height, nil
}

func (m Mesh) validate() error {
	short := min(m.Width, m.Height)
	long := max(m.Width, m.Height)
	switch {
	case short < minSide || long > maxSide || long > maxAspect*short:
		return fmt.Errorf("a mesh of %dx%d is beyond the equations' range: sides of %d to %d, one at most %d times the other",
			m.Width, m.Height, minSide, maxSide, maxAspect)
	case !(m.Hop >= m.flitTime()*(1-roundingError)):
		return fmt.Errorf("a hop of %v is shorter than the %v that a flit of %v takes at %v", m.Hop, m.flitTime(), m.Flit, m.Rate)
	case m.flits() < 2*m.bufferFlits():
		return fmt.Errorf("a packet of %v is too short to be a worm: the equations need %.0f bytes, which fill the buffers of two routers",
			m.Packet, 2*m.bufferFlits()*float64(m.Flit))
	}
	return nil
}

func (m Mesh) flitTime() quantity.Time { return m.Flit.At(m.Rate) }

func (m Mesh) flits() float64 { return math.Ceil(float64(m.Packet / m.Flit)) }

// bufferFlits is the least that a router's input must hold to keep its link busy.
func (m Mesh) bufferFlits() float64 { return math.Ceil(float64(m.Hop/m.flitTime())-roundingError) + 1 }

// packetTime includes the padding of the last flit.
func (m Mesh) packetTime() quantity.Time { return quantity.Time(m.flits()) * m.flitTime() }

// packetRate is what a link carries of packets, without that padding.
func (m Mesh) packetRate() quantity.Rate {
	return m.Rate * quantity.Rate(m.Packet/m.Flit) / quantity.Rate(m.flits())
}

func (m Mesh) diameter() int { return m.Width + m.Height - 2 }

// meanHops is the mean distance between two different nodes.
func (m Mesh) meanHops() float64 { return float64(m.Width+m.Height) / 3 }

// idleLatency pays for the packet's length once, and for a router at each end of each link.
func (m Mesh) idleLatency(hops float64) quantity.Time {
	return quantity.Time(hops+1)*m.Hop + m.packetTime()
}

func (m Mesh) contention() contention {
	reach := min(math.Ceil(m.flits()/m.bufferFlits()), float64(m.diameter()+1))
	return contention{channels: channels(m.Width, m.Height), nodes: float64(m.Width * m.Height), flits: m.flits(), reach: int(reach)}
}
