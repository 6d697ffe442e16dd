// Package route reads the kernel's interface, route and neighbour tables, for
// devices that build their own Ethernet frames. Only Table.Confirm changes
// anything, or needs privileges.
// Only Selection, Addresses and FirstUsable exist on other systems than Linux.
package route

import (
	"net"
	"net/netip"
	"slices"
)

// Addresses lists the addresses of the interfaces that are up, in the order of Selection.Addresses.
// The choice is the text of a Selection.
func Addresses(choice string) ([]netip.Prefix, error) {
	selection, err := ParseSelection(choice)
	if err != nil {
		return nil, err
	}
	found, err := selection.Addresses()
	return slices.Concat(found...), err
}

// Addresses returns, for each entry, the addresses that fit it on the interfaces that are up, IPv4 first.
// An empty selection gives one list, of all addresses.
func (s Selection) Addresses() ([][]netip.Prefix, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	owned, err := ownedBy(interfaces)
	if err != nil {
		return nil, err
	}
	found := make([][]netip.Prefix, max(len(s), 1))
	for entry := range found {
		for _, nic := range interfaces {
			for _, prefix := range owned[nic.Index] {
				fits := len(s) == 0 || s[entry].fits(nic.Name, prefix.Addr())
				if fits && nic.Flags&net.FlagUp != 0 {
					found[entry] = append(found[entry], prefix)
				}
			}
		}
		slices.SortStableFunc(found[entry], func(a, b netip.Prefix) int { return a.Addr().BitLen() - b.Addr().BitLen() })
	}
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
