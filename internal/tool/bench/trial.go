package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

// A trial is one workload over xnic and over its baseline, on hosts of its own.
type trial struct {
	flag           string // its name in --workloads, which related trials share
	name           string
	xnic, baseline contender // There is no baseline if that has no name.
	skipXnic       bool

	layout                 lab.Config
	clientCPUs, serverCPUs []int                                       // replace the harness's one CPU
	run                    func(*Harness, contender) (measured, error) // replaces runWorkers
}

// measured is the result of a trial's contender. Both contenders give the same quantities in the same order.
type measured = result[[]Quantity]

// A Quantity is a figure whose name includes its unit.
type Quantity struct {
	Name  string
	Value float64
}

// A TrialReport compares xnic with a baseline in each of several workloads.
type TrialReport struct {
	Conditions
	Workloads []TrialWorkload `json:"workloads"`
}

// A TrialWorkload holds the figures of one workload.
type TrialWorkload struct {
	Name     string        `json:"name"`
	Baseline Contender     `json:"baseline,omitempty"`
	Figures  []TrialFigure `json:"figures"`
	Traffic  Ends          `json:"traffic"` // of xnic; in a job, rank 0 is the client
}

// A TrialFigure is the median of one quantity for both contenders.
type TrialFigure struct {
	Name     string  `json:"name"`
	Xnic     float64 `json:"xnic"`
	Baseline float64 `json:"baseline,omitzero"`
	Ratio    float64 `json:"ratio,omitzero"` // Xnic ÷ Baseline
}

// choose returns the rows of a table that the values of a flag name. Neighbouring rows may share a name.
func choose[R any](flag string, names []string, rows []R, nameOf func(R) string) ([]R, error) {
	known := append(slices.Compact(collect(rows, nameOf)), All)
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(known, name) }) {
		return nil, fmt.Errorf("name %s from these: %s", flag, strings.Join(known, ", "))
	}
	if slices.Contains(names, All) {
		return rows, nil
	}
	return slices.DeleteFunc(slices.Clone(rows), func(row R) bool { return !slices.Contains(names, nameOf(row)) }), nil
}

// runTrials runs the trials that Config.Workloads names.
func (h *Harness) runTrials(trials []trial) (fmt.Stringer, error) {
	trials, err := choose("workloads", h.Workloads, trials, func(t trial) string { return t.flag })
	if err != nil {
		return nil, err
	}
	var r TrialReport
	var traffic []Ends
	for _, t := range trials {
		fmt.Fprintln(h.Progress, t.name)
		workload, err := h.runTrial(t)
		if err != nil {
			return nil, fmt.Errorf("%s, %w", t.name, err)
		}
		r.Workloads = append(r.Workloads, workload)
		traffic = append(traffic, workload.Traffic)
	}
	r.Conditions = h.conditions
	r.Traffic = summarize(traffic)
	return r, nil
}

func (h *Harness) runTrial(t trial) (TrialWorkload, error) {
	if err := h.openLab(t.layout); err != nil {
		return TrialWorkload{}, err
	}
	if t.run == nil {
		t.run = runWorkers[[]Quantity]
	}
	t.xnic.Name = Xnic
	var contenders []contender
	if !t.skipXnic {
		contenders = append(contenders, t.xnic)
	}
	if t.baseline.Name != "" {
		contenders = append(contenders, t.baseline)
	}
	rounds, err := alternate(h, contenders, func(c contender) (measured, error) {
		if t.clientCPUs != nil {
			c.client = new(onHost(h.client.host, t.clientCPUs...))
		}
		if t.serverCPUs != nil {
			c.servers = []placement{onHost(h.server.host, t.serverCPUs...)}
		}
		return t.run(h, c)
	})
	if err != nil {
		return TrialWorkload{}, err
	}
	medians := collect(rounds, summarize)
	workload := TrialWorkload{Name: t.name, Baseline: t.baseline.Name, Traffic: medians[0].Traffic}
	for i, q := range medians[0].Value {
		f := TrialFigure{Name: q.Name}
		if !t.skipXnic {
			f.Xnic = q.Value
		}
		if t.baseline.Name != "" {
			f.Baseline = medians[len(medians)-1].Value[i].Value
			f.Ratio = ratio(f.Xnic, f.Baseline)
		}
		workload.Figures = append(workload.Figures, f)
	}
	return workload, nil
}

// String returns the report as a table.
func (r TrialReport) String() string {
	t := table{format: "%-46s %8s %13s %8s"}
	for i, workload := range r.Workloads {
		if i > 0 {
			t.printf("\n")
		}
		t.row(workload.Name, Xnic, workload.Baseline, "ratio")
		for _, f := range workload.Figures {
			t.row("  "+f.Name, f.Xnic, f.Baseline, factor(f.Ratio))
		}
	}
	return t.String() + r.footer()
}
