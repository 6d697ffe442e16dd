package bench

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/xnic-net/xnic/internal/tool/lab"
	"github.com/xnic-net/xnic/internal/tool/lab/emulator"
)

const (
	// After a change of route, flows are at their full rate once they reach fullRate of the
	// capacity over fullRateIntervals. Headers take about 5%.
	fullRate          = 0.85
	fullRateIntervals = 4
)

var pathContenders = []Contender{Xnic, Cubic, BBR}

// PathContenderFlags returns the names of the paths study's contenders.
func PathContenderFlags() []string { return collect(pathContenders, congestionControl) }

// A PathsReport compares xnic with kernel TCP on emulated paths.
type PathsReport struct {
	Conditions
	Scenarios []PathScenario `json:"scenarios"`
}

// A PathScenario holds a row for each contender.
type PathScenario struct {
	Workload string    `json:"workload"`
	Name     string    `json:"name"`
	Capacity float64   `json:"capacity_bits_per_second"` // of the bottleneck or the policer, less cross traffic
	Rows     []PathRow `json:"rows"`
}

// A PathRow is for the second half of a run, when the flows have settled, unless a field says otherwise.
type PathRow struct {
	Contender Contender `json:"contender"`
	Goodput   float64   `json:"goodput_bits_per_second"`   // of its flows together
	Share     float64   `json:"share,omitempty"`           // of its own and a rival's goodput through the port
	Fairness  float64   `json:"jain_index,omitempty"`      // if it has several flows that last the whole run
	Recovery  float64   `json:"recovery_seconds,omitzero"` // from a change of route until its full rate was measured; 0 for never
	Resent    float64   `json:"resent_share"`              // of its packets in the whole run

	// These are of all packets on the path to the receiver.
	QueueDelay float64 `json:"queue_delay_ms"` // the mean
	Dropped    float64 `json:"dropped_share"`
	Marked     float64 `json:"marked_share"`
	Lateness   float64 `json:"emulator_lateness_us"` // the mean

	Path     *emulator.Counters `json:"path"`     // of the whole first round
	Timeline *Timeline          `json:"timeline"` // of the first round
}

// A Timeline holds a value for each interval of a run.
type Timeline struct {
	Interval   float64     `json:"interval_seconds"`
	Goodput    [][]float64 `json:"goodput_bits_per_second"` // by flow, with a rival's last
	QueueDelay []float64   `json:"queue_delay_ms"`
	Fairness   []float64   `json:"jain_index"` // among the flows that are meant to be sending
}

// Paths runs the scenarios that Config.Workloads names, each over the protocols that Config.Contenders names.
func Paths(h *Harness) (fmt.Stringer, error) {
	chosen, workloadErr := choose("workloads", h.Workloads, scenarios(), func(s scenario) string { return s.flag })
	contenders, contenderErr := choose("contenders", h.Contenders, pathContenders, congestionControl)
	if err := errors.Join(workloadErr, contenderErr); err != nil {
		return nil, err
	}
	if h.Duration < pathIntervals*time.Millisecond {
		return nil, fmt.Errorf("the duration must be at least %d ms", pathIntervals)
	}
	var r PathsReport
	for _, s := range chosen {
		fmt.Fprintln(h.Progress, s.name)
		rounds, err := alternate(h, contenders, func(c Contender) (PathRow, error) { return h.runScenario(s, c) })
		if err != nil {
			return nil, fmt.Errorf("%s, %w", s.flag, err)
		}
		r.Scenarios = append(r.Scenarios, PathScenario{Workload: s.flag, Name: s.name, Capacity: s.capacity(), Rows: collect(rounds, summarize)})
	}
	r.Conditions = h.conditions
	return r, nil
}

// runScenario builds a new lab, so that no queue, and nothing that TCP has learnt, remains from the last run.
func (h *Harness) runScenario(s scenario, protocol Contender) (PathRow, error) {
	if err := h.openLab(lab.Config{Hosts: s.hosts(), Emulate: true}); err != nil {
		return PathRow{}, err
	}
	for _, host := range h.lab.Hosts {
		if err := host.Sysctl(tcpSettings...); err != nil {
			return PathRow{}, err
		}
	}
	if err := h.setRoute(s.route); err != nil {
		return PathRow{}, err
	}
	var samples []emulator.Counters
	run := flowRun{
		flows: s.flows(protocol, h.lab.Hosts), depth: cmp.Or(s.depth, usualDepth),
		intervals: s.intervals(), interval: h.Duration / pathIntervals,
	}
	run.observe = func(interval int) error {
		counters, err := h.lab.PathCounters(h.lab.Hosts[0])
		samples = append(samples, counters)
		if err == nil && s.changed != nil && interval == changeInterval {
			err = h.setRoute(*s.changed)
		}
		return err
	}
	records, err := h.runFlows(run)
	if err != nil {
		return PathRow{}, err
	}
	row := s.row(run, records, samples)
	row.Contender = protocol
	if row.Path.Missed > 0 {
		fmt.Fprintf(h.Progress, "the emulator could not keep up, and lost %d packets\n", row.Path.Missed)
	}
	return row, nil
}

