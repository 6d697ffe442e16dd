package bench

import (
	"testing"
	"time"
)

func TestTableShowsMediansAndRatios(t *testing.T) {
	contenders := []contender{{Name: Xnic}, {Name: RawXDP}, {Name: TCP}}
	measured := [][][]Figures{
		{{{2, 5, 9, 9e6, 72e6}}, {{90, 95, 0, 1e6, 8e6}}, {{2.4, 4, 8, 6e6, 48e6}}},
		{{{1.5, 2, 30, 0.5e6, 4e6}}, {{2.5, 3, 10, 1e6, 8e6}}},
		{{{4.8, 0, 0, 0.3e6, 2.4e6}}},
	}
	report := Report{
		Setting: InLab,
		Conditions: Conditions{
			CPUs: []int{2, 3}, Rounds: 3, Endpoint: "as described",
			Traffic: Ends{Client: Traffic{XDP: 900, Kernel: 1}, Server: Traffic{XDP: 901}},
		},
		Rows: sweepRows(Sizes{8}, contenders, measured),
	}
	const want = `Two hosts on a veth pair, MTU 1500, on CPUs 2 and 3.
Endpoint: as described

                         half round trip, µs            stream          xnic ÷ baseline
    size                 p50     p99   p99.9    kmsg/s    MB/s      p50     p99  stream
     8 B  xnic          2.40    5.00       -      6000    48.0
          raw AF_XDP    2.00    2.50    20.0       750    6.00    1.20×   2.00×   8.00×
          kernel TCP    4.80       -       -       300    2.40    0.50×       -   20.0×

Rounds: 3. Figures are medians, a dash marks too few samples, and xnic's contents were checked.
xnic's packets at the client: 900 by AF_XDP and 1 by kernel UDP; at the server: 901 by AF_XDP.
`
	if got := report.String(); got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestPercentilesNeedSamples(t *testing.T) {
	var trips []time.Duration
	for i := range 200 {
		trips = append(trips, time.Duration(i+1)*2*time.Microsecond)
	}
	if p50, p99, p999 := halfTrip(trips, 2), halfTrip(trips, 100), halfTrip(trips, 1000); p50 != 100 || p99 != 198 || p999 != 0 {
		t.Errorf("of 1 to 200: p50 %v, p99 %v, p99.9 %v", p50, p99, p999)
	}
}
