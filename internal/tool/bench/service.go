package bench

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/xnet"
)

// A Service is the code of both ends of a Match. Each end is a process, whose exit frees what it has opened.
type Service struct {
	Start   func(*End) error // returns once the server listens
	Measure func(*End) ([]Quantity, error)
}

// An End is the client or a server of a Match.
type End struct {
	*worker
	// Endpoint is set over xnic, and TLS otherwise. The latter serves both sides of a handshake.
	Endpoint *xnic.Endpoint
	TLS      *tls.Config

	network *xnet.Network
}

// Listen listens at the end's address, on xnet or on plain TCP.
func (e *End) Listen() (net.Listener, error) {
	if e.network != nil {
		return e.network.Listen("tcp", e.Local.String())
	}
	return listenTCP(net.ListenConfig{}, e.Local)
}

// Dial dials on xnet or on plain TCP.
func (e *End) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if e.network != nil {
		return e.network.DialContext(ctx, network, addr)
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

// TimeCalls has the match's callers call an echo service, with a deadline on each call, and checks the replies.
func (e *End) TimeCalls(call CallFunc) ([]Quantity, error) { return e.timeCalls(call) }

// RunService is the body of a worker in a study of Matches. The program must call it when its argument is WorkerCommand.
func RunService(ctx context.Context, in io.Reader, out io.Writer, services map[string]Service) error {
	return work(ctx, in, out, func(w *worker) error {
		e, err := newEnd(w)
		if err != nil {
			return err
		}
		if w.Serve {
			return e.serve(services[w.Workload])
		}
		return e.measure(services[w.Workload])
	})
}

func newEnd(w *worker) (e *End, err error) {
	e = &End{worker: w}
	if w.Name != Xnic {
		e.TLS, err = tlsConfig(w.Key)
		return e, err
	}
	config := w.endpointConfig(w.Local.String())
	config.Key = w.Key
	config.Device = xnic.DeviceXDP
	e.Endpoint, err = xnic.Open(config)
	if err != nil {
		return nil, err
	}
	e.network = xnet.On(e.Endpoint)
	return e, nil
}

// serve serves until the harness asks for the counters.
func (e *End) serve(s Service) error {
	if err := s.Start(e); err != nil {
		return err
	}
	e.announce(e.Local)
	if err := e.in.Decode(new(struct{})); err != nil {
		return err
	}
	traffic, err := e.checkedTraffic()
	if err != nil {
		return err
	}
	e.reply(traffic)
	return nil
}

func (e *End) measure(s Service) (err error) {
	e.result.Value, err = s.Measure(e)
	if err != nil {
		return err
	}
	e.result.Traffic.Client, err = e.checkedTraffic()
	if err != nil {
		return err
	}
	if e.Endpoint != nil {
		e.result.Endpoint = e.Endpoint.Info().String()
	}
	e.reply(e.result)
	return nil
}

func (e *End) checkedTraffic() (Traffic, error) {
	if e.Endpoint == nil {
		return Traffic{}, nil
	}
	stats := e.Endpoint.Stats()
	return trafficIn(stats), CheckXDP(stats)
}

// CheckXDP returns an error unless the counters show that AF_XDP has carried an endpoint's traffic. The device hands
// GSO batches to the kernel by design, so those do not count against it. Nor do a few packets of handshakes and probes.
func CheckXDP(s xnic.Stats) error {
	const allowance = 16
	d := s.Device
	unbatched := d.KernelSent - min(d.KernelSent, s.Link.InTrains)
	if d.XDPSent == 0 || d.XDPReceived == 0 || unbatched > d.XDPSent/10+allowance || s.Shared.Sent+s.Node.Sent > 0 {
		return fmt.Errorf("AF_XDP did not carry the traffic: %+v, with %d sent in GSO batches", d, s.Link.InTrains)
	}
	return nil
}
