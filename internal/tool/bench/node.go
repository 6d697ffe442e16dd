package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/internal/affinity"
)

const maxNodeRanks = 64

// A NodeReport shows what the node manager costs.
type NodeReport struct {
	// CPUs are those of each host's ranks, and ManagerCPUs of its manager.
	CPUs        []int     `json:"cpus"`
	ManagerCPUs []int     `json:"manager_cpus"`
	Rounds      int       `json:"rounds"`
	Rows        []NodeRow `json:"rows"`
	WhyNoUCX    string    `json:"why_no_ucx,omitempty"`
}

// A NodeRow holds medians over the rounds, and the totals of counters, for 8 B messages.
type NodeRow struct {
	Ranks     int       `json:"ranks"` // on both hosts together
	Contender Contender `json:"contender"`
	// The percentiles are of half a round trip of one pair, while the others are idle.
	P50 float64 `json:"p50_us"`
	P99 float64 `json:"p99_us,omitzero"`
	// MessageRate is of all pairs at once.
	MessageRate float64 `json:"messages_per_second"`
	// Memory is for each rank, and includes ManagerMemory, its share of the manager's.
	Memory        float64 `json:"bytes_per_rank,omitzero"`
	ManagerMemory float64 `json:"manager_bytes_per_rank,omitzero"`
	// FirstMessage is the time for all ranks to open, connect and exchange one.
	FirstMessage float64 `json:"first_message_seconds,omitzero"`
	// Ratios are the managed figures divided by this row's.
	Ratios Ratios `json:"managed_ratios,omitzero"`

	Traffic        Traffic `json:"traffic,omitzero"` // of the ranks
	ManagerTraffic Traffic `json:"manager_traffic,omitzero"`
	Connections    int     `json:"manager_connections,omitzero"` // the most that a manager held
}

// Node compares ranks behind node managers with ranks that have a queue each, and a
// job of two with UCX over TCP too.
func Node(ctx context.Context, cfg Config, ranks []int, worker []string) (NodeReport, error) {
	cfg.Sizes = Sizes{pingSize}
	if err := cfg.validate(); err != nil {
		return NodeReport{}, err
	}
	if len(ranks) == 0 || slices.ContainsFunc(ranks, func(n int) bool { return n < 2 || n > maxNodeRanks || n%2 != 0 }) {
		return NodeReport{}, fmt.Errorf("the ranks pair off, so each number of them must be even, from 2 to %d", maxNodeRanks)
	}
	if cfg.Device != "" || cfg.Attach != "" {
		return NodeReport{}, errors.New("this benchmark compares devices at their defaults, so it takes no choice of device or attach")
	}
	cpus, err := affinity.Allowed()
	if err != nil {
		return NodeReport{}, err
	}
	// Short of CPUs, a manager shares that of its ranks, as on a host with one core.
	r := NodeReport{CPUs: []int{cpus[0], cpus[1%len(cpus)]}, Rounds: cfg.Rounds}
	if r.ManagerCPUs = r.CPUs; len(cpus) >= 4 {
		r.ManagerCPUs = cpus[2:4]
	}
	for _, n := range ranks {
		if err := r.compare(ctx, cfg, worker, n); err != nil {
			return NodeReport{}, err
		}
	}
	return r, nil
}

// compare adds the rows for one number of ranks.
func (r *NodeReport) compare(ctx context.Context, cfg Config, worker []string, ranks int) error {
	contenders := []Contender{Managed, Direct}
	if ranks == 2 {
		contenders = append(contenders, UCXTCP)
	}
	rounds := make([][]NodeRow, len(contenders))
	for round := range cfg.Rounds {
		for _, i := range rotation(round, len(contenders)) {
			fmt.Fprintf(cfg.Progress, "%d ranks, round %d of %d: %s\n", ranks, round+1, cfg.Rounds, contenders[i])
			row, err := r.heat(ctx, cfg, worker, NodeRow{Ranks: ranks, Contender: contenders[i]})
			if err != nil {
				return fmt.Errorf("%d ranks, %s: %w", ranks, contenders[i], err)
			}
			rounds[i] = append(rounds[i], row)
		}
	}
	ours := medianNodeRow(rounds[0])
	r.Rows = append(r.Rows, ours)
	for _, baseline := range rounds[1:] {
		row := medianNodeRow(baseline)
		row.Ratios = Ratios{ratio(ours.P50, row.P50), ratio(ours.P99, row.P99), ratio(ours.MessageRate, row.MessageRate)}
		r.Rows = append(r.Rows, row)
	}
	return nil
}

func medianNodeRow(rounds []NodeRow) NodeRow {
	row := NodeRow{
		Ranks: rounds[0].Ranks, Contender: rounds[0].Contender,
		P50:           median(column(rounds, func(r NodeRow) float64 { return r.P50 })),
		P99:           median(column(rounds, func(r NodeRow) float64 { return r.P99 })),
		MessageRate:   median(column(rounds, func(r NodeRow) float64 { return r.MessageRate })),
		Memory:        median(column(rounds, func(r NodeRow) float64 { return r.Memory })),
		ManagerMemory: median(column(rounds, func(r NodeRow) float64 { return r.ManagerMemory })),
		FirstMessage:  median(column(rounds, func(r NodeRow) float64 { return r.FirstMessage })),
	}
	for _, r := range rounds {
		row.Traffic.add(r.Traffic)
		row.ManagerTraffic.add(r.ManagerTraffic)
		row.Connections = max(row.Connections, r.Connections)
	}
	return row
}

// String returns the report as a table.
func (r NodeReport) String() string {
	const format = "%5v  %-8s %7s %7s  %7s  %7s %8s  %11s  %7s %7s"
	var b, counters strings.Builder
	fmt.Fprintf(&b, "Two hosts on a veth pair with a queue for each rank, and %s messages.\n", formatSize(pingSize))
	fmt.Fprintf(&b, "Their ranks are on CPUs %d and %d, and their managers on %d and %d.\n\n", r.CPUs[0], r.CPUs[1], r.ManagerCPUs[0], r.ManagerCPUs[1])
	fmt.Fprintf(&b, "%31s  %7s  %16s  %11s  %15s\n", "half round trip, µs", "stream", "MiB a rank", "first", "managed ÷ row")
	fmt.Fprintf(&b, format+"\n", "ranks", "", "p50", "p99", "kmsg/s", "in all", "manager", "message, ms", "p50", "stream")
	for _, row := range r.Rows {
		ranks, p50, stream := "", number(row.Ratios.P50, "×"), number(row.Ratios.Throughput, "×")
		switch row.Contender {
		case Managed:
			ranks, p50, stream = fmt.Sprint(row.Ranks), "", ""
			fmt.Fprintf(&counters, "%5d  %-8s ranks: %s; managers: %s; connections a host: %d\n", row.Ranks, Managed, row.Traffic, row.ManagerTraffic, row.Connections)
		case Direct:
			fmt.Fprintf(&counters, "%5s  %-8s ranks: %s\n", "", Direct, row.Traffic)
		}
		line := fmt.Sprintf(format, ranks, row.Contender, number(row.P50, ""), number(row.P99, ""), number(row.MessageRate/1e3, ""),
			number(row.Memory/(1<<20), ""), number(row.ManagerMemory/(1<<20), ""), number(row.FirstMessage*1e3, ""), p50, stream)
		b.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	fmt.Fprintf(&b, "\nRounds: %d. Figures are medians, and xnic's contents were checked. Its packets in all:\n%s", r.Rounds, &counters)
	return b.String() + ucxNote(r.WhyNoUCX)
}
