package mesh_test

import "math/rand/v2"

// The simulator moves single flits, a cycle at a time, and shares no code with the model.

type shape struct{ width, height, flits, hopCycles int }

type packet struct{ from, to, born int }

type flit struct {
	*packet
	index, ready int
}

// A router's inputs and outputs are numbered by the direction of travel.
const (
	right = iota
	left
	up
	down
	local
	sides
)

type router struct {
	inputs   [sides][]flit // local is the node's own queue, which has no bound
	holder   [sides]int    // for each output, one more than the input that holds it
	asked    [sides]int    // for each input, the cycle since which its head has waited
	nextBorn float64
}

type move struct{ node, input, output int }

type simulator struct {
	shape
	routers []router
	random  *rand.Rand
	now     int
	moves   []move

	offered, delivered []int // packets, by source
	latency            []mean
}

type mean struct{ sum, count float64 }

func (m mean) value() float64 { return m.sum / m.count }

// simulate has each node offer a share of a link's rate, for as long as that many packets take.
func simulate(sh shape, share float64, packets int) *simulator {
	nodes := sh.width * sh.height
	s := &simulator{
		shape: sh, routers: make([]router, nodes), random: rand.New(rand.NewPCG(1, 2)),
		offered: make([]int, nodes), delivered: make([]int, nodes), latency: make([]mean, sh.width+sh.height-1),
	}
	gap := float64(sh.flits) / share
	for node := range s.routers {
		s.routers[node].nextBorn = gap * s.random.ExpFloat64()
	}
	for end := int(gap * float64(packets) / float64(nodes)); s.now < end; s.now++ {
		s.moves = s.moves[:0]
		for node := range s.routers {
			s.generate(node, gap)
			s.arbitrate(node)
		}
		for _, m := range s.moves {
			s.apply(m)
		}
	}
	return s
}

func (s *simulator) generate(node int, gap float64) {
	for r := &s.routers[node]; r.nextBorn <= float64(s.now); r.nextBorn += gap * s.random.ExpFloat64() {
		to := (node + 1 + s.random.IntN(len(s.routers)-1)) % len(s.routers)
		r.inputs[local] = append(r.inputs[local], flit{packet: &packet{node, to, s.now}, ready: s.now})
		s.offered[node]++
	}
}

func (s *simulator) route(node, to int) int {
	x := node % s.width
	toX := to % s.width
	switch {
	case x < toX:
		return right
	case x > toX:
		return left
	case node < to:
		return up
	case node > to:
		return down
	}
	return local
}

func (s *simulator) beyond(node, output int) *[]flit {
	return &s.routers[node+[...]int{1, -1, s.width, -s.width}[output]].inputs[output]
}

// arbitrate gives each free output to the head that has waited longest, and picks the
// flits that find room in the next buffer.
func (s *simulator) arbitrate(node int) {
	r := &s.routers[node]
	var winner [sides]int
	for input := range r.inputs {
		if len(r.inputs[input]) == 0 || r.inputs[input][0].ready > s.now {
			continue
		}
		output := s.route(node, r.inputs[input][0].to)
		if r.asked[input] == 0 {
			r.asked[input] = s.now + 1
		}
		if w := winner[output]; r.holder[output] == input+1 || r.holder[output] == 0 && (w == 0 || r.asked[input] < r.asked[w-1]) {
			winner[output] = input + 1
		}
	}
	for output, w := range winner {
		if w == 0 {
			continue
		}
		r.holder[output] = w
		if output == local || len(*s.beyond(node, output)) <= s.hopCycles {
			s.moves = append(s.moves, move{node, w - 1, output})
		}
	}
}

func (s *simulator) apply(m move) {
	r := &s.routers[m.node]
	queue := &r.inputs[m.input]
	f := (*queue)[0]
	tail := f.index == s.flits-1
	if m.input == local && !tail {
		(*queue)[0].index++ // The node cuts its packet up as it goes.
	} else {
		*queue = append((*queue)[:0], (*queue)[1:]...)
	}
	if tail {
		r.holder[m.output] = 0
		r.asked[m.input] = 0
	}
	f.ready = s.now + s.hopCycles
	if m.output != local {
		next := s.beyond(m.node, m.output)
		*next = append(*next, f)
	} else if tail {
		dx := f.from%s.width - f.to%s.width
		dy := f.from/s.width - f.to/s.width
		byDistance := &s.latency[max(dx, -dx)+max(dy, -dy)]
		byDistance.sum += float64(f.ready + 1 - f.born)
		byDistance.count++
		s.delivered[f.from]++
	}
}

func (s *simulator) meanLatency() float64 {
	var all mean
	for _, m := range s.latency {
		all = mean{all.sum + m.sum, all.count + m.count}
	}
	return all.value()
}

// saturated says whether some node has fallen behind by more than a twentieth of its packets.
func (s *simulator) saturated() bool {
	for node, offered := range s.offered {
		if 20*(offered-s.delivered[node]) > offered {
			return true
		}
	}
	return false
}

// simulatedSaturation bisects for the share of a link's rate at which the mesh saturates.
func simulatedSaturation(sh shape, low, high float64) float64 {
	for range 5 {
		if mid := (low + high) / 2; simulate(sh, mid, 600*sh.width*sh.height).saturated() {
			high = mid
		} else {
			low = mid
		}
	}
	return (low + high) / 2
}
