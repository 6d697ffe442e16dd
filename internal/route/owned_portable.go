//go:build !linux || portable

package route

import (
	"net"
	"net/netip"
)

// ownedBy returns the addresses of each interface, by its index.
func ownedBy(interfaces []net.Interface) (map[int][]netip.Prefix, error) {
	owned := map[int][]netip.Prefix{}
	for _, nic := range interfaces {
		addrs, _ := nic.Addrs() // An interface that has gone has none.
		for _, addr := range addrs {
			prefix, err := netip.ParsePrefix(addr.String())
			if err == nil {
				owned[nic.Index] = append(owned[nic.Index], prefix)
			}
		}
	}
	return owned, nil
}
