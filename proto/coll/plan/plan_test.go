package plan

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"
)

// A player interprets one rank's plan as if no message were ever buffered: a send ends
// only when its receive has been posted.
type player struct {
	Plan
	buffers [Buffers][]byte
	next    int
	round   []*Step // started, and not yet paired
	busy    []*Step // started in this round
	// depth is the length of the longest chain of rounds that leads up to now.
	depth, arrives int
}

func (p *player) bytes(s Span) []byte { return p.buffers[s.Buffer][s.Offset:][:s.Len] }

func overlap(a, b Span) bool {
	return a.Buffer == b.Buffer && a.Offset < b.Offset+b.Len && b.Offset < a.Offset+a.Len && a.Len > 0 && b.Len > 0
}

// add is the operator: it sums 32-bit words.
func add(to, a, b []byte) {
	for i := 0; i < len(to); i += 4 {
		binary.LittleEndian.PutUint32(to[i:], binary.LittleEndian.Uint32(a[i:])+binary.LittleEndian.Uint32(b[i:]))
	}
}

func (p *player) take(step *Step) error {
	for _, other := range p.busy {
		if overlap(step.To, other.To) || overlap(step.To, other.A) || overlap(step.A, other.To) || overlap(step.B, other.To) {
			return fmt.Errorf("%+v touches the memory of %+v, which is under way", *step, *other)
		}
	}
	switch {
	case step.To.Buffer == In && step.To.Len > 0:
		return fmt.Errorf("%+v writes to the input", *step)
	case step.Action == Copy:
		copy(p.bytes(step.To), p.bytes(step.A))
	case step.Action == Combine:
		add(p.bytes(step.To), p.bytes(step.A), p.bytes(step.B))
	case step.Action == Await:
		p.busy = nil
		p.depth = max(p.depth+1, p.arrives)
	default:
		p.round = append(p.round, step)
		p.busy = append(p.busy, step)
	}
	return nil
}

// pair matches a player's sends with the receives that are posted, each in its order.
func pair(players []*player, me int) (moved bool, err error) {
	p := players[me]
	for i := 0; i < len(p.round); i++ {
		send := p.round[i]
		if send.Action != Send {
			continue
		}
		q := players[send.Peer]
		j := slices.IndexFunc(q.round, func(s *Step) bool { return s.Action == Recv && s.Peer == me })
		if j < 0 {
			continue
		}
		if q == p || q.round[j].To.Len != send.A.Len {
			return false, fmt.Errorf("rank %d sends %+v into %+v", me, *send, *q.round[j])
		}
		copy(q.bytes(q.round[j].To), p.bytes(send.A))
		q.arrives = max(q.arrives, p.depth+1)
		p.round = slices.Delete(p.round, i, i+1)
		q.round = slices.Delete(q.round, j, j+1)
		moved = true
		i--
	}
	return moved, nil
}

func play(players []*player) (depth int, err error) {
	for moved := true; moved; {
		moved = false
		for me, p := range players {
			for ; p.next < len(p.Steps) && (p.Steps[p.next].Action != Await || len(p.round) == 0); p.next++ {
				if err := p.take(&p.Steps[p.next]); err != nil {
					return 0, fmt.Errorf("rank %d: %w", me, err)
				}
				moved = true
			}
			paired, err := pair(players, me)
			moved = moved || paired
			if err != nil {
				return 0, err
			}
		}
	}
	for me, p := range players {
		depth = max(depth, p.depth)
		if p.next < len(p.Steps) || len(p.round) > 0 {
			return 0, fmt.Errorf("rank %d hangs at step %d", me, p.next)
		}
	}
	return depth, nil
}

// A trial is a call with an input for each rank, and the results by the naive method.
type trial struct {
	calls     []Call
	in, wants [][]byte
	size      int
}

func starts(sizes []int) []int {
	offsets := []int{0}
	for _, size := range sizes {
		offsets = append(offsets, offsets[len(offsets)-1]+size)
	}
	return offsets
}

