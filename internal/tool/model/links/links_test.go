package links_test

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/xnic-net/xnic/internal/quantity"
	"github.com/xnic-net/xnic/internal/tool/model/links"
)

// The slowest link is alone, first, in the middle and last, and has a close rival.
var cleanPaths = []string{
	"1Gbit",
	"1Gbit,1us 9.7Gbit,1us",
	"41Gbit,1us 9.7Gbit 3.1Gbit,2us 23Gbit",
	"10Gbit 7.3Gbit 1.13Gbit 1.07Gbit",
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func path(t *testing.T, text string) links.Path {
	p := links.Path{Packet: 1250}
	for field := range strings.FieldsSeq(text) {
		l, err := links.ParseLink(field)
		check(t, err)
		p.Links = append(p.Links, l)
	}
	return p
}

func agrees[T ~float64](t *testing.T, what string, predicted T, observed float64) bool {
	t.Helper()
	off := float64(predicted)/observed - 1
	t.Logf("%s: predicted %v, observed %v: %+.1f%%", what, predicted, T(observed), 100*off)
	return math.Abs(off) <= 0.15
}

func agree[T ~float64](t *testing.T, what string, predicted T, observed float64) {
	t.Helper()
	if !agrees(t, what, predicted, observed) {
		t.Errorf("%s is off by more than 15%%", what)
	}
}

func TestLatencyAndSaturation(t *testing.T) {
	for _, text := range cleanPaths {
		p := path(t, text)
		offer := func(rate quantity.Rate) *simulator {
			s := newSimulator(p)
			s.wireQueues(p)
			s.offer(30000, func() float64 { return s.random.ExpFloat64() * s.bits / float64(rate) })
			return s
		}
		agree(t, text+": saturation", p.Bandwidth(), offer(2*p.Bandwidth()).throughput())
		r, err := links.Predict(p, links.Query{})
		check(t, err)
		for _, row := range r.Loads {
			s := offer(row.Offered)
			agree(t, fmt.Sprint(text, ": latency at ", row.Offered), row.Latency, s.latency/float64(len(s.arrivals)))
		}
	}
}

// justSlower keeps a packet from arriving in the very instant in which another leaves.
func justSlower(s *simulator, rate quantity.Rate) func() float64 {
	return func() float64 { return s.bits / float64(rate) * (1 + 1e-9) }
}

func TestBurstBuffersAreJustEnough(t *testing.T) {
	const packets = 200
	for _, text := range cleanPaths {
		p := path(t, text)
		dropped := func(buffers []quantity.Size) int {
			s := newSimulator(p)
			queues := s.wireQueues(p)
			for i, buffer := range buffers {
				queues[i].room = int(buffer / p.Packet)
			}
			s.offer(packets, justSlower(s, p.Links[0].Rate))
			return s.dropped
		}
		buffers := p.BurstBuffers(packets * p.Packet)
		if n := dropped(buffers); n > 0 {
			t.Errorf("%s: %v drop %d packets", text, buffers, n)
		}
		for i := range buffers {
			less := slices.Clone(buffers)
			less[i] -= p.Packet
			if less[i] > 0 && dropped(less) == 0 {
				t.Errorf("%s: %v suffice", text, less)
			}
		}
	}
}

func TestStallBufferIsJustEnough(t *testing.T) {
	const stall = 1.003e-3
	for _, text := range cleanPaths {
		p := path(t, text)
		for stalled := range p.Links {
			dropped := func(buffer quantity.Size) int {
				s := newSimulator(p)
				queues := s.wireQueues(p)
				for i := range queues {
					queues[i].room = int(buffer / p.Packet)
				}
				queues[stalled].stall = stall
				s.offer(1000, justSlower(s, p.Bandwidth()))
				return s.dropped
			}
			buffer := p.StallBuffer(stall)
			if enough, less := dropped(buffer), dropped(buffer-2*p.Packet); enough > 0 || less == 0 {
				t.Errorf("%s, link %d stalled: %v drops %d, and two packets less drop %d", text, stalled+1, buffer, enough, less)
			}
		}
	}
}

func TestGoodputOfSegments(t *testing.T) {
	for _, text := range []string{"1Gbit,203us,1e-6", "1Gbit,33us,5e-5", "2Gbit,11us,3e-5 1.2Gbit,1us 1.5Gbit,52us,4e-6"} {
		p := path(t, text)
		r, err := links.Predict(p, links.Query{Segments: []int{1, 4}})
		check(t, err)
		for _, row := range r.Cuts {
			var hops []links.Link
			for _, l := range p.Links {
				n := float64(row.Segments)
				segment := links.Link{Rate: l.Rate, Delay: l.Delay / quantity.Time(n), BitErrorRate: l.BitErrorRate / n}
				hops = append(hops, slices.Repeat([]links.Link{segment}, row.Segments)...)
			}
			goodput := func(goBack bool) float64 {
				s := newSimulator(p)
				s.wireResenders(hops, goBack)
				s.offer(20000, func() float64 { return 0 })
				if len(s.arrivals) != 20000 {
					t.Fatalf("%s: %d packets arrived", text, len(s.arrivals))
				}
				return s.throughput()
			}
			agree(t, fmt.Sprint(text, " in ", row.Segments, ": selective"), row.Selective, goodput(false))
			agree(t, fmt.Sprint(text, " in ", row.Segments, ": go-back-N"), row.GoBackN, goodput(true))
		}
	}
}

func FuzzParseLink(f *testing.F) {
	f.Add("10Gbit,5us,1e-9")
	f.Add("1bit,1000000s")
	f.Fuzz(func(t *testing.T, text string) {
		l, err := links.ParseLink(text)
		if err != nil {
			return
		}
		if r, err := links.Predict(links.Path{Links: []links.Link{l}, Packet: 1500}, links.Query{}); err == nil {
			_, err = json.Marshal(r) // It refuses what is not finite.
			check(t, err)
		}
	})
}
