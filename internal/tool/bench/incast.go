package bench

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	maxSenders = 64
	leastQueue = 2 << 10 // room for a frame

	// incastDepth is how many messages each sender keeps in progress. The receiver posts as many
	// for each, so that only congestion control limits the senders.
	incastDepth = 8

	// transferSize costs little memory: the sender's pages are never written, and the
	// receiver's only as far as the transfer gets.
	transferSize = 1 << 30
)

// An IncastReport shows how senders, and the messages of one sender, share a bottleneck.
type IncastReport struct {
	Conditions
	Senders   int            `json:"senders"`
	Rate      uint64         `json:"bits_per_second"`
	Queue     int            `json:"queue_bytes"`
	Incast    IncastFigures  `json:"incast"`
	LinkShare float64        `json:"link_share"` // the goodput divided by Rate, which includes headers
	Passing   PassingFigures `json:"passing"`
}

// IncastFigures are for all the senders together.
type IncastFigures struct {
	Goodput  float64 `json:"goodput_bits_per_second"`
	Fairness float64 `json:"jain_index"`
	Resent   float64 `json:"resent_share"` // of the senders' packets
}

// PassingFigures compare short messages on an idle link with those that share it with
// a long transfer to the same peer.
type PassingFigures struct {
	Idle     RoundTrips `json:"idle"`
	Busy     RoundTrips `json:"busy"`
	BulkRate float64    `json:"bulk_packets_per_second"` // of the transfer meanwhile
}

// Incast measures senders that all stream through one port, and then short messages that pass
// a long transfer through that port.
func Incast(h *Harness) (fmt.Stringer, error) {
	r := IncastReport{Senders: h.Senders, Rate: uint64(h.RateMbit) * 1e6, Queue: int(h.QueueKiB) << 10}
	if r.Senders < 1 || r.Senders > maxSenders || r.Queue < leastQueue || r.Queue > maxSize {
		return nil, fmt.Errorf("an incast needs 1 to %d senders, and a queue of %s to %s",
			maxSenders, FormatSize(leastQueue), FormatSize(maxSize))
	}
	if err := h.openLab(lab.Config{Hosts: r.Senders + 1, Bridge: true}); err != nil {
		return nil, err
	}
	if err := h.lab.Throttle(h.server.host, r.Rate, uint32(r.Queue)); err != nil {
		return nil, err
	}
	// Each measurement fills its own part of this type.
	type figures struct {
		IncastFigures
		PassingFigures
	}
	rounds, err := alternate(h, []Contender{"incast", "passing"}, func(name Contender) (figures, error) {
		if name == "incast" {
			incast, err := h.runIncast()
			return figures{IncastFigures: incast}, err
		}
		passing, err := runWorkers[PassingFigures](h, contender{Name: name, Workload: "passing"})
		return figures{PassingFigures: passing.Value}, err
	})
	if err != nil {
		return nil, err
	}
	r.Conditions = h.conditions
	r.Incast = summarize(rounds[0]).IncastFigures
	r.Passing = summarize(rounds[1]).PassingFigures
	r.LinkShare = r.Incast.Goodput / float64(r.Rate)
	return r, nil
}

// runIncast has all other hosts stream to the server's. The first interval is a warm-up.
func (h *Harness) runIncast() (IncastFigures, error) {
	const measured = 5
	run := flowRun{depth: incastDepth, intervals: 1 + measured, interval: max(h.Duration/measured, 1)}
	for _, host := range h.lab.Hosts {
		if host != h.server.host {
			run.flows = append(run.flows, flow{protocol: Xnic, from: host, to: h.server.host})
		}
	}
	records, err := h.runFlows(run)
	if err != nil {
		return IncastFigures{}, err
	}
	goodputs := collect(records, func(r flowRecord) float64 { return r.goodputFrom(1) })
	return IncastFigures{Goodput: sum(goodputs), Fairness: jainIndex(goodputs), Resent: resentShare(records)}, nil
}

func measurePassing(w *worker) (any, error) {
	var f PassingFigures
	w.conn.duration /= 2 // The run has two measurements.
	if err := w.conn.ping(&f.Idle); err != nil {
		return nil, err
	}
	t := w.sessions[0]
	transfer := t.endpoint.StartSend(t.peer, bulkTag, make([]byte, transferSize))
	defer discard(transfer)
	start := time.Now()
	if err := w.conn.ping(&f.Busy); err != nil {
		return nil, err
	}
	f.BulkRate = float64(t.endpoint.Stats().Link.BulkSent) / time.Since(start).Seconds()
	if _, done, err := transfer.Test(); done {
		return nil, cmp.Or(err, errors.New("the transfer ended before the measurement: lower the rate or the duration"))
	}
	return f, nil
}

func servePassing(w *worker) error {
	t := w.sessions[0]
	transfer := t.endpoint.StartRecv(t.peer, bulkTag, make([]byte, transferSize))
	defer discard(transfer)
	return serve(t)
}

// String returns the report as a table.
func (r IncastReport) String() string {
	t := table{format: "%-26s%s"}
	t.printf("Senders: %d, on a bridge. The receiver's port carries %s Mbit/s, and queues %s.\n\n",
		r.Senders, figure(float64(r.Rate)/1e6), FormatSize(r.Queue))
	t.printf("goodput         %s Mbit/s, %s of the link\n", figure(r.Incast.Goodput/1e6), percent(r.LinkShare))
	t.printf("Jain's index    %.3f\npackets resent  %s\n\n", r.Incast.Fairness, percent(r.Incast.Resent))
	t.row(FormatSize(pingSize)+" full round trip, µs", tripsHeading)
	t.row("on the idle link", r.Passing.Idle.cells())
	t.row("during a 1 GiB transfer", r.Passing.Busy.cells())
	t.printf("The transfer sent %s packets a second meanwhile. A full queue takes %s µs to drain.\n",
		figure(r.Passing.BulkRate), figure(8e6*float64(r.Queue)/float64(r.Rate)))
	return t.String() + r.footer()
}
