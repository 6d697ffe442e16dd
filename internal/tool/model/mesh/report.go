package mesh

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/xnic-net/xnic/internal/quantity"
)

var defaultLoads = quantity.Loads{{Share: 0.1}, {Share: 0.3}, {Share: 0.5}, {Share: maxLoad}}

// A Report is what is predicted of a mesh. Its rates are those of each node.
type Report struct {
	Mesh
	Saturation  quantity.Rate      `json:"saturation_bits_per_second"`
	MeanHops    float64            `json:"mean_hops"`
	IdleLatency quantity.Time      `json:"idle_latency_seconds"` // the mean
	Distances   []DistanceRow      `json:"distances"`
	Loads       []quantity.LoadRow `json:"loads"`
}

// A DistanceRow is the latency across an idle mesh, beside what it would be if each
// router stored whole packets.
type DistanceRow struct {
	Hops            int           `json:"hops"`
	Wormhole        quantity.Time `json:"wormhole_seconds"`
	StoreAndForward quantity.Time `json:"store_and_forward_seconds"`
}

// Predict describes a mesh at the given loads, or at some usual ones. It refuses what is
// beyond the range of the equations.
func Predict(m Mesh, loads quantity.Loads) (Report, error) {
	if err := m.validate(); err != nil {
		return Report{}, err
	}
	c := m.contention()
	r := Report{Mesh: m, Saturation: quantity.Rate(c.saturation()) * m.packetRate(), MeanHops: m.meanHops(),
		IdleLatency: m.idleLatency(m.meanHops())}
	for hops := 1; hops < 2*m.diameter(); hops *= 2 {
		hops := min(hops, m.diameter())
		idle := m.idleLatency(float64(hops))
		r.Distances = append(r.Distances, DistanceRow{Hops: hops, Wormhole: idle,
			StoreAndForward: idle + quantity.Time(hops)*m.packetTime()})
	}
	if len(loads) == 0 {
		loads = defaultLoads
	}
	for _, load := range loads {
		offered := load.Of(r.Saturation)
		if offered > r.Saturation*(maxLoad+roundingError) {
			return Report{}, fmt.Errorf("a load of %s is beyond the equations' range: the mesh saturates at %v a node, and they "+
				"hold up to %s of that",
				quantity.Percent(float64(offered/r.Saturation)), r.Saturation, quantity.Percent(maxLoad))
		}
		wait := quantity.Time(c.meanWait(float64(offered/m.packetRate()))) * m.flitTime()
		r.Loads = append(r.Loads, quantity.LoadRow{Offered: offered, Latency: r.IdleLatency + wait})
	}
	return r, nil
}

func (r Report) String() string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintf(w, "saturation\t%v a node, %s of a link\n", r.Saturation, quantity.Percent(float64(r.Saturation/r.Rate)))
	fmt.Fprintf(w, "idle latency\t%v over the mean of %.3g hops\n", r.IdleLatency, r.MeanHops)
	fmt.Fprintln(w, "\nhops\tidle latency\tif stored and forwarded")
	for _, row := range r.Distances {
		fmt.Fprintf(w, "%d\t%v\t%v\n", row.Hops, row.Wormhole, row.StoreAndForward)
	}
	fmt.Fprintln(w, "\nload\toffered by a node\tmean latency")
	for _, row := range r.Loads {
		fmt.Fprintf(w, "%s\t%v\t%v\n", quantity.Percent(float64(row.Offered/r.Saturation)), row.Offered, row.Latency)
	}
	w.Flush()
	return text.String()
}
