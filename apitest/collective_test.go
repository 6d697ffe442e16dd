package apitest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/proto/coll/plan"
)

// blockOf returns what one rank has for another: count numbers that no other pair has.
func blockOf(from, to, count int) []int64 {
	block := make([]int64, count)
	for i := range block {
		block[i] = int64(from+1)<<40 | int64(to)<<28 | int64(i)
	}
	return block
}

// joined returns the blocks that pick chooses for 0 to n-1, end to end, and their sizes in bytes.
func joined(n int, pick func(int) []int64) (all []int64, sizes []int) {
	for i := range n {
		all, sizes = append(all, pick(i)...), append(sizes, 8*len(pick(i)))
	}
	return all, sizes
}

func sumOver(n int, pick func(int) []int64) []int64 {
	total := make([]int64, len(pick(0)))
	for i := range n {
		for j, x := range pick(i) {
			total[j] += x
		}
	}
	return total
}

// startCollective starts an operation with blocks of about count numbers, and returns
// where its result goes and what that must be.
func startCollective(g *xnic.Group, o plan.Operation, count int) (r xnic.Request, got, want []int64) {
	n := g.Size()
	me := g.Rank()
	root := g.Size() / 2
	size := func(from, to int) int {
		if o == plan.Allgatherv || o == plan.Alltoallv {
			return (from + 2*to) % 3 * count / 2
		}
		return count
	}
	first := func(from int) []int64 { return blockOf(from, 0, size(from, 0)) }
	mine := func(from int) []int64 { return blockOf(from, me, size(from, me)) }
	row, rowSizes := joined(n, func(to int) []int64 { return blockOf(me, to, size(me, to)) })
	firsts, firstSizes := joined(n, first)
	column, columnSizes := joined(n, mine)
	want = map[plan.Operation][]int64{
		plan.Broadcast: first(root), plan.Gather: firsts, plan.Scatter: mine(root), plan.Allgather: firsts, plan.Allgatherv: firsts,
		plan.Alltoall: column, plan.Alltoallv: column, plan.Reduce: sumOver(n, func(i int) []int64 { return blockOf(i, 0, count) }),
	}[o]
	switch {
	case o == plan.Allreduce:
		want = sumOver(n, first)
	case o == plan.ReduceScatter:
		want = sumOver(n, mine)
	case me != root && (o == plan.Gather || o == plan.Reduce):
		want = nil
	}
	got = make([]int64, len(want))
	if o == plan.Broadcast && me == root {
		copy(got, want)
	}
	own := xnic.Bytes(first(me))
	all := xnic.Bytes(row)
	out := xnic.Bytes(got)
	return map[plan.Operation]func() xnic.Request{
		plan.Barrier:       g.StartBarrier,
		plan.Broadcast:     func() xnic.Request { return g.StartBroadcast(root, out) },
		plan.Gather:        func() xnic.Request { return g.StartGather(root, own, out) },
		plan.Scatter:       func() xnic.Request { return g.StartScatter(root, all, out) },
		plan.Allgather:     func() xnic.Request { return g.StartAllgather(own, out) },
		plan.Allgatherv:    func() xnic.Request { return g.StartAllgatherv(own, out, firstSizes) },
		plan.Alltoall:      func() xnic.Request { return g.StartAlltoall(all, out) },
		plan.Alltoallv:     func() xnic.Request { return g.StartAlltoallv(all, rowSizes, out, columnSizes) },
		plan.Reduce:        func() xnic.Request { return xnic.StartReduce(g, root, first(me), got, xnic.Sum) },
		plan.Allreduce:     func() xnic.Request { return xnic.StartAllreduce(g, first(me), got, xnic.Sum) },
		plan.ReduceScatter: func() xnic.Request { return xnic.StartReduceScatter(g, row, got, xnic.Sum) },
	}[o](), got, want
}

// everyCollective has all algorithms under way at once, and checks them in reverse.
func everyCollective(ctx context.Context, g *xnic.Group, count int) (err error) {
	for o := range plan.Operation(plan.Operations) {
		for _, a := range o.Algorithms() {
			if err := g.Force(fmt.Sprint(o, "=", a)); err != nil {
				return err
			}
			r, got, want := startCollective(g, o, count)
			defer func() {
				if _, failure := r.Wait(ctx); failure != nil || !slices.Equal(got, want) {
					err = fmt.Errorf("%v by %v of %d numbers is wrong at rank %d of %d: %w", o, a, count, g.Rank(), g.Size(), failure)
				}
			}()
		}
	}
	return nil
}

