package bench

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

const (
	columnGroups = "                         half round trip, µs            stream"
	ratioGroup   = "          xnic ÷ baseline"
	rowFormat    = "%8s  %-10s %7s %7s %7s  %8s %7s  %7s %7s %7s"
)

// String returns the report as a table, with the facts needed to read it.
func (r Report) String() string {
	var b strings.Builder
	groups, ratios := columnGroups+ratioGroup, [...]string{"p50", "p99", "stream"}
	if r.Server != "" { // there is no baseline
		groups, ratios = columnGroups, [3]string{}
	}
	columns := fmt.Sprintf(rowFormat, "size", "", "p50", "p99", "p99.9", "kmsg/s", "MB/s", ratios[0], ratios[1], ratios[2])
	fmt.Fprintf(&b, "%s\n%s\n\n%s\n%s\n", r.where(), r.path(), groups, strings.TrimRight(columns, " "))
	for _, row := range r.Rows {
		b.WriteString(row.line() + "\n")
	}
	fmt.Fprintf(&b, "\nRounds: %d. Figures are medians, a dash marks too few samples, and xnic's contents were checked.\n", r.Rounds)
	fmt.Fprintf(&b, "xnic's packets at the client: %s; at the server: %s.\n", r.Traffic.Client, r.Traffic.Server)
	return b.String() + ucxNote(r.WhyNoUCX)
}

func (r Report) inSharedMemory() bool { return r.Traffic.Client.mostly(r.Traffic.Client.Shared) }

// path leaves out the endpoint's device and protection where the data met neither.
func (r Report) path() string {
	if r.inSharedMemory() {
		return "xnic went through shared memory, so this says nothing of a network."
	}
	return "Endpoint: " + r.Endpoint
}

func (r Report) where() string {
	switch r.Setting {
	case BetweenHosts:
		return "Between this host and " + r.Server + "."
	case BetweenRanks:
		return "Between rank 0 and " + r.Server + "."
	}
	cpus := fmt.Sprintf("on CPUs %d and %d", r.CPUs[0], r.CPUs[1])
	if r.CPUs[0] == r.CPUs[1] {
		cpus = fmt.Sprintf("sharing CPU %d", r.CPUs[0])
	}
	switch r.Setting {
	case InLab:
		return "Two hosts on a veth pair, MTU 1500, " + cpus + "."
	case InMemory:
		return "Two processes on this host, " + cpus + "."
	}
	return "Two processes on this host, " + cpus + ". Sockets are on loopback.\n" +
		"AF_XDP and the two-host lab need privileges: run this with sudo."
}

func (r Row) line() string {
	size, p50, p99, throughput := formatSize(r.Size), "", "", ""
	if r.Contender != Xnic {
		size, p50, p99, throughput = "", number(r.Ratios.P50, "×"), number(r.Ratios.P99, "×"), number(r.Ratios.Throughput, "×")
	}
	line := fmt.Sprintf(rowFormat, size, r.Contender, number(r.P50, ""), number(r.P99, ""), number(r.P999, ""),
		number(r.MessageRate/1e3, ""), number(r.Bandwidth/1e6, ""), p50, p99, throughput)
	return strings.TrimRight(line, " ")
}

// number shows three digits of a figure, or all its whole ones.
func number(v float64, unit string) string {
	if v == 0 {
		return "-"
	}
	decimals := min(max(2-int(math.Floor(math.Log10(v))), 0), 2)
	return strconv.FormatFloat(v, 'f', decimals, 64) + unit
}

func (t Traffic) String() string {
	var ways []string
	for _, way := range []struct {
		count uint64
		name  string
	}{{t.Shared, "shared memory"}, {t.Node, "the node manager"}, {t.XDP, "AF_XDP"}, {t.DPDK, "DPDK"}, {t.Kernel, "kernel UDP"}} {
		if way.count > 0 {
			ways = append(ways, fmt.Sprint(way.count, " by ", way.name))
		}
	}
	return cmp.Or(strings.Join(ways, " and "), "none")
}

func ucxNote(whyNot string) string {
	if whyNot == "" {
		return ""
	}
	return "UCX did not run: " + whyNot + ".\n"
}

func percent(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
