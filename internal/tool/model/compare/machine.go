package compare

import (
	"errors"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/model"
	"github.com/xnic-net/xnic/internal/testing/sim"
	"github.com/xnic-net/xnic/internal/tool/model/fit"
	"github.com/xnic-net/xnic/proto/coll/plan"
	"github.com/xnic-net/xnic/proto/msg"
)

// cluster returns the simulated machine with ports of a given rate. Its figures are round
// ones. At 10 Gbit/s its ports bound long messages, and at 100 Gbit/s its cores do.
func cluster(gigabits float64) *sim.Cluster {
	return &sim.Cluster{
		BitsPerSecond: gigabits * 1e9, CopyPerByte: 0.1, EagerLimit: msg.DefaultLimits().Eager,
		Network: sim.Way{Delay: 5 * time.Microsecond, PerMessage: time.Microsecond, PerByte: 0.2},
		Shared:  sim.Way{Delay: 100 * time.Nanosecond, PerMessage: 100 * time.Nanosecond, PerByte: 0.1},
	}
}

// profileOf measures pairs of ranks, as xnic model fit does real ones. The model learns
// nothing else of the cluster's network.
func profileOf(c *sim.Cluster) (*model.Profile, error) {
	far := pair{cluster: c, shape: plan.NewShape([]int{0, 1})}
	near := pair{cluster: c, shape: plan.NewShape([]int{0, 0})}
	return &model.Profile{
		Format: model.Format, Version: model.Version, EagerLimit: c.EagerLimit, Copy: c.CopyPerByte,
		Network: fit.New(far.measure()).Path, SharedMemory: fit.New(near.measure()).Path,
	}, errors.Join(far.err, near.err)
}

type pair struct {
	cluster *sim.Cluster
	shape   *plan.Shape
	err     error
}

type steps = []plan.Step

var await = plan.Step{Action: plan.Await}

func send(to, size int) plan.Step {
	return plan.Step{Action: plan.Send, Peer: to, A: plan.Span{Len: size}}
}

func recv(from, size int) plan.Step {
	return plan.Step{Action: plan.Recv, Peer: from, To: plan.Span{Len: size}}
}

// time returns the nanoseconds for each of many repeats of two ranks' steps.
func (p *pair) time(first, second steps) float64 {
	const repeats = 200
	took, err := p.cluster.Play([]steps{slices.Repeat(first, repeats), slices.Repeat(second, repeats)}, p.shape)
	p.err = errors.Join(p.err, err)
	return float64(took) / repeats
}

func (p *pair) measure() (m fit.Measurements) {
	for _, n := range fit.Sizes() {
		m.OneWay = append(m.OneWay, p.time(steps{send(1, n), await, recv(1, n), await}, steps{recv(0, n), await, send(0, n), await})/2)
		m.Exchange = append(m.Exchange, p.time(steps{send(1, n), recv(1, n), await}, steps{send(0, n), recv(0, n), await}))
	}
	m.Gap = p.time(steps{send(1, 8), await}, steps{recv(0, 8), await})
	m.LongGap = p.time(steps{send(1, fit.Longest), await}, steps{recv(0, fit.Longest), await})
	m.Send = m.Gap
	m.Receive = m.Gap // a stream of short messages keeps both cores busy
	return m
}
