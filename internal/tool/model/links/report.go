package links

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/xnic-net/xnic/internal/quantity"
)

const maxSegments = 1024

var (
	defaultLoads    = quantity.Loads{{Share: 0.1}, {Share: 0.3}, {Share: 0.5}, {Share: 0.7}, {Share: 0.9}}
	defaultSegments = []int{1, 2, 4, 8, 16}
)

// A Query says what to predict. All of it is optional.
type Query struct {
	// For a path without noise.
	Loads quantity.Loads
	Burst quantity.Size
	Stall quantity.Time

	// For a path with noise.
	Segments []int
}

// A Report answers a Query.
type Report struct {
	Path
	Bandwidth    quantity.Rate      `json:"bandwidth_bits_per_second"`
	IdleLatency  quantity.Time      `json:"idle_latency_seconds"`
	Loads        []quantity.LoadRow `json:"loads,omitempty"`
	BurstBuffers []quantity.Size    `json:"burst_buffer_bytes,omitempty"` // by link
	StallBuffer  quantity.Size      `json:"stall_buffer_bytes,omitempty"`
	Cuts         []CutRow           `json:"cuts,omitempty"`
}

// A CutRow describes the path with each noisy link cut into segments.
type CutRow struct {
	Segments    int           `json:"segments"`
	Selective   quantity.Rate `json:"selective_bits_per_second"`
	GoBackN     quantity.Rate `json:"go_back_n_bits_per_second"`
	InFlight    quantity.Size `json:"in_flight_bytes"`
	IdleLatency quantity.Time `json:"idle_latency_seconds"`
}

// Predict answers a query, or refuses one that is beyond the range of the equations.
func Predict(p Path, q Query) (Report, error) {
	if err := p.validate(); err != nil {
		return Report{}, err
	}
	r := Report{Path: p, Bandwidth: p.Bandwidth(), IdleLatency: p.IdleLatency()}
	add := r.addQueueing
	if p.noisy() {
		add = r.addCuts
	}
	if err := add(q); err != nil {
		return Report{}, err
	}
	return r, nil
}

func (r *Report) addQueueing(q Query) error {
	if len(q.Segments) > 0 {
		return errors.New("only noisy links are cut into segments: give one a bit error rate, as in 10Gbit,5ms,1e-7")
	}
	if len(q.Loads) == 0 {
		q.Loads = defaultLoads
	}
	for _, load := range q.Loads {
		offered := load.Of(r.Bandwidth)
		latency, err := r.Latency(offered)
		if err != nil {
			return err
		}
		r.Loads = append(r.Loads, quantity.LoadRow{Offered: offered, Latency: latency})
	}
	if q.Burst > 0 {
		r.BurstBuffers = r.Path.BurstBuffers(q.Burst)
	}
	if q.Stall > 0 {
		r.StallBuffer = r.Path.StallBuffer(q.Stall)
	}
	return nil
}

func (r *Report) addCuts(q Query) error {
	if len(q.Loads) > 0 || q.Burst > 0 || q.Stall > 0 {
		return errors.New("the equations for a load, a burst and a stall leave resends out: ask for them without bit error rates")
	}
	if len(q.Segments) == 0 {
		q.Segments = defaultSegments
	}
	for _, n := range q.Segments {
		if n < 1 || n > maxSegments {
			return fmt.Errorf("a link has 1 to %d segments, not %d", maxSegments, n)
		}
		cut := r.Cut(n)
		r.Cuts = append(r.Cuts, CutRow{
			Segments: n, Selective: cut.Goodput(Selective), GoBackN: cut.Goodput(GoBackN),
			InFlight: cut.InFlight(), IdleLatency: cut.IdleLatency(),
		})
	}
	return nil
}

func (r Report) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "bandwidth\t%v\nidle latency\t%v\n", r.Bandwidth, r.IdleLatency)
	if r.StallBuffer > 0 {
		fmt.Fprintf(w, "buffer for the stall\t%v at each link\n", r.StallBuffer)
	}
	table(w, "load\toffered\tmean latency", r.Loads, func(_ int, row quantity.LoadRow) string {
		return fmt.Sprintf("%s\t%v\t%v", quantity.Percent(float64(row.Offered/r.Bandwidth)), row.Offered, row.Latency)
	})
	table(w, "link\trate\tbuffer for the burst", r.BurstBuffers, func(i int, buffer quantity.Size) string {
		return fmt.Sprintf("%d\t%v\t%v", i+1, r.Links[i].Rate, buffer)
	})
	table(w, "segments\tselective goodput\tgo-back-N goodput\tin flight on each\tidle latency", r.Cuts, func(_ int, row CutRow) string {
		return fmt.Sprintf("%d\t%v\t%v\t%v\t%v", row.Segments, row.Selective, row.GoBackN, row.InFlight, row.IdleLatency)
	})
	w.Flush()
	return text.String()
}

func table[Row any](w io.Writer, heading string, rows []Row, format func(int, Row) string) {
	if len(rows) > 0 {
		fmt.Fprintf(w, "\n%s\n", heading)
	}
	for i, row := range rows {
		fmt.Fprintln(w, format(i, row))
	}
}
