package bench

import (
	"bytes"
	"fmt"
	"io"
	"net/netip"
)

// besideTCP are the contenders between two ranks. Both ranks take them in the same order, and each
// turn is a session of its own, so that only one contender runs at a time.
var besideTCP = []contender{{Name: Xnic}, {Name: TCP}}

// addrBytes holds the text of any address and port.
const addrBytes = 64

// tcpEnd describes a rank's end of the TCP connection. The CPUs only say that the ends share none.
func tcpEnd(t *endpointTransport) *task {
	return &task{Local: netip.MustParseAddrPort(t.endpoint.Addr()), CPUs: []int{0, 1}}
}

// serveBesideTCP is the passive end of sweepBesideTCP.
func (h *Harness) serveBesideTCP(t *endpointTransport) error {
	end := tcpEnd(t)
	end.Serve = true
	tcp, err := openTCP(end, func(addr netip.AddrPort) {
		// If this fails then so does the other rank, and the launcher ends the job.
		_ = t.send(fmt.Appendf(nil, "%-*v", addrBytes, addr))
	})
	if err != nil {
		return err
	}
	defer tcp.Close()
	h.Progress = io.Discard
	transports := map[Contender]transport{Xnic: t, TCP: tcp}
	_, err = alternate(h, besideTCP, func(c contender) (struct{}, error) { return struct{}{}, serve(transports[c.Name]) })
	return err
}

func dialRankOverTCP(t *endpointTransport) (*tcpTransport, error) {
	text := make([]byte, addrBytes)
	if err := t.receive(text); err != nil {
		return nil, err
	}
	server, err := netip.ParseAddrPort(string(bytes.TrimSpace(text)))
	if err != nil {
		return nil, err
	}
	end := tcpEnd(t)
	end.Remotes = []netip.AddrPort{server}
	tcp, err := openTCP(end, nil)
	if err != nil {
		return nil, fmt.Errorf("%w; let TCP between the hosts pass the firewall, or leave out --tcp", err)
	}
	return tcp, nil
}

// sweepBesideTCP is sweepSession with kernel TCP as a baseline.
func (h *Harness) sweepBesideTCP(t *endpointTransport, r Report) (fmt.Stringer, error) {
	tcp, err := dialRankOverTCP(t)
	if err != nil {
		return nil, err
	}
	defer tcp.Close()
	r.Conditions = Conditions{Rounds: h.Rounds, Endpoint: t.endpoint.Info().String()}
	transports := map[Contender]transport{Xnic: t, TCP: tcp}
	rounds, err := alternate(h, besideTCP, func(c contender) ([]Figures, error) {
		session := client{transport: transports[c.Name], duration: h.Duration}
		figures, err := session.sweep(h.Sizes)
		if err != nil {
			return nil, err
		}
		traffic, err := session.finish()
		if c.Name == Xnic {
			r.Traffic = traffic
		}
		return figures, err
	})
	if err != nil {
		return nil, err
	}
	r.Rows = sweepRows(h.Sizes, besideTCP, rounds)
	return r, nil
}
