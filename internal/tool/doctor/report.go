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
