// Package coll runs the plans of collectives on a message layer. Like that, it has no
// goroutines and no clock, so the same code serves a job and a simulation.
package coll

import (
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/internal/container/list"
	"github.com/xnic-net/xnic/internal/container/pool"
	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/msg"
)

// ErrMismatch means that the ranks of a group did not make the same call.
var ErrMismatch = errors.New("xnic: the ranks disagree on a collective")

// Stats counts an executor's collectives.
type Stats struct {
	Started uint64 `json:"started"`
	Rounds  uint64 `json:"rounds"`
	Failed  uint64 `json:"failed"`
}

// An Executor runs the collectives of one endpoint. Its owner calls Advance while it is Pending.
type Executor struct {
	Stats    Stats
	Messages *msg.Engine

	runs    pool.Pool[run]
	running list.List[run]
	ready   list.List[run] // those of them that can go on
	notices []notice       // the earliest for each group that has failed
}

// Pending reports whether a collective can go on.
func (x *Executor) Pending() bool { return x.ready.Len() > 0 }

// Advance takes each collective as far as it can go.
func (x *Executor) Advance() {
	for r := x.ready.Front(); r != nil; r = x.ready.Front() {
		r.node.Unlink()
		r.advance()
	}
}

// A Group is one rank's view of the ranks that make collectives together. All must make
// the same calls in the same order.
type Group struct {
	// ID tells the group from all others that its ranks are in.
	ID    uint64
	Space uint32
	Peers []int // the number of each rank in the message layer
	Rank  int
	Shape *plan.Shape

	calls   uint64
	failure error
	blame   blame
}

// NextID returns an ID that the ranks of g which pass the same colour between the same
// two calls agree on, and that is most unlikely to be another group's.
func (g *Group) NextID(colour int) uint64 { return mix(mix(g.ID+g.calls) + uint64(colour) + 1) }

func (g *Group) tag(call uint64) uint64 { return (g.ID + call) &^ msg.NoticeBit }

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// A Combiner is the operator of a reduction, on whole elements. to may be a or b.
type Combiner interface{ Combine(to, a, b []byte) }

// Data is the memory of a call.
type Data struct {
	In, Out  []byte
	Combiner Combiner
	// Kind stands for the type of the elements, on which the ranks must agree too.
	Kind uint8
}

// Start starts a valid call, and keeps no reference to c.
func (x *Executor) Start(g *Group, c *plan.Call, data Data) *msg.Op {
	r := x.runs.Get()
	r.plan.Build(c, g.Shape, g.Rank)
	if cap(r.scratch) < r.plan.Scratch && g.failure == nil {
		r.scratch = make([]byte, r.plan.Scratch)
	}
	g.calls++
	x.Stats.Started++
	r.executor = x
	r.group = g
	r.next = 0
	r.combiner = data.Combiner
	r.number = g.calls
	r.tag = g.tag(g.calls)
	r.signature = sign(c, data.Kind)
	r.noticed = 0
	x.running.PushBack(&r.place, r)
	if g.takesNotices() {
		r.noticed = x.noticeFor(r.tag)
	}
	r.buffers = [plan.Buffers][]byte{data.In, data.Out, r.scratch[:cap(r.scratch)]}
	r.result = x.Messages.Begin(r)
	result := r.result
	if g.failure != nil {
		r.fail(fmt.Errorf("xnic: an earlier collective of this group has failed: %w", g.failure), g.blame)
	} else {
		r.advance()
	}
	return result
}
