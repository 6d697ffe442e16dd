package bench

import (
	"slices"
	"testing"
)

// medians summarizes three rounds, two of which have the given figures. Each pair is a latency and a rate.
func medians(pairs ...[2]float64) []Figures {
	var usual, odd []Figures
	for _, p := range pairs {
		usual = append(usual, Figures{P50: p[0], MessageRate: p[1], Bandwidth: 1e6 * p[1]})
		odd = append(odd, Figures{P50: 999, MessageRate: 1, Bandwidth: 1})
	}
	return summarize([][]Figures{usual, odd, usual})
}

func TestSizesReportChecksTheWorstSizeAgainstTheBestBaseline(t *testing.T) {
	r := SizesReport{Sizes: []int{8, 512, 2 << 10, 1 << 20}, Versions: map[Contender]string{UCXTCP: "1.2"}}
	r.add(Trusted, medians([2]float64{4, 3000}, [2]float64{8, 50}, [2]float64{30, 20}, [2]float64{200, 30}))
	r.add(RawXDP, medians([2]float64{2, 10}, [2]float64{3, 10}, [2]float64{4, 10}, [2]float64{900, 10}))
	r.add(RawXDP, medians([2]float64{4, 20}, [2]float64{3, 20}, [2]float64{4, 20}, [2]float64{800, 5}))
	r.add(UCXTCP, medians([2]float64{8, 100}, [2]float64{10, 50}, [2]float64{10, 50}, [2]float64{200, 40}))
	r.Goals = r.checkGoals()
	want := []Goal{
		{Contender: Trusted, Name: targets[0].name, Worst: 2, Size: 8, Bound: 1.15, AtLeast: false, Met: false},
		{Contender: Trusted, Name: targets[1].name, Worst: 30, Size: 8, Bound: 25, AtLeast: true, Met: true},
		{Contender: Trusted, Name: targets[2].name, Worst: 1.25, Size: 512, Bound: 1.5, AtLeast: true, Met: false},
		{Contender: Trusted, Name: targets[3].name, Worst: 3, Size: 2 << 10, Bound: 2, AtLeast: false, Met: false},
		{Contender: Trusted, Name: targets[4].name, Worst: 0.75, Size: 1 << 20, Bound: 0.6, AtLeast: true, Met: true},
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
