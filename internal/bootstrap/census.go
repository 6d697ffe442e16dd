package bootstrap

import (
	"net/netip"
	"slices"
)

// A census indexes the addresses of a job's hosts, of which each may have thousands.
type census struct {
	owners  map[netip.Addr][]int   // the hosts that hold an address
	members map[netip.Prefix][]int // the hosts that are on a subnet
	hosts   int
}

func takeCensus(hosts []host) census {
	c := census{owners: map[netip.Addr][]int{}, members: map[netip.Prefix][]int{}, hosts: len(hosts)}
	for i := range hosts {
		for _, prefix := range hosts[i].Addrs {
			c.owners[prefix.Addr()] = appendOnce(c.owners[prefix.Addr()], i)
			c.members[prefix.Masked()] = appendOnce(c.members[prefix.Masked()], i)
		}
	}
	return c
}

// appendOnce relies on the hosts being counted in order.
func appendOnce(hosts []int, host int) []int {
	if len(hosts) > 0 && hosts[len(hosts)-1] == host {
		return hosts
	}
	return append(hosts, host)
}

// shared reports whether several hosts hold addr. A container runtime puts a bridge with the same address on every host.
func (c *census) shared(addr netip.Addr) bool { return len(c.owners[addr]) > 1 }

// neighbours returns the number of hosts that have addr on one of their subnets.
func (c *census) neighbours(addr netip.Addr) int {
	var hosts []int
	for bits := range addr.BitLen() + 1 {
		hosts = append(hosts, c.members[netip.PrefixFrom(addr, bits).Masked()]...)
	}
	slices.Sort(hosts)
	return len(slices.Compact(hosts))
}

// joinsAll reports whether prefix is an address of one host, on a subnet that every host is on.
func (c *census) joinsAll(prefix netip.Prefix) bool {
	return !c.shared(prefix.Addr()) && len(c.members[prefix.Masked()]) == c.hosts
}
