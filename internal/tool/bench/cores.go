package bench

import (
	"errors"
	"fmt"
	"slices"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

const (
	// coresClients is the number of client endpoints, and the most endpoints that the server has.
	coresClients     = 8
	callersPerClient = 32
	// coresGoal bounds the CPU for a call, as a multiple of that with one endpoint.
	coresGoal = 1.1
)

type coresWorkload struct {
	name string
	load load
}

var coresWorkloads = []coresWorkload{
	{"busy", load{Callers: coresClients * callersPerClient}},
	// One caller takes the clients in turn, so each call wakes an endpoint, however many there are. The
	// server does not spin, so that all its CPU time is work.
	{"paced", load{Callers: 1, Interval: pacedInterval, NoSpin: true}},
}

// A CoresReport shows what it costs a server to have several endpoints behind its address.
type CoresReport struct {
	Conditions
	Workloads []CoresTable `json:"workloads"`
}

// A CoresTable holds the figures of one workload.
type CoresTable struct {
	Name string     `json:"name"`
	Rows []CoresRow `json:"rows"`
}

// A CoresRow holds the figures for one number of endpoints.
type CoresRow struct {
	Endpoints  int     `json:"endpoints"`
	CPUPerCall float64 `json:"cpu_per_call"` // the server's, in seconds
	Ratio      float64 `json:"ratio"`        // to CPUPerCall in the first row, in the same round
	CallRate   float64 `json:"call_rate"`    // a second
	XDPShare   float64 `json:"xdp_share"`    // of the datagrams received, at the endpoint that did worst
}

// Cores measures the CPU that a server spends on a call, with each of Config.Endpoints behind its address.
func Cores(h *Harness) (fmt.Stringer, error) {
	uneven := func(endpoints int) bool { return endpoints < 1 || coresClients%endpoints != 0 }
	if len(h.Endpoints) == 0 || slices.ContainsFunc(h.Endpoints, uneven) {
		return nil, errors.New("name numbers of endpoints from these: 1, 2, 4, 8")
	}
	chosen, err := choose("workloads", h.Workloads, coresWorkloads, func(w coresWorkload) string { return w.name })
	if err != nil {
		return nil, err
	}
	// On a plain pair, a frame from AF_XDP arrives on the queue that it left from. A bridge hashes the ports, as a NIC does.
	if err := h.openLab(lab.Config{Bridge: true, Queues: coresClients}); err != nil {
		return nil, err
	}
	var r CoresReport
	for _, w := range chosen {
		rows, err := h.compareCores(w.load)
		if err != nil {
			return nil, fmt.Errorf("%s, %w", w.name, err)
		}
		r.Workloads = append(r.Workloads, CoresTable{Name: w.name, Rows: rows})
	}
	r.Conditions = h.conditions
	return r, nil
}

func (h *Harness) compareCores(l load) ([]CoresRow, error) {
	var contenders []contender
	for _, endpoints := range h.Endpoints {
		l.Endpoints = endpoints
		contenders = append(contenders, contender{
			Name: Contender(fmt.Sprint("endpoints ", l.Endpoints)), Program: "cores", Load: l,
			// Only native mode tells a veth's queues apart.
			config: Config{Device: xnic.DeviceXDP, Attach: xnic.AttachNative},
		})
	}
	results, err := alternateWorkers[CoresRow](h, contenders...)
	if err != nil {
		return nil, err
	}
	for _, rounds := range results {
		for i := range rounds {
			rounds[i].Ratio = ratio(rounds[i].CPUPerCall, results[0][i].CPUPerCall)
		}
	}
	return collect(results, summarize), nil
}

// String returns the report as a table.
func (r CoresReport) String() string {
	t := table{format: "%-8s %9s %16s %7s %7s %17s %10s"}
	t.row("workload", "endpoints", "CPU a call, µs", "ratio", "goal", "thousand calls/s", "by AF_XDP")
	for _, w := range r.Workloads {
		for _, row := range w.Rows {
			met := verdict(row.Ratio <= coresGoal)
			t.row(w.Name, row.Endpoints, 1e6*row.CPUPerCall, factor(row.Ratio), met, row.CallRate/1e3, percent(row.XDPShare))
		}
	}
	return t.String() + r.footer()
}
