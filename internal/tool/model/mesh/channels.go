package mesh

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
			next := place{x, y, out}
			if n, _, _ := next.describe(width, height); n.destinations > 0 {
				c.next = append(c.next, visit(next))
			}
		}
		for _, n := range c.next {
			list[n].inputs++
		}
		index[p], list = len(list), append(list, c)
		return index[p]
	}
	for node := range width * height {
		visit(place{node % width, node / width, inject})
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
