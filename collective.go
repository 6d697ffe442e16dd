package xnic

import (
	"context"
	"errors"
	"fmt"

	"github.com/xnic-net/xnic/proto/coll"
	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/msg"
)

// Barrier returns when every rank has called it.
func (g *Group) Barrier(ctx context.Context) error { return g.call(ctx, g.barrier) }

// StartBarrier is Barrier that never blocks.
func (g *Group) StartBarrier() Request { return g.begin(g.barrier) }

func (g *Group) barrier() *msg.Op {
	return g.start(plan.Call{Operation: plan.Barrier}, coll.Data{}, nil)
}

// Broadcast fills data from the root's.
func (g *Group) Broadcast(ctx context.Context, root int, data []byte) error {
	return g.call(ctx, func() *msg.Op { return g.broadcast(root, data) })
}

// StartBroadcast is Broadcast that never blocks.
func (g *Group) StartBroadcast(root int, data []byte) Request {
	return g.begin(func() *msg.Op { return g.broadcast(root, data) })
}

func (g *Group) broadcast(root int, data []byte) *msg.Op {
	return g.start(plan.Call{Operation: plan.Broadcast, Root: root, Size: len(data)}, coll.Data{Out: data}, nil)
}

// Gather fills the root's recv with every rank's send, in the order of the ranks. Other
// ranks' recv is ignored. The root's send may be its own block of recv.
func (g *Group) Gather(ctx context.Context, root int, send, recv []byte) error {
	return g.call(ctx, func() *msg.Op { return g.gather(root, send, recv) })
}

// StartGather is Gather that never blocks.
func (g *Group) StartGather(root int, send, recv []byte) Request {
	return g.begin(func() *msg.Op { return g.gather(root, send, recv) })
}

func (g *Group) gather(root int, send, recv []byte) *msg.Op {
	c := plan.Call{Operation: plan.Gather, Root: root, Size: len(send)}
	var fault error
	if root == g.Rank() {
		c.InPlace, fault = placeOf(send, recv, root*len(send), g.Size()*len(send))
	}
	return g.start(c, coll.Data{In: send, Out: recv}, fault)
}

// Scatter fills each rank's recv with its block of the root's send. Other ranks' send is ignored.
func (g *Group) Scatter(ctx context.Context, root int, send, recv []byte) error {
	return g.call(ctx, func() *msg.Op { return g.scatter(root, send, recv) })
}

// StartScatter is Scatter that never blocks.
func (g *Group) StartScatter(root int, send, recv []byte) Request {
	return g.begin(func() *msg.Op { return g.scatter(root, send, recv) })
}

func (g *Group) scatter(root int, send, recv []byte) *msg.Op {
	var fault error
	if root == g.Rank() {
		fault = wantLen("send", send, g.Size()*len(recv))
	}
	// The root writes its own block last, so that may lie anywhere.
	return g.start(plan.Call{Operation: plan.Scatter, Root: root, Size: len(recv)}, coll.Data{In: send, Out: recv}, fault)
}

// Allgather fills recv with every rank's send, in the order of the ranks. send may be
// this rank's own block of recv.
func (g *Group) Allgather(ctx context.Context, send, recv []byte) error {
	return g.call(ctx, func() *msg.Op { return g.allgather(send, recv) })
}

// StartAllgather is Allgather that never blocks.
func (g *Group) StartAllgather(send, recv []byte) Request {
	return g.begin(func() *msg.Op { return g.allgather(send, recv) })
}

func (g *Group) allgather(send, recv []byte) *msg.Op {
	inPlace, fault := placeOf(send, recv, g.Rank()*len(send), g.Size()*len(send))
	return g.start(plan.Call{Operation: plan.Allgather, Size: len(send), InPlace: inPlace}, coll.Data{In: send, Out: recv}, fault)
}

// Allgatherv is Allgather with a size in bytes for each rank. The blocks lie end to end.
func (g *Group) Allgatherv(ctx context.Context, send, recv []byte, sizes []int) error {
	return g.call(ctx, func() *msg.Op { return g.allgatherv(send, recv, sizes) })
}

// StartAllgatherv is Allgatherv that never blocks.
func (g *Group) StartAllgatherv(send, recv []byte, sizes []int) Request {
	return g.begin(func() *msg.Op { return g.allgatherv(send, recv, sizes) })
}

func (g *Group) allgatherv(send, recv []byte, sizes []int) *msg.Op {
	fault := g.layOut(&g.outStarts, "recv", recv, sizes)
	c := plan.Call{Operation: plan.Allgatherv, OutStarts: g.outStarts}
	if fault == nil {
		fault = wantLen("send", send, sizes[g.Rank()])
	}
	if fault == nil {
		c.InPlace, fault = placeOf(send, recv, g.outStarts[g.Rank()], len(recv))
	}
	return g.start(c, coll.Data{In: send, Out: recv}, fault)
}

// Alltoall gives block i of send to rank i, and fills block i of recv from rank i. Each
// buffer is Size blocks, and they must not overlap.
func (g *Group) Alltoall(ctx context.Context, send, recv []byte) error {
	return g.call(ctx, func() *msg.Op { return g.alltoall(send, recv) })
}

// StartAlltoall is Alltoall that never blocks.
func (g *Group) StartAlltoall(send, recv []byte) Request {
	return g.begin(func() *msg.Op { return g.alltoall(send, recv) })
}

func (g *Group) alltoall(send, recv []byte) *msg.Op {
	fault := errors.Join(wantLen("recv", recv, len(send)), wantApart(send, recv))
	if len(send)%g.Size() != 0 {
		fault = fmt.Errorf("send has %d bytes, which do not make %d equal blocks", len(send), g.Size())
	}
	return g.start(plan.Call{Operation: plan.Alltoall, Size: len(send) / g.Size()}, coll.Data{In: send, Out: recv}, fault)
}

// Alltoallv is Alltoall with a size in bytes for each block. The blocks lie end to end.
func (g *Group) Alltoallv(ctx context.Context, send []byte, sendSizes []int, recv []byte, recvSizes []int) error {
	return g.call(ctx, func() *msg.Op { return g.alltoallv(send, sendSizes, recv, recvSizes) })
}

// StartAlltoallv is Alltoallv that never blocks.
func (g *Group) StartAlltoallv(send []byte, sendSizes []int, recv []byte, recvSizes []int) Request {
	return g.begin(func() *msg.Op { return g.alltoallv(send, sendSizes, recv, recvSizes) })
}

func (g *Group) alltoallv(send []byte, sendSizes []int, recv []byte, recvSizes []int) *msg.Op {
	fault := errors.Join(
		g.layOut(&g.inStarts, "send", send, sendSizes),
		g.layOut(&g.outStarts, "recv", recv, recvSizes),
		wantApart(send, recv),
	)
	if me := g.Rank(); fault == nil && sendSizes[me] != recvSizes[me] {
		fault = fmt.Errorf("this rank sends itself %d bytes, and expects %d", sendSizes[me], recvSizes[me])
	}
	c := plan.Call{Operation: plan.Alltoallv, InStarts: g.inStarts, OutStarts: g.outStarts}
	return g.start(c, coll.Data{In: send, Out: recv}, fault)
}
