package bench

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// compared holds the contenders of Compare. Where several rows have one name, the best figures count.
var compared = []contender{
	{flag: "sealed", Name: Sealed, config: Config{Protection: xnic.Sealed}},
	{flag: "trusted", Name: Trusted, config: Config{Protection: xnic.Trusted}},
	{flag: "raw", Name: RawXDP, Program: "raw", config: Config{Attach: xnic.AttachGeneric}},
	{flag: "raw", Name: RawXDP, Program: "raw", config: Config{Attach: xnic.AttachNative}},
	{flag: "tcp", Name: TCP, Program: "tcp"},
	{flag: "tls", Name: GoTLS, Program: "tls"},
	{flag: "ucx", Name: UCXTCP},
	{flag: "libfabric", Name: Libfabric},
	{flag: "mpich", Name: MPICH},
}

// ContenderFlags returns the values that Config.Contenders may hold.
func ContenderFlags() []string {
	return slices.Compact(collect(compared, func(c contender) string { return c.flag }))
}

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

// Compare measures xnic, sealed and trusted, in turn with all its baselines on one veth pair.
func Compare(h *Harness) (fmt.Stringer, error) {
	unknown := func(flag string) bool { return !slices.Contains(ContenderFlags(), flag) }
	if len(h.Contenders) == 0 || slices.ContainsFunc(h.Contenders, unknown) {
		return nil, fmt.Errorf("the contenders must be among %s", strings.Join(ContenderFlags(), ", "))
	}
	if h.Protection != "" {
		return nil, errors.New("pick the protection with the contenders sealed and trusted")
	}
	h.Sizes = slices.Compact(slices.Sorted(slices.Values(h.Sizes)))
	if err := h.openLab(lab.Config{}); err != nil {
		return nil, err
	}
	chosen := slices.DeleteFunc(slices.Clone(compared), func(c contender) bool { return !slices.Contains(h.Contenders, c.flag) })
	rounds, err := alternate(h, chosen, h.sweep)
	if err != nil {
		return nil, err
	}
	r := &SizesReport{Conditions: h.conditions, Sizes: h.Sizes, Versions: map[Contender]string{}, Absent: h.absent}
	for i, c := range chosen {
		r.add(c.Name, summarize(rounds[i]))
	}
	r.Goals = r.checkGoals()
	for _, c := range r.Curves {
		switch c.Contender {
		case UCXTCP:
			r.Versions[c.Contender], err = h.version(ucxProgram, "ucx_info", "-v")
		case Libfabric, MPICH:
			r.Versions[c.Contender], err = h.version(h.mpicc(), "mpichversion")
		}
		if err != nil {
			return nil, err
		}
	}
	return r, nil
}

// version asks a tool in a program's folder for the version of both.
func (h *Harness) version(program, tool string, args ...string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", err
	}
	p, err := h.run(placement{}, nil, append([]string{filepath.Join(filepath.Dir(path), tool)}, args...)...)
	if err != nil {
		return "", fmt.Errorf("ask %s for its version: %w", tool, err)
	}
	return regexp.MustCompile(`\d+(\.\d+)+`).FindString(p.stdout.String()), nil
}

// add records a contender's medians. If it has a curve already, each size keeps the better
// latency and the better stream.
func (r *SizesReport) add(c Contender, medians []Figures) {
	best := r.curve(c)
	if best == nil && medians != nil {
		r.Curves = append(r.Curves, Curve{Contender: c, Figures: medians})
	}
	for i, old := range best {
		if medians[i].P50 < old.P50 {
			best[i] = medians[i]
		}
		best[i].MessageRate = max(old.MessageRate, medians[i].MessageRate)
		best[i].Bandwidth = max(old.Bandwidth, medians[i].Bandwidth)
	}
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
	var t table
	t.printf("Two hosts on a veth pair, MTU 1500. Raw AF_XDP has the better of its two attach modes in each cell.\n")
	r.writeTable(&t, "Half round trip, median, µs", latencyOf)
	r.writeTable(&t, "Stream, MB/s", megabytesOf)
	t.format = "%-12s  %-48s %7s %9s  %-6s  %s"
	if len(r.Goals) > 0 {
		t.printf("\n")
		t.row("Goals", "", "worst", "at", "goal")
	}
	for _, g := range r.Goals {
		relation := "≤ "
		if g.AtLeast {
			relation = "≥ "
		}
		t.row(g.Contender, g.Name, factor(g.Worst), FormatSize(g.Size), fmt.Sprint(relation, g.Bound), verdict(g.Met))
	}
	t.WriteString(r.footer())
	for _, c := range compared {
		if version, ok := r.Versions[c.Name]; ok {
			t.printf("%s: version %s.\n", c.Name, version)
		}
		t.absence(c.Name, r.Absent[c.Name])
	}
	return t.String()
}

func (r *SizesReport) writeTable(t *table, title string, of func(Figures) float64) {
	ucx := r.curve(UCXTCP)
	ours := slices.DeleteFunc([]Contender{Sealed, Trusted}, func(c Contender) bool { return ucx == nil || r.curve(c) == nil })
	t.printf("\n%s\n%8s", title, "size")
	for _, c := range r.Curves {
		t.printf("  %s", c.Contender)
	}
	for _, c := range ours {
		t.printf("  %7s ÷ UCX", strings.TrimPrefix(string(c), "xnic "))
	}
	for i, size := range r.Sizes {
		t.printf("\n%8s", FormatSize(size))
		for _, c := range r.Curves {
			t.printf("  %*s", len(c.Contender), figure(of(c.Figures[i])))
		}
		for _, c := range ours {
			t.printf("  %13s", factor(ratio(of(r.curve(c)[i]), of(ucx[i]))))
		}
	}
	t.printf("\n")
}

// headlines are the rows of the published table.
var headlines = []struct {
	title string
	of    func(Figures) float64
	sizes []int
}{
	{title: "half round trip, µs", of: latencyOf, sizes: []int{8, 1 << 10, 4 << 10, 64 << 10, 1 << 20, 4 << 20}},
	{title: "stream, thousand messages/s", of: thousandsOf, sizes: []int{8}},
	{title: "stream, MB/s", of: megabytesOf, sizes: []int{1 << 10, 4 << 10, 64 << 10, 1 << 20}},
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
				fmt.Fprintf(&b, "\n| %s %s |", FormatSize(size), h.title)
				for _, c := range r.Curves {
					fmt.Fprintf(&b, " %s |", figure(h.of(c.Figures[i])))
				}
			}
		}
	}
	return b.String() + "\n"
}
