package bench

import "fmt"

const (
	pingSize    = 8
	tripsFormat = "%8s %8s %8s %9s"
)

var tripsHeading = fmt.Sprintf(tripsFormat, "p50", "p99", "p99.9", "samples")

// RoundTrips are percentiles of a full round trip of short messages, in microseconds.
// They are 0 where a round had too few samples to tell.
type RoundTrips struct {
	P50     float64 `json:"p50_us"`
	P99     float64 `json:"p99_us,omitzero"`
	P999    float64 `json:"p999_us,omitzero"`
	Samples int     `json:"samples"`
}

func (c *client) ping() (RoundTrips, error) {
	var half Figures
	err := c.latency(pingSize, &half)
	return RoundTrips{2 * half.P50, 2 * half.P99, 2 * half.P999, c.samples}, err
}

func medianTrips(rounds []result, of func(result) RoundTrips) RoundTrips {
	trips := RoundTrips{
		P50:  median(column(rounds, func(r result) float64 { return of(r).P50 })),
		P99:  median(column(rounds, func(r result) float64 { return of(r).P99 })),
		P999: median(column(rounds, func(r result) float64 { return of(r).P999 })),
	}
	for _, r := range rounds {
		trips.Samples += of(r).Samples
	}
	return trips
}

func (r RoundTrips) cells() string {
	return fmt.Sprintf(tripsFormat, number(r.P50, ""), number(r.P99, ""), number(r.P999, ""), fmt.Sprint(r.Samples))
}
