package address

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/xnic-net/xnic/internal/route"
	"github.com/xnic-net/xnic/proto/msg"
)

// OnInterface returns the one address that fits both addr and nic, which is the text of a
// route.Selection. If addr has a wildcard host, preferred is asked first, and may return
// the zero address.
func OnInterface(addr, nic string, preferred func() netip.Addr) (netip.AddrPort, error) {
	wanted, err := Resolve(context.Background(), addr)
	if err != nil {
		return netip.AddrPort{}, err
	}
	owned, err := route.Addresses(nic)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("xnic: %w", err)
	}

	if !wanted[0].Addr().IsUnspecified() {
		i := slices.IndexFunc(wanted, func(w netip.AddrPort) bool { return belongs(w.Addr(), nic, owned) })
		if i < 0 {
			return netip.AddrPort{}, fmt.Errorf("%w: Addr %q is not an address of Interface %q; leave out Interface, or the host in Addr",
				msg.ErrInvalid, addr, nic)
		}
		return wanted[i], nil
	}

	ip := preferred()
	if !ip.IsValid() {
		ip = route.FirstUsable(ofFamily(addr, owned))
	}
	if !ip.IsValid() {
		return netip.AddrPort{}, fmt.Errorf("%w: Interface is %q, and no such interface or subnet is up and has an address for %q; "+
			"ip -brief address lists them", msg.ErrInvalid, nic, addr)
	}
	return netip.AddrPortFrom(ip, wanted[0].Port()), nil
}

// ofFamily keeps the addresses that a wildcard allows. "0.0.0.0" and "[::]" ask for a family, and an empty host does not.
func ofFamily(addr string, owned []netip.Prefix) []netip.Prefix {
	host, _, _ := net.SplitHostPort(addr) // Resolve has checked it.
	wildcard, err := netip.ParseAddr(host)
	if err != nil {
		return owned
	}
	return slices.DeleteFunc(owned, func(p netip.Prefix) bool { return p.Addr().Is4() != wildcard.Is4() })
}

func belongs(ip netip.Addr, nic string, owned []netip.Prefix) bool {
	ip = ip.WithZone("")
	// The loopback interface answers for its whole prefix.
	holds := func(p netip.Prefix) bool { return p.Addr() == ip || ip.IsLoopback() && p.Contains(ip) }
	// The address of a manager's DPDK port is on no interface, so only a subnet can name it.
	return InSubnet(ip, nic) || slices.ContainsFunc(owned, holds)
}

// InSubnet reports whether nic lists a subnet that contains ip. The name of an interface contains nothing.
func InSubnet(ip netip.Addr, nic string) bool {
	selection, _ := route.ParseSelection(nic) // A malformed list contains nothing either.
	return selection.Fits("", ip)
}
