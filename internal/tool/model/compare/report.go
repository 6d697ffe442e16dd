package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/xnic-net/xnic/proto/coll/plan"
)

// near is how many times the best time a good choice may take.
const near = 1.1

// A Report holds the cases, and what they add up to.
type Report struct {
	Simulated bool  `json:"simulated"` // always
	Pick      Score `json:"pick"`
	Default   Score `json:"default"`
	// PredictionError is the median relative error of Case.Predicted.
	PredictionError float64 `json:"prediction_error"`
	Cases           []Case  `json:"cases"`
}

// A Score says how a way of choosing has done.
type Score struct {
	Near  int     `json:"within_10_percent"`
	Worst float64 `json:"worst_ratio"`
}

func (s *Score) add(ratio float64) {
	s.Worst = max(s.Worst, ratio)
	if ratio <= near {
		s.Near++
	}
}

func (c *Case) ratio(method, to string) float64 {
	return float64(max(c.Times[method], 1)) / float64(max(c.Times[to], 1))
}

func newReport(cases []Case) *Report {
	r := &Report{Simulated: true, Cases: cases}
	errs := []float64{}
	for _, c := range cases {
		r.Pick.add(c.ratio(c.Pick, c.Best))
		r.Default.add(c.ratio(c.Default, c.Best))
		errs = append(errs, math.Abs(float64(c.Predicted)/float64(max(c.Times[c.Pick], 1))-1))
	}
	slices.Sort(errs)
	r.PredictionError = errs[len(errs)/2]
	return r
}

// String returns the cases as tables.
func (r *Report) String() string {
	var b strings.Builder
	b.WriteString("All times are simulated.\n\n")
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "Gbit/s\tper host\tranks\tbytes\toperation\tbest\ttime\tpick\t÷ best\tdefault\t÷ best")
	for _, c := range r.Cases {
		fmt.Fprintf(w, "%s\t%s\t%s\t%v\t%s\t%.2f\t%s\t%.2f\n", c.setting(), c.Operation, c.Best, c.Times[c.Best],
			c.Pick, c.ratio(c.Pick, c.Best), c.Default, c.ratio(c.Default, c.Best))
	}
	r.relative(w, plan.Allgather, plan.RingDoubling, plan.Ring, plan.NeighbourExchange, plan.RecursiveDoubling)
	r.relative(w, plan.Alltoall, plan.Pairwise, plan.DoubledPairwise, plan.DoubledPairwise4, plan.DoubledPairwise8, plan.Scattered)
	_ = w.Flush() // a strings.Builder does not fail
	fmt.Fprintf(&b, "\nOf %d simulated cases, the pick is within 10%% of the best in %d (at worst %.2f×), and the default in %d (%.2f×).\n",
		len(r.Cases), r.Pick.Near, r.Pick.Worst, r.Default.Near, r.Default.Worst)
	fmt.Fprintf(&b, "The median error of the predicted time is %.1f%%.\n", 100*r.PredictionError)
	return b.String()
}

func (c *Case) setting() string {
	return fmt.Sprintf("%g\t%d\t%d\t%d", c.Gigabits, c.RanksPerHost, c.Ranks, c.Size)
}

// relative writes the times of some algorithms as multiples of one's.
func (r *Report) relative(w *tabwriter.Writer, o plan.Operation, base plan.Algorithm, others ...plan.Algorithm) {
	head := fmt.Sprintf("\nThe simulated time of %v, as a multiple of that by %v:\n\nGbit/s\tper host\tranks\tbytes", o, base)
	for _, other := range others {
		head += "\t" + other.String()
	}
	for _, c := range r.Cases {
		if c.Operation == o.String() {
			fmt.Fprint(w, head, "\n", c.setting())
			for _, other := range others {
				fmt.Fprintf(w, "\t%.2f", c.ratio(other.String(), base.String()))
			}
			head = ""
		}
	}
	if head == "" {
		fmt.Fprintln(w)
	}
}
