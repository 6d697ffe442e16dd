package sim

import (
	"errors"
	"time"

	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/link"
)

// A schedule is the ranks of a Cluster at work on their steps.
type schedule struct {
	*Cluster
	clock Network // with no hosts of its own
	ranks []rank
	// halves holds, in order, the sends that lack a receive or the receives that lack a send.
	halves map[[2]*rank][]*transfer
}

type port struct{ up, down server }

// A rank is one process of the collective.
type rank struct {
	steps      []plan.Step // that are still to come
	core       server
	port       *port
	unfinished int
	waiting    bool
	ended      time.Duration
}

// Time returns how long a collective takes, from the ranks' common start until the last ends.
func (c *Cluster) Time(call *plan.Call, shape *plan.Shape) (time.Duration, error) {
	steps := make([][]plan.Step, shape.Ranks())
	var p plan.Plan
	for rank := range steps {
		p.Build(call, shape, rank)
		steps[rank] = append(steps[rank], p.Steps...)
	}
	return c.Play(steps, shape)
}

// Play is Time for any steps of each rank.
func (c *Cluster) Play(steps [][]plan.Step, shape *plan.Shape) (took time.Duration, err error) {
	g := &schedule{Cluster: c, ranks: make([]rank, len(steps)), halves: map[[2]*rank][]*transfer{}}
	ports := make([]port, shape.Hosts())
	for i := range g.ranks {
		g.ranks[i] = rank{steps: steps[i], port: &ports[shape.Host(i)], ended: link.Never}
		g.clock.At(0, func() { g.advance(&g.ranks[i]) })
	}
	g.clock.RunUntil(link.Never, func() bool { return false })
	for _, p := range g.ranks {
		took = max(took, p.ended)
	}
	if took == link.Never || len(g.halves) > 0 {
		return 0, errors.New("the sends and receives of the ranks do not pair up")
	}
	return took, nil
}

func (g *schedule) advance(p *rank) {
	for ; len(p.steps) > 0; p.steps = p.steps[1:] {
		switch step := &p.steps[0]; step.Action {
		case plan.Send:
			g.send(g.pair(p, &g.ranks[step.Peer], step.A.Len, false))
		case plan.Recv:
			p.unfinished++
			m := g.pair(&g.ranks[step.Peer], p, step.To.Len, true)
			m.posted = true
			if m.arrived {
				g.match(m)
			}
		case plan.Copy, plan.Combine:
			p.core.spend(g.clock.Now, scaled(step.To.Len, g.CopyPerByte))
		case plan.Await:
			p.steps = p.steps[1:]
			p.waiting = true
			if p.unfinished == 0 {
				g.resume(p)
			}
			return
		}
	}
	p.ended = max(g.clock.Now, p.core.free)
}

// pair returns the message that the other side has begun, or else begins one.
func (g *schedule) pair(from, to *rank, size int, receiving bool) *transfer {
	key := [2]*rank{from, to}
	queue := g.halves[key]
	if len(queue) == 0 || queue[0].posted == receiving {
		p := &transfer{from: from, to: to, size: size}
		g.halves[key] = append(queue, p)
		return p
	}
	g.halves[key] = queue[1:]
	if len(queue) == 1 {
		delete(g.halves, key)
	}
	return queue[0]
}

func (g *schedule) finish(p *rank) {
	p.unfinished--
	if p.unfinished == 0 && p.waiting {
		g.resume(p)
	}
}

func (g *schedule) resume(p *rank) {
	p.waiting = false
	g.clock.At(p.core.free, func() { g.advance(p) })
}
