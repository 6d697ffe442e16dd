package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/proto/coll/plan"
)

// Besides their own names, algorithms can be asked for by these.
const (
	DefaultAlgorithm = "default" // the one that xnic picks
	All              = "all"     // for operations too
)

// CollectiveConfig says which collectives to time. A size is that of one rank's block.
type CollectiveConfig struct {
	Config
	Operations, Algorithms []string
}

// A CollectiveReport has a row for each operation, size and algorithm.
type CollectiveReport struct {
	Ranks  int   `json:"ranks"`
	Hosts  int   `json:"hosts"`
	CPUs   []int `json:"cpus,omitempty"` // in a lab
	Rounds int   `json:"rounds"`
	// Endpoint and Traffic are rank 0's.
	Endpoint string          `json:"endpoint"`
	Traffic  Traffic         `json:"traffic"`
	Rows     []CollectiveRow `json:"rows"`
	// WhyNoMPICH is empty unless MPICH was to run and could not.
	WhyNoMPICH string `json:"why_no_mpich,omitempty"`
}

// A CollectiveRow holds the median time of a call, in microseconds.
type CollectiveRow struct {
	Operation string  `json:"operation"`
	Size      int     `json:"size"`
	Algorithm string  `json:"algorithm"`
	Xnic      float64 `json:"xnic_us"`
	MPICH     float64 `json:"mpich_us,omitzero"`
	Speedup   float64 `json:"speedup,omitzero"` // MPICH ÷ Xnic

	operation plan.Operation
}

// rows returns those that are to be filled in.
func (c CollectiveConfig) rows() (rows []CollectiveRow, err error) {
	if err := c.validate(); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(c.Sizes, func(size int) bool { return size%wordSize != 0 }); i >= 0 {
		return nil, fmt.Errorf("the blocks hold 64-bit numbers, so %s is no size for them: use a multiple of 8", formatSize(c.Sizes[i]))
	}
	operations, err := c.operations()
	if err != nil {
		return nil, err
	}
	for _, o := range operations {
		sizes := c.Sizes
		if o == plan.Barrier {
			sizes = Sizes{0}
		}
		for _, size := range sizes {
			for _, algorithm := range algorithmsOf(o, c.Algorithms) {
				rows = append(rows, CollectiveRow{Operation: o.String(), Size: size, Algorithm: algorithm, operation: o})
			}
		}
	}
	for _, name := range c.Algorithms {
		if name != All && !slices.ContainsFunc(rows, func(r CollectiveRow) bool { return r.Algorithm == name }) {
			_, err := operations[len(operations)-1].ParseMethod(name)
			return nil, fmt.Errorf("none of the operations has that algorithm: %w", err)
		}
	}
	return rows, nil
}

func (c CollectiveConfig) operations() (operations []plan.Operation, err error) {
	if len(c.Operations) == 0 || len(c.Algorithms) == 0 {
		return nil, fmt.Errorf("name an operation and an algorithm, or %q", All)
	}
	if slices.Contains(c.Operations, All) {
		for o := range plan.Operation(plan.Operations) {
			operations = append(operations, o)
		}
		return operations, nil
	}
	for _, name := range c.Operations {
		o, err := plan.ParseOperation(name)
		if err != nil {
			return nil, err
		}
		operations = append(operations, o)
	}
	return operations, nil
}

// algorithmsOf returns those among names that an operation has.
func algorithmsOf(o plan.Operation, names []string) (algorithms []string) {
	for _, name := range names {
		if _, err := o.ParseMethod(name); err == nil || name == DefaultAlgorithm {
			algorithms = append(algorithms, name)
		} else if name == All {
			for _, a := range o.Algorithms() {
				algorithms = append(algorithms, a.String())
			}
		}
	}
	return algorithms
}

// String returns the report as a table.
func (r CollectiveReport) String() string {
	var b strings.Builder
	if fmt.Fprintf(&b, "Ranks: %d. Hosts: %d", r.Ranks, r.Hosts); r.CPUs != nil {
		fmt.Fprintf(&b, ", on a veth pair, with CPUs %d and %d", r.CPUs[0], r.CPUs[1])
	}
	fmt.Fprintf(&b, ".\nEndpoint: %s\n\n", r.Endpoint)
	line := func(operation, size, algorithm, ours, theirs, speedup string) {
		if fmt.Fprintf(&b, "%-14s %8s  %-26s %9s", operation, size, algorithm, ours); r.CPUs != nil {
			fmt.Fprintf(&b, " %14s %13s", theirs, speedup)
		}
		b.WriteString("\n")
	}
	line("operation", "size", "algorithm", "xnic, µs", "MPICH TCP, µs", "MPICH ÷ xnic")
	for _, row := range r.Rows {
		size := ""
		if row.Size > 0 {
			size = formatSize(row.Size)
		}
		line(row.Operation, size, row.Algorithm, number(row.Xnic, ""), number(row.MPICH, ""), number(row.Speedup, "×"))
	}
	fmt.Fprintf(&b, "\nRounds: %d. Figures are medians of the time for a call, and results were checked.\n", r.Rounds)
	if fmt.Fprintf(&b, "xnic's packets at rank 0: %s.\n", r.Traffic); r.WhyNoMPICH != "" {
		fmt.Fprintf(&b, "MPICH did not run: %s.\n", r.WhyNoMPICH)
	}
	return b.String()
}
