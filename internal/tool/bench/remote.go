package bench

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/route"
)

// Listen serves one client after another until it is interrupted. The clients choose what
// to measure. The key comes from the file XNIC_KEY_FILE.
func Listen(h *Harness) (fmt.Stringer, error) {
	e, err := xnic.Open(h.endpointConfig(h.Addr))
	if err != nil {
		return nil, err
	}
	defer e.Close()
	fmt.Fprintf(h.Progress, "listening on %s: %s\n", e.Addr(), e.Info())
	return nil, h.profiled("xnic server", func() error {
		for {
			t, err := accept(h.ctx, e)
			if h.ctx.Err() != nil {
				return nil
			} else if err != nil {
				return err
			}
			addr := e.PeerAddr(t.peer)
			fmt.Fprintf(h.Progress, "%s: started\n", addr)
			if err := serve(t); err != nil { // A client's failure does not end the server.
				fmt.Fprintf(h.Progress, "%s: dropped: %v\n", addr, err)
				t.evict()
			} else {
				fmt.Fprintf(h.Progress, "%s: finished\n", addr)
			}
			t.cancel()
		}
	})
}

// Connect measures xnic between this host and one that runs Listen.
func Connect(h *Harness) (report fmt.Stringer, err error) {
	local, server, err := resolve(h.Addr, h.ownsAddress())
	if err != nil {
		return nil, err
	}
	e, err := xnic.Open(h.endpointConfig(local.String()))
	if err != nil {
		return nil, err
	}
	defer e.Close()
	fmt.Fprintf(h.Progress, "connecting to %v, which serves one client at a time\n", server)
	t, err := dial(h.ctx, e, server.String())
	if err != nil {
		return nil, err
	}
	err = h.profiled("xnic client", func() (err error) {
		report, err = h.sweepSession(t, Report{Setting: BetweenHosts, Server: server.String()})
		return err
	})
	if err != nil {
		t.evict()
	}
	return report, err
}

// sweepSession runs all rounds over one session, and completes r.
func (h *Harness) sweepSession(t *endpointTransport, r Report) (fmt.Stringer, error) {
	r.Conditions = Conditions{Rounds: h.Rounds, Endpoint: t.endpoint.Info().String()}
	c := client{transport: t, duration: h.Duration}
	contenders := []contender{{Name: Xnic}}
	rounds, err := alternate(h, contenders, func(contender) ([]Figures, error) { return c.sweep(h.Sizes) })
	if err != nil {
		return nil, err
	}
	r.Rows = sweepRows(h.Sizes, contenders, rounds)
	r.Traffic, err = c.finish()
	return r, err
}

// betweenRanks joins a job. Rank 0 measures, and the first rank on another host serves, or else rank 1.
func (h *Harness) betweenRanks(
	command string, serve func(*endpointTransport) error, measure func(*endpointTransport, Report) (fmt.Stringer, error),
) (fmt.Stringer, error) {
	return h.asJob(func(job *xnic.Job) (fmt.Stringer, error) {
		if job.Size() == 1 {
			err := fmt.Errorf("a job of one rank has nothing to measure: start two, as in xnic run -n 2 %s", command)
			return nil, errors.Join(err, job.Close())
		}
		partner := 1
		for rank := range job.Size() {
			if job.Host(rank) != job.Host(0) {
				partner = rank
				break
			}
		}
		switch job.Rank() {
		case partner:
			return nil, serve(newEndpointTransport(h.ctx, job.Endpoint, 0))
		case 0:
			r := Report{Setting: BetweenRanks, Server: fmt.Sprintf("rank %d at %s", partner, job.PeerAddr(partner))}
			return measure(newEndpointTransport(h.ctx, job.Endpoint, partner), r)
		}
		return nil, nil
	})
}

// ownsAddress reports whether the device has an address of its own, which the kernel's routes may
// not cover. A job's manager has none before its first client.
func (c Config) ownsAddress() bool {
	device := cmp.Or(c.Device, xnic.Device(os.Getenv("XNIC_DEVICE")))
	return device == xnic.DeviceDPDK || device == xnic.DeviceNode && os.Getenv(node.JobVariable) == ""
}

// resolve resolves the server's address, and picks ours from the route to it.
// With an address of its own, the client has AF_XDP from its first packet.
func resolve(addr string, wildcard bool) (local, server netip.AddrPort, err error) {
	resolved, err := net.ResolveUDPAddr("udp", addr)
	if err != nil {
		return local, server, err
	}
	server = netip.AddrPortFrom(resolved.AddrPort().Addr().Unmap(), resolved.AddrPort().Port())
	if !server.IsValid() || server.Port() == 0 {
		return local, server, fmt.Errorf("%q is not a server's host and port, such as 10.0.0.1:7400", addr)
	}
	if wildcard {
		return netip.AddrPortFrom(netip.IPv4Unspecified(), 0), server, nil
	}
	table, err := route.Open()
	if err != nil {
		return local, server, err
	}
	defer table.Close()
	source, err := table.Source(server.Addr())
	return netip.AddrPortFrom(source, 0), server, err
}
