package bench

import (
	"fmt"
	"slices"
	"strings"
)

// A SizesReport holds the figures of xnic and its baselines against size.
type SizesReport struct {
	Conditions
	Sizes    []int                `json:"sizes"` // ascending
	Curves   []Curve              `json:"curves"`
	Goals    []Goal               `json:"goals"`
	Versions map[Contender]string `json:"versions"` // of the programs that ran the baselines
	Absent   map[Contender]string `json:"absent"`   // why a contender did not run
}

// A Curve holds a contender's medians over the rounds, one for each size.
type Curve struct {
	Contender Contender `json:"contender"`
	Figures   []Figures `json:"figures"`
}

func (r *SizesReport) summarize(sizes []int, heats []sweepHeat) {
	r.Sizes = sizes
	for _, h := range heats {
		if r.curve(h.Contender) == nil {
			r.Curves = append(r.Curves, Curve{h.Contender, make([]Figures, len(sizes))})
		}
		for i, best := range r.curve(h.Contender) {
			r.curve(h.Contender)[i] = better(best, medians(h.rounds, i))
		}
	}
	r.Goals = r.judge()
}

// better takes the latency from one of two and the stream from either.
func better(a, b Figures) Figures {
	best := a
	if a.P50 == 0 || b.P50 < a.P50 {
		best = b
	}
	best.MessageRate, best.Bandwidth = max(a.MessageRate, b.MessageRate), max(a.Bandwidth, b.Bandwidth)
	return best
}

// curve is nil for a contender that did not run.
func (r *SizesReport) curve(c Contender) []Figures {
	if i := slices.IndexFunc(r.Curves, func(curve Curve) bool { return curve.Contender == c }); i >= 0 {
		return r.Curves[i].Figures
	}
	return nil
}

func latencyOf(f Figures) float64   { return f.P50 }
func megabytesOf(f Figures) float64 { return f.Bandwidth / 1e6 }
func thousandsOf(f Figures) float64 { return f.MessageRate / 1e3 }

// String returns the comparison as tables.
func (r *SizesReport) String() string {
	var b strings.Builder
	b.WriteString("Two hosts on a veth pair, MTU 1500. Raw AF_XDP has the better of its two attach modes in each cell.\n")
	r.writeTable(&b, "Half round trip, median, µs", latencyOf)
	r.writeTable(&b, "Stream, MB/s", megabytesOf)
	if len(r.Goals) > 0 {
		fmt.Fprintf(&b, "\n%-12s  %-48s %7s %9s  %s\n", "Goals", "", "worst", "at", "goal")
	}
	for _, g := range r.Goals {
		b.WriteString(g.line())
	}
	b.WriteString(r.footer())
	for _, e := range entrants {
		if version, ok := r.Versions[e.Contender]; ok {
			fmt.Fprintf(&b, "%s: version %s.\n", e.Contender, version)
		} else if why, ok := r.Absent[e.Contender]; ok {
			fmt.Fprintf(&b, "%s did not run: %s.\n", e.Contender, why)
		}
	}
	return b.String()
}

func (r *SizesReport) writeTable(b *strings.Builder, title string, of func(Figures) float64) {
	ucx := r.curve(UCXTCP)
	ours := slices.DeleteFunc([]Contender{Sealed, Trusted}, func(c Contender) bool { return ucx == nil || r.curve(c) == nil })
	fmt.Fprintf(b, "\n%s\n%8s", title, "size")
	for _, c := range r.Curves {
		fmt.Fprintf(b, "  %s", c.Contender)
	}
	for _, c := range ours {
		fmt.Fprintf(b, "  %7s ÷ UCX", strings.TrimPrefix(string(c), "xnic "))
	}
	for i, size := range r.Sizes {
		fmt.Fprintf(b, "\n%8s", formatSize(size))
		for _, c := range r.Curves {
			fmt.Fprintf(b, "  %*s", len(c.Contender), number(of(c.Figures[i]), ""))
		}
		for _, c := range ours {
			fmt.Fprintf(b, "  %13s", number(ratio(of(r.curve(c)[i]), of(ucx[i])), "×"))
		}
	}
	b.WriteString("\n")
}

// headlines are the rows of the published table.
var headlines = []struct {
	title string
	of    func(Figures) float64
	sizes []int
}{
	{"half round trip, µs", latencyOf, []int{8, 1 << 10, 4 << 10, 64 << 10, 1 << 20, 4 << 20}},
	{"stream, thousand messages/s", thousandsOf, []int{8}},
	{"stream, MB/s", megabytesOf, []int{1 << 10, 4 << 10, 64 << 10, 1 << 20}},
}

// Markdown returns the published table.
func (r *SizesReport) Markdown() string {
	var b strings.Builder
	b.WriteString("| |")
	for _, c := range r.Curves {
		fmt.Fprintf(&b, " %s |", strings.TrimSpace(string(c.Contender)+" "+r.Versions[c.Contender]))
	}
	b.WriteString("\n|" + strings.Repeat("---|", 1+len(r.Curves)))
	for _, h := range headlines {
		for i, size := range r.Sizes {
			if slices.Contains(h.sizes, size) {
				fmt.Fprintf(&b, "\n| %s %s |", formatSize(size), h.title)
				for _, c := range r.Curves {
					fmt.Fprintf(&b, " %s |", number(h.of(c.Figures[i]), ""))
				}
			}
		}
	}
	return b.String() + "\n"
}
