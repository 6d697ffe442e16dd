package quantity

import (
	"math"
	"strings"
	"testing"
)

func reads[T ~float64](t *testing.T, set func(*T, string) error, good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		var got T
		if err := set(&got, text); err != nil || math.Abs(float64(got-want)) > 1e-12*float64(want) {
			t.Errorf("%q is %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range append(bad, "", "fast", "NaN", "Inf") {
		var got T
		if err := set(&got, text); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%q is %v, %v", text, got, err)
		}
	}
}

func TestReading(t *testing.T) {
	reads(t, (*Rate).Set, map[string]Rate{"10Gbit": 1e10, "2.5 Gbit/s": 2.5e9, "100mbit": 1e8, "1Mbps": 1e6, "56Kb/s": 56e3, "300bit": 300},
		"10", "10G", "10GB/s", "10GBps", "0Gbit", "-1Gbit", "1,5Gbit", "2Pbit", "5us")
	reads(t, (*Time).Set, map[string]Time{"5us": 5e-6, "5µs": 5e-6, "5μs": 5e-6, "1.28 ns": 1.28e-9, "2s": 2, "1ps": 1e-12, "0": 0},
		"5", "-5us", "5Ms", "5m", "0.1ps")
	reads(t, (*Size).Set, map[string]Size{"1500": 1500, "64KiB": 65536, "64K": 65536, "64kB": 64000, "1.5 MiB": 3 << 19, "9B": 9},
		"0", "-1", "64Kb", "1Mbit", "1,5KiB", "2TiB")
}

func TestLoads(t *testing.T) {
	var l Loads
	if err := l.Set("50%, 2Gbit"); err != nil || len(l) != 2 || l[0].Of(1e10) != 5e9 || l[1].Of(1e10) != 2e9 {
		t.Errorf("got %v, %v", l, err)
	}
	for _, text := range []string{"0.5", "0%", "-5%", "50%,", "NaN%"} {
		if l.Set(text) == nil {
			t.Errorf("%q is a load", text)
		}
	}
}

func TestPrinting(t *testing.T) {
	for want, got := range map[string]string{
		"10 Gbit/s": Rate(1e10).String(), "1 ms": Time(999.999e-6).String(), "1.28 ns": Time(1.28e-9).String(),
		"0 s": Time(0).String(), "1500 B": Size(1500).String(), "64.00 KiB": Size(65536).String(),
		"50%,2 Gbit/s": Loads{{Share: 0.5}, {Rate: 2e9}}.String(),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func FuzzSet(f *testing.F) {
	for _, seed := range []string{"10Gbit", "5us", "64KiB", "50%,1Mbps"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var rate Rate
		var time Time
		var size Size
		var loads Loads
		if rate.Set(text) == nil && !(rate >= 1 && rate <= maxRate) ||
			time.Set(text) == nil && !(time >= 0 && time <= maxTime) ||
			size.Set(text) == nil && !(size >= 1 && size <= maxSize) ||
			loads.Set(text) == nil && !(loads[0].Of(1) > 0) {
			t.Errorf("%q gave %v, %v, %v and %v", text, rate, time, size, loads)
		}
	})
}
