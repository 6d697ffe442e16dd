package model

import "github.com/xnic-net/xnic/proto/coll/plan"

// maxSamples bounds the plans that one price reads, however many ranks a host has.
const maxSamples = 8

// A Pricer predicts the collectives of one shape, from the steps that the executor runs.
//
// In every algorithm the plan of rank 0, as the root, has a step for each link of the
// longest chain of messages. So a sample of ranks represents them all: that one, and
// some on the host with the most ranks, whose NIC has the most to carry.
type Pricer struct {
	shape           *plan.Shape
	network, shared *Path
	copying         float64
	eagerLimit      int
	fullest         float64 // the most ranks that a host has
	samples         []sample
	plan            plan.Plan
}

// A sample is a rank, and the number of ranks of the fullest host that it represents.
type sample struct {
	rank   int
	weight float64
}

// NewPricer returns nil if the ranks are on several hosts, and the profile has no network.
func NewPricer(profile *Profile, shape *plan.Shape) *Pricer {
	if profile.Network == nil && shape.Hosts() > 1 {
		return nil
	}
	p := &Pricer{
		shape: shape, network: profile.Network, shared: profile.SharedMemory,
		copying: profile.Copy, eagerLimit: profile.EagerLimit, fullest: float64(len(shape.Crowd())), samples: samplesOf(shape),
	}
	if p.shared == nil {
		p.shared = Assumed().SharedMemory
	}
	return p
}

func samplesOf(shape *plan.Shape) (samples []sample) {
	fullest := shape.Crowd()
	if fullest[0] != 0 {
		samples = append(samples, sample{rank: 0, weight: 0})
	}
	// The first and the last have neighbours on other hosts, so they represent only themselves.
	n := min(len(fullest), maxSamples)
	for i := range n {
		s := sample{rank: fullest[i*(len(fullest)-1)/max(n-1, 1)], weight: 1}
		if i > 0 && i < n-1 {
			s.weight = float64(len(fullest)-2) / float64(n-2)
		}
		samples = append(samples, s)
	}
	return samples
}

// Price returns the nanoseconds from the ranks' common start until the last has finished.
// size is plan.Call.Size. The operation has one size for all ranks.
func (p *Pricer) Price(o plan.Operation, m plan.Method, size int) float64 {
	var slowest, rest, out, in float64
	for _, s := range p.samples {
		p.plan.Build(&plan.Call{Operation: o, Method: m, Size: size, Element: 1}, p.shape, s.rank)
		c := p.cost(p.shape.Host(s.rank))
		slowest = max(slowest, c.time)
		rest = max(rest, c.time-c.onNetwork)
		out += times(s.weight, c.out)
		in += times(s.weight, c.in)
	}
	return max(slowest, rest+max(out, in))
}

// A cost is the time of one rank, if it had its host's NIC to itself.
type cost struct {
	time      float64
	onNetwork float64 // the part of that which its bytes spend on the network
	out, in   float64 // how long it keeps each direction of the NIC busy
}

// A load is the messages of a round that go one way on one path.
type load struct {
	messages, bytes, longest int
	peer                     int // of the last
}

// A round is what a rank sends and receives on one path before it waits.
type round struct{ out, in load }

func (p *Pricer) cost(host int) (c cost) {
	var local, remote, before round
	var arrivals float64
	for i := range p.plan.Steps {
		switch step := &p.plan.Steps[i]; step.Action {
		case plan.Copy, plan.Combine:
			c.time += times(float64(step.To.Len), p.copying)
		case plan.Send, plan.Recv:
			r := &remote
			path := p.network
			if p.shape.Host(step.Peer) == host {
				r = &local
				path = p.shared
			}
			if step.Action == plan.Send {
				r.out.add(step.Peer, step.A.Len)
			} else {
				r.in.add(step.Peer, step.To.Len)
				arrivals += path.OneWay.At(step.To.Len)
			}
		case plan.Await:
			switch {
			case local.out.messages+remote.out.messages == 0:
				c.time += arrivals // the children in a tree finish one after another
			case local != (round{}) && remote.repeats(before) && remote.longest() <= p.eagerLimit:
				c.time += p.relayTime(local, remote)
			default:
				c.time += max(local.time(p.shared), remote.time(p.network))
			}
			c.occupy(p.network, remote)
			before = remote
			local = round{}
			remote = round{}
			arrivals = 0
		}
	}
	return c
}

func (l *load) add(peer, size int) {
	*l = load{messages: l.messages + 1, bytes: l.bytes + size, longest: max(l.longest, size), peer: peer}
}

func (r round) longest() int { return max(r.out.longest, r.in.longest) }

// repeats reports whether both rounds are one message, to or from the same peer.
func (r round) repeats(before round) bool {
	return r.out.messages+r.in.messages == 1 && r.out.messages == before.out.messages && r.in.messages == before.in.messages &&
		r.out.peer == before.out.peer && r.in.peer == before.in.peer
}

// relayTime is that of a round of a ring, at the edge of a host. No eager send waits for
// its receiver, so a block's crossing is spread over the hops that it makes on the host.
func (p *Pricer) relayTime(local, remote round) float64 {
	sending := max(p.network.Gap, times(float64(remote.longest()), p.network.GapPerByte))
	return max(sending, local.time(p.shared)+remote.time(p.network)/p.fullest)
}

func (c *cost) occupy(network *Path, remote round) {
	if remote != (round{}) {
		out := times(float64(remote.out.bytes), network.GapPerByte)
		in := times(float64(remote.in.bytes), network.GapPerByte)
		c.out += out
		c.in += in
		c.onNetwork += max(out, in)
	}
}

// time is that of the longest message, and the gaps of the others.
func (r round) time(p *Path) float64 {
	if r == (round{}) {
		return 0
	}
	curve := p.OneWay
	gap := p.Gap
	if r.out.messages > 0 && r.in.messages > 0 {
		curve = p.Exchange
		gap = max(gap, p.SendOverhead+p.ReceiveOverhead)
	}
	messages := max(r.out.messages, r.in.messages)
	bytes := max(r.out.bytes, r.in.bytes)
	longest := r.longest()
	others := float64(messages - 1)
	rest := float64(bytes - longest)
	// A core prepares one message while the link carries another.
	return curve.At(longest) + max(times(others, gap), times(rest, curve.perByte()))
}
