package bench

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/node"
	"github.com/xnic-net/xnic/internal/route"
)

// Listen serves one client after another until ctx ends. The clients choose what
// to measure. The key comes from the file XNIC_KEY_FILE.
func Listen(ctx context.Context, cfg Config, addr string) error {
	e, err := xnic.Open(cfg.endpoint(addr))
	if err != nil {
		return err
	}
	defer e.Close()
	fmt.Fprintf(cfg.Progress, "listening on %s: %s\n", e.Addr(), e.Info())
	return cfg.profiled("xnic server", func() error {
		for {
			if err := serveNext(ctx, cfg, e); ctx.Err() != nil {
				return nil
			} else if err != nil {
				return err
			}
		}
	})
}

// serveNext fails only if the endpoint does. A client's failure is its own.
func serveNext(ctx context.Context, cfg Config, e *xnic.Endpoint) error {
	t, err := admit(ctx, e)
	if err != nil {
		return err
	}
	defer t.Close()
	addr := e.PeerAddr(t.peer)
	fmt.Fprintf(cfg.Progress, "%s: started\n", addr)
	if err := serve(t); err != nil {
		fmt.Fprintf(cfg.Progress, "%s: dropped: %v\n", addr, err)
		t.evict()
		return nil
	}
	fmt.Fprintf(cfg.Progress, "%s: finished\n", addr)
	return nil
}

// Connect measures xnic between this host and one that runs Listen.
func Connect(ctx context.Context, cfg Config, addr string) (Report, error) {
	if err := cfg.validate(); err != nil {
		return Report{}, err
	}
	local, server, err := wayTo(addr, cfg.ownsAddress())
	if err != nil {
		return Report{}, err
	}
	e, err := xnic.Open(cfg.endpoint(local.String()))
	if err != nil {
		return Report{}, err
	}
	defer e.Close()
	fmt.Fprintf(cfg.Progress, "connecting to %v, which serves one client at a time\n", server)
	t, err := greet(ctx, e, server.String())
	if err != nil {
		return Report{}, err
	}
	defer t.Close()
	report := Report{Setting: BetweenHosts, Server: server.String(), Rounds: cfg.Rounds, Endpoint: e.Info().String()}
	if err := cfg.profiled("xnic client", func() error { return measure(t, cfg, &report) }); err != nil {
		t.evict()
		return Report{}, err
	}
	return report, nil
}

func measure(t transport, cfg Config, report *Report) (err error) {
	c := client{transport: t, duration: cfg.Duration}
	var rounds [][]Figures
	for round := range cfg.Rounds {
		fmt.Fprintf(cfg.Progress, "round %d of %d\n", round+1, cfg.Rounds)
		figures, err := c.sweep(cfg.Sizes)
		if err != nil {
			return err
		}
		rounds = append(rounds, figures)
	}
	report.Rows = sweeps{Xnic: rounds}.rows(cfg.Sizes)
	report.Traffic, err = c.finish()
	return err
}

// ownsAddress reports whether the device brings an address, of which the kernel's routes may
// know nothing. A job's manager has none before its first client.
func (c Config) ownsAddress() bool {
	device := cmp.Or(c.Device, xnic.Device(os.Getenv("XNIC_DEVICE")))
	return device == xnic.DeviceDPDK || device == xnic.DeviceNode && os.Getenv(node.JobVariable) == ""
}

// wayTo resolves the server's address, and picks ours from the route to it.
// A wildcard would do for UDP, but AF_XDP needs to know the interface.
func wayTo(addr string, wildcard bool) (local, server netip.AddrPort, err error) {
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
