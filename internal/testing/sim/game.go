package sim

import (
	"errors"
	"time"

	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/link"
)

// A game is the ranks of a Cluster at work on their steps.
type game struct {
	*Cluster
	clock   Network // with no hosts of its own
	players []player
	// halves holds, in order, the sends that lack a receive or the receives that lack a send.
	halves map[[2]*player][]*parcel
}

type port struct{ up, down server }

// A player is a rank.
type player struct {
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
	g := &game{Cluster: c, players: make([]player, len(steps)), halves: map[[2]*player][]*parcel{}}
	ports := make([]port, shape.Hosts())
	for rank := range g.players {
		g.players[rank] = player{steps: steps[rank], port: &ports[shape.Host(rank)], ended: link.Never}
		g.clock.At(0, func() { g.advance(&g.players[rank]) })
	}
	g.clock.RunUntil(link.Never, func() bool { return false })
	for _, p := range g.players {
		took = max(took, p.ended)
	}
	if took == link.Never || len(g.halves) > 0 {
		return 0, errors.New("the sends and receives of the ranks do not pair up")
	}
	return took, nil
}

func (g *game) advance(p *player) {
	for ; len(p.steps) > 0; p.steps = p.steps[1:] {
		switch step := &p.steps[0]; step.Action {
		case plan.Send:
			g.send(g.pair(p, &g.players[step.Peer], step.A.Len, false))
		case plan.Recv:
			p.unfinished++
			m := g.pair(&g.players[step.Peer], p, step.To.Len, true)
			if m.posted = true; m.arrived {
				g.match(m)
			}
		case plan.Copy, plan.Combine:
			p.core.spend(g.clock.Now, scaled(step.To.Len, g.CopyPerByte))
		case plan.Await:
			if p.steps, p.waiting = p.steps[1:], true; p.unfinished == 0 {
				g.resume(p)
			}
			return
		}
	}
	p.ended = max(g.clock.Now, p.core.free)
}

// pair returns the message that the other side has begun, or else begins one.
func (g *game) pair(from, to *player, size int, receiving bool) *parcel {
	key := [2]*player{from, to}
	queue := g.halves[key]
	if len(queue) == 0 || queue[0].posted == receiving {
		p := &parcel{from: from, to: to, size: size}
		g.halves[key] = append(queue, p)
		return p
	}
	if g.halves[key] = queue[1:]; len(queue) == 1 {
		delete(g.halves, key)
	}
	return queue[0]
}

func (g *game) finish(p *player) {
	if p.unfinished--; p.unfinished == 0 && p.waiting {
		g.resume(p)
	}
}

func (g *game) resume(p *player) {
	p.waiting = false
	g.clock.At(p.core.free, func() { g.advance(p) })
}
