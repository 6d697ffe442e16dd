package fit

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/xnic-net/xnic/internal/model"
)

func measured(time func(size int) float64) *Fit {
	m := Measurements{Send: 1000, Receive: 500, Gap: 1200, LongGap: Longest}
	for _, size := range Sizes() {
		m.OneWay = append(m.OneWay, time(size))
		m.Exchange = append(m.Exchange, time(size))
	}
	return New(m)
}

func TestAStraightLineGivesItsParameters(t *testing.T) {
	f := measured(func(size int) float64 { return 4000 + float64(size) })
	want := model.LogGP{Latency: 2508, SendOverhead: 1000, ReceiveOverhead: 500, Gap: 1200, GapPerByte: 1}
	if len(f.Path.OneWay) != 1 || f.Path.LogGP != want || f.PeakBandwidth != 1e9 || f.HalfLength < 4000 || f.HalfLength > 4040 {
		t.Error(f)
	}
}

func TestKneesAreFoundThroughNoiseAndWildPoints(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		first := 1000 + random.IntN(4000)
		second := 20_000 + random.IntN(100_000)
		truth := model.Curve{{Time: 3000, PerByte: 2}, {From: first, Time: 16_000, PerByte: 0.4}, {From: second, Time: 120_000,
			PerByte: 0.7}}
		f := measured(func(size int) float64 {
			if size == 256 || size == 1<<20 {
				return 5 * truth.At(size)
			}
			return truth.At(size) * (0.97 + 0.06*random.Float64())
		})
		if f.OneWayError > 0.05 {
			t.Errorf("seed %d:\n%v", seed, f)
		}
		for _, size := range []int{256, first / 2, 2 * first, second / 2, 2 * second, 1 << 20, 1 << 25} {
			if got, want := f.Path.OneWay.At(size), truth.At(size); math.Abs(got/want-1) > tolerance {
				t.Errorf("seed %d: %d B take %v, want %v", seed, size, got, want)
			}
		}
	}
}

func TestAKneeBetweenTwoSizesLeavesNoDip(t *testing.T) {
	f := measured(func(size int) float64 { return max(8000, 1.1*float64(size)) })
	if got := f.Path.OneWay.At(6000); got != 8000 {
		t.Errorf("6000 B take %v:\n%v", got, f)
	}
}

func TestSizesLeftOutSwayOnlyTheError(t *testing.T) {
	f := measured(func(size int) float64 {
		if leftOut(size) {
			return 2 * (4000 + float64(size))
		}
		return 4000 + float64(size)
	})
	if f.OneWayError != 0.5 || f.Path.OneWay.At(3000) != 7000 {
		t.Error(f)
	}
}
