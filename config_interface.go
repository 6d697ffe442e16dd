package xnic

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/xnic-net/xnic/internal/route"
)

// applyInterface narrows the Addr of a complete Config to the one address that also fits
// Interface. It is for Open: a job picks its addresses with all its hosts in view.
func (c *Config) applyInterface() error {
	// A DPDK port has its own address, and belongs to none of the kernel's interfaces.
	if c.Interface == "" || c.Device == DeviceDPDK {
		return nil
	}
	wanted, err := resolve(context.Background(), c.Addr)
	if err != nil {
		return err
	}
	owned, err := route.Addresses(c.Interface)
	if err != nil {
		return fmt.Errorf("xnic: %w", err)
	}
	var addr netip.Addr
	if wanted[0].Addr().IsUnspecified() {
		addr, err = c.pickAddress(owned)
	} else {
		addr, err = c.confirmAddress(wanted, owned)
	}
	if err != nil {
		return err
	}
	c.Addr = netip.AddrPortFrom(addr, wanted[0].Port()).String()
	return nil
}

// pickAddress replaces a wildcard. Only "0.0.0.0" and "[::]" ask for a family; no host does not.
func (c *Config) pickAddress(owned []netip.Prefix) (netip.Addr, error) {
	host, _, _ := net.SplitHostPort(c.Addr) // resolve has checked it
	wildcard, err := netip.ParseAddr(host)
	if err == nil {
		owned = slices.DeleteFunc(owned, func(p netip.Prefix) bool { return p.Addr().Is4() != wildcard.Is4() })
	}
	var managers netip.Addr
	if c.Device == DeviceNode {
		managers = c.bareManager()
	}
	addr := cmp.Or(managers, route.FirstUsable(owned))
	if !addr.IsValid() {
		return addr, fmt.Errorf("%w: Interface is %q, and no such interface or subnet is up and has an address for %q; ip -brief address lists them",
			ErrInvalid, c.Interface, c.Addr)
	}
	return addr, nil
}

// confirmAddress returns the first of the wanted addresses that fits Interface.
func (c *Config) confirmAddress(wanted []netip.AddrPort, owned []netip.Prefix) (netip.Addr, error) {
	// A subnet is asked directly, since the address may be that of a manager's DPDK port.
	subnet, _ := netip.ParsePrefix(c.Interface) // for a name it contains nothing
	for _, w := range wanted {
		addr := w.Addr().WithZone("")
		// The loopback interface answers for its whole prefix.
		holds := func(p netip.Prefix) bool { return p.Addr() == addr || addr.IsLoopback() && p.Contains(addr) }
		if subnet.Contains(addr) || slices.ContainsFunc(owned, holds) {
			return w.Addr(), nil
		}
	}
	return netip.Addr{}, fmt.Errorf("%w: Addr %q is not an address of Interface %q; leave out Interface, or the host in Addr", ErrInvalid, c.Addr, c.Interface)
}
