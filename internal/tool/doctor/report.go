package doctor

import (
	"cmp"
	"fmt"
	"io"
	"strings"
)

// String returns the report for a person to read.
func (r Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Linux %s\n", r.Host.Kernel)
	row(&b, "capabilities", cmp.Or(strings.Join(r.Host.Capabilities, " "), "none"))
	row(&b, "locked memory", size(r.Host.LockedMemory))
	r.Host.DPDK.print(&b)
	Print(&b, r.Findings)
	for _, v := range r.Interfaces {
		v.print(&b, r.Host.Manager)
	}
	fmt.Fprintf(&b, "\nResult: %s\n", r.Level.Result())
	return b.String()
}

// Result sums up a report in a word or three.
func (l Level) Result() string {
	switch l {
	case Note:
		return string(Healthy)
	case Advice:
		return "healthy, with advice"
	}
	return string(l)
}

func (v Verdict) print(w io.Writer, manager *Manager) {
	nic := v.NIC
	fmt.Fprintf(w, "\n%s\n", v.Name)
	row(w, "addresses", cmp.Or(list(v.Addrs), "none"))
	if nic.Name != v.Name {
		row(w, "through", fmt.Sprintf("%s, under this %s", nic.Name, v.Kind))
	}
	row(w, "driver", cmp.Or(nic.Driver, "unknown")+" "+nic.DriverVersion)
	row(w, "queues", fmt.Sprintf("%d of %d", nic.Channels.queues(), nic.Channels.maxQueues()))
	row(w, "MTU", fmt.Sprint(v.MTU))
	row(w, "XDP features", nic.describeFeatures())
	row(w, "XDP program", nic.Program.describe())
	if nic.NUMANode < 0 {
		row(w, "NUMA node", "none")
	} else {
		row(w, "NUMA node", fmt.Sprint(nic.NUMANode))
	}
	if nic.Ring.Max > 0 {
		row(w, "receive ring", fmt.Sprintf("%d of %d", nic.Ring.Size, nic.Ring.Max))
	}
	if len(nic.Interrupts) > 0 {
		row(w, "interrupts", fmt.Sprintf("%d, on CPUs %s", len(nic.Interrupts), cpuList(nic.interruptCPUs())))
		row(w, "moderation", nic.describeModeration())
	}
	if len(v.Addrs) > 0 {
		row(w, "firewall", v.Network.describeFirewall())
	}
	row(w, "node manager", manager.describe(v.Interface))
	row(w, "auto picks", DescribeDevice(v.Device, v.Attach, v.ZeroCopy))
	Print(w, v.Findings)
}

// DescribeDevice names a device with its modes, if it has any.
func DescribeDevice(device, attach string, zeroCopy bool) string {
	switch {
	case attach == "":
		return device
	case zeroCopy:
		return fmt.Sprintf("%s (%s, zero-copy)", device, attach)
	}
	return fmt.Sprintf("%s (%s, copy)", device, attach)
}

func (n NIC) describeFeatures() string {
	if n.Features == nil {
		return "not reported before Linux 6.3"
	}
	return cmp.Or(list(n.Features), "none")
}

func (p *Program) describe() string {
	switch {
	case p == nil:
		return "none"
	case p.Holders == 0:
		return fmt.Sprintf("id %d, %s, not xnic's", p.ID, p.Mode)
	}
	return fmt.Sprintf("id %d, %s, xnic's, held by %d", p.ID, p.Mode, p.Holders)
}

func row(w io.Writer, name, value string) {
	fmt.Fprintf(w, "  %-14s %s\n", name, strings.TrimSpace(value))
}

func list[T comparable](items []T) string { return strings.Trim(fmt.Sprint(items), "[]") }

// A Level says how much a finding matters.
type Level string

// The levels, from the least.
const (
	Healthy  Level = "healthy"  // there is no finding
	Note     Level = "note"     // good to know
	Advice   Level = "advice"   // AF_XDP works, and could be faster
	Degraded Level = "degraded" // messages arrive, but not on the fast path
	Broken   Level = "broken"   // messages do not arrive
)

var levels = map[Level]struct{ rank, status int }{
	Healthy: {0, 0}, Note: {1, 0}, Advice: {2, 0}, Degraded: {3, 2}, Broken: {4, 3},
}

// ExitStatus returns the status of a health check. 1 is left for a check that could not run.
func (l Level) ExitStatus() int { return levels[l].status }

// Compare returns a positive number if l is worse than other, and a negative one if it is better.
func (l Level) Compare(other Level) int { return levels[l].rank - levels[other].rank }

// A Finding is a shortfall or a limit.
type Finding struct {
	Level   Level  `json:"level"`
	Problem string `json:"problem"`
	// Command mends it, if any can. Words in capitals are for the operator to fill in.
	Command string `json:"command,omitempty"`
}

// Findingf returns a finding that has no command yet.
func Findingf(level Level, format string, args ...any) Finding {
	return Finding{Level: level, Problem: fmt.Sprintf(format, args...)}
}

// Mend returns the finding with a command.
func (f Finding) Mend(format string, args ...any) Finding {
	f.Command = fmt.Sprintf(format, args...)
	return f
}

// Worst returns the highest level among the findings.
func Worst(findings []Finding) Level {
	worst := Healthy
	for _, f := range findings {
		if f.Level.Compare(worst) > 0 {
			worst = f.Level
		}
	}
	return worst
}

// Print writes the findings, each with its command on a line of its own.
func Print(w io.Writer, findings []Finding) {
	for _, f := range findings {
		fmt.Fprintf(w, "  %s: %s\n", f.Level, f.Problem)
		if f.Command != "" {
			fmt.Fprintf(w, "      %s\n", f.Command)
		}
	}
}
