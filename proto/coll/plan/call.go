package plan

import (
	"fmt"
	"slices"
	"strings"
)

// An Operation is a kind of collective.
type Operation uint8

// The operations.
const (
	Barrier Operation = iota
	Broadcast
	Gather
	Scatter
	Allgather
	Allgatherv
	Alltoall
	Alltoallv
	Reduce
	Allreduce
	ReduceScatter
	Operations = iota
)

// An Algorithm is a way to carry one out.
type Algorithm uint8

// The algorithms.
const (
	Dissemination Algorithm = iota
	Binomial
	ScatterAllgather
	Ring
	RecursiveDoubling
	Bruck
	NeighbourExchange
	RingDoubling
	Pairwise
	DoubledPairwise
	DoubledPairwise4
	DoubledPairwise8
	Scattered
	Rabenseifner
	algorithms
)

var operationNames = [Operations]string{
	"barrier", "broadcast", "gather", "scatter", "allgather", "allgatherv", "alltoall", "alltoallv", "reduce", "allreduce", "reduce-scatter",
}

var algorithmNames = [algorithms]string{
	"dissemination", "binomial", "scatter-allgather", "ring", "recursive-doubling", "bruck", "neighbour-exchange", "ring-doubling",
	"pairwise", "doubled-pairwise", "doubled-pairwise-4", "doubled-pairwise-8", "scattered", "rabenseifner",
}

var reductions = []Algorithm{RecursiveDoubling, Rabenseifner, Ring}

var offered = [Operations][]Algorithm{
	Barrier:    {Dissemination},
	Broadcast:  {Binomial, ScatterAllgather},
	Gather:     {Binomial},
	Scatter:    {Binomial},
	Allgather:  {Ring, RecursiveDoubling, Bruck, NeighbourExchange, RingDoubling},
	Allgatherv: {RingDoubling, Ring},
	Alltoall:   {Pairwise, DoubledPairwise, DoubledPairwise4, DoubledPairwise8, Scattered, Bruck},
	Alltoallv:  {DoubledPairwise8},
	Reduce:     reductions, Allreduce: reductions, ReduceScatter: reductions,
}

func (o Operation) String() string {
	if o >= Operations {
		return "an unknown operation"
	}
	return operationNames[o]
}

func (a Algorithm) String() string { return algorithmNames[a] }

// Algorithms returns those that can carry out the operation. The caller must not change them.
func (o Operation) Algorithms() []Algorithm { return offered[o] }

// HasByHost reports whether the operation can combine within each host first.
func (o Operation) HasByHost() bool {
	return o == Barrier || o == Broadcast || o == Allgather || o == Allreduce || o == Reduce
}

// A Method is an algorithm, and where it runs.
type Method struct {
	Algorithm Algorithm
	// ByHost has it run among one rank of each host, with binomial trees within the hosts.
	ByHost bool
}

const byHostSuffix = "-by-host"

func (m Method) String() string {
	if m.ByHost {
		return m.Algorithm.String() + byHostSuffix
	}
	return m.Algorithm.String()
}

// ParseOperation reads the name of an operation.
func ParseOperation(name string) (Operation, error) {
	if i := slices.Index(operationNames[:], name); i >= 0 {
		return Operation(i), nil
	}
	return 0, fmt.Errorf("%q is no collective; use one of %s", name, strings.Join(operationNames[:], ", "))
}

// ParseMethod reads the name of one of an operation's methods.
func (o Operation) ParseMethod(name string) (Method, error) {
	base, byHost := strings.CutSuffix(name, byHostSuffix)
	i := slices.IndexFunc(offered[o], func(a Algorithm) bool { return a.String() == base })
	switch {
	case i >= 0 && (!byHost || o.HasByHost()):
		return Method{offered[o][i], byHost}, nil
	case o.HasByHost():
		return Method{}, fmt.Errorf("%v has no algorithm %q; use one of %v, with or without %s", o, name, offered[o], byHostSuffix)
	}
	return Method{}, fmt.Errorf("%v has no algorithm %q; use one of %v", o, name, offered[o])
}

// A Call is a collective as one rank makes it. With P ranks, its buffers hold:
//
//	                   In             Out
//	Broadcast                         Size
//	Gather             Size           P×Size, at the root
//	Scatter            P×Size, there  Size
//	Allgather          Size           P×Size
//	Alltoall           P×Size         P×Size
//	Reduce             Size           Size, at the root
//	Allreduce          Size           Size
//	ReduceScatter      P×Size         Size
//
// In and Out do not overlap, unless InPlace.
type Call struct {
	Operation Operation
	Method    Method
	Size      int
	Element   int // for a reduction: the size of one
	Root      int // zero for an operation that has none
	// InPlace says that this rank's input is already in Out: all of Out in a Reduce or an
	// Allreduce, and its own block in a gathering. In a ReduceScatter it says that Out lies in In.
	InPlace bool
	// InStarts and OutStarts hold P+1 offsets of blocks. Allgatherv has only the latter.
	InStarts, OutStarts []int
	// Agree starts with a barrier, whose messages show a disagreement before any data moves.
	Agree bool
}

// Build makes p the plan of a rank. The call must be valid.
func (p *Plan) Build(c *Call, shape *Shape, me int) {
	*p = Plan{Steps: p.Steps[:0], starts: p.starts}
	all := everyone(shape.Ranks(), me)
	if c.Agree {
		p.barrier(&all)
		p.Agreed = len(p.Steps)
	}
	if c.Method.ByHost && shape.allows(c.Operation) {
		p.byHost(c, shape, me)
		return
	}
	out, algorithm := Span{Out, 0, c.Size}, c.Method.Algorithm
	wideIn, wideOut := evenBlocks(Span{In, 0, all.size * c.Size}, all.size, 1), evenBlocks(Span{Out, 0, all.size * c.Size}, all.size, 1)
	wideIn.starts = c.InStarts
	wideOut.starts = c.OutStarts
	switch c.Operation {
	case Barrier:
		p.barrier(&all)
	case Broadcast:
		p.broadcast(algorithm, all.rootedAt(c.Root), out)
	case Gather:
		p.gatherTo(all, c.Root, c.own(&wideOut, me), &wideOut)
	case Scatter:
		p.scatterFrom(all, c.Root, &wideIn, out)
	case Allgather, Allgatherv:
		p.copy(wideOut.at(me), c.own(&wideOut, me))
		p.allgather(algorithm, all, wideOut)
	case Alltoall, Alltoallv:
		// Only its two ends know the size of a block, so the rest hear of a fault afterwards.
		p.alltoall(algorithm, all, wideIn, wideOut)
		if c.Agree && c.Operation == Alltoallv {
			p.barrier(&all)
		}
	case Reduce:
		p.reduce(algorithm, all.rootedAt(c.Root), c.operand(), out, c.Element)
	case Allreduce:
		p.allreduce(algorithm, all, c.operand(), out, c.Element)
	case ReduceScatter:
		p.reduceScatter(algorithm, all, wideIn.whole, out, c.Element, c.InPlace)
	}
}

// own returns where a rank's block is at the start of a gathering.
func (c *Call) own(out *blocks, me int) Span {
	if c.InPlace {
		return out.at(me)
	}
	return Span{In, 0, out.at(me).Len}
}

// operand returns where a rank's input is at the start of a reduction.
func (c *Call) operand() Span {
	if c.InPlace {
		return Span{Out, 0, c.Size}
	}
	return Span{In, 0, c.Size}
}
