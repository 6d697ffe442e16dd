package bench

import (
	"cmp"
	"fmt"
	"time"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/emulator"
)

const (
	mbit = 1_000_000
	gbit = 1000 * mbit
	ms   = time.Millisecond
	us   = time.Microsecond

	// pathIntervals is how many intervals make up Config.Duration.
	pathIntervals = 80
	// changeInterval is the one at whose start a scenario's route changes.
	changeInterval = pathIntervals / 4

	usualDepth = 128
)

// JoinWorkload names the scenario in which flows join and leave.
const JoinWorkload = "join"

// A circuit is the path to the receiver, which all senders share, and the path back to each of them.
type circuit struct{ forth, back emulator.Path }

// symmetric returns a circuit with the same bottleneck and half the round trip in each direction.
func symmetric(rate uint64, roundTrip, queue time.Duration) circuit {
	path := emulator.Path{Rate: rate, Queue: queue, Delay: roundTrip / 2}
	return circuit{forth: path, back: path}
}

// with returns the circuit as change leaves it.
func (r circuit) with(change func(*circuit)) circuit {
	change(&r)
	return r
}

// A rival is a TCP cubic flow that runs beside the contender's.
type rival int

const (
	noRival      rival = iota
	rivalBeside        // from a host of its own to the receiver
	rivalReverse       // from the receiver to the first sender, from changeInterval on
)

// A span is the intervals in which a flow sends. The zero value is the whole run.
type span struct{ start, stop int }

// A scenario is a row of the paths study.
type scenario struct {
	flag, name string // related scenarios share their name in --workloads

	route   circuit
	changed *circuit // replaces route at changeInterval
	rival   rival

	senders   []span // one for the whole run by default
	depth     int    // usualDepth by default
	durations int    // how many times Config.Duration a run lasts; 1 by default
}

