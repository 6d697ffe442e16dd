// Package fit turns measurements of a pair of ranks, real or simulated, into a path of a profile.
package fit

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/xnic-net/xnic/internal/model"
)

// Longest is the size of the largest message that is measured.
const Longest = 4 << 20

// tolerance is the median error on the sizes left out that a good fit stays within.
const tolerance = 0.15

// Sizes returns those to measure, in order: three to an octave from 64 B on.
func Sizes() []int {
	sizes := []int{8, 16, 24, 32}
	for size := 64; size < Longest; size *= 2 {
		sizes = append(sizes, size, size+size/4, size+size/2)
	}
	return append(sizes, Longest)
}

// leftOut reports whether a size is kept from the fit, to test it: each third of Sizes.
func leftOut(size int) bool { return size%3 == 0 }

// Measurements are of one pair, in nanoseconds.
type Measurements struct {
	// OneWay and Exchange have a time for each of Sizes.
	OneWay, Exchange []float64
	// Send and Receive are the times in those calls, for 8 B that need not be waited for.
	Send, Receive float64
	// Gap is the time per message in a stream of 8 B, and LongGap in one of Longest.
	Gap, LongGap float64
}

// A Fit is a path, and how well it matches the measurements.
type Fit struct {
	Path *model.Path `json:"path"`
	// PeakBandwidth is in bytes a second. A lone message of HalfLength bytes reaches half of it.
	PeakBandwidth float64 `json:"peak_bytes_per_second"`
	HalfLength    int     `json:"half_performance_bytes"`
	// The errors are relative, and the medians over the sizes that were left out.
	OneWayError   float64  `json:"one_way_error"`
	ExchangeError float64  `json:"exchange_error"`
	Samples       []Sample `json:"samples"`
}

// A Sample is the measurements of one size.
type Sample struct {
	Size     int     `json:"bytes"`
	OneWay   float64 `json:"one_way_ns"`
	Exchange float64 `json:"exchange_ns"`
	LeftOut  bool    `json:"left_out"`
}

// New fits a path to m.
func New(m Measurements) *Fit {
	f := &Fit{Path: &model.Path{}}
	sizes := Sizes()
	perByte := m.LongGap / Longest
	for i, size := range sizes {
		f.Samples = append(f.Samples, Sample{Size: size, OneWay: m.OneWay[i], Exchange: m.Exchange[i], LeftOut: leftOut(size)})
		perByte = min(perByte, m.OneWay[i]/float64(size))
	}
	f.Path.OneWay, f.OneWayError = fitAndTest(sizes, m.OneWay)
	f.Path.Exchange, f.ExchangeError = fitAndTest(sizes, m.Exchange)
	f.Path.LogGP = model.LogGP{
		// Where the sender's call itself delivers, the overheads overlap and leave no latency.
		Latency:      rounded(max(0, f.Path.OneWay.At(sizes[0])-m.Send-m.Receive)),
		SendOverhead: rounded(m.Send), ReceiveOverhead: rounded(m.Receive), Gap: rounded(m.Gap), GapPerByte: rounded(perByte),
	}
	f.PeakBandwidth = 1e9 / perByte
	for size := 1; size <= Longest && f.HalfLength == 0; size += 1 + size/128 {
		if f.Path.OneWay.At(size) <= 2*perByte*float64(size) {
			f.HalfLength = size
		}
	}
	return f
}

func fitAndTest(sizes []int, times []float64) (model.Curve, float64) {
	var points []point
	for i, size := range sizes {
		if !leftOut(size) {
			points = append(points, point{size: size, time: times[i]})
		}
	}
	curve := curveThrough(points)
	var misses []float64
	for i, size := range sizes {
		if leftOut(size) {
			misses = append(misses, math.Abs(curve.At(size)/times[i]-1))
		}
	}
	slices.Sort(misses)
	return curve, misses[len(misses)/2]
}

// EagerLimit returns the power of two up to which an eager message's copies, one at each
// end, cost less than the round trip of a handshake.
func EagerLimit(path *model.Path, copyPerByte float64) int {
	even := min(max(path.OneWay.At(0)/copyPerByte, 8<<10), 128<<10)
	return 1 << (bits.Len(uint(even)) - 1)
}

// String returns the parameters as a table.
func (f *Fit) String() string {
	var b strings.Builder
	p := f.Path
	fmt.Fprintf(&b, "L       %10v  latency\n", time.Duration(p.Latency))
	fmt.Fprintf(&b, "o_send  %10v  overhead of a send\n", time.Duration(p.SendOverhead))
	fmt.Fprintf(&b, "o_recv  %10v  overhead of a receive\n", time.Duration(p.ReceiveOverhead))
	fmt.Fprintf(&b, "g       %10v  gap between short messages\n", time.Duration(p.Gap))
	fmt.Fprintf(&b, "G       %8.3fns  gap per byte\n\n", p.GapPerByte)
	half := "beyond the sizes measured"
	if f.HalfLength > 0 {
		half = fmt.Sprint(f.HalfLength, " B")
	}
	fmt.Fprintf(&b, "Peak bandwidth: %.0f MB/s. Half-performance length: %s.\n\n", f.PeakBandwidth/1e6, half)
	fmt.Fprintf(&b, "%10s  %10s  %11s\n", "from, B", "one way", "ns per byte")
	for _, piece := range p.OneWay {
		fmt.Fprintf(&b, "%10d  %10v  %11.3f\n", piece.From, time.Duration(piece.Time), piece.PerByte)
	}
	fmt.Fprintf(&b, "\nMedian error on the sizes left out: %.1f%% one way, %.1f%% in an exchange.\n", 100*f.OneWayError,
		100*f.ExchangeError)
	if max(f.OneWayError, f.ExchangeError) > tolerance {
		fmt.Fprintf(&b, "That is above %.0f%%: measure again on idle hosts, or with more --rounds.\n", 100*tolerance)
	}
	return b.String()
}
