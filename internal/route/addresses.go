// Package route reads the kernel's interface, route and neighbour tables, for
// devices that build their own Ethernet frames. Only Table.Confirm changes
// anything, or needs privileges.
// Only Addresses and FirstUsable exist on other systems than Linux.
package route

import (
	"net"
	"net/netip"
	"slices"
)

// Addresses lists the addresses of the interfaces that are up, IPv4 first. A choice,
// unless it is empty, is the name of one interface or a subnet.
func Addresses(choice string) (found []netip.Prefix, err error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	subnet, _ := netip.ParsePrefix(choice) // for a name it contains nothing
	for _, nic := range interfaces {
		addrs, err := nic.Addrs()
		if err != nil || nic.Flags&net.FlagUp == 0 {
			continue // it has gone, or is of no use
		}
		for _, addr := range addrs {
			prefix, err := netip.ParsePrefix(addr.String())
			if err == nil && (choice == "" || choice == nic.Name || subnet.Contains(prefix.Addr())) {
				found = append(found, prefix)
			}
		}
	}
	slices.SortStableFunc(found, func(a, b netip.Prefix) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	return found, nil
}

// FirstUsable returns the first of an interface's addresses that is not link-local, or the zero Addr.
func FirstUsable(addrs []netip.Prefix) netip.Addr {
	for _, prefix := range addrs {
		addr := prefix.Addr()
		if addr.IsGlobalUnicast() || addr.IsLoopback() {
			return addr
		}
	}
	return netip.Addr{}
}
