package bench

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/xnic-net/xnic/pmi"
)

// A Setting is where a benchmark ran.
type Setting string

// The settings.
const (
	InLab        Setting = "lab"      // two network namespaces on a veth pair
	OnLoopback   Setting = "loopback" // without privileges; xnic uses shared memory unless told otherwise
	InMemory     Setting = "shm"
	BetweenHosts Setting = "hosts"
	BetweenRanks Setting = "job"
)

// A Report holds the latency and the streaming rate of a pair of processes at each size.
type Report struct {
	Setting Setting `json:"setting"`
	Server  string  `json:"server,omitempty"` // between hosts or ranks
	Conditions
	Rows     []Row  `json:"rows"`
	WhyNoUCX string `json:"why_no_ucx,omitempty"` // if UCX was to run and could not
}

// A Row holds the medians over the rounds, for one contender and size.
type Row struct {
	Size      int       `json:"size"`
	Contender Contender `json:"contender"`
	Figures
	Ratios Ratios `json:"xnic_ratios,omitzero"` // for a baseline
}

// Figures are the measurements at one size. The percentiles are of half a round trip,
// in microseconds, and are 0 where a round had too few samples to tell.
type Figures struct {
	P50         float64 `json:"p50_us"`
	P99         float64 `json:"p99_us,omitzero"`
	P999        float64 `json:"p999_us,omitzero"`
	MessageRate float64 `json:"messages_per_second"`
	Bandwidth   float64 `json:"bytes_per_second"`
}

// Ratios are xnic's figures divided by a baseline's, or 0 where either is missing.
type Ratios struct {
	P50        float64 `json:"p50"`
	P99        float64 `json:"p99,omitzero"`
	Throughput float64 `json:"throughput"`
}

func ratiosOf(ours, theirs Figures) Ratios {
	return Ratios{
		P50:        ratio(ours.P50, theirs.P50),
		P99:        ratio(ours.P99, theirs.P99),
		Throughput: ratio(ours.MessageRate, theirs.MessageRate),
	}
}

// Default compares xnic with raw AF_XDP and TCP in a lab or, without privileges, on this host.
// In a job it measures xnic between two ranks.
func Default(h *Harness) (fmt.Stringer, error) {
	if pmi.Launched() && h.TCP {
		return h.betweenRanks("xnic bench", h.serveBesideTCP, h.sweepBesideTCP)
	}
	if pmi.Launched() {
		return h.betweenRanks("xnic bench", func(t *endpointTransport) error { return serve(t) }, h.sweepSession)
	}
	setting, err := h.tryLab()
	if err != nil {
		return nil, err
	}
	return h.sweepAll(setting, contender{Name: Xnic}, contender{Name: RawXDP, Program: "raw"}, contender{Name: TCP, Program: "tcp"})
}

// SharedMemory compares xnic with UCX between two processes on this host.
func SharedMemory(h *Harness) (fmt.Stringer, error) {
	r, err := h.sweepAll(InMemory, contender{Name: Xnic}, contender{Name: UCXPosix, Program: "ucx"})
	if err == nil && !r.inSharedMemory() {
		err = fmt.Errorf("shared memory did not carry the data: the client counted %s, with %s", r.Traffic.Client, r.Endpoint)
	}
	return r, err
}

// sweep runs a contender once at each size.
func (h *Harness) sweep(c contender) ([]Figures, error) {
	switch c.Name {
	case UCXTCP, UCXPosix:
		return h.sweepUCX(c)
	case Libfabric, MPICH:
		return h.sweepMPICH(c.Name)
	case RawXDP:
		// Unless the row names an attach mode, raw AF_XDP takes the one that xnic got.
		c.config.Attach = cmp.Or(c.config.Attach, h.attach)
		if c.config.Attach == "" {
			return nil, absence("xnic is not using AF_XDP")
		}
	}
	r, err := runWorkers[[]Figures](h, c)
	return r.Value, err
}

