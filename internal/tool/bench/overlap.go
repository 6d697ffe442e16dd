package bench

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

// An OverlapReport shows how much of a send a computation hides.
type OverlapReport struct {
	Conditions
	Size    int        `json:"size"`
	Shared  OverlapRow `json:"shared_core"`
	OwnCore OverlapRow `json:"own_core"`
}

// An OverlapRow is for one place of the engine. Its times are in milliseconds.
type OverlapRow struct {
	Send     float64 `json:"send_ms"`
	Compute  float64 `json:"compute_ms"`
	Together float64 `json:"together_ms"`
	// Hidden is (Send + Compute - Together) / Send, taken in each round.
	Hidden float64 `json:"hidden_share"`
}

// Overlap measures a long send that starts before a computation of
// equal length, with and without Config.EngineCPUs. The computation has the first CPU.
// The peer has the second in both cases, and shares it with the engine in one.
func Overlap(ctx context.Context, cfg Config, worker []string) (OverlapReport, error) {
	if len(cfg.Sizes) != 1 || cfg.Sizes[0] < windowBytes {
		return OverlapReport{}, fmt.Errorf("overlap needs one size, of at least %s", formatSize(windowBytes))
	}
	s, err := newStudy(cfg, worker, lab.Config{})
	if err != nil {
		return OverlapReport{}, err
	}
	defer s.Close()
	cpus := s.conditions.CPUs
	if cpus[0] == cpus[1] {
		return OverlapReport{}, errors.New("overlap needs two CPUs, and this process may use only one")
	}
	shared := s.pair("shared core", job{Trial: overlapTrial, ComputeCPU: cpus[0]})
	own := s.pair("own core", job{Trial: overlapTrial, ComputeCPU: cpus[0], EngineCPUs: cpus[1:]})
	own.client.cpus = cpus
	results, err := s.run(ctx, shared, own)
	if err != nil {
		return OverlapReport{}, err
	}
	return OverlapReport{s.conditions, cfg.Sizes[0], overlapRow(results[0]), overlapRow(results[1])}, nil
}

func overlapRow(rounds []result) OverlapRow {
	return OverlapRow{
		Send:     middle(column(rounds, func(r result) float64 { return r.Overlap.Send })),
		Compute:  middle(column(rounds, func(r result) float64 { return r.Overlap.Compute })),
		Together: middle(column(rounds, func(r result) float64 { return r.Overlap.Together })),
		Hidden:   middle(column(rounds, func(r result) float64 { return r.Overlap.Hidden })),
	}
}

// String returns the report as a table.
func (r OverlapReport) String() string {
	const format = "%-24s %9s %11s %12s %8s\n"
	var b strings.Builder
	fmt.Fprintf(&b, "Two hosts on a veth pair. A send of %s starts before a computation on CPU %d; the peer has CPU %d.\n\n",
		formatSize(r.Size), r.CPUs[0], r.CPUs[1])
	fmt.Fprintf(&b, format, "engine", "send, ms", "compute, ms", "together, ms", "hidden")
	line := func(name string, row OverlapRow) {
		fmt.Fprintf(&b, format, name, number(row.Send, ""), number(row.Compute, ""), number(row.Together, ""), percent(row.Hidden))
	}
	line("on the computing core", r.Shared)
	line(fmt.Sprint("own thread on CPU ", r.CPUs[1]), r.OwnCore)
	return b.String() + r.footer()
}
