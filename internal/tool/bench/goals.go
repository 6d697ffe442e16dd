package bench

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

// A target defines a Goal, with one bound for sealed xnic and one for trusted.
type target struct {
	name            string
	baseline        Contender
	from, to        int // sizes
	ratio           func(ours, theirs Figures) float64
	atLeast         bool
	sealed, trusted float64
}

func slowdown(ours, theirs Figures) float64   { return ratio(ours.P50, theirs.P50) }
func speedup(ours, theirs Figures) float64    { return ratio(theirs.P50, ours.P50) }
func throughput(ours, theirs Figures) float64 { return ratio(ours.MessageRate, theirs.MessageRate) }

var targets = []target{
	{name: "8 B latency ÷ raw AF_XDP's", baseline: RawXDP, from: 8, to: 8, ratio: slowdown, sealed: 1.25, trusted: 1.15},
	{name: "8 B message rate ÷ UCX's", baseline: UCXTCP, from: 8, to: 8, ratio: throughput, atLeast: true, sealed: 20, trusted: 25},
	{name: "latency up to 1 KiB, times better than UCX's", baseline: UCXTCP, from: 1, to: 1 << 10,
		ratio: speedup, atLeast: true, sealed: 1.3, trusted: 1.5},
	{name: "latency from 2 KiB to 4 MiB ÷ UCX's", baseline: UCXTCP, from: 2 << 10, to: 4 << 20,
		ratio: slowdown, sealed: 3.5, trusted: 2},
	{name: "1 MiB bandwidth ÷ UCX's", baseline: UCXTCP, from: 1 << 20, to: 1 << 20,
		ratio: throughput, atLeast: true, sealed: 0.3, trusted: 0.6},
}

// checkGoals returns the goals for which the comparison has figures.
func (r *SizesReport) checkGoals() (goals []Goal) {
	for _, c := range []Contender{Sealed, Trusted} {
		for _, t := range targets {
			if g := t.check(c, r); g.Size > 0 {
				goals = append(goals, g)
			}
		}
	}
	return goals
}

func (t target) check(c Contender, r *SizesReport) Goal {
	g := Goal{Contender: c, Name: t.name, Bound: t.sealed, AtLeast: t.atLeast}
	if c == Trusted {
		g.Bound = t.trusted
	}
	worse := func(x, y float64) bool { return t.atLeast && x < y || !t.atLeast && x > y }
	ours := r.curve(c)
	theirs := r.curve(t.baseline)
	for i, size := range r.Sizes {
		if ours == nil || theirs == nil || size < t.from || size > t.to {
			continue
		}
		if x := t.ratio(ours[i], theirs[i]); g.Size == 0 || worse(x, g.Worst) {
			g.Worst = x
			g.Size = size
		}
	}
	g.Met = !worse(g.Worst, g.Bound)
	return g
}