// sweepAll alternates xnic, which comes first, with its baselines.
func (h *Harness) sweepAll(setting Setting, contenders ...contender) (Report, error) {
	rounds, err := alternate(h, contenders, h.sweep)
	if err != nil {
		return Report{}, err
	}
	rows := sweepRows(h.Sizes, contenders, rounds)
	if h.absent[RawXDP] != "" {
		rows = slices.DeleteFunc(rows, func(r Row) bool { return r.Contender == RawXDP })
	}
	return Report{Setting: setting, Conditions: h.conditions, Rows: rows, WhyNoUCX: h.absent[UCXPosix]}, nil
}

// sweepRows returns a row for each size and contender, with ratios if xnic is the first contender.
func sweepRows(sizes Sizes, contenders []contender, rounds [][][]Figures) (rows []Row) {
	medians := collect(rounds, summarize)
	for i, size := range sizes {
		for j, c := range contenders {
			row := Row{Size: size, Contender: c.Name}
			if medians[j] != nil {
				row.Figures = medians[j][i]
			}
			if j > 0 && contenders[0].Name == Xnic {
				row.Ratios = ratiosOf(medians[0][i], row.Figures)
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// String returns the report as a table, with the facts needed to read it.
func (r Report) String() string {
	t := table{format: "%8s  %-10s %7s %7s %7s  %8s %7s"}
	t.printf("%s\n%s\n\n%44s%18s", r.where(), r.path(), "half round trip, µs", "stream")
	if r.Server == "" || slices.ContainsFunc(r.Rows, func(row Row) bool { return row.Contender != Xnic }) {
		t.format += "  %7s %7s %7s"
		t.printf("%25s", "xnic ÷ baseline")
	}
	t.printf("\n")
	t.row("size", "", "p50", "p99", "p99.9", "kmsg/s", "MB/s", "p50", "p99", "stream")
	for _, row := range r.Rows {
		cells := []any{"", row.Contender, row.P50, row.P99, row.P999, row.MessageRate / 1e3, row.Bandwidth / 1e6}
		if row.Contender == Xnic {
			cells[0] = FormatSize(row.Size)
		} else {
			cells = append(cells, factor(row.Ratios.P50), factor(row.Ratios.P99), factor(row.Ratios.Throughput))
		}
		t.row(cells...)
	}
	t.printf("\nRounds: %d. Figures are medians, a dash marks too few samples, and xnic's contents were checked.\n", r.Rounds)
	t.printf("xnic's packets at the client: %s; at the server: %s.\n", r.Traffic.Client, r.Traffic.Server)
	t.absence("UCX", r.WhyNoUCX)
	return t.String()
}

func (r Report) inSharedMemory() bool { return r.Traffic.Client.mostly(r.Traffic.Client.Shared) }

// path leaves out the endpoint's device and protection where the data met neither.
func (r Report) path() string {
	if r.inSharedMemory() {
		return "xnic went through shared memory, so this says nothing of a network."
	}
	return "Endpoint: " + r.Endpoint
}

func (r Report) where() string {
	switch r.Setting {
	case BetweenHosts:
		return "Between this host and " + r.Server + "."
	case BetweenRanks:
		return "Between rank 0 and " + r.Server + "."
	}
	cpus := fmt.Sprintf("on CPUs %d and %d", r.CPUs[0], r.CPUs[1])
	if r.CPUs[0] == r.CPUs[1] {
		cpus = fmt.Sprintf("sharing CPU %d", r.CPUs[0])
	}
	switch r.Setting {
	case InLab:
		return "Two hosts on a veth pair, MTU 1500, " + cpus + "."
	case InMemory:
		return "Two processes on this host, " + cpus + "."
	}
	return "Two processes on this host, " + cpus + ". Sockets are on loopback.\n" +
		"AF_XDP and the two-host lab need privileges: run this with sudo."
}
