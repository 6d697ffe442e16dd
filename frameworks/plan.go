package main

import (
	"fmt"

	"github.com/xnic-net/xnic/internal/tool/bench"
)

const (
	pinned   = "pinned"
	unpinned = "unpinned"
)

var services = map[string]bench.Service{
	"grpc":        {Start: startGRPC, Measure: measureGRPC},
	"http1":       http1.service(),
	"http2":       http2.service(),
	"stream":      {Start: startStream, Measure: measureStream},
	"rpc":         {Start: startRPC, Measure: measureRPC},
	"multiplexer": bench.Multiplexer,
	"raft":        {Start: startRaft, Measure: measureRaft},
}

// A workload is a match, and the numbers of callers that it has by default. A stream has none.
type workload struct {
	bench.Match
	callers []int
}

var (
	few  = []int{1, 16}
	many = []int{1, 16, 256}

	workloads = []workload{
		{bench.Match{Workload: "grpc", Service: "grpc", BaselineService: "grpc", Baseline: bench.TLS, Servers: 1}, few},
		{bench.Match{Workload: "http1", Service: "http1", BaselineService: "http1", Baseline: bench.TLS, Servers: 1}, few},
		{bench.Match{Workload: "http2", Service: "http2", BaselineService: "http2", Baseline: bench.TLS, Servers: 1}, few},
		{bench.Match{Workload: "stream", Service: "stream", BaselineService: "stream", Baseline: bench.TLS, Servers: 1}, nil},
		{bench.Match{Workload: "rpc", Service: "rpc", BaselineService: "multiplexer", Baseline: bench.TLS, Servers: 1}, many},
		{bench.Match{Workload: "mixed", Service: "rpc", BaselineService: "multiplexer", Baseline: bench.TLS, Servers: 1, Mixed: true}, many},
		{bench.Match{Workload: "rpc-grpc", Service: "rpc", BaselineService: "grpc", Baseline: "gRPC on TLS", Servers: 1}, many},
		{bench.Match{Workload: "raft", Service: "raft", BaselineService: "raft", Baseline: bench.TCP, Servers: 2}, many},
	}
)

// A plan holds the flags that multiply each workload into matches.
type plan struct {
	placements []string
	callers    []int
	writeSizes bench.Sizes
}

func (p plan) matches() ([]bench.Match, error) {
	var matches []bench.Match
	for _, w := range workloads {
		for _, placement := range p.placements {
			if placement != pinned && placement != unpinned {
				return nil, fmt.Errorf("name placements from these: %s, %s", pinned, unpinned)
			}
			w.Unpinned = placement == unpinned
			matches = append(matches, p.expand(w, placement)...)
		}
	}
	return matches, nil
}

// expand returns a match for each number of callers, or for each size of a stream's writes.
func (p plan) expand(w workload, placement string) (matches []bench.Match) {
	if w.callers == nil {
		for _, size := range p.writeSizes {
			w.WriteSize = size
			w.Name = fmt.Sprintf("%s, writes: %s, %s", w.Workload, bench.FormatSize(size), placement)
			matches = append(matches, w.Match)
		}
		return matches
	}
	if p.callers != nil {
		w.callers = p.callers
	}
	for _, callers := range w.callers {
		w.Callers = callers
		w.Name = fmt.Sprintf("%s, callers: %d, %s", w.Workload, callers, placement)
		matches = append(matches, w.Match)
	}
	return matches
}
