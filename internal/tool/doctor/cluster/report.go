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
		return []string{fmt.Sprintf("%s\t%d\t%s", h.Interface, h.MTU, doctor.DescribeDevice(string(h.Device), string(h.Attach),
			h.ZeroCopy))}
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
		median := g.items[len(g.items)/2]
		worst := g.items[len(g.items)-1]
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

// maxNames keeps a finding readable. The JSON report has every host and pair.
const maxNames = 8

func (r *Report) nameHosts(hosts []Host) string {
	if len(hosts) == len(r.Hosts) {
		return "every host"
	}
	var names []string
	for _, h := range hosts {
		names = append(names, h.Name)
	}
	return abridge(names)
}

// namePairs names a host in place of its pairs if all of them have the problem.
func (r *Report) namePairs(pairs []Pair) string {
	if len(pairs) == len(r.Pairs) && len(pairs) > 1 {
		return "all hosts"
	}
	var names []string
	counts := r.countByHost(pairs)
	working := r.countByHost(slices.DeleteFunc(slices.Clone(r.Pairs),
		func(p Pair) bool { return !p.works() }))
	named := make([]bool, len(r.Hosts))
	for host, h := range r.Hosts {
		switch count := counts[host]; {
		case count > 1 && count == len(r.Hosts)-1:
			named[host] = true
			names = append(names, h.Name+" and every other host")
		case count > 1 && count == working[host] && pairs[0].works():
			named[host] = true
			names = append(names, h.Name+" and every host that it reaches")
		}
	}
	for _, p := range pairs {
		if !named[p.A] && !named[p.B] {
			names = append(names, r.Hosts[p.A].Name+" and "+r.Hosts[p.B].Name)
		}
	}
	return abridge(names)
}

func (r *Report) countByHost(pairs []Pair) []int {
	counts := make([]int, len(r.Hosts))
	for _, p := range pairs {
		counts[p.A]++
		counts[p.B]++
	}
	return counts
}

func abridge(names []string) string {
	if more := len(names) - maxNames; more > 0 {
		names = append(names[:maxNames], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}

type group[K comparable, T Host | Pair] struct {
	key   K
	items []T
}

// groupBy puts each item in the group of each of its keys, in order of first appearance.
func groupBy[K comparable, T Host | Pair](items []T, keys func(T) []K) (groups []group[K, T]) {
	places := map[K]int{}
	for _, item := range items {
		for _, key := range keys(item) {
			if _, known := places[key]; !known {
				places[key] = len(groups)
				groups = append(groups, group[K, T]{key: key})
			}
			g := &groups[places[key]]
			g.items = append(g.items, item)
		}
	}
	return groups
}
