package rendezvous

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/xnic-net/xnic/internal/address"
)

// lead starts the server, and joins it.
func (m *meeting) lead(ctx context.Context) (*Session, error) {
	locals, err := m.listenAddrs(ctx)
	if err != nil {
		return nil, err
	}
	for _, port := range m.Ports {
		for _, local := range locals {
			var server *server
			server, err = serve(m.open, netip.AddrPortFrom(local, port), m.addr(port), m.self)
			if err == nil {
				return m.joinOwn(ctx, server, netip.AddrPortFrom(local, port))
			}
			if canBind(local) {
				break // The port is taken, so the server must not settle for fewer of its addresses.
			}
		}
	}
	if rival := m.findRival(ctx); rival != nil {
		return nil, rival
	}
	return nil, fmt.Errorf("rank 0 cannot listen at %s: %w; set %s to a free UDP port of its host", m.addr(m.Ports[0]), err, addrVariable)
}

// listenAddrs returns the address on which to listen, followed by one for a host that lacks IPv6.
func (m *meeting) listenAddrs(ctx context.Context) ([]netip.Addr, error) {
	// Other hosts may resolve a name to another address than this one does, as when /etc/hosts has it as 127.0.1.1.
	wildcards := []netip.Addr{netip.IPv6Unspecified(), netip.IPv4Unspecified()}
	resolved, err := address.Resolve(ctx, m.addr(m.Ports[0]))
	if err != nil && m.Kubernetes {
		return wildcards, nil // A pod's name appears in DNS some time after it has started.
	}
	if err != nil {
		return nil, fmt.Errorf("rank 0 cannot listen at %s; set %s to its host: %w", m.addr(m.Ports[0]), addrVariable, err)
	}
	own := slices.IndexFunc(resolved, func(a netip.AddrPort) bool { return canBind(a.Addr()) })
	_, notLiteral := netip.ParseAddr(m.Host)
	switch {
	case own >= 0 && (notLiteral == nil || m.Host == "localhost"):
		return []netip.Addr{resolved[own].Addr()}, nil
	case own >= 0:
		return wildcards, nil
	}
	if rival := m.findRival(ctx); rival != nil {
		return nil, rival
	}
	if m.Kubernetes {
		return wildcards, nil // The address is a service's, or DNS still has that of an earlier pod.
	}
	return nil, fmt.Errorf("rank 0 runs on %s, which does not have the address %s; set %s to rank 0's host",
		m.self.Host, m.addr(m.Ports[0]), addrVariable)
}

// canBind reports whether this host has an address.
func canBind(ip netip.Addr) bool {
	network := "udp6"
	if ip.Is4() {
		network = "udp4"
	}
	conn, err := net.ListenUDP(network, net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)))
	if err != nil {
		return false
	}
	_ = conn.Close() // It has sent nothing.
	return true
}

// findRival returns the error that names another rank 0 at the address, or nil if none answers.
// That one learns of the conflict too.
func (m *meeting) findRival(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	s, reached, err := m.try(ctx, m.addr(m.Ports[0]))
	if !reached {
		return nil
	}
	if err == nil { // A server admits no rank 0 but its own.
		_ = s.endpoint.Close()
	}
	return err
}

func (m *meeting) joinOwn(ctx context.Context, server *server, local netip.AddrPort) (*Session, error) {
	to := local
	if local.Addr().IsUnspecified() { // An endpoint on [::] serves IPv4 too.
		to = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), local.Port())
	}
	addr := m.addr(local.Port())
	s, err := m.dial(ctx, to, addr)
	if err != nil {
		server.close(ctx)
		return nil, fmt.Errorf("rank 0 cannot reach its own port at %v: %w", to, err)
	}
	s.server = server
	if err := s.hello(ctx); err != nil {
		s.end(ctx, func() {})
		return nil, err
	}
	return s, nil
}
