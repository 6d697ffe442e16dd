// Package address turns the addresses that users write into those that an endpoint binds and dials.
package address

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/xnic-net/xnic/proto/msg"
)

// Resolve returns the addresses that "host:port" stands for, IPv4 first. An empty host stands for 0.0.0.0.
func Resolve(ctx context.Context, addr string) ([]netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(addr)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return nil, fmt.Errorf("%w: address %q is not host:port, as in 10.0.0.1:7400", msg.ErrInvalid, addr)
	}
	ips, err := lookUp(ctx, host)
	if err != nil {
		return nil, fmt.Errorf("xnic: %w; check the name, or give an IP address", err)
	}
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip.Unmap(), uint16(port))
	}
	slices.SortStableFunc(addrs, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return addrs, nil
}

// lookUp keeps a literal address from the resolver, which answers "::" with 0.0.0.0 too.
func lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	if host == "" {
		return []netip.Addr{netip.IPv4Unspecified()}, nil
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{ip}, nil
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// ResolvePeer returns the addresses at which an endpoint on local may reach addr, in the
// order in which to try them. There is at least one.
func ResolvePeer(ctx context.Context, local netip.AddrPort, addr string) ([]netip.AddrPort, error) {
	addrs, err := Resolve(ctx, addr)
	if err != nil {
		return nil, err
	}
	return Reachable(local, addrs)
}

// Reachable is ResolvePeer for addresses that are resolved already.
func Reachable(local netip.AddrPort, addrs []netip.AddrPort) ([]netip.AddrPort, error) {
	var usable []netip.AddrPort
	var firstErr error
	for _, each := range addrs {
		peer, err := peerAddr(local, each)
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
		} else if !slices.Contains(usable, peer) {
			usable = append(usable, peer)
		}
	}
	if len(usable) == 0 {
		return nil, fmt.Errorf("%w: %v %w", msg.ErrInvalid, addrs[0], firstErr)
	}
	return usable, nil
}

// peerAddr returns the address that an endpoint on local dials to reach peer. Its error
// completes a sentence about peer.
func peerAddr(local, peer netip.AddrPort) (netip.AddrPort, error) {
	own := local.Addr()
	ip := peer.Addr()
	if ip.IsUnspecified() && peer != local { // As with TCP, a wildcard stands for this host.
		// An endpoint on [::] serves IPv4 too.
		if ip.Is4() || own.Is4() {
			ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		} else {
			ip = netip.IPv6Loopback()
		}
	}
	switch {
	case own.Is4() != ip.Is4() && own != netip.IPv6Unspecified():
		return peer, fmt.Errorf("and this endpoint's own address %v are not both IPv4 or both IPv6; "+
			`open it on "[::]:0" to reach both`, local)
	case peer == local || own.IsUnspecified() && ip.IsLoopback() && peer.Port() == local.Port():
		return local, nil
	case peer.Port() == 0 || ip.IsMulticast():
		return peer, errors.New("is not the address and port of one endpoint")
	case ip.Zone() != "" || ip.Is6() && ip.IsLinkLocalUnicast():
		return peer, errors.New("is link-local; give the peer an IPv6 address of wider scope")
	}
	return netip.AddrPortFrom(ip, peer.Port()), nil
}