func TestEveryAlgorithmInEveryClass(t *testing.T) {
	eachTransport(t, func(t *T) {
		for _, ranks := range []int{1, 2, 3, 6, 8} {
			for _, config := range []xnic.Config{{}, {CheckCollectives: true}} {
				jobs := newJob(t, ranks, config)
				ctx := after(t, 3*waitLimit)
				onEach(t, jobs, func(job *xnic.Job) error {
					decoy := job.StartRecv(xnic.AnyPeer, xnic.AnyTag, nil)
					err := errors.Join(everyCollective(ctx, job.Group, 0), everyCollective(ctx, job.Group, 3),
						everyCollective(ctx, job.Group, 1500), everyCollective(ctx, job.Group, 5000))
					if _, done, _ := decoy.Test(); done {
						return errors.New("a collective matched the program's receive")
					}
					decoy.Abandon()
					return err
				})
				if s := jobs[0].Stats().Messages; ranks > 1 && (s.ShortSent == 0 || s.EagerSent == 0 || s.RendezvousSent == 0) {
					t.Errorf("%d ranks did not use every class: %+v", ranks, s)
				}
				onEach(t, jobs, (*xnic.Job).Close)
			}
		}
	})
}

// The plans' own tests cover every number of ranks. This one has the executor run them on many.
func TestEveryAlgorithmOnManyRanks(t *testing.T) {
	eachTransport(t, func(t *T) {
		jobs := newJob(t, 33, xnic.Config{})
		ctx := after(t, 3*waitLimit)
		onEach(t, jobs, func(job *xnic.Job) error { return everyCollective(ctx, job.Group, 2) })
	})
}

func TestEveryRankGetsTheSameBits(t *testing.T) {
	eachTransport(t, func(t *T) {
		const ranks, count = 7, 100
		jobs := newJob(t, ranks, xnic.Config{})
		ctx := after(t, waitLimit)
		for _, algorithm := range plan.Allreduce.Algorithms() {
			var results [ranks][]float32
			onEach(t, jobs, func(job *xnic.Job) error {
				random := rand.New(rand.NewPCG(1, uint64(job.Rank())))
				x := make([]float32, count)
				for i := range x {
					x[i] = float32(random.NormFloat64() * math.Pow(10, 8*random.Float64()))
				}
				x[0] = math.Float32frombits(0x7fc00000 + uint32(job.Rank())) // which NaN survives depends on the order
				results[job.Rank()] = x
				return errors.Join(job.Force("allreduce="+algorithm.String()), xnic.Allreduce(ctx, job.Group, x, x, xnic.Sum))
			})
			for rank := range results {
				if !bytes.Equal(xnic.Bytes(results[rank]), xnic.Bytes(results[0])) {
					t.Errorf("%v: rank %d differs from rank 0", algorithm, rank)
				}
			}
		}
	})
}

func allreduced[T xnic.Number](ctx context.Context, g *xnic.Group, x T, op xnic.Operator[T], want T) error {
	values := []T{x}
	if err := xnic.Allreduce(ctx, g, values, values, op); err != nil || values[0] != want {
		return fmt.Errorf("got the %T %v, want %v: %w", x, values[0], want, err)
	}
	return nil
}

func TestOperators(t *testing.T) {
	eachTransport(t, func(t *T) {
		ctx := after(t, waitLimit)
		onEach(t, newJob(t, 4, xnic.Config{}), func(job *xnic.Job) error {
			g := job.Group
			n := job.Rank() + 1
			or := func(to, a, b []uint8) { to[0] = a[0] | b[0] }
			return errors.Join(
				allreduced(ctx, g, complex(0, float64(n)), xnic.Product, 24), allreduced(ctx, g, int16(-n), xnic.Min, -4),
				allreduced(ctx, g, float64(n)/2, xnic.Max, 2), allreduced(ctx, g, uint8(1<<n), or, 0b11110))
		})
	})
}

