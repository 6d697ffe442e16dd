package bench

import (
	"context"
	"fmt"
	"strings"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	maxSenders = 64
	leastQueue = 2 << 10 // room for a frame
)

// A Bottleneck is a port with a queue, and the hosts that send through it.
type Bottleneck struct {
	Senders int    `json:"senders"`
	Rate    uint64 `json:"bits_per_second"`
	Queue   int    `json:"queue_bytes"`
}

// An IncastReport shows how senders, and the messages of one sender, share a bottleneck.
type IncastReport struct {
	Conditions
	Bottleneck
	Incast IncastFigures `json:"incast"`
	// LinkShare is the goodput over the link's rate, which headers take part of.
	LinkShare float64        `json:"link_share"`
	Passing   PassingFigures `json:"passing"`
}

// IncastFigures are for all the senders together.
type IncastFigures struct {
	Goodput  float64 `json:"goodput_bits_per_second"`
	Fairness float64 `json:"jain_index"`
	Resent   float64 `json:"resent_share"` // of the senders' packets
}

// Incast measures senders that all stream messages of the first of cfg.Sizes through a
// bottleneck, and then short messages that pass a long transfer through it.
func Incast(ctx context.Context, cfg Config, b Bottleneck, worker []string) (IncastReport, error) {
	if b.Senders < 1 || b.Senders > maxSenders || b.Queue < leastQueue || b.Queue > maxSize {
		return IncastReport{}, fmt.Errorf("an incast needs 1 to %d senders, and a queue of %s to %s",
			maxSenders, formatSize(leastQueue), formatSize(maxSize))
	}
	s, err := newStudy(cfg, worker, lab.Config{Hosts: b.Senders + 1, Bridge: true})
	if err != nil {
		return IncastReport{}, err
	}
	defer s.Close()
	receiver, cpus := s.Hosts[1], s.conditions.CPUs
	if err := s.Throttle(receiver, b.Rate, uint32(b.Queue)); err != nil {
		return IncastReport{}, err
	}
	// The receiver is the client, since it alone sees every sender's share.
	incast := variant{name: "incast", job: job{Trial: incastTrial}, client: labSeat(receiver, cpus[1])}
	for _, h := range s.Hosts {
		if h != receiver {
			incast.servers = append(incast.servers, labSeat(h, cpus[0]))
		}
	}
	results, err := s.run(ctx, incast, s.pair("passing", job{Trial: passingTrial}))
	if err != nil {
		return IncastReport{}, err
	}
	figures := IncastFigures{
		Goodput:  middle(column(results[0], func(r result) float64 { return r.Incast.Goodput })),
		Fairness: middle(column(results[0], func(r result) float64 { return r.Incast.Fairness })),
		Resent:   middle(column(results[0], func(r result) float64 { return r.Incast.Resent })),
	}
	return IncastReport{s.conditions, b, figures, figures.Goodput / float64(b.Rate), medianPassing(results[1])}, nil
}

// String returns the report as a table.
func (r IncastReport) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Senders: %d, on a bridge. The receiver's port carries %s Mbit/s, and queues %s.\n\n",
		r.Senders, number(float64(r.Rate)/1e6, ""), formatSize(r.Queue))
	fmt.Fprintf(&b, "goodput         %s Mbit/s, %s of the link\n", number(r.Incast.Goodput/1e6, ""), percent(r.LinkShare))
	fmt.Fprintf(&b, "Jain's index    %.3f\npackets resent  %s\n\n", r.Incast.Fairness, percent(r.Incast.Resent))
	fmt.Fprintf(&b, "%-26s%s\n", formatSize(pingSize)+" full round trip, µs", tripsHeading)
	fmt.Fprintf(&b, "%-26s%s\n", "on the idle link", r.Passing.Idle.cells())
	fmt.Fprintf(&b, "%-26s%s\n", "during a 1 GiB transfer", r.Passing.Busy.cells())
	fmt.Fprintf(&b, "The transfer sent %s packets a second meanwhile. A full queue takes %s µs to drain.\n",
		number(r.Passing.BulkRate, ""), number(8e6*float64(r.Queue)/float64(r.Rate), ""))
	return b.String() + r.footer()
}