func (h *Harness) setRoute(r circuit) error {
	err := h.lab.SetPath(h.lab.Hosts[0], r.forth)
	for _, sender := range h.lab.Hosts[1:] {
		err = cmp.Or(err, h.lab.SetPath(sender, r.back))
	}
	return err
}

// row reduces a run to its figures. There is a sample of the counters at each end of every interval.
func (s scenario) row(run flowRun, records []flowRecord, samples []emulator.Counters) PathRow {
	own := len(s.spans())
	settled := run.intervals / 2
	goodputs := collect(records, func(r flowRecord) float64 { return r.goodputFrom(settled) })
	before := samples[settled]
	after := samples[run.intervals]
	arrived := float64(after.Arrived - before.Arrived)
	row := PathRow{
		Goodput:    sum(goodputs[:own]),
		Resent:     resentShare(records[:own]),
		QueueDelay: queueDelay(before, after),
		Dropped:    ratio(float64(after.Dropped()-before.Dropped()), arrived),
		Marked:     ratio(float64(after.Marked-before.Marked), arrived),
		Lateness:   ratio(float64(after.Lateness-before.Lateness)/float64(us), float64(after.Delivered-before.Delivered)),
		Path:       &after,
		Timeline:   newTimeline(run, records, samples),
	}
	if s.rival == rivalBeside {
		row.Share = ratio(row.Goodput, sum(goodputs))
	}
	if own > 1 && slices.Equal(s.senders, make([]span, own)) {
		row.Fairness = jainIndex(goodputs[:own])
	}
	if s.changed != nil {
		row.Recovery = float64(intervalsToReach(fullRate*s.capacity(), records[0].goodput[changeInterval:])) * run.interval.Seconds()
	}
	return row
}

// queueDelay returns the mean wait, in milliseconds, of the packets between two samples.
func queueDelay(before, after emulator.Counters) float64 {
	return ratio(float64(after.Queued-before.Queued)/float64(ms), float64(after.Passed-before.Passed))
}

// intervalsToReach returns where the first fullRateIntervals whose mean reaches the rate end, or 0 if none do.
func intervalsToReach(rate float64, goodput []float64) int {
	for end := fullRateIntervals; end <= len(goodput); end++ {
		if mean(goodput[end-fullRateIntervals:end]) >= rate {
			return end
		}
	}
	return 0
}

func newTimeline(run flowRun, records []flowRecord, samples []emulator.Counters) *Timeline {
	t := &Timeline{Interval: run.interval.Seconds(), Goodput: collect(records, func(r flowRecord) []float64 { return r.goodput })}
	for i := range run.intervals {
		var sending []float64
		for j, f := range run.flows {
			if f.start <= i && i < cmp.Or(f.stop, run.intervals) {
				sending = append(sending, records[j].goodput[i])
			}
		}
		t.Fairness = append(t.Fairness, jainIndex(sending))
		t.QueueDelay = append(t.QueueDelay, queueDelay(samples[i], samples[i+1]))
	}
	return t
}

// String returns the report as a table.
func (r PathsReport) String() string {
	t := table{format: "  %-10s %7s %8s %6s %6s %8s %8s %7s %8s %7s %7s"}
	t.printf("Streams over emulated paths, in the second half of each run. Times in the titles are round trips.\n\n")
	t.row("", "goodput", "of the", "share", "Jain's", "full", "queue", "resent", "dropped", "marked", "timing")
	t.row("", "Mbit/s", "capacity", "", "index", "rate, s", "ms", "", "", "", "+µs")
	for _, s := range r.Scenarios {
		t.printf("%s: %s\n", s.Workload, s.Name)
		for _, row := range s.Rows {
			share := "-"
			if row.Share > 0 {
				share = percent(row.Share)
			}
			t.row(row.Contender, row.Goodput/mbit, percent(row.Goodput/s.Capacity), share, row.Fairness, row.Recovery, row.QueueDelay,
				percent(row.Resent), fmt.Sprintf("%.2f%%", 100*row.Dropped), percent(row.Marked), row.Lateness)
		}
	}
	return t.String() + r.footer()
}
