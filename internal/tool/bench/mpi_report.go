package bench

import (
	"fmt"
	"strings"
)

// An MPIReport compares the transports under MPI.
type MPIReport struct {
	CPUs      []int       `json:"cpus"`
	Rounds    int         `json:"rounds"`
	Sizes     []MPISize   `json:"sizes"`
	HPCC      *HPCCReport `json:"hpcc,omitempty"`
	WhyNoHPCC string      `json:"why_no_hpcc,omitempty"`
	// Endpoint and Traffic are what xnic's ranks say of themselves.
	Endpoint string  `json:"endpoint"`
	Traffic  Traffic `json:"traffic"`
	// LinkBytes is what the veth pair has counted under each transport.
	LinkBytes map[string]uint64 `json:"link_bytes"`
}

// An MPISize holds MPICH's figures for one size of message.
type MPISize struct {
	Size        int        `json:"size"`
	Latency     Comparison `json:"latency_us"`
	MessageRate Comparison `json:"messages_per_second"`
	Bandwidth   Comparison `json:"bytes_per_second"`
}

// An HPCCReport holds the figures of hpcc under Open MPI.
type HPCCReport struct {
	Rounds       int        `json:"rounds"`
	PingPong     Comparison `json:"ping_pong_us"`
	RandomRing   Comparison `json:"random_ring_us"`
	RandomAccess Comparison `json:"random_access_gups"`
}

// A Comparison is one figure over each transport.
type Comparison struct {
	Xnic float64 `json:"xnic"`
	TCP  float64 `json:"tcp"`
	UCX  float64 `json:"ucx"`
	// Gain is how many times better xnic is than the better baseline. Below 1 it is worse.
	Gain float64 `json:"gain"`
}

// compare takes the median of each transport's rounds. best picks the better of some figures.
func compare[Round any](results [][]Round, best func([]float64) float64, figure func(Round) float64) Comparison {
	c := Comparison{Xnic: middle(column(results[0], figure)), TCP: middle(column(results[1], figure)), UCX: middle(column(results[2], figure))}
	baseline := best([]float64{c.TCP, c.UCX})
	if c.Gain = ratio(max(c.Xnic, baseline), min(c.Xnic, baseline)); best([]float64{c.Xnic, baseline}) != c.Xnic {
		c.Gain = ratio(1, c.Gain)
	}
	return c
}

const comparisonFormat = "%-32s %8s %8s %8s %8s\n"

func (c Comparison) line(name string, unit float64) string {
	return fmt.Sprintf(comparisonFormat, name, number(c.Xnic/unit, ""), number(c.TCP/unit, ""), number(c.UCX/unit, ""), number(c.Gain, "×"))
}

func (r *MPIReport) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Two hosts on a veth pair, MTU 1500, on CPUs %d and %d.\nEndpoint: %s\n\n", r.CPUs[0], r.CPUs[1], r.Endpoint)
	fmt.Fprintf(&b, comparisonFormat, fmt.Sprint("MPICH, rounds: ", r.Rounds), "xnic", "tcp", "UCX", "gain")
	for _, s := range r.Sizes {
		size := fmt.Sprintf("%8s  ", formatSize(s.Size))
		if b.WriteString(s.Latency.line(size+"half round trip, µs", 1)); s.Size < 1<<10 {
			b.WriteString(s.MessageRate.line(size+"stream, kmsg/s", 1e3))
		} else {
			b.WriteString(s.Bandwidth.line(size+"stream, MB/s", 1e6))
		}
	}
	if h := r.HPCC; h != nil {
		fmt.Fprintf(&b, "\nhpcc on Open MPI, rounds: %d\n%s%s%s", h.Rounds, h.PingPong.line("  ping-pong latency, µs", 1),
			h.RandomRing.line("  random ring latency, µs", 1), h.RandomAccess.line("  RandomAccess, MUP/s", 1e-3))
	} else {
		fmt.Fprintf(&b, "\nhpcc did not run: %s.\n", r.WhyNoHPCC)
	}
	b.WriteString("\nFigures are medians, and contents were checked. Gain is against the better baseline: below 1, xnic is worse.\n")
	fmt.Fprintf(&b, "xnic's packets at both ends: %s.\nThe link carried %d MB for xnic, %d for tcp and %d for UCX.\n",
		r.Traffic, r.LinkBytes[string(Xnic)]/1e6, r.LinkBytes[overTCP]/1e6, r.LinkBytes[overUCX]/1e6)
	return b.String()
}
