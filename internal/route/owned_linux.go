//go:build linux && !portable

package route

import (
	"errors"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// maxDumps is how often the addresses are read while they keep changing, as they do on a host that starts containers.
const maxDumps = 10

// ownedBy returns the addresses of each interface, by its index. It reads the kernel's table once,
// where net.Interface.Addrs would read all of it for every interface.
func ownedBy([]net.Interface) (map[int][]netip.Prefix, error) {
	addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	for dumps := 1; dumps < maxDumps && errors.Is(err, netlink.ErrDumpInterrupted); dumps++ {
		addrs, err = netlink.AddrList(nil, netlink.FAMILY_ALL)
	}
	// An interrupted dump is what package net always settles for.
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, err
	}
	owned := map[int][]netip.Prefix{}
	for _, addr := range addrs {
		prefix, err := netip.ParsePrefix(addr.IPNet.String())
		if err == nil {
			owned[addr.LinkIndex] = append(owned[addr.LinkIndex], prefix)
		}
	}
	return owned, nil
}
