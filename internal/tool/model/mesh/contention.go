package mesh

import "math"

// contention finds how long packets wait for each other. Its unit of time is a flit's.
type contention struct {
	channels []channel
	nodes    float64
	flits    float64 // of a packet
	reach    int     // how many channels ahead a blocked head still holds up its tail
}

// A queue is the state of one channel under load.
type queue struct {
	held    float64   // by one packet
	wait    float64   // for the channel, if all its traffic came from elsewhere
	blocked []float64 // at index n, the mean of the waits for the next n channels
}

// meanWait is what a packet waits in all, at its source and on its way, when each node
// offers a share of a link's rate. It is infinite from saturation on.
func (c contention) meanWait(share float64) float64 {
	perPair := share / c.flits / (c.nodes - 1)
	queues := make([]queue, len(c.channels))
	var waiting float64 // packets, by Little's law
	for i, ch := range c.channels {
		blocked := make([]float64, c.reach+1)
		for _, n := range ch.next {
			next := c.channels[n]
			wait := c.turnWait(ch, next, queues[n], perPair)
			for ahead := range c.reach {
				blocked[ahead+1] += next.destinations / ch.destinations * (wait + queues[n].blocked[ahead])
			}
		}
		rate, stalled := perPair*ch.sources*ch.destinations, blocked[c.reach]
		held := c.flits + stalled
		if rate*held >= 1 {
			return math.Inf(1)
		}
		// M/G/1, with a standard deviation as large as the mean stall.
		queues[i] = queue{held, rate * (held*held + stalled*stalled) / (2 * (1 - rate*held)), blocked}
		waiting += rate * blocked[1]
		if ch.isSource {
			waiting += rate * queues[i].wait
		}
	}
	return waiting / (share / c.flits * c.nodes)
}

// turnWait is how long a packet that comes by one channel waits for the next.
func (c contention) turnWait(from, next channel, q queue, perPair float64) float64 {
	// Packets that come by the same channel have queued for each other already.
	wait := q.wait * (1 - from.sources/next.sources)
	// One packet from each other input can be ahead, and it is ahead only once.
	wait = min(wait, q.held*min(next.inputs-1, next.sources/from.sources-1))
	// But a packet may catch up with one that stalled just after leaving that channel.
	following := perPair * from.sources * next.destinations * q.held
	return wait + following*(q.blocked[c.reach]-q.blocked[c.reach-1])
}

// saturation is the least share at which some channel is held all the time.
func (c contention) saturation() float64 {
	stable, saturated := 0.0, 1.0
	for range 24 {
		if mid := (stable + saturated) / 2; math.IsInf(c.meanWait(mid), 1) {
			saturated = mid
		} else {
			stable = mid
		}
	}
	return stable
}
