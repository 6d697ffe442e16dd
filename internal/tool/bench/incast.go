package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/xnic-net/xnic"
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
	// The receiver is the client of the incast, since it alone sees every sender's share.
	incast := contender{Name: "incast", Workload: "incast", client: &h.server}
	for _, host := range h.lab.Hosts {
		if host != h.server.host {
			incast.servers = append(incast.servers, onHost(host, h.client.cpus...))
		}
	}
	// Each workload fills its own part of this type.
	type figures struct {
		IncastFigures
		PassingFigures
	}
	rounds, err := alternateWorkers[figures](h, incast, contender{Name: "passing", Workload: "passing"})
	if err != nil {
		return nil, err
	}
	r.Conditions = h.conditions
	r.Incast = summarize(rounds[0]).IncastFigures
	r.Passing = summarize(rounds[1]).PassingFigures
	r.LinkShare = r.Incast.Goodput / float64(r.Rate)
	return r, nil
}

// incastMessage is made from the key, so that both ends know it.
func (w *worker) incastMessage() []byte {
	return bytes.Repeat(w.Key, w.Sizes[0]/len(w.Key)+1)[:w.Sizes[0]]
}

func (w *worker) incastTimeout() time.Duration { return 2*w.Duration + 6*baseTimeout }

// sendIncast sends from the receiver's first signal until its second, and then reports its counters.
func sendIncast(w *worker) error {
	t := w.sessions[0]
	t.setTimeout(w.incastTimeout())
	if err := t.awaitReady(); err != nil {
		return err
	}
	message := w.incastMessage()
	requests := []xnic.Request{t.endpoint.StartRecv(t.peer, readyTag, t.ready[:])}
	for range incastDepth {
		requests = append(requests, t.endpoint.StartSend(t.peer, bulkTag, message))
	}
	for {
		i, _, err := xnic.WaitAny(t.ctx, requests...)
		if err != nil {
			return err
		}
		if i == 0 {
			discard(requests...)
			return put(t, reply{Traffic: t.traffic()})
		}
		requests[i] = t.endpoint.StartSend(t.peer, bulkTag, message)
	}
}

// A sink receives from all the senders of an incast.
type sink struct {
	endpoint *xnic.Endpoint
	expected []byte
	buffers  [][]byte
	requests []xnic.Request
}

func (s *sink) post(buffer []byte) xnic.Request {
	return s.endpoint.StartRecv(xnic.AnyPeer, bulkTag, buffer)
}

// drain returns the bytes of the messages that each peer completed within the duration.
func (s *sink) drain(ctx context.Context, duration time.Duration) (map[int]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	received := map[int]float64{}
	for ctx.Err() == nil {
		i, status, err := xnic.WaitAny(ctx, s.requests...)
		if errors.Is(err, context.DeadlineExceeded) {
			break
		}
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(s.buffers[i], s.expected) {
			return nil, errCorrupt
		}
		received[status.Peer] += float64(status.Len)
		clear(s.buffers[i])
		s.requests[i] = s.post(s.buffers[i])
	}
	return received, nil
}

func receiveIncast(w *worker) (any, error) {
	s := sink{endpoint: w.sessions[0].endpoint, expected: w.incastMessage()}
	s.buffers = slices.Collect(slices.Chunk(make([]byte, incastDepth*len(w.sessions)*len(s.expected)), len(s.expected)))
	s.requests = collect(s.buffers, s.post)
	defer discard(s.requests...)
	if err := w.signalSenders(); err != nil {
		return nil, err
	}
	if _, err := s.drain(w.ctx, w.Duration/5); err != nil {
		return nil, err
	}
	start := time.Now()
	received, err := s.drain(w.ctx, w.Duration)
	elapsed := time.Since(start)
	if err := errors.Join(err, w.signalSenders()); err != nil {
		return nil, err
	}
	traffic := &w.result.Traffic
	var shares []float64
	for _, t := range w.sessions {
		r, err := get[reply](t)
		if err != nil {
			return nil, err
		}
		traffic.Server.add(r.Traffic)
		shares = append(shares, received[t.peer])
	}
	traffic.Client = w.conn.traffic()
	goodput := 8 * sum(shares) / elapsed.Seconds()
	return IncastFigures{Goodput: goodput, Fairness: jainIndex(shares), Resent: traffic.Server.resentShare()}, nil
}

// signalSenders starts the senders, or stops them.
func (w *worker) signalSenders() error {
	for _, t := range w.sessions {
		t.setTimeout(w.incastTimeout())
		if err := t.sayReady(); err != nil {
			return err
		}
	}
	return nil
}

// jainIndex is Jain's fairness index: 1 for equal shares, and 1/n if one of n has everything.
func jainIndex(shares []float64) float64 {
	squares := collect(shares, func(share float64) float64 { return share * share })
	return ratio(sum(shares)*sum(shares), float64(len(shares))*sum(squares))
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
