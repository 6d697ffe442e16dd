package bench

import (
	"net/netip"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

// startDelay is the time for every worker to learn when a run starts.
const startDelay = 20 * time.Millisecond

// A flow is a stream of messages from one host of the lab to another, as fast as they go.
type flow struct {
	protocol    Contender // Xnic, Cubic or BBR
	from, to    *lab.Host
	start, stop int // intervals of the run; a stop of 0 is its end
}

// A flowRun is flows that run together. Each has a process that sends. Those of one
// protocol to one host share the process that receives, and over xnic its endpoint.
type flowRun struct {
	flows     []flow
	depth     int // the sends that an xnic flow keeps in progress, and the receives
	intervals int
	interval  time.Duration

	// observe, if not nil, is called at the start of each interval and at the end of the last.
	observe func(interval int) error
}

// A flowSchedule tells a connected worker when to act.
type flowSchedule struct {
	Epoch       time.Time
	Interval    time.Duration
	Intervals   int
	Start, Stop int // of a sender
}

func (s flowSchedule) at(interval int) time.Time {
	return s.Epoch.Add(time.Duration(interval) * s.Interval)
}

// A flowRecord is what one flow achieved.
type flowRecord struct {
	goodput []float64 // in each interval, in bits a second
	sender  Traffic
}

// goodputFrom returns the mean from an interval to the end of the run.
func (r flowRecord) goodputFrom(interval int) float64 { return mean(r.goodput[interval:]) }

// A flowSink is a receiver's process, with the indexes of its flows.
type flowSink struct {
	*process
	flows []int
}

// runFlows returns a record for each flow.
func (h *Harness) runFlows(run flowRun) ([]flowRecord, error) {
	g := h.newGroup()
	defer g.close()
	senders, sinks := h.connectFlows(g, run)
	schedule := flowSchedule{Epoch: time.Now().Add(startDelay), Interval: run.interval, Intervals: run.intervals}
	for _, sink := range sinks {
		g.send(sink.process, schedule)
	}
	for i, sender := range senders {
		schedule.Start = run.flows[i].start
		schedule.Stop = run.flows[i].stop
		g.send(sender, schedule)
	}
	for i := 0; run.observe != nil && i <= run.intervals && g.err() == nil; i++ {
		time.Sleep(time.Until(schedule.at(i)))
		if err := run.observe(i); err != nil {
			return nil, err
		}
	}
	records := make([]flowRecord, len(run.flows))
	for _, sink := range sinks {
		var r result[[][]float64]
		g.receive(sink.process, &r)
		for i, goodput := range r.Value {
			records[sink.flows[i]].goodput = goodput
		}
		h.noteEndpoint(r.Endpoint, r.Traffic)
	}
	for i, sender := range senders {
		g.receive(sender, &records[i].sender)
		if run.flows[i].protocol == Xnic {
			h.conditions.Traffic.Server.add(records[i].sender)
		}
	}
	return records, g.err()
}

// connectFlows starts the workers, and returns once they are connected. The senders are the
// servers, so that a receiver knows each flow by the order in which it dialled. No worker is
// pinned, since there may be many more than CPUs.
func (h *Harness) connectFlows(g *group, run flowRun) (senders []*process, sinks []flowSink) {
	taskOf := func(f flow) task {
		return h.newTask(contender{Name: f.protocol, Program: "flow", Load: load{Depth: run.depth}})
	}
	for i, f := range run.flows {
		t := taskOf(f)
		t.Serve = true
		senders = append(senders, g.startWorker(onHost(f.from), t))
		at := slices.IndexFunc(sinks, func(s flowSink) bool {
			other := run.flows[s.flows[0]]
			return other.protocol == f.protocol && other.to == f.to
		})
		if at < 0 {
			at = len(sinks)
			sinks = append(sinks, flowSink{})
		}
		sinks[at].flows = append(sinks[at].flows, i)
	}
	for i, sink := range sinks {
		first := run.flows[sink.flows[0]]
		t := taskOf(first)
		t.Remotes = make([]netip.AddrPort, len(sink.flows))
		for j, index := range sink.flows {
			g.receive(senders[index], &t.Remotes[j])
		}
		sinks[i].process = g.startWorker(onHost(first.to), t)
		g.receive(sinks[i].process, new(struct{}))
	}
	return senders, sinks
}

// resentShare is the part of the senders' packets that were repeats.
func resentShare(records []flowRecord) float64 {
	return summarize(collect(records, func(r flowRecord) Traffic { return r.sender })).resentShare()
}

// jainIndex is Jain's fairness index: 1 for equal shares, and 1/n if one of n has everything.
func jainIndex(shares []float64) float64 {
	squares := collect(shares, func(share float64) float64 { return share * share })
	return ratio(sum(shares)*sum(shares), float64(len(shares))*sum(squares))
}

func mean(values []float64) float64 { return ratio(sum(values), float64(len(values))) }