func TestSplit(t *testing.T) {
	eachTransport(t, func(t *T) {
		jobs := newJob(t, 7, xnic.Config{})
		ctx := after(t, waitLimit)
		onEach(t, jobs, func(job *xnic.Job) error {
			colour := []int{5, 0, 5, 0, 5, 0, -1}[job.Rank()]
			g, err := job.Split(ctx, colour, -job.Rank())
			if colour < 0 && g == nil || err != nil {
				return errors.Join(err, job.Barrier(ctx))
			}
			if g.Size() != 3 || g.Rank() != 2-job.Rank()/2 || g.Peer(g.Rank()) != job.Rank() || g.Peer(3) != -1 {
				return fmt.Errorf("rank %d has become %d of %d", job.Rank(), g.Rank(), g.Size())
			}
			twin, err := g.Split(ctx, 0, 0)
			if err != nil {
				return err
			}
			// Different groups need no common order.
			groups := []*xnic.Group{g, twin}
			sums := [2][]int{{1}, {10}}
			first := g.Rank() % 2
			early := xnic.StartAllreduce(groups[first], sums[first], sums[first], xnic.Sum)
			late := xnic.StartAllreduce(groups[1-first], sums[1-first], sums[1-first], xnic.Sum)
			if err := xnic.WaitAll(ctx, job.StartBarrier(), early, late); err != nil || sums[0][0] != 3 || sums[1][0] != 30 {
				return fmt.Errorf("the sums are %v: %w", sums, err)
			}
			return everyCollective(ctx, g, 2)
		})
	})
}

func TestBadArgumentsAreNoCall(t *testing.T) {
	eachTransport(t, func(t *T) {
		jobs := newJob(t, 2, xnic.Config{})
		ctx := after(t, waitLimit)
		g := jobs[0].Group
		b := make([]byte, 16)
		for want, err := range map[string]error{
			"must have 8":    g.Allgather(ctx, make([]byte, 4), b),
			"overlap":        g.Allgather(ctx, b[8:], b),
			"equal blocks":   g.Alltoall(ctx, b[:3], b[8:11]),
			"root is 2":      g.Broadcast(ctx, 2, b),
			"1 sizes":        g.Allgatherv(ctx, nil, b, []int{16}),
			"no room":        g.Alltoallv(ctx, nil, []int{-1, 1}, nil, []int{0, 0}),
			"nil":            xnic.Allreduce(ctx, g, b, b, nil),
			"must have 6":    g.Scatter(ctx, 0, b, make([]byte, 3)),
			"must have 2":    g.Gather(ctx, 0, make([]byte, 1), nil),
			"ring-doubling":  g.Force("allgather=tree"),
			"allgather=ring": g.Force("ring"),
		} {
			wantError(t, err, xnic.ErrInvalid)
			wantMention(t, err, want)
		}
		check(t, g.Force(" allgather = ring, \r\n"))
		onEach(t, jobs, func(job *xnic.Job) error { return everyCollective(ctx, job.Group, 1) })
	})
}

func TestCollectivesDoNotAllocate(t *testing.T) {
	eachTransport(t, func(t *T) {
		for _, count := range []int{1, 1500, 5000} { // one for each class
			jobs := newJob(t, 3, xnic.Config{})
			ctx := after(t, 3*waitLimit)
			ended, rounds := make([]func() error, len(jobs)), make([]func() error, len(jobs))
			for rank, job := range jobs {
				in := make([]int64, 3*count)
				out := make([]int64, 3*count)
				sizes := []int{8 * count, 8 * count, 8 * count}
				send := xnic.Bytes(in)
				recv := xnic.Bytes(out)
				block := 8 * count
				rounds[rank] = func() error {
					return errors.Join(
						xnic.WaitAll(ctx, job.StartBarrier(), job.StartBroadcast(1, recv)),
						job.Gather(ctx, 1, send[:block], recv), job.Scatter(ctx, 2, send, recv[:block]),
						job.Allgather(ctx, send[:block], recv), job.Allgatherv(ctx, send[:block], recv, sizes),
						job.Alltoall(ctx, send, recv), job.Alltoallv(ctx, send, sizes, recv, sizes),
						xnic.Reduce(ctx, job.Group, 1, in, out, xnic.Max), xnic.Allreduce(ctx, job.Group, in, out, xnic.Sum),
						xnic.ReduceScatter(ctx, job.Group, in, out[:count], xnic.Sum))
				}
				ended[rank] = inBackground(func() (err error) {
					for rank > 0 && err == nil {
						err = rounds[rank]()
					}
					return err
				})
			}
			wantNoAllocation(t, rounds[0])
			check(t, jobs[0].Endpoint.Close())
			for _, end := range ended[1:] {
				wantError(t, end(), xnic.ErrPeerClosed)
			}
		}
	})
}
