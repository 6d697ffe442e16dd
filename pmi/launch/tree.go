package launch

import (
	"strings"

	"github.com/xnic-net/xnic/pmi/hosts"
)

// A site is a host that has ranks.
type site struct {
	Host hosts.Host
	Node int  // its number in the mapping
	Here bool // it is the launcher's own host, and needs no login

	// loopback says that only from the launcher's host does the name lead to the right
	// one. No agent is given such a site to start, so it need not travel.
	loopback bool
}

// An assignment is an agent's first message.
type assignment struct {
	Job      *job
	Sites    []site // its own, then those that it is to start
	Position HostReport
}

// newSite is for the launcher, whose host is called self.
func newSite(host hosts.Host, node int, self string) site {
	short, _, _ := strings.Cut(self, ".")
	ownName := strings.EqualFold(host.Name, self) || strings.EqualFold(host.Name, short)
	loopback := isLoopback(host.Name)
	needsLogin := host.User != "" || host.Port != 0
	return site{Host: host, Node: node, Here: (ownName || loopback) && !needsLogin, loopback: loopback}
}

// subtrees divides sites among the children of a node, in the order of their start.
// Each child takes half of what is left: from the moment that it is up, it has as much
// time for logins as its parent. Node 0 always heads a subtree of the launcher, so
// standard input needs no relay.
func subtrees(sites []site, flat bool) (trees [][]site) {
	var rest []site
	for _, s := range sites {
		if s.Here || s.loopback || flat {
			trees = append(trees, []site{s})
		} else {
			rest = append(rest, s)
		}
	}
	for len(rest) > 0 {
		half := (len(rest) + 1) / 2
		trees = append(trees, rest[:half])
		rest = rest[half:]
	}
	return trees
}