func scenarios() []scenario {
	near := symmetric(gbit, ms, 10*ms)
	far := symmetric(gbit, 10*ms, 10*ms)
	slow := symmetric(200*mbit, ms, 10*ms)
	beside := func(queue time.Duration) scenario {
		return scenario{
			flag: "beside-cubic", name: fmt.Sprintf("Beside one cubic flow: 200 Mbit/s, 0.1 ms, a queue of %d ms", queue/ms),
			route: symmetric(200*mbit, 100*us, queue), rival: rivalBeside, durations: 2,
		}
	}
	// At 1 Gbit/s, 32 senders would be limited by two CPUs and not by the port.
	shallow := symmetric(500*mbit, 100*us, 2*ms)
	const turn = pathIntervals / 2
	return []scenario{beside(ms), beside(5 * ms), beside(20 * ms), {
		flag: "clean", name: "Nothing in the way: 1 Gbit/s, 1 ms", route: near,
	}, {
		flag: "reordering", name: "3% of packets 200 µs late: 1 Gbit/s, 10 ms",
		route: far.with(func(r *circuit) {
			r.forth.Routes = []emulator.Route{{Share: 0.03, Delay: 200 * us}}
			r.back = r.forth
		}),
	}, {
		// TCP acknowledges nearly every packet here, which at 1 Gbit/s is more than the emulator sends on time.
		flag: "spraying", name: "Packets sprayed over four routes, each 100 µs longer than the last: 500 Mbit/s, 1 ms",
		route: symmetric(500*mbit, ms, 10*ms).with(func(r *circuit) {
			r.forth.Routes = []emulator.Route{{Share: 0.25, Delay: 100 * us}, {Share: 0.25, Delay: 200 * us}, {Share: 0.25, Delay: 300 * us}}
			r.back = r.forth
		}),
	}, {
		flag: "longer-route", name: "The round trip goes from 1 to 3 ms: 1 Gbit/s",
		route: near, changed: new(symmetric(gbit, 3*ms, 10*ms)),
	}, {
		flag: "reverse-cubic", name: "A cubic flow fills the 10 ms queue of the way back: 200 Mbit/s, 1 ms",
		route: slow, rival: rivalReverse,
	}, {
		flag: "jitter", name: "Up to 2 ms of jitter each way: 200 Mbit/s, 1 ms",
		route: slow.with(func(r *circuit) {
			r.forth.Jitter = 2 * ms
			r.back = r.forth
		}),
	}, {
		flag: "standing-queue", name: "Unresponsive traffic fills the 10 ms queue of the way back: 200 Mbit/s, 1 ms",
		route: slow, changed: new(slow.with(func(r *circuit) { r.back.Cross = emulator.Flow{Rate: 220 * mbit, Burst: 1500} })),
	}, {
		flag: "cross-traffic", name: "Unresponsive bursts of 5 ms take a quarter of the port: 200 Mbit/s, 1 ms",
		route: slow.with(func(r *circuit) { r.forth.Cross = emulator.Flow{Rate: 50 * mbit, Burst: 125_000} }),
	}, {
		flag: "long", name: "A long path: 1 Gbit/s, 50 ms, a queue of 50 ms",
		route: symmetric(gbit, 50*ms, 50*ms), depth: 512, durations: 2,
	}, {
		flag: "random-loss", name: "1% of packets lost each way: 1 Gbit/s, 1 ms",
		route: near.with(func(r *circuit) {
			r.forth.Loss = 0.01
			r.back = r.forth
		}),
	}, {
		flag: "policer", name: "A policer of 200 Mbit/s with a bucket of 256 KiB: 1 Gbit/s, 10 ms",
		route: far.with(func(r *circuit) { r.forth.Policer = emulator.Flow{Rate: 200 * mbit, Burst: 256 << 10} }),
	}, {
		flag: "incast", name: "32 senders into one port: 500 Mbit/s, 0.1 ms, a queue of 2 ms",
		route: shallow, senders: make([]span, 32), depth: 16,
	}, {
		flag: "marking", name: "32 senders into one port that marks above 1 ms: 500 Mbit/s, 0.1 ms, a queue of 8 ms",
		route: shallow.with(func(r *circuit) {
			r.forth.MarkAbove = ms
			r.forth.Queue = 8 * ms
		}),
		senders: make([]span, 32), depth: 16,
	}, {
		flag: JoinWorkload, name: "Four flows join and leave one port: 1 Gbit/s, 1 ms, a queue of 5 ms",
		route: symmetric(gbit, ms, 5*ms), depth: 32, durations: 4,
		senders: []span{{0, 5 * turn}, {turn, 6 * turn}, {2 * turn, 7 * turn}, {3 * turn, 8 * turn}},
	}}
}

func (s scenario) spans() []span {
	if s.senders == nil {
		return []span{{}}
	}
	return s.senders
}

func (s scenario) intervals() int { return pathIntervals * cmp.Or(s.durations, 1) }

// hosts counts the receiver, the senders and the host of a rival.
func (s scenario) hosts() int { return len(s.spans()) + 2 }

// flows returns the contender's flows, and after them the rival's. The first host receives.
func (s scenario) flows(protocol Contender, hosts []*lab.Host) (flows []flow) {
	for i, span := range s.spans() {
		flows = append(flows, flow{protocol: protocol, from: hosts[1+i], to: hosts[0], start: span.start, stop: span.stop})
	}
	switch s.rival {
	case rivalBeside:
		flows = append(flows, flow{protocol: Cubic, from: hosts[len(hosts)-1], to: hosts[0]})
	case rivalReverse:
		flows = append(flows, flow{protocol: Cubic, from: hosts[0], to: hosts[1], start: changeInterval})
	}
	return flows
}

// capacity is the rate that the path to the receiver leaves to the flows, in bits a second.
func (s scenario) capacity() float64 {
	path := s.route.forth
	return float64(cmp.Or(path.Policer.Rate, path.Rate-path.Cross.Rate))
}
