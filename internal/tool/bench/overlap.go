package bench

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/xnic-net/xnic/internal/affinity"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// calibrationSteps take about a millisecond.
const calibrationSteps = 1 << 19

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

// Overlap measures a long send that starts before a computation of equal length, with and
// without Config.EngineCPUs. The computation has the first CPU. The peer has the second, and
// shares it with the engine if that has a thread of its own.
func Overlap(h *Harness) (fmt.Stringer, error) {
	if len(h.Sizes) != 1 || h.Sizes[0] < windowBytes {
		return nil, fmt.Errorf("overlap needs one size, of at least %s", FormatSize(windowBytes))
	}
	if h.oneCPU() {
		return nil, errors.New("overlap needs two CPUs, and this process may use only one")
	}
	if err := h.openLab(lab.Config{}); err != nil {
		return nil, err
	}
	bothCPUs := onHost(h.client.host, h.conditions.CPUs...)
	rounds, err := alternateWorkers[OverlapRow](h,
		contender{Name: "shared core", Workload: "overlap"},
		contender{Name: "own core", Workload: "overlap", EngineCPUs: h.server.cpus, client: &bothCPUs})
	if err != nil {
		return nil, err
	}
	return OverlapReport{Conditions: h.conditions, Size: h.Sizes[0], Shared: summarize(rounds[0]), OwnCore: summarize(rounds[1])}, nil
}

// An overlapTimer times a send and a computation, in milliseconds. It keeps its first error,
// and sends nothing after that.
type overlapTimer struct {
	*client
	session *endpointTransport
	state   uint64 // of the computation, stored so that the compiler keeps the work
	err     error
}

func measureOverlap(w *worker) (any, error) {
	// An explicit GOMAXPROCS keeps the runtime from following the affinity, which narrows here.
	runtime.GOMAXPROCS(1 + len(w.EngineCPUs))
	undo, err := affinity.Dedicate(w.CPUs[:1])
	if err != nil {
		return nil, err
	}
	defer undo()
	o := overlapTimer{client: w.conn, session: w.sessions[0], state: 1}
	o.randomize(w.Sizes[0])

	// The computation is calibrated to last as long as a send. The medians discount the first
	// send, which faults the peer's pages in.
	var rows []OverlapRow
	for range 3 {
		rows = append(rows, OverlapRow{Send: o.sendDuring(0), Compute: o.compute(calibrationSteps)})
	}
	calibration := summarize(rows)
	steps := int(calibrationSteps * calibration.Send / calibration.Compute)

	rows = nil
	for start := time.Now(); o.err == nil && (rows == nil || time.Since(start) < o.duration); {
		rows = append(rows, OverlapRow{Send: o.sendDuring(0), Compute: o.compute(steps), Together: o.sendDuring(steps)})
	}
	if o.err != nil {
		return nil, o.err
	}
	row := summarize(rows)
	row.Hidden = (row.Send + row.Compute - row.Together) / row.Send
	return row, o.verify(len(o.sent))
}

// sendDuring times a send to a posted receive, with a computation between its start and its wait.
func (o *overlapTimer) sendDuring(steps int) float64 {
	t := o.session
	if o.err == nil {
		_, o.err = o.call(command{Op: opStream, Size: uint32(len(o.sent)), Count: 1})
	}
	if o.err == nil {
		o.err = t.awaitReady()
	}
	if o.err != nil {
		return 0
	}
	start := time.Now()
	request := t.endpoint.StartSend(t.peer, dataTag, o.sent)
	o.compute(steps)
	_, o.err = request.Wait(t.ctx)
	elapsed := time.Since(start)
	if o.err == nil {
		o.err = t.awaitReady()
	}
	return elapsed.Seconds() * 1e3
}

// compute does a fixed amount of work, a chain of xorshifts, so that it ends later if it loses the CPU.
func (o *overlapTimer) compute(steps int) float64 {
	start := time.Now()
	x := o.state
	for range steps {
		x ^= x << 13
		x ^= x >> 7
		x ^= x << 17
	}
	o.state = x
	return time.Since(start).Seconds() * 1e3
}

// String returns the report as a table.
func (r OverlapReport) String() string {
	t := table{format: "%-24s %9s %11s %12s %8s"}
	t.printf("Two hosts on a veth pair. A send of %s starts before a computation on CPU %d; the peer has CPU %d.\n\n",
		FormatSize(r.Size), r.CPUs[0], r.CPUs[1])
	t.row("engine", "send, ms", "compute, ms", "together, ms", "hidden")
	t.row("on the computing core", r.Shared.Send, r.Shared.Compute, r.Shared.Together, percent(r.Shared.Hidden))
	t.row(fmt.Sprint("own thread on CPU ", r.CPUs[1]), r.OwnCore.Send, r.OwnCore.Compute, r.OwnCore.Together, percent(r.OwnCore.Hidden))
	return t.String() + r.footer()
}
