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

// A CoresReport shows what it costs a server to have several endpoints behind its address.
type CoresReport struct {
	Conditions
	Busy []CoresRow `json:"busy"` // with the default settings, and as many calls as the clients can make
	// Paced has a server that is often idle. It does not spin, so that all its CPU time is work.
	Paced []CoresRow `json:"paced"`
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
	// On a plain pair, a frame from AF_XDP arrives on the queue that it left from. A bridge hashes the ports, as a NIC does.
	if err := h.openLab(lab.Config{Bridge: true, Queues: coresClients}); err != nil {
		return nil, err
	}
	busy, err := h.compareCores(load{Callers: coresClients * callersPerClient})
	if err != nil {
		return nil, err
	}
	// One caller takes the clients in turn, so each call wakes an endpoint, however many there are.
	paced, err := h.compareCores(load{Callers: 1, Interval: pacedInterval, NoSpin: true})
	if err != nil {
		return nil, err
	}
	return CoresReport{Conditions: h.conditions, Busy: busy, Paced: paced}, nil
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

// String returns the report as two tables.
func (r CoresReport) String() string {
	return coresTable("A busy server", r.Busy) + "\n" + coresTable("Paced calls, and no spinning", r.Paced) + r.footer()
}

func coresTable(title string, rows []CoresRow) string {
	t := table{format: "%9s %16s %7s %7s %17s %10s"}
	t.printf("%s\n", title)
	t.row("endpoints", "CPU a call, µs", "ratio", "goal", "thousand calls/s", "by AF_XDP")
	for _, r := range rows {
		t.row(r.Endpoints, 1e6*r.CPUPerCall, factor(r.Ratio), verdict(r.Ratio <= coresGoal), r.CallRate/1e3, percent(r.XDPShare))
	}
	return t.String()
}
