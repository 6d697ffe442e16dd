package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/proto/coll/plan"
)

const (
	wordSize = 8
	// batchTime is much longer than a reading of the clock, and much shorter than the time between
	// a host's interruptions. mpi/collectives.c uses the same value.
	batchTime = time.Millisecond
)

// A timing holds what the slowest rank took for each batch of Count calls.
type timing struct {
	Count   int       `json:"count"`
	Seconds []float64 `json:"seconds"`
}

func (t timing) calls() int            { return t.Count * len(t.Seconds) }
func (t timing) microseconds() float64 { return 1e6 * summarize(t.Seconds) / float64(t.Count) }

// A collective is one rank's call with its buffers, which have a block for every rank. The root is rank 0.
type collective struct {
	group     *xnic.Group
	operation plan.Operation
	words     int // in a block
	in, out   []int64
	sizes     []int
}

// timeCollective returns the median time of a call, in microseconds. It calls the collective on
// a copy of the group, so that a forced algorithm does not affect the calls that time it.
func timeCollective(h *Harness, all *xnic.Group, row CollectiveRow) (float64, error) {
	g, err := all.Split(h.ctx, 0, 0)
	if err == nil && row.Algorithm != DefaultAlgorithm {
		err = g.Force(row.Operation + "=" + row.Algorithm)
	}
	if err != nil {
		return 0, err
	}
	words := row.Size / wordSize
	c := &collective{
		group: g, operation: row.operation, words: words, sizes: slices.Repeat([]int{row.Size}, g.Size()),
		in: make([]int64, words*g.Size()), out: make([]int64, words*g.Size()),
	}
	for i := range c.in {
		c.in[i] = inputWord(g.Rank(), i)
	}
	t := timing{Count: 1}
	var took time.Duration
	_, err = c.batch(h.ctx, all, t.Count) // The first call makes the connections.
	// The count doubles until two batches in a row are long enough, since one may be so by chance.
	for long := 0; long < 2 && err == nil; {
		took, err = c.batch(h.ctx, all, t.Count)
		long++
		if took < batchTime {
			long = 0
			t.Count *= 2
		}
	}
	for spent := time.Duration(0); spent < h.Duration && err == nil; spent += took {
		took, err = c.batch(h.ctx, all, t.Count)
		t.Seconds = append(t.Seconds, took.Seconds())
	}
	return t.microseconds(), err
}

// batch returns what the slowest rank took for count calls, so all ranks decide alike.
func (c *collective) batch(ctx context.Context, all *xnic.Group, count int) (time.Duration, error) {
	clear(c.out)
	if err := all.Barrier(ctx); err != nil {
		return 0, err
	}
	started := time.Now()
	for range count {
		if err := c.call(ctx); err != nil {
			return 0, err
		}
	}
	took := []time.Duration{time.Since(started)}
	if err := xnic.Allreduce(ctx, all, took, took, xnic.Max); err != nil {
		return 0, err
	}
	return took[0], c.check()
}

func (c *collective) call(ctx context.Context) error {
	g := c.group
	in := xnic.Bytes(c.in)
	out := xnic.Bytes(c.out)
	size := c.words * wordSize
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
	me := c.group.Rank()
	ranks := int64(c.group.Size())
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
