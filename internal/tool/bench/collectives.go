package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/pmi"
	"github.com/xnic-net/xnic/proto/coll/plan"
)

// Besides their own names, algorithms can be asked for by these.
const (
	DefaultAlgorithm = "default" // the one that xnic picks
	All              = "all"     // for operations too
)

// maxBuffer bounds the blocks of all ranks together, which each rank holds twice.
const maxBuffer = 1 << 30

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

func (r CollectiveRow) String() string {
	return fmt.Sprintf("%s of %d bytes, algorithm %s", r.Operation, r.Size, r.Algorithm)
}

// Collectives times collectives among all ranks of a job. Outside a job it times them on two
// lab hosts, in turn with MPICH over TCP. A size is that of one rank's block.
func Collectives(h *Harness) (fmt.Stringer, error) {
	rows, err := h.collectiveRows()
	if err != nil {
		return nil, err
	}
	r := &CollectiveReport{Rounds: h.Rounds, Rows: rows}
	if pmi.Launched() {
		return h.asJob(func(job *xnic.Job) (fmt.Stringer, error) { return r.measureJob(h, job) })
	}
	if err := h.openLab(lab.Config{}); err != nil {
		return nil, err
	}
	r.CPUs = h.conditions.CPUs
	rounds, err := alternate(h, []Contender{Xnic, "MPICH"}, func(c Contender) ([]float64, error) {
		if c == Xnic {
			return r.runXnic(h)
		}
		return r.runMPICH(h)
	})
	if err != nil {
		return nil, err
	}
	r.WhyNoMPICH = h.absent["MPICH"]
	for i, micros := range summarize(rounds[0]) {
		rows[i].Xnic = micros
	}
	for i, micros := range summarize(rounds[1]) {
		rows[i].MPICH = micros
		rows[i].Speedup = ratio(micros, rows[i].Xnic)
	}
	return r, nil
}

// collectiveRows returns a row without times for each operation, size and algorithm.
func (c Config) collectiveRows() (rows []CollectiveRow, err error) {
	if i := slices.IndexFunc(c.Sizes, func(size int) bool { return size%wordSize != 0 }); i >= 0 {
		return nil, fmt.Errorf("the blocks hold 64-bit numbers, so %s is no size for them: use a multiple of 8", FormatSize(c.Sizes[i]))
	}
	if len(c.Operations) == 0 || len(c.Algorithms) == 0 {
		return nil, fmt.Errorf("name an operation and an algorithm, or %q", All)
	}
	if slices.Contains(c.Operations, All) {
		c.Operations = nil
		for o := range plan.Operation(plan.Operations) {
			c.Operations = append(c.Operations, o.String())
		}
	}
	var o plan.Operation
	for _, name := range c.Operations {
		o, err = plan.ParseOperation(name)
		if err != nil {
			return nil, err
		}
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
			_, err := o.ParseMethod(name)
			return nil, fmt.Errorf("none of the operations has that algorithm: %w", err)
		}
	}
	return rows, nil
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

// measureJob is a rank's part in timing the rows.
func (r *CollectiveReport) measureJob(h *Harness, job *xnic.Job) (fmt.Stringer, error) {
	if size := slices.Max(h.Sizes); size > maxBuffer/job.Size() {
		err := fmt.Errorf("%d blocks of %s exceed the limit of %s: use smaller sizes", job.Size(), FormatSize(size), FormatSize(maxBuffer))
		return nil, errors.Join(err, job.Close())
	}
	if job.Rank() != 0 {
		h.Progress = io.Discard
	}
	rounds, err := alternate(h, r.Rows, func(row CollectiveRow) (float64, error) { return timeCollective(h, job.Group, row) })
	if err != nil || job.Rank() != 0 {
		return nil, err
	}
	for i, micros := range rounds {
		r.Rows[i].Xnic = median(micros)
	}
	r.Ranks = job.Size()
	for rank := range job.Size() {
		r.Hosts = max(r.Hosts, job.Host(rank)+1)
	}
	r.Endpoint = job.Info().String()
	r.Traffic = trafficIn(job.Stats())
	return r, nil
}

// runXnic runs one round of this study as a job, and returns the time of each row.
func (r *CollectiveReport) runXnic(h *Harness) ([]float64, error) {
	out, err := h.runJob(nil, h.underLauncher(h.self, "bench", "collectives", "--json", "--rounds=1",
		"--operations", strings.Join(h.Operations, ","), "--algorithms", strings.Join(h.Algorithms, ","),
		"--sizes", h.Sizes.String(), "--duration", h.Duration.String(),
		"--device="+string(h.Device), "--protection="+string(h.Protection), "--attach="+string(h.Attach)))
	if err != nil {
		return nil, err
	}
	var round CollectiveReport
	if err := json.Unmarshal([]byte(out.stdout), &round); err != nil || len(round.Rows) != len(r.Rows) || round.Hosts != 2 {
		return nil, errors.Join(fmt.Errorf("the job printed %q", out.stdout), err)
	}
	r.Ranks = round.Ranks
	r.Hosts = round.Hosts
	r.Endpoint = round.Endpoint
	r.Traffic.add(round.Traffic)
	return collect(round.Rows, func(row CollectiveRow) float64 { return row.Xnic }), nil
}

// runMPICH returns the time of each row. MPICH picks its own algorithm, so it runs each
// operation and size only once.
func (r *CollectiveReport) runMPICH(h *Harness) ([]float64, error) {
	argv, err := h.mpiProgram("mpicc.mpich", "collectives",
		absence("mpicc.mpich is not installed; Debian has it in mpich and libmpich-dev"))
	if err != nil {
		return nil, err
	}
	same := func(a, b CollectiveRow) bool { return a.Operation == b.Operation && a.Size == b.Size }
	calls := slices.CompactFunc(slices.Clone(r.Rows), same)
	for _, call := range calls {
		argv = append(argv, call.Operation, strconv.Itoa(call.Size))
	}
	out, err := h.runJob(mpichOverTCP, h.underLauncher(argv...))
	if err != nil {
		return nil, err
	}
	timings, err := decodeJob(out, len(calls), func(i int, t timing) int { return t.calls() * max(calls[i].Size, 1) })
	if err != nil {
		return nil, err
	}
	return collect(r.Rows, func(row CollectiveRow) float64 {
		return timings[slices.IndexFunc(calls, func(call CollectiveRow) bool { return same(call, row) })].microseconds()
	}), nil
}

// String returns the report as a table.
func (r CollectiveReport) String() string {
	t := table{format: "%-14s %8s  %-26s %9s"}
	t.printf("Ranks: %d. Hosts: %d", r.Ranks, r.Hosts)
	if r.CPUs != nil {
		t.printf(", on a veth pair, with CPUs %d and %d", r.CPUs[0], r.CPUs[1])
		t.format += " %14s %13s"
	}
	t.printf(".\nEndpoint: %s\n\n", r.Endpoint)
	t.row("operation", "size", "algorithm", "xnic, µs", "MPICH TCP, µs", "MPICH ÷ xnic")
	for _, row := range r.Rows {
		size := ""
		if row.Size > 0 {
			size = FormatSize(row.Size)
		}
		t.row(row.Operation, size, row.Algorithm, row.Xnic, row.MPICH, factor(row.Speedup))
	}
	t.printf("\nRounds: %d. Figures are medians of the time for a call, and results were checked.\n", r.Rounds)
	t.printf("xnic's packets at rank 0: %s.\n", r.Traffic)
	t.absence("MPICH", r.WhyNoMPICH)
	return t.String()
}
