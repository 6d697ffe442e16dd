package compare

import (
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/coll/plan"
)

// Doubling sends the same blocks through a NIC once for each rank behind it.
func TestTheDefaultGatheringSparesCrowdedHosts(t *testing.T) {
	for name, hostOf := range map[string]func(rank, ranks int) int{
		"in order": func(rank, _ int) int { return rank / 8 },
		"rotated":  func(rank, ranks int) int { return (rank + 3) % ranks / 8 },
		"in turn":  func(rank, ranks int) int { return rank % (ranks / 8) },
	} {
		for _, ranks := range []int{24, 64, 96} {
			hosts := make([]int, ranks)
			for rank := range hosts {
				hosts[rank] = hostOf(rank, ranks)
			}
			shape := plan.NewShape(hosts)
			for _, size := range []int{8, 255, 256, 2047, 64 << 10, 1 << 20} {
				even := make([]int, ranks+1)
				lopsided := slices.Repeat([]int{ranks * size}, ranks+1)
				for rank := range even {
					even[rank] = rank * size
					lopsided[0] = 0
				}
				for i, call := range []plan.Call{
					{Operation: plan.Allgather, Size: size}, {Operation: plan.Allgatherv, OutStarts: even},
					{Operation: plan.Allgatherv, OutStarts: lopsided},
				} {
					if m, ratio := defaultOverBest(t, call, shape); ratio > 1.75 {
						t.Errorf("%d ranks %s, %d B, call %d: %v by %v takes %.2f times the best", ranks, name, size, i,
							call.Operation, m, ratio)
					}
				}
			}
		}
	}
}

func defaultOverBest(t *testing.T, call plan.Call, shape *plan.Shape) (plan.Method, float64) {
	methods := shape.Methods(call.Operation)
	times := []time.Duration{}
	for _, call.Method = range methods {
		took, err := cluster(10).Time(&call, shape)
		if err != nil {
			t.Fatal(err)
		}
		times = append(times, took)
	}
	m := plan.Default(call.Operation, shape, call.TypicalSize(shape))
	return m, float64(times[slices.Index(methods, m)]) / float64(slices.Min(times))
}
