package model

import (
	"cmp"
	"fmt"
)

const (
	// MaxPieces is the most that a curve may have.
	MaxPieces = 64
	// maxTime, in nanoseconds, keeps every sum finite.
	maxTime = 1e12
)

// A Path holds the costs of messages between two ranks. Times are in nanoseconds.
type Path struct {
	// Note tells people what was measured.
	Note string `json:"note,omitempty"`
	LogGP
	// OneWay is the time from the start of a send to the end of its receive. Exchange is
	// the same while a message of that size goes the other way.
	OneWay   Curve `json:"one_way"`
	Exchange Curve `json:"exchange"`
}

// LogGP holds the parameters of Alexandrov et al., 1995.
type LogGP struct {
	Latency         float64 `json:"latency_ns"`
	SendOverhead    float64 `json:"send_overhead_ns"`
	ReceiveOverhead float64 `json:"receive_overhead_ns"`
	Gap             float64 `json:"gap_ns"`
	GapPerByte      float64 `json:"gap_ns_per_byte"`
}

// A Curve gives a time for each size. Its pieces are in order, and the first is from 0.
type Curve []Piece

// A Piece is a straight line, which holds until the next piece.
type Piece struct {
	From    int     `json:"from_bytes"`
	Time    float64 `json:"ns"` // at From
	PerByte float64 `json:"ns_per_byte"`
}

// times is the only way to multiply in this package. Its conversion forbids a fused
// multiply-add, so that every architecture gets the same bits and picks alike.
func times(a, b float64) float64 { return float64(a * b) }

// At returns the time for a size.
func (p Piece) At(size int) float64 { return p.Time + times(float64(size-p.From), p.PerByte) }

// At returns the time for a size.
func (c Curve) At(size int) float64 {
	i := len(c) - 1
	for c[i].From > size {
		i--
	}
	return c[i].At(size)
}

// perByte returns the slope for the longest messages.
func (c Curve) perByte() float64 { return c[len(c)-1].PerByte }

// Path returns a path that has no costs but these, and a handshake above the eager limit.
func (l LogGP) Path(eagerLimit int) *Path {
	trip := l.SendOverhead + l.Latency + l.ReceiveOverhead
	eager := Piece{From: 0, Time: trip, PerByte: l.GapPerByte}
	curve := Curve{eager, {From: eagerLimit + 1, Time: eager.At(eagerLimit+1) + times(2, trip), PerByte: l.GapPerByte}}
	return &Path{LogGP: l, OneWay: curve, Exchange: curve}
}

func (p *Path) check(name string) error {
	if p == nil {
		return nil
	}
	err := cmp.Or(
		checkTime("latency_ns", p.Latency), checkTime("send_overhead_ns", p.SendOverhead),
		checkTime("receive_overhead_ns", p.ReceiveOverhead), checkTime("gap_ns", p.Gap), checkTime("gap_ns_per_byte", p.GapPerByte),
		p.OneWay.check("one_way"), p.Exchange.check("exchange"),
	)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (c Curve) check(name string) error {
	if len(c) == 0 || len(c) > MaxPieces {
		return fmt.Errorf("%s has %d pieces and must have from 1 to %d", name, len(c), MaxPieces)
	}
	for i, piece := range c {
		if i == 0 && piece.From != 0 || i > 0 && piece.From <= c[i-1].From {
			return fmt.Errorf("%s: from_bytes must start at 0 and rise, but piece %d has %d", name, i+1, piece.From)
		}
		if err := cmp.Or(checkTime("ns", piece.Time), checkTime("ns_per_byte", piece.PerByte)); err != nil {
			return fmt.Errorf("%s, piece %d: %w", name, i+1, err)
		}
	}
	return nil
}

func checkTime(name string, ns float64) error {
	if ns >= 0 && ns <= maxTime {
		return nil
	}
	return fmt.Errorf("%s is %g and must be from 0 to %g", name, ns, maxTime)
}

// Assumed returns round figures for a network of 10 Gbit/s, which were measured on none.
func Assumed() *Profile {
	const eagerLimit = 32 << 10
	return &Profile{
		Format: Format, Version: Version, EagerLimit: eagerLimit, Copy: 0.1,
		Network:      LogGP{Latency: 5000, SendOverhead: 1000, ReceiveOverhead: 1000, Gap: 1000, GapPerByte: 0.8}.Path(eagerLimit),
		SharedMemory: LogGP{Latency: 100, SendOverhead: 100, ReceiveOverhead: 100, Gap: 100, GapPerByte: 0.2}.Path(eagerLimit),
	}
}
