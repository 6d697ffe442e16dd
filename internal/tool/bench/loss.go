package bench

import (
	"context"
	"fmt"
	"strings"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

// leastLoss stands for none. At zero the bridge would have no rule to run, and the
// rule's cost would be counted as the cost of loss.
const leastLoss = 1e-6

// A LossReport shows what random loss costs.
type LossReport struct {
	Conditions
	Size  int     `json:"size"` // of the stream's messages
	Clean LossRow `json:"clean"`
	Lossy LossRow `json:"lossy"`
	Kept  float64 `json:"bandwidth_ratio"` // lossy to clean
}

// A LossRow is for one rate of loss. Its counters are of both ends together.
type LossRow struct {
	Loss          float64    `json:"loss"` // a fraction, in each direction
	RoundTrips    RoundTrips `json:"round_trips"`
	PingTraffic   Traffic    `json:"ping_traffic"`
	Bandwidth     float64    `json:"bytes_per_second"`
	StreamTraffic Traffic    `json:"stream_traffic"`
}

// Loss measures a ping-pong, and a stream of the first of cfg.Sizes, across a bridge that
// drops a fraction of the packets, and across the same bridge when it drops next to none.
func Loss(ctx context.Context, cfg Config, fraction float64, worker []string) (LossReport, error) {
	if !(fraction >= leastLoss && fraction <= 0.5) {
		return LossReport{}, fmt.Errorf("the loss must be from %.4g%% to 50%%", 100*leastLoss)
	}
	s, err := newStudy(cfg, worker, lab.Config{Bridge: true})
	if err != nil {
		return LossReport{}, err
	}
	defer s.Close()
	at := func(loss float64) variant {
		v := s.pair(fmt.Sprintf("%.4g%% loss", 100*loss), job{Trial: lossTrial})
		v.prepare = func() error { return s.SetLoss(loss) }
		return v
	}
	results, err := s.run(ctx, at(leastLoss), at(fraction))
	if err != nil {
		return LossReport{}, err
	}
	clean, lossy := lossRow(leastLoss, results[0]), lossRow(fraction, results[1])
	return LossReport{s.conditions, cfg.Sizes[0], clean, lossy, ratio(lossy.Bandwidth, clean.Bandwidth)}, nil
}

func lossRow(loss float64, rounds []result) LossRow {
	row := LossRow{
		Loss:       loss,
		RoundTrips: medianTrips(rounds, func(r result) RoundTrips { return r.Loss.RoundTrips }),
		Bandwidth:  middle(column(rounds, func(r result) float64 { return r.Loss.Bandwidth })),
	}
	for _, r := range rounds {
		row.PingTraffic.add(r.Loss.PingTraffic)
		row.StreamTraffic.add(r.Loss.StreamTraffic)
	}
	return row
}

func measureLoss(c *client, size int) (row LossRow, err error) {
	row.PingTraffic, err = c.count(func() (err error) {
		row.RoundTrips, err = c.ping()
		return err
	})
	if err != nil {
		return row, err
	}
	var f Figures
	row.StreamTraffic, err = c.count(func() error { return c.stream(size, &f) })
	row.Bandwidth = f.Bandwidth
	return row, err
}

// String returns the report as a table.
func (r LossReport) String() string {
	const format = "%8s  %s %7s  %8s %7s %7s\n"
	var b strings.Builder
	b.WriteString("Two hosts on a bridge that drops packets at random, in each direction.\n\n")
	fmt.Fprintf(&b, "%8s  %44s  %24s\n", "", formatSize(pingSize)+" full round trip, µs", formatSize(r.Size)+" stream")
	fmt.Fprintf(&b, format, "loss", tripsHeading, "resent", "MB/s", "kept", "resent")
	for _, row := range []LossRow{r.Clean, r.Lossy} {
		fmt.Fprintf(&b, format, fmt.Sprintf("%.4g%%", 100*row.Loss), row.RoundTrips.cells(), percent(row.PingTraffic.resentShare()),
			number(row.Bandwidth/1e6, ""), percent(ratio(row.Bandwidth, r.Clean.Bandwidth)), percent(row.StreamTraffic.resentShare()))
	}
	return b.String() + r.footer()
}