func newTrial(c Call, ranks int, random *rand.Rand) trial {
	// block[i][j] is what rank i has for rank j, where that differs with j.
	block := make([][][]byte, ranks)
	for i := range block {
		for j := range ranks {
			size := c.Size
			if c.Operation == Alltoallv || c.Operation == Allgatherv {
				size = random.IntN(3) * random.IntN(9)
			}
			block[i] = append(block[i], make([]byte, size))
			for k := range size {
				block[i][j][k] = byte(random.Uint32())
			}
		}
	}
	column := func(j int) (blocks [][]byte, sizes []int, total []byte) {
		total = make([]byte, c.Size)
		for i := range block {
			blocks = append(blocks, block[i][j])
			sizes = append(sizes, len(block[i][j]))
			if c.Element > 0 {
				add(total, total, block[i][j])
			}
		}
		return blocks, sizes, total
	}
	t := trial{size: c.Size}
	firsts, firstSizes, firstSum := column(0)
	for me := range ranks {
		in, want := block[me][0], []byte(nil)
		mine, sizes, total := column(me)
		switch row := slices.Concat(block[me]...); c.Operation {
		case Broadcast:
			want = block[c.Root][0]
		case Scatter:
			in = row
			want = block[c.Root][me]
		case Gather, Allgather:
			want = slices.Concat(firsts...)
		case Allgatherv:
			want = slices.Concat(firsts...)
			c.OutStarts = starts(firstSizes)
		case Alltoallv:
			c.OutStarts = starts(sizes)
			c.InStarts = []int{0}
			for _, b := range block[me] {
				c.InStarts = append(c.InStarts, c.InStarts[len(c.InStarts)-1]+len(b))
			}
			fallthrough
		case Alltoall:
			in = row
			want = slices.Concat(mine...)
		case Reduce, Allreduce:
			want = firstSum
		case ReduceScatter:
			in = row
			want = total
		}
		if me != c.Root && (c.Operation == Gather || c.Operation == Reduce) {
			want = nil
		}
		t.calls = append(t.calls, c)
		t.in = append(t.in, in)
		t.wants = append(t.wants, want)
	}
	return t
}

func (t trial) run(shape *Shape, inPlace bool) (depth int, err error) {
	players := make([]*player, shape.Ranks())
	for me := range players {
		c, in, out := t.calls[me], t.in[me], make([]byte, len(t.wants[me]))
		switch o := c.Operation; {
		case o == Broadcast && me == c.Root:
			copy(out, in)
		case inPlace && len(out) > 0 && (o == Reduce || o == Allreduce):
			copy(out, in)
			c.InPlace = true
			in = nil
		case inPlace && len(out) > 0 && (o == Gather || o == Allgather):
			copy(out[me*c.Size:], in)
			c.InPlace = true
			in = nil
		case inPlace && len(out) > 0 && o == ReduceScatter:
			in = slices.Clone(in)
			out = in[min(me*c.Size+c.Element, len(in)-c.Size):][:c.Size] // It straddles this rank's own block.
			c.InPlace = true
		}
		p := new(player)
		p.Build(&c, shape, me)
		p.buffers = [Buffers][]byte{in, out, make([]byte, p.Scratch)}
		players[me] = p
	}
	depth, err = play(players)
	if err != nil {
		return 0, err
	}
	for me, p := range players {
		if !bytes.Equal(p.buffers[Out], t.wants[me]) {
			return 0, fmt.Errorf("rank %d has %x, want %x", me, p.buffers[Out], t.wants[me])
		}
	}
	return depth, nil
}

func ceilLog(n int) int { return bits.Len(uint(n - 1)) }

// wantRounds returns the longest chain of rounds that an algorithm is known for. Where
// ranks are folded away it is a bound, which the smallest such groups stay below.
func wantRounds(o Operation, a Algorithm, ranks int) (rounds int, exact bool) {
	log, floor, folded := ceilLog(ranks), bits.Len(uint(ranks))-1, 2*min(1, ranks&(ranks-1))
	helpers := map[Algorithm]int{Pairwise: 1, DoubledPairwise: 2, DoubledPairwise4: 4, DoubledPairwise8: 8, Scattered: ranks}[a]
	switch {
	case helpers > 0:
		return (ranks + helpers - 2) / helpers, true
	case a == NeighbourExchange && ranks > 1:
		return ranks/2 + ranks%2*2, ranks%2 == 0
	case a == ScatterAllgather:
		return 2 * log, folded == 0
	case a == Ring && o == Allreduce:
		return 2 * (ranks - 1), true
	case a == Ring && o == Reduce:
		return ranks - 1 + floor, true
	case a == Ring:
		return ranks - 1, true
	case o == Gather:
		return floor, true
	case a == Rabenseifner && o != ReduceScatter:
		return 2*floor + folded, folded == 0
	case a == Rabenseifner || a == RecursiveDoubling && o != Reduce:
		return floor + folded, folded == 0
	}
	return log, o != Reduce || folded == 0
}

var rankCounts = func() (counts []int) {
	for ranks := 1; ranks <= 33; ranks++ {
		counts = append(counts, ranks)
	}
	return append(counts, 48, 63, 64, 100, 255, 256)
}()

func numbered(ranks int, hostOf func(rank int) int) *Shape {
	hosts := make([]int, ranks)
	for rank := range hosts {
		hosts[rank] = hostOf(rank)
	}
	return NewShape(hosts)
}

