package bench

import "fmt"

// A Goal is a bound that the project sets on the ratio of xnic to a baseline.
type Goal struct {
	Contender Contender `json:"contender"`
	Name      string    `json:"name"`
	Worst     float64   `json:"worst"` // of the ratios at the sizes that were measured
	Size      int       `json:"size"`  // at which it is worst
	Bound     float64   `json:"bound"`
	AtLeast   bool      `json:"at_least"`
	Met       bool      `json:"met"`
}

// An aim is a Goal before it is measured, for sealed and trusted.
type aim struct {
	name            string
	baseline        Contender
	from, to        int
	ratio           func(ours, theirs Figures) float64
	atLeast         bool
	sealed, trusted float64
}

func slowness(ours, theirs Figures) float64   { return ratio(ours.P50, theirs.P50) }
func quickness(ours, theirs Figures) float64  { return ratio(theirs.P50, ours.P50) }
func throughput(ours, theirs Figures) float64 { return ratio(ours.MessageRate, theirs.MessageRate) }

var aims = []aim{
	{"8 B latency ÷ raw AF_XDP's", RawXDP, 8, 8, slowness, false, 1.25, 1.15},
	{"8 B message rate ÷ UCX's", UCXTCP, 8, 8, throughput, true, 20, 25},
	{"latency up to 1 KiB, times better than UCX's", UCXTCP, 1, 1 << 10, quickness, true, 1.3, 1.5},
	{"latency from 2 KiB to 4 MiB ÷ UCX's", UCXTCP, 2 << 10, 4 << 20, slowness, false, 3.5, 2},
	{"1 MiB bandwidth ÷ UCX's", UCXTCP, 1 << 20, 1 << 20, throughput, true, 0.3, 0.6},
}

// judge returns the goals for which the comparison has figures.
func (r *SizesReport) judge() (goals []Goal) {
	for _, c := range []Contender{Sealed, Trusted} {
		for _, a := range aims {
			if g := a.judge(c, r); g.Size > 0 {
				goals = append(goals, g)
			}
		}
	}
	return goals
}

func (a aim) judge(c Contender, r *SizesReport) Goal {
	g := Goal{Contender: c, Name: a.name, Bound: a.sealed, AtLeast: a.atLeast}
	if c == Trusted {
		g.Bound = a.trusted
	}
	worse := func(x, y float64) bool { return a.atLeast && x < y || !a.atLeast && x > y }
	ours, theirs := r.curve(c), r.curve(a.baseline)
	for i, size := range r.Sizes {
		if ours == nil || theirs == nil || size < a.from || size > a.to {
			continue
		}
		if x := a.ratio(ours[i], theirs[i]); g.Size == 0 || worse(x, g.Worst) {
			g.Worst, g.Size = x, size
		}
	}
	g.Met = !worse(g.Worst, g.Bound)
	return g
}

func (g Goal) line() string {
	relation := "≤"
	if g.AtLeast {
		relation = "≥"
	}
	return fmt.Sprintf("%-12s  %-48s %7s %9s  %s %-4g  %s\n", g.Contender, g.Name, number(g.Worst, "×"), formatSize(g.Size), relation, g.Bound, verdict(g.Met))
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
