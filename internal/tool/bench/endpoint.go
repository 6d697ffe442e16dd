package bench

import (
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
	bulkTag  // the load of a trial, beside its orders
)

// An endpointTransport is xnic as any program would use it.
type endpointTransport struct {
	endpoint *xnic.Endpoint
	peer     int
	before   Traffic

	session context.Context
	ctx     context.Context
	cancel  context.CancelFunc

	requests [mostWindowsPosted][windowMessages]xnic.Request
	spare    []byte // for all but one of the windows that are posted
	ready    [1]byte
}

func (c Config) endpoint(addr string) xnic.Config {
	return xnic.Config{Addr: addr, Device: c.Device, Protection: c.Protection, Attach: c.Attach}
}

// greet connects to a server, and waits until that is free.
func greet(ctx context.Context, e *xnic.Endpoint, addr string) (*endpointTransport, error) {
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

// admit waits for the next client that is still there.
func admit(ctx context.Context, e *xnic.Endpoint) (*endpointTransport, error) {
	for {
		status, err := e.Recv(ctx, xnic.AnyPeer, helloTag, nil)
		if errors.Is(err, xnic.ErrTruncated) {
			continue // not a client of ours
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

// Close ends the session, and leaves the endpoint open.
func (t *endpointTransport) Close() error {
	t.cancel()
	return nil
}

// evict drops the peer of a failed session, so that its messages hold no memory and
// the endpoint's Close does not wait for it.
func (t *endpointTransport) evict() { _ = t.endpoint.Evict(t.peer) }

func (t *endpointTransport) allow(limit time.Duration) {
	t.cancel()
	t.ctx, t.cancel = context.WithTimeout(t.session, limit)
}

func (t *endpointTransport) traffic() Traffic { return trafficOf(t.endpoint).since(t.before) }

func trafficOf(e *xnic.Endpoint) Traffic { return trafficIn(e.Stats()) }

func trafficIn(s xnic.Stats) Traffic {
	t := datagrams(s.Device, s.Link)
	t.Shared, t.Node = s.Shared.Sent+s.Shared.Received, s.Node.Sent+s.Node.Received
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
