package bench

import (
	"slices"
	"testing"
)

// heat has the same figures in two rounds of three. Each pair is a latency and a rate.
func heat(c Contender, pairs ...[2]float64) sweepHeat {
	var usual, odd []Figures
	for _, p := range pairs {
		usual, odd = append(usual, Figures{P50: p[0], MessageRate: p[1], Bandwidth: 1e6 * p[1]}), append(odd, Figures{P50: 999, MessageRate: 1, Bandwidth: 1})
	}
	return sweepHeat{Contender: c, rounds: [][]Figures{usual, odd, usual}}
}

func TestSizesReportJudgesTheWorstSizeAgainstTheBestBaseline(t *testing.T) {
	r := SizesReport{Versions: map[Contender]string{UCXTCP: "1.2"}}
	r.summarize([]int{8, 512, 2 << 10, 1 << 20}, []sweepHeat{
		heat(Trusted, [2]float64{4, 3000}, [2]float64{8, 50}, [2]float64{30, 20}, [2]float64{200, 30}),
		heat(RawXDP, [2]float64{2, 10}, [2]float64{3, 10}, [2]float64{4, 10}, [2]float64{900, 10}),
		heat(RawXDP, [2]float64{4, 20}, [2]float64{3, 20}, [2]float64{4, 20}, [2]float64{800, 5}),
		heat(UCXTCP, [2]float64{8, 100}, [2]float64{10, 50}, [2]float64{10, 50}, [2]float64{200, 40}),
	})
	want := []Goal{
		{Trusted, aims[0].name, 2, 8, 1.15, false, false},
		{Trusted, aims[1].name, 30, 8, 25, true, true},
		{Trusted, aims[2].name, 1.25, 512, 1.5, true, false},
		{Trusted, aims[3].name, 3, 2 << 10, 2, false, false},
		{Trusted, aims[4].name, 0.75, 1 << 20, 0.6, true, true},
	}
	if !slices.Equal(r.Goals, want) {
		t.Errorf("the goals are\n%v, want\n%v", r.Goals, want)
	}
	const table = `| | xnic trusted | raw AF_XDP | UCX TCP 1.2 |
|---|---|---|---|
| 8 B half round trip, µs | 4.00 | 2.00 | 8.00 |
| 1 MiB half round trip, µs | 200 | 800 | 200 |
| 8 B stream, thousand messages/s | 3.00 | 0.02 | 0.10 |
| 1 MiB stream, MB/s | 30.0 | 10.0 | 40.0 |
`
	if got := r.Markdown(); got != table {
		t.Errorf("the table is\n%s", got)
	}
}
