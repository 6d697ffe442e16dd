package bench

import (
	"fmt"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

// leastLoss replaces a loss of zero. At zero the bridge would run no rule, and the cost of the
// rule would be counted as the cost of loss.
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

// Loss measures a ping-pong and a stream across a bridge that drops a share of the packets,
// and across the same bridge when it drops almost none.
func Loss(h *Harness) (fmt.Stringer, error) {
	fraction := h.LossPercent / 100
	if !(fraction >= leastLoss && fraction <= 0.5) {
		return nil, fmt.Errorf("the loss must be from %.4g%% to 50%%", 100*leastLoss)
	}
	if err := h.openLab(lab.Config{Bridge: true}); err != nil {
		return nil, err
	}
	at := func(loss float64) contender {
		name := Contender(fmt.Sprintf("%.4g%% loss", 100*loss))
		return contender{Name: name, Workload: "loss", prepare: func() error { return h.lab.SetLoss(loss) }}
	}
	rounds, err := alternateWorkers[LossRow](h, at(leastLoss), at(fraction))
	if err != nil {
		return nil, err
	}
	r := LossReport{Conditions: h.conditions, Size: h.Sizes[0], Clean: summarize(rounds[0]), Lossy: summarize(rounds[1])}
	r.Clean.Loss = leastLoss
	r.Lossy.Loss = fraction
	r.Kept = ratio(r.Lossy.Bandwidth, r.Clean.Bandwidth)
	return r, nil
}

func measureLoss(w *worker) (_ any, err error) {
	var row LossRow
	row.PingTraffic, err = w.conn.count(func() error { return w.conn.ping(&row.RoundTrips) })
	if err != nil {
		return nil, err
	}
	var f Figures
	row.StreamTraffic, err = w.conn.count(func() error { return w.conn.stream(w.Sizes[0], &f) })
	row.Bandwidth = f.Bandwidth
	return row, err
}

// String returns the report as a table.
func (r LossReport) String() string {
	t := table{format: "%8s  %s %7s  %8s %7s %7s"}
	t.printf("Two hosts on a bridge that drops packets at random, in each direction.\n\n")
	t.printf("%8s  %44s  %24s\n", "", FormatSize(pingSize)+" full round trip, µs", FormatSize(r.Size)+" stream")
	t.row("loss", tripsHeading, "resent", "MB/s", "kept", "resent")
	for _, row := range []LossRow{r.Clean, r.Lossy} {
		t.row(fmt.Sprintf("%.4g%%", 100*row.Loss), row.RoundTrips.cells(), percent(row.PingTraffic.resentShare()),
			row.Bandwidth/1e6, percent(ratio(row.Bandwidth, r.Clean.Bandwidth)), percent(row.StreamTraffic.resentShare()))
	}
	return t.String() + r.footer()
}
