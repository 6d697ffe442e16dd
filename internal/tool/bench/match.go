package bench

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/internal/tool/lab"
)

// A Match compares a Service on xnic with one on kernel TCP. Matches let another module measure
// libraries that this one must not depend on.
type Match struct {
	Workload string // its name in Config.Workloads, which related matches share
	Name     string

	// Service and BaselineService are keys of the map that the workers pass to RunService.
	Service, BaselineService string
	Baseline                 Contender

	Callers   int
	Mixed     bool // calls have sizes of up to 256 KiB, in place of 64 B
	WriteSize int  // of a stream

	Servers  int // each on a host of its own; they share the server's CPU
	Unpinned bool
}

// The values that Config.Contenders may hold in a study of matches.
const (
	xnicSide     = "xnic"
	baselineSide = "baseline"
)

// Matches returns a study that runs the matches that Config.Workloads names.
func Matches(matches []Match) Study {
	return func(h *Harness) (fmt.Stringer, error) {
		sides, err := choose("contenders", h.Contenders, []string{xnicSide, baselineSide}, func(side string) string { return side })
		if err != nil {
			return nil, err
		}
		return h.runTrials(collect(matches, func(m Match) trial { return m.trial(h, sides) }))
	}
}

func (m Match) trial(h *Harness, sides []string) trial {
	l := load{Callers: m.Callers, Mixed: m.Mixed, WriteSize: m.WriteSize}
	t := trial{
		flag:     m.Workload,
		name:     m.Name,
		xnic:     contender{Workload: m.Service, Load: l},
		skipXnic: !slices.Contains(sides, xnicSide),
		layout:   lab.Config{Hosts: 1 + m.Servers},
		run:      m.run,
	}
	if slices.Contains(sides, baselineSide) {
		t.baseline = contender{Name: m.Baseline, Workload: m.BaselineService, Load: l}
	}
	if m.Unpinned {
		t.clientCPUs = h.conditions.CPUs
		t.serverCPUs = h.conditions.CPUs
	}
	return t
}

// run runs one contender once, in new processes.
func (m Match) run(h *Harness, c contender) (r measured, err error) {
	client, serverCPUs := h.client, h.server.cpus
	if m.Unpinned {
		client, serverCPUs = *c.client, c.servers[0].cpus
	}
	g := h.newGroup()
	defer g.close()
	clientTask := h.newTask(c)
	clientTask.ProfileName = strings.NewReplacer(",", "", ":", "", "/", "").Replace(fmt.Sprint(m.Name, " ", c.Name))
	serverTask := clientTask
	serverTask.Serve = true
	clientTask.Remotes = make([]netip.AddrPort, m.Servers)
	servers := make([]*process, m.Servers)
	for i := range servers {
		if i > 0 {
			serverTask.ProfileName = fmt.Sprint(clientTask.ProfileName, " ", i+1)
		}
		servers[i] = g.startWorker(onHost(h.lab.Hosts[1+i], serverCPUs...), serverTask)
		g.receive(servers[i], &clientTask.Remotes[i])
	}
	g.receive(g.startWorker(client, clientTask), &r)
	for _, server := range servers {
		var traffic Traffic
		g.send(server, struct{}{})
		g.receive(server, &traffic)
		r.Traffic.Server.add(traffic)
	}
	h.noteEndpoint(r.Endpoint, r.Traffic)
	return r, g.wait()
}
