package bench

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/xnic-net/xnic"
)

// floodDepth is how many messages each sender of an incast keeps in progress. The
// receiver posts as many for each, so that only congestion control holds them back.
const floodDepth = 8

// floodMessage is new in each heat, and known to both ends.
func (w *worker) floodMessage() []byte {
	return bytes.Repeat(w.Key, w.Sizes[0]/len(w.Key)+1)[:w.Sizes[0]]
}

func (w *worker) floodPatience() time.Duration { return 2*w.Duration + 6*basePatience }

// flood sends from the receiver's first word until its second, and then gives its counters.
func (w *worker) flood(t *endpointTransport) error {
	t.allow(w.floodPatience())
	if err := t.awaitReady(); err != nil {
		return err
	}
	message := w.floodMessage()
	requests := []xnic.Request{t.endpoint.StartRecv(t.peer, readyTag, t.ready[:])}
	for range floodDepth {
		requests = append(requests, t.endpoint.StartSend(t.peer, bulkTag, message))
	}
	for {
		i, _, err := xnic.WaitAny(t.ctx, requests...)
		if err != nil {
			return err
		}
		if i == 0 {
			discard(requests...)
			return put(t, answer{Traffic: t.traffic()})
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

func newSink(e *xnic.Endpoint, expected []byte, depth int) *sink {
	s := &sink{endpoint: e, expected: expected}
	s.buffers = slices.Collect(slices.Chunk(make([]byte, depth*len(expected)), len(expected)))
	for _, buffer := range s.buffers {
		s.requests = append(s.requests, e.StartRecv(xnic.AnyPeer, bulkTag, buffer))
	}
	return s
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
		s.requests[i] = s.endpoint.StartRecv(xnic.AnyPeer, bulkTag, s.buffers[i])
	}
	return received, nil
}

// gather is the receiver of an incast.
func (w *worker) gather(senders []*endpointTransport, r *result) error {
	first := senders[0]
	s := newSink(first.endpoint, w.floodMessage(), floodDepth*len(senders))
	defer discard(s.requests...)
	if err := w.signal(senders); err != nil {
		return err
	}
	if _, err := s.drain(first.session, w.Duration/5); err != nil {
		return err
	}
	start := time.Now()
	received, err := s.drain(first.session, w.Duration)
	elapsed := time.Since(start)
	if err := errors.Join(err, w.signal(senders)); err != nil {
		return err
	}
	var shares []float64
	for _, t := range senders {
		a, err := get[answer](t)
		if err != nil {
			return err
		}
		r.Traffic.Server.add(a.Traffic)
		r.Incast.Goodput += 8 * received[t.peer] / elapsed.Seconds()
		shares = append(shares, received[t.peer])
	}
	r.Traffic.Client = first.traffic()
	r.Incast.Fairness, r.Incast.Resent = jainIndex(shares), r.Traffic.Server.resentShare()
	return nil
}

// signal starts the senders, or stops them.
func (w *worker) signal(senders []*endpointTransport) error {
	for _, t := range senders {
		t.allow(w.floodPatience())
		if err := t.sayReady(); err != nil {
			return err
		}
	}
	return nil
}

// jainIndex is 1 for equal shares, and 1/n where one of n has everything.
func jainIndex(shares []float64) float64 {
	var sum, squares float64
	for _, share := range shares {
		sum, squares = sum+share, squares+share*share
	}
	return ratio(sum*sum, float64(len(shares))*squares)
}
