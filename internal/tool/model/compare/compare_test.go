package compare

import (
	"io"
	"testing"

	"github.com/xnic-net/xnic/proto/coll/plan"
)

func TestThePickIsNearTheBestNineTimesInTen(t *testing.T) {
	all := []plan.Operation{plan.Barrier, plan.Broadcast, plan.Allgather, plan.Alltoall, plan.Reduce, plan.Allreduce, plan.ReduceScatter}
	for _, cfg := range []Config{
		{all, []float64{10, 100}, []int{1, 8}, []int{4, 13, 32}, []int{8, 256, 4 << 10, 64 << 10, 1 << 20}, io.Discard},
		{all, []float64{25}, []int{4}, []int{7, 24}, []int{1, 100, 1500, 20_000, 300_000}, io.Discard},
		{[]plan.Operation{plan.Broadcast, plan.Allreduce}, []float64{10}, []int{1}, []int{256}, []int{8, 1 << 20}, io.Discard},
	} {
		r, err := Run(t.Context(), cfg)
		if err != nil {
			t.Fatal(err)
		}
		if n := len(r.Cases); n == 0 || 10*r.Pick.Near < 9*n || 10*r.Default.Near < 8*n || r.PredictionError > 0.15 {
			t.Error(r)
		}
	}
}
