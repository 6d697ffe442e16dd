package cluster

import (
	"fmt"
	"slices"
	"strings"
)

// maxNames keeps a finding readable. The JSON report has every host and pair.
const maxNames = 8

func (r *Report) nameHosts(hosts []Host) string {
	if len(hosts) == len(r.Hosts) {
		return "every host"
	}
	var names []string
	for _, h := range hosts {
		names = append(names, h.Name)
	}
	return abridge(names)
}

// namePairs names a host in place of its pairs if all of them have the problem.
func (r *Report) namePairs(pairs []Pair) string {
	if len(pairs) == len(r.Pairs) && len(pairs) > 1 {
		return "all hosts"
	}
	var names []string
	counts, working := r.countByHost(pairs), r.countByHost(slices.DeleteFunc(slices.Clone(r.Pairs), func(p Pair) bool { return !p.works() }))
	culprits := make([]bool, len(r.Hosts))
	for host, h := range r.Hosts {
		switch count := counts[host]; {
		case count > 1 && count == len(r.Hosts)-1:
			culprits[host], names = true, append(names, h.Name+" and every other host")
		case count > 1 && count == working[host] && pairs[0].works():
			culprits[host], names = true, append(names, h.Name+" and every host that it reaches")
		}
	}
	for _, p := range pairs {
		if !culprits[p.A] && !culprits[p.B] {
			names = append(names, r.Hosts[p.A].Name+" and "+r.Hosts[p.B].Name)
		}
	}
	return abridge(names)
}

func (r *Report) countByHost(pairs []Pair) []int {
	counts := make([]int, len(r.Hosts))
	for _, p := range pairs {
		counts[p.A]++
		counts[p.B]++
	}
	return counts
}

func abridge(names []string) string {
	if more := len(names) - maxNames; more > 0 {
		names = append(names[:maxNames], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}

type group[K comparable, T Host | Pair] struct {
	key   K
	items []T
}

// groupBy puts each item in the group of each of its keys, in order of first appearance.
func groupBy[K comparable, T Host | Pair](items []T, keys func(T) []K) (groups []group[K, T]) {
	places := map[K]int{}
	for _, item := range items {
		for _, key := range keys(item) {
			if _, known := places[key]; !known {
				places[key], groups = len(groups), append(groups, group[K, T]{key: key})
			}
			g := &groups[places[key]]
			g.items = append(g.items, item)
		}
	}
	return groups
}
