package launch

import (
	"fmt"
	"slices"

	"github.com/xnic-net/xnic/pmi/hosts"
)

// placeRanks returns the host of each rank, and each program's number of ranks. self is
// the name of this host.
func (c *Config) placeRanks(self string) (hostOfRank []hosts.Host, counts []int, err error) {
	programs := c.programs()
	if len(programs[0].Hosts) == 0 {
		all := c.Hosts
		if len(all) == 0 {
			all = []hosts.Host{{Name: self}}
		}
		return c.placeOn(all, programs...)
	}
	for _, p := range programs {
		placed, _, err := c.placeOn(p.Hosts, p)
		if err != nil {
			return nil, nil, err
		}
		hostOfRank = append(hostOfRank, placed...)
		counts = append(counts, len(placed))
		if len(hostOfRank) > hosts.MaxRanks {
			return nil, nil, fmt.Errorf("the programs have more than the limit of %d ranks in all", hosts.MaxRanks)
		}
	}
	return hostOfRank, counts, nil
}

// placeOn places programs that share hosts. As in Hydra, each continues at the slot where
// the one before it ended.
func (c *Config) placeOn(all []hosts.Host, programs ...Program) (hostOfRank []hosts.Host, counts []int, err error) {
	if c.RanksPerHost > 0 {
		all, err = hosts.WithSlots(all, c.RanksPerHost)
		if err != nil {
			return nil, nil, err
		}
	}
	if slices.ContainsFunc(programs, func(p Program) bool { return p.Ranks == 0 }) {
		// Spreading the job's ranks evenly would leave such a program off some of the hosts.
		all = withStatedSlots(all)
	}
	total := 0
	for _, p := range programs {
		alone, err := hosts.Place(all, p.Ranks, c.Placement)
		if err != nil {
			return nil, nil, err
		}
		counts = append(counts, len(alone))
		total += len(alone)
	}
	indices, err := hosts.Place(all, total, c.Placement)
	if err != nil {
		return nil, nil, err
	}
	for _, i := range indices {
		hostOfRank = append(hostOfRank, all[i])
	}
	return hostOfRank, counts, nil
}

// withStatedSlots returns a copy of the hosts in which those that state no slots have one.
func withStatedSlots(all []hosts.Host) []hosts.Host {
	all = slices.Clone(all)
	for i, host := range all {
		if host.Slots == 0 && host.MaxSlots == 0 {
			all[i].Slots = 1
		}
	}
	return all
}

// sitesOf returns the hosts that have ranks, numbered in the order of their first rank,
// and the node of each rank.
func sitesOf(hostOfRank []hosts.Host, self string) (sites []site, mapping []int) {
	nodes := make(map[hosts.Host]int)
	for _, host := range hostOfRank {
		host.Slots = 0 // A host that is listed twice is still one node.
		host.MaxSlots = 0
		if _, seen := nodes[host]; !seen {
			nodes[host] = len(sites)
			sites = append(sites, newSite(host, len(sites), self))
		}
		mapping = append(mapping, nodes[host])
	}
	return sites, mapping
}

// hasOwnHosts reports whether any program names its hosts.
func hasOwnHosts(programs []Program) bool {
	return slices.ContainsFunc(programs, func(p Program) bool { return len(p.Hosts) > 0 })
}
