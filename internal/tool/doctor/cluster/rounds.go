package cluster

// rounds returns how many it takes for all pairs of hosts to meet, each host in one
// pair at a time, so that its counters and its latency belong to that pair.
func rounds(hosts int) int { return hosts }

// partner returns whom a host meets in a round, or -1. Two meet when their numbers add up to the round.
func partner(host, round, hosts int) int {
	if other := (round - host + hosts) % hosts; host >= 0 && other != host {
		return other
	}
	return -1
}
