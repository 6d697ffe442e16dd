package plan

import "slices"

// A Shape says which ranks of a group share a host.
type Shape struct {
	hostOf  []int
	placeOf []int   // of each rank among those of its host
	members [][]int // of each host
	leaders []int   // the first of those
	inOrder bool    // each host's ranks follow each other
	exits   int     // the most times that a ring of all ranks leaves one host
}

// NewShape takes any number for the host of each rank.
func NewShape(hosts []int) *Shape {
	s, numbers := &Shape{hostOf: make([]int, len(hosts)), placeOf: make([]int, len(hosts))}, map[int]int{}
	for rank, name := range hosts {
		host, known := numbers[name]
		if !known {
			host = len(s.members)
			numbers[name] = len(s.members)
			s.members = append(s.members, nil)
			s.leaders = append(s.leaders, rank)
		}
		s.hostOf[rank] = host
		s.placeOf[rank] = len(s.members[host])
		s.members[host] = append(s.members[host], rank)
	}
	s.inOrder = slices.IsSorted(s.hostOf)
	exits := make([]int, len(s.members))
	for rank, host := range s.hostOf {
		if host != s.hostOf[(rank+1)%len(hosts)] {
			exits[host]++
			s.exits = max(s.exits, exits[host])
		}
	}
	return s
}

// Ranks returns their number.
func (s *Shape) Ranks() int { return len(s.hostOf) }

// Hosts returns their number.
func (s *Shape) Hosts() int { return len(s.members) }

// Host returns that of a rank, from 0 to Hosts-1.
func (s *Shape) Host(rank int) int { return s.hostOf[rank] }

// Crowd returns the ranks of the first host that has the most. The caller must not change them.
func (s *Shape) Crowd() []int {
	return slices.MaxFunc(s.members, func(a, b []int) int { return len(a) - len(b) })
}

// allows reports whether Method.ByHost makes a difference. An allgather needs the blocks
// of a host to lie together.
func (s *Shape) allows(o Operation) bool {
	return o.HasByHost() && s.Hosts() > 1 && s.Hosts() < s.Ranks() && (o != Allgather || s.inOrder)
}

// Methods returns those of an operation that differ on this shape.
func (s *Shape) Methods(o Operation) (methods []Method) {
	for _, a := range o.Algorithms() {
		methods = append(methods, Method{Algorithm: a})
		if s.allows(o) {
			methods = append(methods, Method{a, true})
		}
	}
	return methods
}

// byHost has only one rank of each host use the network: the root, or else its first.
func (p *Plan) byHost(c *Call, s *Shape, me int) {
	host, rootHost := s.hostOf[me], s.hostOf[c.Root]
	local, leaders := among(s.members[host], s.placeOf[me]), among(s.leaders, host)
	leaders.displaced = rootHost
	leaders.root = c.Root
	if host == rootHost {
		local = local.rootedAt(s.placeOf[c.Root])
	}
	leads, out, algorithm := local.me == 0, Span{Out, 0, c.Size}, c.Method.Algorithm
	switch c.Operation {
	case Barrier:
		p.gather(&local, &blocks{count: local.size, element: 1}, 0)
		if leads {
			p.barrier(&leaders)
		}
	case Broadcast:
		if leads {
			p.broadcast(algorithm, leaders.rootedAt(rootHost), out)
		}
	case Allreduce:
		p.reduce(RecursiveDoubling, local, c.operand(), out, c.Element)
		if leads {
			p.allreduce(algorithm, leaders, out, out, c.Element)
		}
	case Reduce:
		if me != c.Root {
			out = p.scratch(c.Size)
		}
		p.reduce(RecursiveDoubling, local, c.operand(), out, c.Element)
		if leads {
			p.reduce(algorithm, leaders.rootedAt(rootHost), out, out, c.Element)
		}
		return
	default:
		out = p.allgatherByHost(c, s, me, &local, leaders)
	}
	p.broadcast(Binomial, local, out)
}

func (p *Plan) allgatherByHost(c *Call, s *Shape, me int, local *team, leaders team) Span {
	all := evenBlocks(Span{Out, 0, s.Ranks() * c.Size}, s.Ranks(), 1)
	first := me - local.me
	ours := evenBlocks(all.run(first, first+local.size), local.size, 1)
	p.copy(all.at(me), c.own(&all, me))
	p.gather(local, &ours, 0)
	if local.me == 0 {
		p.starts = p.starts[:0]
		for _, leader := range s.leaders {
			p.starts = append(p.starts, leader*c.Size)
		}
		p.starts = append(p.starts, all.whole.Len)
		p.allgather(c.Method.Algorithm, leaders, blocks{whole: all.whole, starts: p.starts})
	}
	return all.whole
}
