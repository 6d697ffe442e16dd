package bench

import (
	"context"
	"fmt"
	"slices"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/proto/coll/plan"
)

const wordSize = 8

// A collective is one rank's call with its buffers, which have a block for every rank. The root is rank 0.
type collective struct {
	group     *xnic.Group
	operation plan.Operation
	words     int // in a block
	in, out   []int64
	sizes     []int
}

func newCollective(g *xnic.Group, o plan.Operation, size int) *collective {
	words := size / wordSize
	c := &collective{g, o, words, make([]int64, words*g.Size()), make([]int64, words*g.Size()), slices.Repeat([]int{size}, g.Size())}
	for i := range c.in {
		c.in[i] = inputWord(g.Rank(), i)
	}
	return c
}

func (c *collective) call(ctx context.Context) error {
	g, in, out, size := c.group, xnic.Bytes(c.in), xnic.Bytes(c.out), c.words*wordSize
	switch c.operation {
	case plan.Barrier:
		return g.Barrier(ctx)
	case plan.Broadcast:
		if g.Rank() == 0 {
			out = in
		}
		return g.Broadcast(ctx, 0, out[:size])
	case plan.Gather:
		return g.Gather(ctx, 0, in[:size], out)
	case plan.Scatter:
		return g.Scatter(ctx, 0, in, out[:size])
	case plan.Allgather:
		return g.Allgather(ctx, in[:size], out)
	case plan.Allgatherv:
		return g.Allgatherv(ctx, in[:size], out, c.sizes)
	case plan.Alltoall:
		return g.Alltoall(ctx, in, out)
	case plan.Alltoallv:
		return g.Alltoallv(ctx, in, c.sizes, out, c.sizes)
	case plan.Reduce:
		return xnic.Reduce(ctx, g, 0, c.in[:c.words], c.out[:c.words], xnic.Sum)
	case plan.Allreduce:
		return xnic.Allreduce(ctx, g, c.in[:c.words], c.out[:c.words], xnic.Sum)
	default:
		return xnic.ReduceScatter(ctx, g, c.in, c.out[:c.words], xnic.Sum)
	}
}

func inputWord(rank, i int) int64 { return int64(rank+1)<<32 + int64(i) }

// expected returns word i of a block of out, or 0 where nothing is written.
func (c *collective) expected(block, i int) int64 {
	me, ranks := c.group.Rank(), int64(c.group.Size())
	mine := me*c.words + i
	sum := func(i int) int64 { return ranks*(ranks+1)/2<<32 + ranks*int64(i) }
	switch o := c.operation; {
	case o == plan.Allgather, o == plan.Allgatherv, o == plan.Gather && me == 0:
		return inputWord(block, i)
	case o == plan.Alltoall, o == plan.Alltoallv:
		return inputWord(block, mine)
	case block > 0:
	case o == plan.Broadcast && me > 0:
		return inputWord(0, i)
	case o == plan.Scatter:
		return inputWord(0, mine)
	case o == plan.Allreduce, o == plan.Reduce && me == 0:
		return sum(i)
	case o == plan.ReduceScatter:
		return sum(mine)
	}
	return 0
}

func (c *collective) check() error {
	for block := range c.group.Size() {
		for i, got := range c.out[block*c.words:][:c.words] {
			if want := c.expected(block, i); got != want {
				return fmt.Errorf("at rank %d, number %d of block %d is %#x, not %#x", c.group.Rank(), i, block, got, want)
			}
		}
	}
	return nil
}
