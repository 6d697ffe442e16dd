package xnic

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// resolve returns what "host:port" stands for, IPv4 first. No host is 0.0.0.0.
func resolve(ctx context.Context, addr string) ([]netip.AddrPort, error) {
	host, portText, err := net.SplitHostPort(addr)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if err != nil || portErr != nil {
		return nil, fmt.Errorf("%w: address %q is not host:port, as in 10.0.0.1:7400", ErrInvalid, addr)
	}
	ips := []netip.Addr{netip.IPv4Unspecified()}
	if host != "" {
		if ips, err = net.DefaultResolver.LookupNetIP(ctx, "ip", host); err != nil {
			return nil, fmt.Errorf("xnic: %w; check the name, or give an IP address", err)
		}
	}
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip.Unmap(), uint16(port))
	}
	slices.SortStableFunc(addrs, func(a, b netip.AddrPort) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return addrs, nil
}

// resolvePeer returns the address at which an endpoint on local reaches addr.
func resolvePeer(ctx context.Context, local netip.AddrPort, addr string) (netip.AddrPort, error) {
	addrs, err := resolve(ctx, addr)
	if err != nil {
		return netip.AddrPort{}, err
	}
	i := slices.IndexFunc(addrs, func(a netip.AddrPort) bool { return a.Addr().Is4() == local.Addr().Is4() })
	if i < 0 {
		return netip.AddrPort{}, fmt.Errorf("%w: %s and this endpoint's %v are not both IPv4 or both IPv6", ErrInvalid, addr, local)
	}
	switch peer, ip := addrs[i], addrs[i].Addr(); {
	case peer == local || local.Addr().IsUnspecified() && ip.IsLoopback() && peer.Port() == local.Port():
		return local, nil
	case peer.Port() == 0 || ip.IsMulticast():
		return peer, fmt.Errorf("%w: %s is not the address and port of one endpoint", ErrInvalid, addr)
	case ip == netip.IPv4Unspecified(): // as for TCP, it stands for this host
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), peer.Port()), nil
	case ip == netip.IPv6Unspecified():
		return netip.AddrPortFrom(netip.IPv6Loopback(), peer.Port()), nil
	default:
		return peer, nil
	}
}
