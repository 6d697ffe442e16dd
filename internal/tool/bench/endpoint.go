package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/device"
	"github.com/xnic-net/xnic/proto/link"
)

const (
	helloTag uint64 = iota + 1 // a client asks for its turn, and the server grants it
	dataTag
	readyTag // a stream's first receives are posted, or it is complete
	bulkTag  // a workload's bulk traffic, beside its commands
)

// An endpointTransport is xnic as any program would use it.
type endpointTransport struct {
	endpoint *xnic.Endpoint
	peer     int
	before   Traffic

	session context.Context
	ctx     context.Context
	cancel  context.CancelFunc

	requests [maxWindowsPosted][windowMessages]xnic.Request
	spare    []byte // for all but one of the windows that are posted
	ready    [1]byte
}

// dial connects to a server, and waits until the server accepts the session.
func dial(ctx context.Context, e *xnic.Endpoint, addr string) (*endpointTransport, error) {
	peer, err := e.Connect(ctx, addr)
	if err != nil {
		return nil, err
	}
	if err := e.Send(ctx, peer, helloTag, nil); err != nil {
		return nil, err
	}
	if _, err := e.Recv(ctx, peer, helloTag, nil); err != nil {
		return nil, err
	}
	return newEndpointTransport(ctx, e, peer), nil
}

// accept waits for the next client that is still alive.
func accept(ctx context.Context, e *xnic.Endpoint) (*endpointTransport, error) {
	for {
		status, err := e.Recv(ctx, xnic.AnyPeer, helloTag, nil)
		if errors.Is(err, xnic.ErrTruncated) {
			continue // The sender is not a benchmark client.
		}
		if err != nil {
			return nil, err
		}
		if e.Send(ctx, status.Peer, helloTag, nil) == nil {
			return newEndpointTransport(ctx, e, status.Peer), nil
		}
	}
}

func newEndpointTransport(ctx context.Context, e *xnic.Endpoint, peer int) *endpointTransport {
	t := &endpointTransport{endpoint: e, peer: peer, session: ctx, ctx: ctx, cancel: func() {}}
	t.before = t.traffic()
	return t
}

// evict drops the peer of a failed session, so that its messages hold no memory and
// the endpoint's Close does not wait for it.
func (t *endpointTransport) evict() { _ = t.endpoint.Evict(t.peer) }

func (t *endpointTransport) setTimeout(limit time.Duration) {
	t.cancel()
	t.ctx, t.cancel = context.WithTimeout(t.session, limit)
}

func (t *endpointTransport) traffic() Traffic { return trafficIn(t.endpoint.Stats()).since(t.before) }

func trafficIn(s xnic.Stats) Traffic {
	t := datagrams(s.Device, s.Link)
	t.Shared = s.Shared.Sent + s.Shared.Received
	t.Node = s.Node.Sent + s.Node.Received
	return t
}

func datagrams(d device.Stats, l link.Stats) Traffic {
	return Traffic{
		XDP: d.XDPSent + d.XDPReceived, DPDK: d.DPDKSent + d.DPDKReceived, Kernel: d.KernelSent + d.KernelReceived,
		Sent: l.PacketsSent, Resent: l.Resent,
	}
}

func (t *endpointTransport) send(message []byte) error {
	return t.endpoint.Send(t.ctx, t.peer, dataTag, message)
}

func (t *endpointTransport) receive(message []byte) error {
	status, err := t.endpoint.Recv(t.ctx, t.peer, dataTag, message)
	if err == nil && status.Len != len(message) {
		return fmt.Errorf("got %d bytes where %d were due", status.Len, len(message))
	}
	return err
}

func (t *endpointTransport) sayReady() error {
	return t.endpoint.Send(t.ctx, t.peer, readyTag, t.ready[:])
}

func (t *endpointTransport) awaitReady() error {
	_, err := t.endpoint.Recv(t.ctx, t.peer, readyTag, t.ready[:])
	return err
}

func discard(requests ...xnic.Request) {
	for _, r := range requests {
		r.Cancel()
		_, _, _ = r.Test() // Collecting the result frees the request.
	}
}

// A receiver keeps two windows posted. Where those are less than postedBytes it keeps
// more, since one packet then brings a whole window.
const (
	postedBytes      = 128 << 10
	maxWindowsPosted = 16
)

// sendStream waits for no reply until the end, like the baselines.
func (t *endpointTransport) sendStream(window [][]byte, times int) error {
	if err := t.awaitReady(); err != nil {
		return err
	}
	if err := t.sendWindows(window, times); err != nil {
		return err
	}
	return t.awaitReady()
}

func (t *endpointTransport) sendWindows(window [][]byte, times int) error {
	return t.runWindows(window, times, func(_ int, message []byte) xnic.Request { return t.endpoint.StartSend(t.peer, dataTag, message) })
}

// runWindows starts each window before it waits for the one before, so the link never drains.
func (t *endpointTransport) runWindows(window [][]byte, times int, start func(i int, message []byte) xnic.Request) error {
	for turn := range times + 1 {
		if turn < times {
			for i, message := range window {
				t.requests[turn%2][i] = start(i, message)
			}
		}
		if turn > 0 {
			if err := xnic.WaitAll(t.ctx, t.requests[(turn-1)%2][:len(window)]...); err != nil {
				return t.abandon(err)
			}
		}
	}
	return nil
}

// receiveStream counts windows down, so that the last lands in the caller's.
func (t *endpointTransport) receiveStream(window [][]byte, times int) error {
	size := len(window[0])
	span := size * len(window)
	depth := min(max(postedBytes/span, 2), maxWindowsPosted)
	if need := (depth - 1) * span; len(t.spare) < need {
		t.spare = bytes.Repeat([]byte{1}, need) // Filling it takes the page faults now.
	}
	post := func(left int) {
		slot := left % depth
		for i, buffer := range window {
			if slot > 0 {
				buffer = t.spare[(slot-1)*span+i*size:][:size]
			}
			t.requests[slot][i] = t.endpoint.StartRecv(t.peer, dataTag, buffer)
		}
	}
	for left := times - 1; left >= max(times-depth, 0); left-- {
		post(left)
	}
	if err := t.sayReady(); err != nil {
		return t.abandon(err)
	}
	for left := times - 1; left >= 0; left-- {
		if err := xnic.WaitAll(t.ctx, t.requests[left%depth][:len(window)]...); err != nil {
			return t.abandon(err)
		}
		if left >= depth {
			post(left - depth)
		}
	}
	return t.sayReady()
}

// abandon cancels all requests after a failure, which releases their buffers.
func (t *endpointTransport) abandon(err error) error {
	for i := range t.requests {
		discard(t.requests[i][:]...)
	}
	return err
}
