package cluster

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/xnic-net/xnic/internal/tool/doctor"
)

// maxListedPairs is the number of pairs among six hosts. Beyond it, like pairs share a line.
const maxListedPairs = 15

// String returns the report for a person to read.
func (r *Report) String() string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	r.printHosts(table)
	if len(r.Pairs) <= maxListedPairs {
		r.printPairs(table)
	} else {
		r.printKinds(table)
	}
	_ = table.Flush() // a Builder does not fail
	if len(r.Findings) > 0 {
		b.WriteString("\n")
	}
	doctor.Print(&b, r.Findings)
	fmt.Fprintf(&b, "\nResult: %s\n", r.Level.Result())
	return b.String()
}

func (r *Report) printHosts(w io.Writer) {
	fmt.Fprintln(w, "hosts\tinterface\tMTU\tdevice")
	for _, g := range groupBy(r.Hosts, func(h Host) []string {
		return []string{fmt.Sprintf("%s\t%d\t%s", h.Interface, h.MTU, doctor.DescribeDevice(string(h.Device), string(h.Attach), h.ZeroCopy))}
	}) {
		fmt.Fprintf(w, "%s\t%s\n", r.nameHosts(g.items), g.key)
	}
}

func (r *Report) printPairs(w io.Writer) {
	fmt.Fprintln(w, "\nfrom\tto\tout\tback\tMTU\tlatency")
	for _, p := range r.Pairs {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", r.Hosts[p.A].Name, r.Hosts[p.B].Name, r.kind(p), microseconds(p.Latency))
	}
}

func (r *Report) printKinds(w io.Writer) {
	fmt.Fprintln(w, "\npairs\tout\tback\tMTU\tmedian latency\tworst")
	for _, g := range groupBy(r.Pairs, func(p Pair) []string { return []string{r.kind(p)} }) {
		slices.SortFunc(g.items, func(p, q Pair) int { return cmp.Compare(p.Latency, q.Latency) })
		median, worst := g.items[len(g.items)/2], g.items[len(g.items)-1]
		fmt.Fprintf(w, "%d\t%s\t%s\t%s", len(g.items), g.key, microseconds(median.Latency), microseconds(worst.Latency))
		if worst.works() {
			fmt.Fprintf(w, ", %s and %s", r.Hosts[worst.A].Name, r.Hosts[worst.B].Name)
		}
		fmt.Fprintln(w)
	}
}

// kind returns the columns for a pair's paths and MTU.
func (r *Report) kind(p Pair) string {
	if !p.works() {
		return "fails\tfails\t-"
	}
	if r.managed(p) {
		return "node\tnode\t-" // the counters and the path's MTU are the manager's
	}
	return fmt.Sprintf("%s\t%s\t%d", p.Out.path(), p.Back.path(), r.mtu(p))
}

func microseconds(d time.Duration) string {
	if d == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f µs", d.Seconds()*1e6)
}
