package xnic

import (
	"fmt"

	"github.com/xnic-net/xnic/internal/device/capture"
	"github.com/xnic-net/xnic/internal/statsock"
	"github.com/xnic-net/xnic/proto/link"
	"github.com/xnic-net/xnic/proto/msg"
)

// A report is what the endpoint tells xnic stat, which reads it as a stat.Endpoint.
type report struct {
	Info       Info            `json:"info"`
	Stats      Stats           `json:"stats"`
	RoundTrips link.RoundTrips `json:"round_trips"`
	Pending    int             `json:"pending"`
	Waits      []msg.Wait      `json:"waits"`
}

// light lets xnic stat find the endpoint, which works no worse if that fails.
func (e *Endpoint) light(config *Config, rank int) {
	var err error
	e.beacon, err = statsock.Serve(statsock.Endpoint, rank, e.addr, e.report)
	if err != nil && config.Logger != nil {
		config.Logger.Warn("xnic: xnic stat will not show this endpoint", "cause", err)
	}
}

func (e *Endpoint) report() report {
	r := report{Info: e.Info(), Stats: e.Stats()}
	e.lock()
	defer e.unlock()
	e.stack.Link.AddRoundTrips(&r.RoundTrips)
	r.Waits, r.Pending = e.messages.Waits(e.now(), e.awaited())
	return r
}

// awaited returns the operations for which goroutines wait, or as many as a report holds.
func (d *driver) awaited() (ops []*msg.Op) {
	add := func(w *waiter) {
		if w != nil && w.op != nil && w.op.Waiter == w {
			ops = append(ops, w.op)
		}
	}
	add(d.spinner)
	add(d.sleeper)
	for w := d.parked.Front(); w != nil && len(ops) < msg.MaxWaits; w = w.node.Next() {
		add(w)
	}
	return ops
}

// record starts the capture, if config asks for one.
func (o *outlet) record(config *Config, rank int) error {
	if config.CaptureDir == "" {
		return nil
	}
	label := "xnic"
	if rank != statsock.NoRank {
		label = fmt.Sprint("rank", rank)
	}
	recorder, err := capture.Wrap(o.device, config.CaptureDir, label)
	if err != nil {
		return fmt.Errorf("CaptureDir (or %s): %w", captureVariable, err)
	}
	o.device, o.info.Capture = recorder, recorder.File()
	return nil
}
