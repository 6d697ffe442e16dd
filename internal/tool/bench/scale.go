package bench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/xnic-net/xnic/internal/affinity"
	"github.com/xnic-net/xnic/internal/tool/lab"
)

// The goals for scale.
const (
	mostSlowdown     = 1.10
	mostBytesPerPeer = 8 << 10
)

// A Load says how large the burdens of the study of scale are.
type Load struct {
	Peers, Receives int
	HeapMiB         int // of small linked objects, for the collector to mark
}

const mostHeapMiB = 4 << 10

func (l Load) validate() error {
	if min(l.Peers, l.Receives, l.HeapMiB) < 1 || l.Peers > mostIdlePeers || l.Receives > maxCount || l.HeapMiB > mostHeapMiB {
		return fmt.Errorf("the peers must be from 1 to %d, the receives to %d, and the heap to %d MiB", mostIdlePeers, maxCount, mostHeapMiB)
	}
	return nil
}

// A ScaleReport shows what idle peers, posted receives and a garbage collector cost.
type ScaleReport struct {
	Conditions
	Plain     ScaleRow   `json:"plain"`
	Peers     ScaleRow   `json:"idle_peers"`
	Receives  ScaleRow   `json:"posted_receives"`
	Collector []ScaleRow `json:"collector"`
}

// A ScaleRow is for one burden.
type ScaleRow struct {
	Name       string     `json:"name"`
	RoundTrips RoundTrips `json:"round_trips"`
	Longest    float64    `json:"max_us"`   // of all rounds
	Slowdown   float64    `json:"slowdown"` // the median of each round's median, divided by its plain one
	// BytesPerPeer is what each idle peer adds to the client's live heap.
	BytesPerPeer float64 `json:"bytes_per_peer,omitzero"`
	Collections  int     `json:"collections"` // in all rounds
}

// Scale measures a ping-pong of short messages alone, and under each burden.
func Scale(ctx context.Context, cfg Config, load Load, worker []string) (r ScaleReport, err error) {
	if err := load.validate(); err != nil {
		return r, err
	}
	cfg.Sizes = Sizes{pingSize}
	s, err := newStudy(cfg, worker, lab.Config{})
	if err != nil {
		return r, err
	}
	defer s.Close()
	disperse, err := s.gatherCrowd(ctx, load.Peers)
	if err != nil {
		return r, err
	}
	variants, err := s.burdened(load)
	var results [][]result
	if err == nil {
		results, err = s.run(ctx, variants...)
	}
	if err = errors.Join(err, disperse()); err != nil {
		return r, err
	}
	rows := make([]ScaleRow, len(variants))
	for i, v := range variants {
		rows[i] = scaleRow(v.name, results[i], results[0])
	}
	return ScaleReport{s.conditions, rows[0], rows[1], rows[2], rows[3:]}, nil
}

func (s *study) burdened(load Load) ([]variant, error) {
	with := func(name string, b burden) variant { return s.pair(name, job{Trial: scaleTrial, Burden: b}) }
	variants := []variant{
		with("plain", burden{}),
		with(fmt.Sprint(load.Peers, " idle peers"), burden{Crowd: s.Hosts[1].Addr, Peers: load.Peers}),
		with(fmt.Sprint(load.Receives, " posted receives"), burden{Receives: load.Receives}),
		with("garbage, GOGC=100", burden{GOGC: 100, Heap: load.HeapMiB << 20}),
		with("garbage, GOGC=400", burden{GOGC: 400, Heap: load.HeapMiB << 20}),
	}
	cpus, err := affinity.Allowed()
	if len(cpus) > 1 {
		v := with("garbage, a spare core", burden{GOGC: 100, Heap: load.HeapMiB << 20})
		if len(cpus) == 2 {
			v.name = "garbage, the server's core too"
		}
		v.client.cpus = []int{cpus[0], cpus[len(cpus)-1]}
		variants = append(variants, v)
	}
	return variants, err
}

func scaleRow(name string, rounds, plain []result) ScaleRow {
	row := ScaleRow{
		Name:         name,
		RoundTrips:   medianTrips(rounds, func(r result) RoundTrips { return r.Scale.RoundTrips }),
		Longest:      slices.Max(column(rounds, func(r result) float64 { return r.Scale.Longest })),
		BytesPerPeer: middle(column(rounds, func(r result) float64 { return r.Scale.BytesPerPeer })),
	}
	var slowdowns []float64
	for i, r := range rounds {
		slowdowns = append(slowdowns, ratio(r.Scale.RoundTrips.P50, plain[i].Scale.RoundTrips.P50))
		row.Collections += r.Scale.Collections
	}
	row.Slowdown = median(slowdowns)
	return row
}

// String returns the report as a table.
func (r ScaleReport) String() string {
	const format = "%-30s %s %8s %8s %12s\n"
	var b strings.Builder
	fmt.Fprintf(&b, "Two hosts on a veth pair. Times are of a full round trip of %s, in µs.\n\n", formatSize(pingSize))
	fmt.Fprintf(&b, format, "", tripsHeading, "max", "÷ plain", "collections")
	for _, row := range append([]ScaleRow{r.Plain, r.Peers, r.Receives}, r.Collector...) {
		fmt.Fprintf(&b, format, row.Name, row.RoundTrips.cells(), number(row.Longest, ""), number(row.Slowdown, "×"), fmt.Sprint(row.Collections))
	}
	b.WriteString("\n")
	for _, row := range []ScaleRow{r.Peers, r.Receives} {
		fmt.Fprintf(&b, "With %s the median is at most %g× the plain one: %s.\n", row.Name, mostSlowdown, verdict(row.Slowdown <= mostSlowdown))
	}
	fmt.Fprintf(&b, "An idle peer takes %.0f B of heap, of at most %s: %s.\n",
		r.Peers.BytesPerPeer, formatSize(mostBytesPerPeer), verdict(r.Peers.BytesPerPeer <= mostBytesPerPeer))
	return b.String() + r.footer()
}
