package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// An HPCCReport holds the figures of hpcc under Open MPI.
type HPCCReport struct {
	Rounds       int        `json:"rounds"`
	PingPong     Comparison `json:"ping_pong_us"`
	RandomRing   Comparison `json:"random_ring_us"`
	RandomAccess Comparison `json:"random_access_gups"`
}

// hpccFigures are from the summary that hpcc writes.
type hpccFigures struct{ pingPong, ring, gups float64 }

func (s *mpiStudy) timeHPCC() error {
	s.report.WhyNoHPCC = whyNotUnderOpenMPI(s.HPCCRounds, "hpcc", "hpcc")
	if s.report.WhyNoHPCC != "" {
		return nil
	}
	s.Rounds = s.HPCCRounds
	fmt.Fprintln(s.Progress, "hpcc")
	rounds, err := alternate(s.Harness, mpiTransports, s.runHPCC)
	if err != nil {
		return fmt.Errorf("hpcc over %w", err)
	}
	s.report.HPCC = &HPCCReport{
		Rounds:       s.HPCCRounds,
		PingPong:     compare(rounds, slices.Min, func(f hpccFigures) float64 { return f.pingPong }),
		RandomRing:   compare(rounds, slices.Min, func(f hpccFigures) float64 { return f.ring }),
		RandomAccess: compare(rounds, slices.Max, func(f hpccFigures) float64 { return f.gups }),
	}
	return nil
}

func (s *mpiStudy) runHPCC(transport string) (hpccFigures, error) {
	results := filepath.Join(s.inputs(), "hpccoutf.txt")
	if err := os.RemoveAll(results); err != nil { // hpcc appends to the file.
		return hpccFigures{}, err
	}
	if err := s.runUnderOpenMPI(transport, "hpcc"); err != nil {
		return hpccFigures{}, err
	}
	text, err := os.ReadFile(results)
	if err != nil {
		return hpccFigures{}, err
	}
	return parseHPCC(string(text))
}

func parseHPCC(text string) (f hpccFigures, err error) {
	summary := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		summary[name] = value
	}
	if summary["Success"] != "1" || summary["CommWorldProcs"] != "2" || summary["MPIRandomAccess_Errors"] != "0" {
		return f, fmt.Errorf("hpcc has not verified its results on two ranks:\n%s", text)
	}
	for name, field := range map[string]*float64{
		"AvgPingPongLatency_usec": &f.pingPong, "RandomlyOrderedRingLatency_usec": &f.ring, "MPIRandomAccess_GUPs": &f.gups,
	} {
		*field, err = strconv.ParseFloat(summary[name], 64)
		if err != nil || !(*field > 0) {
			return f, fmt.Errorf("hpcc gives %s as %q", name, summary[name])
		}
	}
	return f, nil
}
