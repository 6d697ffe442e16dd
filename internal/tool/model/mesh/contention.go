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
		rate := perPair * ch.sources * ch.destinations
		stalled := blocked[c.reach]
		held := c.flits + stalled
		if rate*held >= 1 {
			return math.Inf(1)
		}
		// M/G/1, with a standard deviation as large as the mean stall.
		queues[i] = queue{held: held, wait: rate * (held*held + stalled*stalled) / (2 * (1 - rate*held)), blocked: blocked}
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
	stable := 0.0
	saturated := 1.0
	for range 24 {
		if mid := (stable + saturated) / 2; math.IsInf(c.meanWait(mid), 1) {
			saturated = mid
		} else {
			stable = mid
		}
	}
	return stable
}

// A port is a way out of a router, or the way in from its own node.
type port int

const (
	east port = iota
	west
	north
	south
	eject
	inject
	ports
)

// onward lists where dimension-order routing lets a packet go next.
var onward = [ports][]port{
	east:   {east, north, south, eject},
	west:   {west, north, south, eject},
	north:  {north, eject},
	south:  {south, eject},
	inject: {east, west, north, south},
}

// A channel carries one packet at a time. It is on the route from each of its sources
// to each of its destinations.
type channel struct {
	sources, destinations float64
	inputs                float64 // channels that lead to it
	next                  []int   // indices of earlier channels
	isSource              bool
}

type place struct {
	x, y int
	port port
}

// channels lists a mesh's channels, each after all that a packet may take next.
// There is such an order because dimension-order routing has no cycles.
func channels(width, height int) (list []channel) {
	index := map[place]int{}
	var visit func(place) int
	visit = func(p place) int {
		if i, ok := index[p]; ok {
			return i
		}
		c, x, y := p.describe(width, height)
		for _, out := range onward[p.port] {
			next := place{x: x, y: y, port: out}
			if n, _, _ := next.describe(width, height); n.destinations > 0 {
				c.next = append(c.next, visit(next))
			}
		}
		for _, n := range c.next {
			list[n].inputs++
		}
		index[p] = len(list)
		list = append(list, c)
		return index[p]
	}
	for node := range width * height {
		visit(place{x: node % width, y: node / width, port: inject})
	}
	return list
}

// describe counts the nodes at both ends of a channel, and says at which router it ends.
func (p place) describe(width, height int) (c channel, x, y int) {
	between := func(sources, destinations int) channel {
		return channel{sources: float64(sources), destinations: float64(destinations), isSource: p.port == inject}
	}
	switch p.port {
	case east:
		return between(p.x+1, (width-1-p.x)*height), p.x + 1, p.y
	case west:
		return between(width-p.x, p.x*height), p.x - 1, p.y
	case north:
		return between((p.y+1)*width, height-1-p.y), p.x, p.y + 1
	case south:
		return between((height-p.y)*width, p.y), p.x, p.y - 1
	case eject:
		return between(width*height-1, 1), p.x, p.y
	default:
		return between(1, width*height-1), p.x, p.y
	}
}
