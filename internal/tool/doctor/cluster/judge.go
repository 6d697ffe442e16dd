package cluster

import (
	"slices"

	"github.com/xnic-net/xnic"
	"github.com/xnic-net/xnic/internal/tool/doctor"
)

// A Report is the judgement of a cluster.
type Report struct {
	Level doctor.Level `json:"level"`
	Hosts []Host       `json:"hosts"`
	Pairs []Pair       `json:"pairs"`
	// Findings tells each problem once, with the hosts or pairs that have it, worst first.
	Findings []doctor.Finding `json:"findings"`
}

func judge(hosts []Host, pairs []Pair, port uint16) *Report {
	r := &Report{Hosts: hosts, Pairs: pairs, Findings: []doctor.Finding{}}
	largest := slices.MaxFunc(hosts, func(a, b Host) int { return a.MTU - b.MTU }).MTU
	for _, g := range groupBy(hosts, func(h Host) []doctor.Finding {
		return slices.Concat(judgeMTU(h, largest), r.judgeFallback(h), r.judgeRoutes(h), h.Findings)
	}) {
		r.add(g.key, "on "+r.nameHosts(g.items))
	}
	for _, g := range groupBy(pairs, func(p Pair) []doctor.Finding { return r.judgePair(p, port) }) {
		r.add(g.key, "between "+r.namePairs(g.items))
	}
	slices.SortStableFunc(r.Findings, func(a, b doctor.Finding) int { return b.Level.Compare(a.Level) })
	r.Level = doctor.Worst(r.Findings)
	return r
}

func (r *Report) add(f doctor.Finding, where string) {
	f.Problem = where + ": " + f.Problem
	r.Findings = append(r.Findings, f)
}

func judgeMTU(h Host, largest int) []doctor.Finding {
	if h.MTU == 0 || h.MTU == largest {
		return nil
	}
	f := doctor.Findingf(doctor.Degraded, "%s has MTU %d, where other hosts have %d", h.Interface, h.MTU, largest)
	return []doctor.Finding{f.Mend("sudo ip link set %s mtu %d", h.Interface, largest)}
}

func (r *Report) judgeFallback(h Host) []doctor.Finding {
	if !slices.ContainsFunc(r.Pairs, func(p Pair) bool {
		return p.Out.Detour && r.Hosts[p.A].Addr == h.Addr || p.Back.Detour && r.Hosts[p.B].Addr == h.Addr
	}) {
		return nil
	}
	f := doctor.Findingf(doctor.Degraded, "frames sent by AF_XDP do not arrive, so xnic sends through the kernel: the network "+
		"admits only the kernel's packets, or the driver corrupts frames in zero-copy mode")
	return []doctor.Finding{f.Mend("export XNIC_COPY=1")}
}

// judgeRoutes covers the peers beyond a host's subnet, which its own check cannot know.
func (r *Report) judgeRoutes(h Host) []doctor.Finding {
	for _, p := range r.Pairs {
		var other string
		switch h.Addr {
		case r.Hosts[p.A].Addr:
			other = p.Out.LeavesBy
		case r.Hosts[p.B].Addr:
			other = p.Back.LeavesBy
		}
		if other != "" && other != h.LeavesBy {
			return []doctor.Finding{doctor.Findingf(doctor.Advice, "the route to other hosts leaves by %s, not %s: add a "+
				"route to them by %[2]s, or set XNIC_IFACE=%[1]s", other, h.Interface)}
		}
	}
	return nil
}

func (r *Report) judgePair(p Pair, port uint16) (findings []doctor.Finding) {
	a := r.Hosts[p.A]
	b := r.Hosts[p.B]
	switch {
	case !a.Addr.IsValid() || !b.Addr.IsValid():
		return nil // that host has its own finding
	case !p.Reached && r.managed(p):
		return []doctor.Finding{doctor.Findingf(doctor.Broken, "no UDP gets through: check the routes, and let both the "+
			"endpoint's port and the node manager's (xnic node --port) pass the firewall")}
	case !p.Reached && p.OtherPortReached:
		return []doctor.Finding{doctor.Findingf(doctor.Broken,
			"UDP port %d is blocked, and other ports pass: open it in the firewall, or use another", port)}
	case !p.Reached:
		return []doctor.Finding{doctor.Findingf(doctor.Broken,
			"no UDP gets through: check the routes, and let UDP pass the firewall both ways")}
	case p.Trouble != "":
		return []doctor.Finding{doctor.Findingf(doctor.Broken, "%s", p.Trouble)}
	case r.managed(p):
		return nil
	}
	if p.payload() < p.Out.AgreedPayload {
		findings = append(findings, doctor.Findingf(doctor.Degraded,
			"the path has MTU %d, less than its ends: raise it on the switch, router or tunnel between them", r.mtu(p)))
	}
	if b.Device == xnic.DeviceXDP && !p.Out.ReceivedByXDP || a.Device == xnic.DeviceXDP && !p.Back.ReceivedByXDP {
		findings = append(findings, doctor.Findingf(doctor.Advice,
			"packets miss the receiver's queue and go through its kernel: let UDP from any source port pass the firewall, or set "+
				"XNIC_NTUPLE=1"))
	}
	return findings
}

// managed reports whether a node manager carries either end of a pair.
func (r *Report) managed(p Pair) bool {
	return r.Hosts[p.A].Device == xnic.DeviceNode || r.Hosts[p.B].Device == xnic.DeviceNode
}

// mtu returns the size of the largest IP packet that has crossed both ways.
func (r *Report) mtu(p Pair) int {
	return p.payload() + doctor.Overhead(r.Hosts[p.A].Addr.Addr().Is6())
}
