package mesh_test

import (
	"flag"
	"fmt"
	"math"
	"testing"

	"github.com/xnic-net/xnic/internal/quantity"
	"github.com/xnic-net/xnic/internal/tool/model/mesh"
)

var wide = flag.Bool("wide", false, "simulate the edges of the equations' range too, which takes minutes")

// predict makes a flit take a second, so that seconds are the simulator's cycles.
func predict(t *testing.T, s shape, loads ...quantity.Load) mesh.Report {
	t.Helper()
	r, err := mesh.Predict(mesh.Mesh{Width: s.width, Height: s.height, Rate: 8, Hop: quantity.Time(s.hopCycles), Flit: 1,
		Packet: quantity.Size(s.flits)}, loads)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func agree(t *testing.T, what string, predicted, simulated float64) {
	t.Helper()
	off := predicted/simulated - 1
	t.Logf("%s: predicted %.4g, simulated %.4g: %+.1f%%", what, predicted, simulated, 100*off)
	if !(math.Abs(off) <= 0.15) {
		t.Errorf("%s is off by more than 15%%", what)
	}
}

func TestAgreesWithSimulation(t *testing.T) {
	shapes := []shape{{2, 2, 16, 1}, {4, 4, 32, 1}, {3, 6, 12, 2}, {8, 8, 8, 1}, {8, 8, 16, 3}}
	if *wide {
		shapes = append(shapes, shape{8, 2, 16, 1}, shape{2, 8, 16, 1}, shape{4, 4, 256, 1}, shape{8, 8, 64, 1}, shape{8, 8, 32, 15},
			shape{16, 16, 32, 1}, shape{32, 8, 16, 1}, shape{32, 32, 4, 1}, shape{16, 16, 4, 1}, shape{32, 32, 16, 1})
	}
	for _, s := range shapes {
		t.Run(fmt.Sprintf("%dx%d,flits=%d,hop=%d", s.width, s.height, s.flits, s.hopCycles), func(t *testing.T) {
			t.Parallel()
			r := predict(t, s)
			share := float64(r.Saturation / r.Rate)
			// A true value outside the interval gives one of its ends, which fails.
			agree(t, "saturation", share, simulatedSaturation(s, 0.75*share, 1.3*share))
			for _, row := range r.Loads {
				simulated := simulate(s, float64(row.Offered/r.Rate), 3000+50*s.width*s.height).meanLatency()
				agree(t, "latency at "+quantity.Percent(float64(row.Offered/r.Saturation)), float64(row.Latency), simulated)
			}
		})
	}
}

// Short packets on long routes catch up with each other. The search for such a mesh's
// saturation is slow, but one run shows that the prediction is not too high.
func TestShortPacketsCarryNearlyThePredictedLoad(t *testing.T) {
	t.Parallel()
	s := shape{16, 16, 4, 1}
	r := predict(t, s)
	if share := float64(r.Saturation/r.Rate) / 1.1; simulate(s, share, 600*s.width*s.height).saturated() {
		t.Errorf("it saturates at %.3f of a link's rate, which is a tenth below the prediction", share)
	}
}

func TestDistanceHardlyMattersUnderLightLoad(t *testing.T) {
	s := shape{5, 5, 64, 1}
	r := predict(t, s, quantity.Load{Share: 0.05})
	byHops := simulate(s, float64(r.Loads[0].Offered/r.Rate), 3000).latency
	for _, row := range r.Distances {
		agree(t, fmt.Sprint(row.Hops, " hops"), float64(row.Wormhole), byHops[row.Hops].value())
	}
	if near, far := byHops[1].value(), byHops[8].value(); far > 1.25*near {
		t.Errorf("1 hop takes %.1f cycles, and 8 take %.1f", near, far)
	}
}

func TestPaddingCarriesNothing(t *testing.T) {
	m := mesh.Mesh{Width: 4, Height: 4, Rate: 1e9, Hop: 128e-9, Flit: 16, Packet: 80}
	full, errFull := mesh.Predict(m, nil)
	m.Packet = 65
	padded, errPadded := mesh.Predict(m, nil)
	if errFull != nil || errPadded != nil || padded.IdleLatency != full.IdleLatency ||
		math.Abs(float64(padded.Saturation/full.Saturation)-65.0/80) > 1e-9 {
		t.Errorf("got %v and %v:\n%v\n%v", errFull, errPadded, full, padded)
	}
}

func FuzzParseShape(f *testing.F) {
	f.Add("8x8")
	f.Add("-1×3")
	f.Fuzz(func(t *testing.T, text string) {
		width, height, err := mesh.ParseShape(text)
		if err != nil {
			return
		}
		r, err := mesh.Predict(mesh.Mesh{Width: width, Height: height, Rate: 8, Hop: 1, Flit: 1, Packet: 8}, nil)
		if err == nil && !(r.Saturation > 0 && r.Saturation < r.Rate) {
			t.Errorf("%q saturates at %v", text, r.Saturation)
		}
	})
}
