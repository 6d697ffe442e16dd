package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"
)

// lookupTimeout bounds the one look-up of a name, which only breaks a tie.
const lookupTimeout = 2 * time.Second

const discardPort = 9 // RFC 863

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// chooseRootAddr returns the address of the first host, which is this one, on the network
// that leads to the others.
func chooseRootAddr(ctx context.Context, hosts []host) (netip.Addr, error) {
	self := &hosts[0]
	switch {
	case self.Pinned && len(self.Addrs) > 0:
		return self.Addrs[0].Addr(), nil
	case len(hosts) == 1:
		return loopback, nil
	}
	for _, h := range hosts {
		if len(h.Addrs) == 0 && h.Restricted {
			return netip.Addr{}, fmt.Errorf("host %s has no interface that is up, has an address and fits "+
				"XNIC_IFACE (or Config.Interface); ip -brief address lists them", h.Name)
		}
	}
	var err error
	for _, target := range targets(ctx, hosts) {
		var addr netip.Addr
		addr, err = self.addressFor(target)
		if err == nil {
			return addr, nil
		}
	}
	if err == nil {
		err = fmt.Errorf("host %s has no address of its own by which others could reach it; check XNIC_IFACE, or give it one",
			hosts[1].Name)
	}
	return netip.Addr{}, err
}

// targets returns the addresses of the second host, the likeliest first: the one that
// its name stands for, then those on a subnet that the most hosts are on.
func targets(ctx context.Context, hosts []host) (found []netip.Addr) {
	other := &hosts[1]
	census := takeCensus(hosts)
	score := map[netip.Addr]int{}
	for _, prefix := range other.Addrs {
		addr := prefix.Addr()
		score[addr] = census.neighbours(addr)
		if !census.shared(addr) {
			found = append(found, addr)
		}
	}
	if len(found) > 1 {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		named, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", other.Name) // ssh may know names that we do not
		for _, addr := range named {
			score[addr.Unmap()] += len(hosts)
		}
	}
	slices.SortStableFunc(found, func(a, b netip.Addr) int { return score[b] - score[a] })
	return found
}

// addressFor returns the address from which this host is to talk to target.
func (h *host) addressFor(target netip.Addr) (netip.Addr, error) {
	switch {
	case h.Pinned:
		return h.Addrs[0].Addr(), nil
	case target.IsLoopback() || h.has(target):
		return target, nil
	case h.Restricted:
		return h.restrictedFor(target)
	}
	// Connecting a UDP socket sends nothing, and has the kernel pick the source address.
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(target, discardPort)))
	if err != nil {
		return netip.Addr{}, fmt.Errorf("host %s: no route to %v: %w; set XNIC_IFACE to the interface or subnet that joins the hosts",
			h.Name, target, errors.Unwrap(err))
	}
	defer conn.Close()
	return conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}

func (h *host) restrictedFor(target netip.Addr) (netip.Addr, error) {
	i := h.onSubnetOf(target)
	if i < 0 {
		i = slices.IndexFunc(h.Addrs, func(p netip.Prefix) bool { return p.Addr().Is4() == target.Is4() })
	}
	if i < 0 {
		return netip.Addr{}, fmt.Errorf("host %s has no address that fits XNIC_IFACE (or Config.Interface) and can reach %v",
			h.Name, target)
	}
	return h.Addrs[i].Addr(), nil
}
