package bootstrap

import (
	"net/netip"
	"slices"
)

// A network is the part of a list of interfaces that a job uses. The zero value is the whole list.
type network struct {
	// Subnet, if it is valid, joins all hosts, whichever entries of their lists lead to it.
	Subnet netip.Prefix `json:"s,omitzero"`
	// Entry is otherwise the place in the list, counted from 1, of an entry that every host has.
	Entry int `json:"e,omitempty"`
}

// chooseNetwork finds the first entry of the first host's list that can serve all hosts. If each host took
// the first entry that it has, one that lacks the best network would end up on another than its peers.
func chooseNetwork(hosts []host) network {
	self := &hosts[0]
	if len(self.Entries) == 0 {
		return network{}
	}
	census := takeCensus(hosts)
	isOwn := func(p netip.Prefix) bool { return !census.shared(p.Addr()) }
	for entry := range self.Entries {
		lacksEntry := func(h host) bool { return !slices.ContainsFunc(h.addrsOf(entry), isOwn) }
		if !slices.ContainsFunc(hosts, lacksEntry) {
			return network{Entry: entry + 1}
		}
		// Hosts may have different names for their interfaces on one subnet.
		for _, prefix := range self.addrsOf(entry) {
			if census.joinsAll(prefix) {
				return network{Subnet: prefix.Masked()}
			}
		}
	}
	return network{}
}

// keep drops the addresses that are not on a network.
func (h *host) keep(n network) {
	switch {
	case h.Pinned:
	case n.Subnet.IsValid():
		h.Addrs = slices.DeleteFunc(slices.Clone(h.Addrs), func(p netip.Prefix) bool { return !n.Subnet.Contains(p.Addr()) })
	case n.Entry > 0:
		h.Addrs = h.addrsOf(n.Entry - 1)
	}
	h.Entries = nil
}
