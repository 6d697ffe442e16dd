package sim

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/coll"
	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/msg"
	"github.com/xnic-net/xnic/proto/wire"
)

var everyPair = flag.Bool("every-pair", false, "run on 256 ranks also the algorithms that send a message for each pair of ranks")

// Small packets and a low eager limit put all three classes within a few hundred bytes.
const smallPacket, lowEagerLimit = wire.MinPayload, wire.MinPayload + 4

var classes = []struct {
	block int
	sent  func(msg.Stats) uint64
}{
	{8, func(s msg.Stats) uint64 { return s.ShortSent }},
	{smallPacket, func(s msg.Stats) uint64 { return s.EagerSent }},
	{lowEagerLimit + 1, func(s msg.Stats) uint64 { return s.RendezvousSent }},
}

type byteSum struct{}

func (byteSum) Combine(to, a, b []byte) {
	for i := range to {
		to[i] = a[i] + b[i]
	}
}

// naive holds what each rank has for each, in blocks of one size, and the sum of those rows.
type naive struct {
	block int
	rows  [][]byte
	sum   []byte
}

func newNaive(ranks, block int) naive {
	n, random := naive{block: block, sum: make([]byte, ranks*block)}, rand.NewChaCha8([32]byte{byte(ranks)})
	for range ranks {
		row := make([]byte, ranks*block)
		_, _ = random.Read(row) // it never fails
		byteSum{}.Combine(n.sum, n.sum, row)
		n.rows = append(n.rows, row)
	}
	return n
}

// join puts blocks end to end. With uneven, a third of them are left empty.
func (n naive) join(uneven bool, pair func(i int) (from, to int)) (all []byte, starts []int) {
	starts = []int{0}
	for i := range n.rows {
		if from, to := pair(i); !uneven || (from+2*to)%3 != 2 {
			all = append(all, n.rows[from][to*n.block:][:n.block]...)
		}
		starts = append(starts, len(all))
	}
	return all, starts
}

// part returns a rank's call, its input, and what its output must be.
func (n naive) part(o plan.Operation, a plan.Algorithm, me int) (c plan.Call, in, want []byte) {
	c, in = plan.Call{Operation: o, Method: plan.Method{Algorithm: a}, Size: n.block, Element: 1}, n.rows[me]
	if slices.Contains([]plan.Operation{plan.Broadcast, plan.Gather, plan.Scatter, plan.Reduce}, o) {
		c.Root = len(n.rows) / 2
	}
	uneven := o == plan.Allgatherv || o == plan.Alltoallv
	switch o {
	case plan.Broadcast, plan.Reduce, plan.Allreduce:
		if a != plan.Binomial && a != plan.RecursiveDoubling { // the others cut the whole into a block for each rank
			c.Size = len(in)
		}
		if in, want = in[:c.Size], n.sum[:c.Size]; o == plan.Broadcast {
			want = n.rows[c.Root][:c.Size]
		}
	case plan.Gather, plan.Allgather, plan.Allgatherv:
		want, c.OutStarts = n.join(uneven, func(i int) (int, int) { return i, 0 })
		in = in[:c.OutStarts[me+1]-c.OutStarts[me]]
	case plan.Alltoall, plan.Alltoallv:
		in, c.InStarts = n.join(uneven, func(i int) (int, int) { return me, i })
		want, c.OutStarts = n.join(uneven, func(i int) (int, int) { return i, me })
	case plan.Scatter:
		want = n.rows[c.Root][me*n.block:][:n.block]
	case plan.ReduceScatter:
		want = n.sum[me*n.block:][:n.block]
	default:
	}
	if me != c.Root && (o == plan.Gather || o == plan.Reduce) {
		want = nil
	}
	if uneven {
		c.Size = 0
	} else {
		c.InStarts, c.OutStarts = nil, nil
	}
	return c, in, want
}

func (j *packetJob) agreesWith(n naive, o plan.Operation, a plan.Algorithm) error {
	ops, gots, wants := []*msg.Op{}, [][]byte{}, [][]byte{}
	for rank, node := range j.nodes {
		call, in, want := n.part(o, a, rank)
		got := make([]byte, len(want))
		if o == plan.Broadcast && rank == call.Root {
			copy(got, in)
		}
		ops = append(ops, node.Collectives.Start(&j.groups[rank], &call, coll.Data{In: in, Out: got, Combiner: byteSum{}}))
		gots, wants = append(gots, got), append(wants, want)
		node.Poke()
	}
	for rank, op := range ops {
		if !j.RunUntil(j.Now+time.Minute, op.Done) {
			return fmt.Errorf("rank %d hangs", rank)
		}
		if _, err := op.Result(); err != nil || !bytes.Equal(gots[rank], wants[rank]) {
			return fmt.Errorf("rank %d has a wrong result: %w", rank, err)
		}
	}
	return nil
}

func sendsForEachPair(a plan.Algorithm) bool {
	return slices.Contains([]plan.Algorithm{
		plan.Ring, plan.NeighbourExchange, plan.Pairwise, plan.DoubledPairwise, plan.DoubledPairwise4, plan.DoubledPairwise8, plan.Scattered,
	}, a)
}

func TestTheExecutorAgreesWithTheNaiveMethodInEveryClass(t *testing.T) {
	config, counts := DefaultNode(), []int{256, 64}
	config.MaxPayload, config.Limits.Eager = smallPacket, lowEagerLimit
	for ranks := range 33 {
		counts = append(counts, ranks+1)
	}
	for _, ranks := range counts {
		t.Run(fmt.Sprint(ranks), func(t *testing.T) {
			t.Parallel()
			j := newPacketJob(config, ranks, 5*time.Microsecond)
			for _, class := range classes {
				n, before := newNaive(ranks, class.block), class.sent(j.nodes[0].Messages.Stats())
				for o := range plan.Operation(plan.Operations) {
					for _, a := range o.Algorithms() {
						if ranks > 64 && sendsForEachPair(a) && !*everyPair {
							continue
						}
						if err := j.agreesWith(n, o, a); err != nil {
							t.Fatalf("%v by %v, in blocks of %d B: %v", o, a, class.block, err)
						}
					}
				}
				if ranks > 1 && class.sent(j.nodes[0].Messages.Stats()) == before {
					t.Errorf("blocks of %d B sent no message of their class", class.block)
				}
			}
		})
	}
}
