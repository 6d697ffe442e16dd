package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/xnic-net/xnic/proto/coll"
	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/msg"
)

// A packetJob runs collectives on the shipped protocol, with a rank on each host.
type packetJob struct {
	*Network
	nodes  []*Node
	groups []coll.Group
}

func newPacketJob(config NodeConfig, ranks int, delay time.Duration) *packetJob {
	j := &packetJob{Network: NewNetwork(rand.New(rand.NewPCG(1, 0)), Faults{Delay: delay})}
	hosts := make([]int, ranks)
	for rank := range hosts {
		hosts[rank] = rank
	}
	shape := plan.NewShape(hosts)
	config.Trusted = true
	for rank := range shape.Ranks() {
		node := j.Start(Addr(rank), config)
		g := coll.Group{Space: msg.CollectiveSpace, Rank: rank, Shape: shape}
		for other := range shape.Ranks() {
			g.Peers = append(g.Peers, node.PeerAt(Addr(other)))
		}
		node.Program, j.nodes, j.groups = node.Uncork, append(j.nodes, node), append(j.groups, g)
	}
	return j
}

func (j *packetJob) time(t *testing.T, call *plan.Call) time.Duration {
	j.RunFor(time.Millisecond)
	started, ops := j.Now, []*msg.Op{}
	for rank, node := range j.nodes {
		data := coll.Data{In: make([]byte, len(j.nodes)*call.Size), Out: make([]byte, len(j.nodes)*call.Size)}
		ops = append(ops, node.Collectives.Start(&j.groups[rank], call, data))
		node.Poke()
	}
	if !j.RunUntil(started+time.Minute, func() bool { return !slices.ContainsFunc(ops, func(op *msg.Op) bool { return !op.Done() }) }) {
		t.Fatalf("%+v hangs", call)
	}
	for _, op := range ops {
		if _, err := op.Result(); err != nil {
			t.Fatal(err)
		}
	}
	return j.Now - started
}

func TestAClusterAgreesWithTheShippedProtocol(t *testing.T) {
	c := &Cluster{BitsPerSecond: 1e9, Network: Way{Delay: 50 * time.Microsecond}, EagerLimit: msg.DefaultLimits().Eager}
	j := newPacketJob(DefaultNode(), 6, c.Network.Delay)
	for _, node := range j.nodes {
		j.Bottlenecks[node.Addr] = &Bottleneck{BytesPerSecond: c.BitsPerSecond / 8, QueueBytes: math.MaxInt32}
	}
	shape := j.groups[0].Shape
	var misses []float64
	for _, o := range []plan.Operation{plan.Allgather, plan.Alltoall} {
		for _, m := range shape.Methods(o) {
			for _, size := range []int{8, 4 << 10, 64 << 10} {
				call := &plan.Call{Operation: o, Method: m, Size: size}
				// The first runs connect, and open the windows.
				packets := min(j.time(t, call), j.time(t, call), j.time(t, call))
				messages, err := c.Time(call, shape)
				if err != nil {
					t.Fatal(err)
				}
				t.Logf("%v by %v of %d B: %v by packets, %v by messages", o, m, size, packets, messages)
				misses = append(misses, math.Abs(float64(messages)/float64(packets)-1))
			}
		}
	}
	slices.Sort(misses)
	if median, worst := misses[len(misses)/2], slices.Max(misses); median > 0.1 || worst > 0.3 {
		t.Errorf("they differ by %.2f at the median, and %.2f at worst", median, worst)
	}
}