func callOf(o Operation, m Method, size, ranks int, random *rand.Rand) Call {
	c := Call{Operation: o, Method: m, Size: size}
	switch o {
	case Barrier, Allgatherv, Alltoallv:
		c.Size = 0
	case Reduce, Allreduce, ReduceScatter:
		c.Element = 4
	}
	if o == Broadcast || o == Gather || o == Scatter || o == Reduce {
		c.Root = random.IntN(2) * random.IntN(ranks)
	}
	return c
}

func TestEveryAlgorithmAgainstTheNaiveOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for o := range Operation(Operations) {
		for _, a := range o.Algorithms() {
			for _, ranks := range rankCounts {
				// Nothing, fewer elements than ranks, and blocks of two sizes.
				for i, size := range []int{0, 8, 4*ranks + 12} {
					if ranks > 33 && i != 1 {
						continue
					}
					c := callOf(o, Method{Algorithm: a}, size, ranks, random)
					depth, err := newTrial(c, ranks, random).run(numbered(ranks, func(rank int) int { return rank }), random.IntN(2) == 0)
					if err != nil {
						t.Fatalf("%v by %v, %d ranks, %d bytes, root %d: %v", o, a, ranks, size, c.Root, err)
					}
					// Some algorithms send no message that would be empty.
					want, exact := wantRounds(o, a, ranks)
					if depth > want || depth < want && exact && (i == 2 || i == 1 && o != Broadcast) && o != Allgatherv {
						t.Errorf("%v by %v, %d ranks, %d bytes: %d rounds, want %d", o, a, ranks, size, depth, want)
					}
				}
			}
		}
	}
}

func TestCombiningWithinHosts(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for ranks := 3; ranks <= 33; ranks++ {
		for _, hostOf := range []func(int) int{
			func(rank int) int { return rank / 2 }, func(rank int) int { return rank / 5 }, func(rank int) int { return rank % 3 },
			func(rank int) int { return bits.Len(uint(rank)) }, func(int) int { return random.IntN(4) },
		} {
			shape := numbered(ranks, hostOf)
			for o := range Operation(Operations) {
				for _, m := range slices.DeleteFunc(shape.Methods(o), func(m Method) bool { return !m.ByHost }) {
					c := callOf(o, m, 4*random.IntN(20), ranks, random)
					c.Agree = random.IntN(4) == 0
					if _, err := newTrial(c, ranks, random).run(shape, random.IntN(2) == 0); err != nil {
						t.Fatalf("%v by %v on the hosts %v, root %d: %v", o, m, shape.hostOf, c.Root, err)
					}
					c.Agree = false
					if usersOfTheNetwork(&c, shape) > shape.Hosts() {
						t.Fatalf("%v by %v on the hosts %v: more than one rank of a host uses the network", o, m, shape.hostOf)
					}
				}
			}
		}
	}
}

func usersOfTheNetwork(c *Call, shape *Shape) (n int) {
	var p Plan
	for me := range shape.Ranks() {
		p.Build(c, shape, me)
		if slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Action <= Recv && shape.Host(s.Peer) != shape.Host(me) }) {
			n++
		}
	}
	return n
}

// Between two ranks, each block goes straight to its place, whichever is the root.
func TestAPairCopiesOnlyItsOwnBlocks(t *testing.T) {
	const size = 1 << 20
	shape := numbered(2, func(rank int) int { return rank })
	own := map[Operation]int{Gather: size, Scatter: size, Reduce: 0, Allreduce: 0, ReduceScatter: 0}
	for o, want := range own {
		var p Plan
		p.Build(&Call{Operation: o, Method: Default(o, shape, size), Size: size, Element: 4, Root: 1}, shape, 1)
		copied := 0
		for _, step := range p.Steps {
			if step.Action == Copy {
				copied += step.To.Len
			}
		}
		if copied != want || p.Scratch > 0 && o != ReduceScatter {
			t.Errorf("%v copies %d bytes, and has %d of scratch", o, copied, p.Scratch)
		}
	}
}

func TestTheDefaultIsAMethodOfTheOperation(t *testing.T) {
	for _, ranks := range rankCounts {
		shape := numbered(ranks, func(rank int) int { return rank / (1 + ranks%3) })
		for o := range Operation(Operations) {
			for size := 1; size < 1<<30; size *= 4 {
				if m := Default(o, shape, size); !slices.Contains(shape.Methods(o), m) {
					t.Fatalf("%v of %d bytes on %d ranks gets %v", o, size, ranks, m)
				}
			}
		}
	}
}

func FuzzParseMethod(f *testing.F) {
	f.Add("allreduce", "ring-by-host")
	f.Add("alltoall", "bruck-by-host")
	f.Fuzz(func(t *testing.T, operation, method string) {
		o, err := ParseOperation(operation)
		if err != nil {
			return
		}
		if m, err := o.ParseMethod(method); o.String() != operation || err == nil && (m.String() != method || m.ByHost && !o.HasByHost()) {
			t.Errorf("read %v and %v", o, m)
		}
	})
}
