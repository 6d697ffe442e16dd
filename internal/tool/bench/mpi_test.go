package bench

import (
	"slices"
	"strings"
	"testing"
)

func TestGainIsAgainstTheBetterBaseline(t *testing.T) {
	same := func(v float64) float64 { return v }
	for _, c := range []struct{ xnic, asTime, asRate float64 }{{1, 4, 0.125}, {4, 1, 0.5}, {16, 0.25, 2}} {
		rounds := [][]float64{{c.xnic}, {8, 100, 1}, {4}}
		if time, rate := compare(rounds, slices.Min, same), compare(rounds, slices.Max, same); time.Gain != c.asTime ||
			rate.Gain != c.asRate {
			t.Errorf("%+v: got %+v and %+v", c, time, rate)
		}
	}
}

const hpccSummary = "Success=1\nCommWorldProcs=2\nMPIRandomAccess_Errors=0\nMPIRandomAccess_GUPs=0.5\n" +
	"AvgPingPongLatency_usec=3\nRandomlyOrderedRingLatency_usec=4\n"

func TestHPCCMustVerifyItself(t *testing.T) {
	if f, err := parseHPCC(hpccSummary); err != nil || f != (hpccFigures{3, 4, 0.5}) {
		t.Errorf("got %+v, %v", f, err)
	}
	for good, bad := range map[string]string{"Success=1": "Success=0", "Procs=2": "Procs=1", "Errors=0": "Errors=7", "usec=3": "usec=-1"} {
		if _, err := parseHPCC(strings.Replace(hpccSummary, good, bad, 1)); err == nil {
			t.Errorf("%s was accepted", bad)
		}
	}
}

func FuzzParseHPCC(f *testing.F) {
	f.Add(hpccSummary)
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := parseHPCC(text); err == nil && !(min(got.pingPong, got.ring, got.gups) > 0) {
			t.Errorf("accepted %+v", got)
		}
	})
}
