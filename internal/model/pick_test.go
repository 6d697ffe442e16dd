package model

import (
	"math"
	"testing"

	"github.com/xnic-net/xnic/proto/coll/plan"
)

func TestAClassHasOneTop(t *testing.T) {
	tops := map[int]int{}
	for size := 0; size < 1<<40; size += 1 + size/100 {
		class, top := classOf(size)
		if earlier, seen := tops[class]; seen && earlier != top || class >= classes || top < min(size, largestPriced) || top > size+size/4 {
			t.Fatalf("%d is in class %d, up to %d", size, class, top)
		}
		tops[class] = top
	}
}

func TestPricesAreTheTextbooks(t *testing.T) {
	const ranks, size, trip, perByte = 16, 1000, 7000, 0.8
	profile := Assumed()
	profile.Copy = 0
	for algorithm, want := range map[plan.Algorithm]float64{
		plan.Ring:              (ranks - 1) * (trip + size*perByte),
		plan.NeighbourExchange: ranks/2*trip + (ranks-1)*size*perByte,
		plan.RecursiveDoubling: 4*trip + (ranks-1)*size*perByte,
	} {
		if got := NewPricer(profile, Blocks(ranks, 1)).Price(plan.Allgather, plan.Method{Algorithm: algorithm},
			size); math.Abs(got-want) > 1 {
			t.Errorf("%v takes %v ns, want %v", algorithm, got, want)
		}
	}
}

func TestTheRanksOfAHostShareItsNIC(t *testing.T) {
	const size = 1 << 20
	floor := 32 * 32 * size * Assumed().Network.GapPerByte
	if got := NewPricer(Assumed(), Blocks(64, 32)).Price(plan.Alltoall, plan.Method{Algorithm: plan.Scattered},
		size); got < floor || got > 1.1*floor {
		t.Errorf("an alltoall takes %v ns, and its bytes %v on the NIC", got, floor)
	}
}

func TestAKnownPickDoesNotAllocate(t *testing.T) {
	picker := NewPicker(Assumed(), Blocks(4096, 16))
	if n := testing.AllocsPerRun(10, func() { picker.Pick(plan.Allreduce, 1000) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestWithoutANetworkTheDefaultsServe(t *testing.T) {
	profile := Assumed()
	shape := Blocks(12, 2)
	profile.Network = nil
	if got, want := NewPicker(profile, shape).Pick(plan.Allgather, 8), plan.Default(plan.Allgather, shape, 8); got != want {
		t.Errorf("picked %v, want %v", got, want)
	}
}

func BenchmarkFirstPickOf4096Ranks(b *testing.B) {
	shape := Blocks(4096, 16)
	for b.Loop() {
		NewPicker(Assumed(), shape).Pick(plan.Allreduce, 1<<20)
	}
}
